#include "tests/s3/commands.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WAITING = 16 };

static unsigned tests_begun;
static pid_t children[MAX_WAITING];

void succeed(const char *command)
{
    expect(0, "", command);
}

int commands_enter(void **state)
{
    if (scratch_enter(state))
        return -1;
    succeed("echo secret-words >pw && echo other-words >pw2 && mkdir mnt");
    return 0;
}

int commands_leave(void **state)
{
    for (size_t i = 0; i < MAX_WAITING; i++) {
        if (children[i] && kill(children[i], SIGKILL) == 0)
            waitpid(children[i], NULL, 0);
        children[i] = 0;
    }
    succeed("! grep -qF \" $PWD/mnt \" /proc/self/mounts || timeout 60 dynafs -u mnt || fusermount3 -uz mnt "
            "|| :");
    return scratch_leave(state);
}

static void set_below_here(const char *variable, const char *folder)
{
    char here[PATH_MAX], path[2 * PATH_MAX];
    assert_non_null(getcwd(here, sizeof here));
    snprintf(path, sizeof path, "%s/%s", here, folder);
    assert_int_equal(setenv(variable, path, 1), 0);
}

void use_read_only(const struct s3_server *server, bool read_only)
{
    (read_only ? s3_use_read_only : s3_use_full_access)(server);
    set_below_here("XDG_STATE_HOME", "a/state");
    set_below_here("XDG_CACHE_HOME", "a/cache");
}

void use_server(struct s3_server *server, const char *kind)
{
    char url[64];
    s3_need(server, kind);
    use_read_only(server, false);
    snprintf(url, sizeof url, S3_BUCKET_URL "/test%u/v", ++tests_begun);
    assert_int_equal(setenv("URL", url, 1), 0);
}

void need_mounts(void)
{
    if (access("/dev/fuse", R_OK | W_OK) == 0)
        return;
    print_message("This test needs /dev/fuse.\n");
    skip();
}

void in_folder_volume(const char *command)
{
    need_mounts();
    succeed("{ test -e vol || " MKFS "vol; } && dynafs --passfile pw vol mnt");
    succeed(command);
    succeed("dynafs -u mnt");
}

static pid_t *child_slot(pid_t pid)
{
    size_t index = 0;
    while (index + 1 < MAX_WAITING && children[index] != pid)
        index++;
    assert_int_equal(children[index], pid);
    return &children[index];
}

struct waiting start_waiting(const char *command)
{
    char line[1024];
    snprintf(line, sizeof line, "exec env --default-signal %s >out 2>&1 </dev/null", command);
    assert_int_equal(mkfifo("fifo", 0600), 0);
    struct waiting waiting;
    assert_int_equal(
        posix_spawn(&waiting.pid, "/bin/sh", NULL, NULL, (char *[]){"sh", "-c", line, NULL}, environ), 0);
    *child_slot(0) = waiting.pid;
    while ((waiting.fifo = open("fifo", O_WRONLY | O_NONBLOCK | O_CLOEXEC)) < 0) {
        if (waitpid(waiting.pid, NULL, WNOHANG)) {
            *child_slot(waiting.pid) = 0;
            succeed("cat out; false");
        }
        usleep(2000);
    }
    assert_int_equal(unlink("fifo"), 0);
    return waiting;
}

int end_waiting(struct waiting waiting, int signal_number)
{
    int status;
    if (signal_number) {
        assert_int_equal(kill(waiting.pid, signal_number), 0);
    } else {
        assert_true(dprintf(waiting.fifo, "fifo-words\n") > 0);
        close(waiting.fifo);
    }
    assert_int_equal(waitpid(waiting.pid, &status, 0), waiting.pid);
    *child_slot(waiting.pid) = 0;
    if (signal_number)
        close(waiting.fifo);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

struct place {
    struct dfs_remote *remote;
    struct dfs_array objects;
};

static struct place open_place(const char *suffix)
{
    char url[128];
    snprintf(url, sizeof url, "%s%s", getenv("URL"), suffix);
    struct place place = {.remote = s3_open(url)};
    struct dfs_list_query all = {"", NULL, DFS_MAX_PAGE_OBJECTS};
    assert_gives(place.remote->ops->list(place.remote, &place.objects, &all, &last_error), 0);
    return place;
}

static const struct dfs_listed_object *object_at(const struct place *place, size_t index)
{
    return (struct dfs_listed_object *)place->objects.items + index;
}

static void close_place(struct place *place)
{
    place->remote->ops->free(place->remote);
    free(place->objects.items);
}

static void copy_object(struct dfs_remote *to, struct dfs_remote *from,
                        const struct dfs_listed_object *object, uint8_t flip)
{
    uint8_t *bytes = malloc(object->size);
    assert_non_null(bytes);
    assert_gives(from->ops->get(from, bytes, object->size, object->key, 0, &last_error), (int)object->size);
    bytes[object->size / 2] ^= flip;
    assert_gives(to->ops->put(to, object->key, bytes, object->size, DFS_PUT_ANYWAY, &last_error), 0);
    free(bytes);
}

void delete_objects(const char *suffix)
{
    struct place place = open_place(suffix);
    for (size_t i = 0; i < place.objects.count; i++)
        assert_gives(place.remote->ops->remove(place.remote, object_at(&place, i)->key, &last_error), 0);
    close_place(&place);
}

void replace_objects(const char *to, const char *from)
{
    delete_objects(to);
    struct place source = open_place(from), dest = open_place(to);
    for (size_t i = 0; i < source.objects.count; i++)
        copy_object(dest.remote, source.remote, object_at(&source, i), 0);
    close_place(&source);
    close_place(&dest);
}

void lose_objects_since(const char *earlier)
{
    struct place now = open_place(""), before = open_place(earlier);
    for (size_t i = 0; i < now.objects.count; i++) {
        const char *key = object_at(&now, i)->key;
        if (strncmp(key, "objects/", strlen("objects/")) == 0 &&
            get_text(before.remote, key, 0, 1) == -ENOENT)
            assert_gives(now.remote->ops->remove(now.remote, key, &last_error), 0);
    }
    close_place(&now);
    close_place(&before);
}

size_t count_objects(void)
{
    struct place place = open_place("");
    size_t count = place.objects.count;
    close_place(&place);
    return count;
}

void harm_largest_object(enum harm harm)
{
    struct place place = open_place("");
    const struct dfs_listed_object *largest = object_at(&place, 0);
    for (size_t i = 1; i < place.objects.count; i++) {
        if (object_at(&place, i)->size >= largest->size)
            largest = object_at(&place, i);
    }
    if (harm == FLIP_A_BIT)
        copy_object(place.remote, place.remote, largest, 1);
    else
        assert_gives(place.remote->ops->remove(place.remote, largest->key, &last_error), 0);
    close_place(&place);
}
