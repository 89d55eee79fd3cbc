#include "tests/s3mount/rig.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

struct s3_server server;

int bucket_leave(void **state)
{
    if (server.pid)
        s3_resume(&server);
    rig_spare(server.pid);
    return rig_leave(state);
}

int bucket_finish(void **state)
{
    (void)state;
    s3_stop(&server);
    return 0;
}

void need_bucket(void)
{
    static unsigned count;
    need_fuse();
    s3_need(&server, "minio");
    char url[64];
    snprintf(url, sizeof url, S3_BUCKET_URL "/test-%u", ++count);
    succeeds(setenv("URL", url, 1));
    shell("mkdir other && " MKFS "$URL");
}

pid_t mount_bucket(const char *name, const char *options)
{
    char command[256];
    shell("rm -f %s.log; " DYNAFS "-f -o cache=%s.cache,%s $URL %s >%s.log 2>&1 &", name, name, options, name,
          name);
    snprintf(command, sizeof command, "grep 'is mounted on' %s.log || { cat %s.log; false; }", name, name);
    eventually(command);
    return (pid_t)number_of(name, "pid");
}

void unmount_bucket(const char *name)
{
    pid_t pid = (pid_t)number_of(name, "pid");
    shell("dynafs --unmount %s", name);
    assert_int_equal(await_process(pid), 0);
}

void crash(const char *name)
{
    pid_t pid = (pid_t)number_of(name, "pid");
    succeeds(kill(pid, SIGKILL));
    assert_int_equal(await_process(pid), 128 + SIGKILL);
    shell("dynafs --unmount %s 2>&1 | grep 'its daemon had died'", name);
}

void assert_untroubled(const char *name)
{
    shell("dynafs --status %s | tee status && grep -x 'health: *ok' status && ! grep '^errors:.*[1-9]' "
          "status && "
          "! grep -E 'damage|fsck|disk|staying at' %s.log",
          name, name);
}

static uint8_t block[MIB];

void write_big(const char *path, unsigned mib, uint64_t seed)
{
    int fd = open_file(path, O_WRONLY | O_CREAT);
    for (unsigned i = 0; i < mib; i++) {
        fill(block, MIB, seed * 1000 + i);
        write_at(fd, block, MIB, (off_t)i * MIB);
    }
    succeeds(close(fd));
}

bool big_holds(const char *path, unsigned mib, uint64_t seed)
{
    int fd = open_file(path, O_RDONLY);
    bool same = stat_of(path).st_size == (off_t)mib * MIB;
    for (unsigned i = 0; same && i < mib; i++) {
        fill(block, MIB, seed * 1000 + i);
        same = range_holds(fd, block, MIB, (off_t)i * MIB);
    }
    succeeds(close(fd));
    return same;
}

struct dfs_array bucket_objects(void)
{
    struct dfs_remote *remote = s3_open(getenv("URL"));
    struct dfs_array objects = {0};
    struct dfs_list_query all = {"", NULL, DFS_MAX_PAGE_OBJECTS};
    assert_int_equal(remote->ops->list(remote, &objects, &all, NULL), 0);
    remote->ops->free(remote);
    return objects;
}

uint64_t bucket_bytes(void)
{
    struct dfs_array objects = bucket_objects();
    uint64_t bytes = 0;
    for (size_t i = 0; i < objects.count; i++)
        bytes += ((struct dfs_listed_object *)objects.items)[i].size;
    free(objects.items);
    return bytes;
}

static void take_signal(int signal_number)
{
    (void)signal_number;
}

static char state_of(pid_t pid)
{
    char text[512] = "";
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open_file(text, O_RDONLY);
    succeeds(read(fd, text, sizeof text - 1));
    close(fd);
    const char *name_end = strrchr(text, ')');
    assert_non_null(name_end);
    return name_end ? name_end[2] : 'Z';
}

pid_t start_call(int (*call)(const char *path), const char *path)
{
    int ends[2];
    succeeds(pipe2(ends, O_CLOEXEC));
    pid_t pid = fork();
    succeeds(pid);
    if (pid == 0) {
        struct sigaction action = {.sa_handler = take_signal, .sa_flags = SA_RESTART};
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGUSR1, &action, NULL);
        close(ends[1]);
        _exit(call(path) < 0 ? errno : 0);
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &(char){0}, 1), 0);
    close(ends[0]);
    while (state_of(pid) == 'R')
        usleep(200);
    return pid;
}

bool is_running(pid_t pid)
{
    return state_of(pid) != 'Z';
}
