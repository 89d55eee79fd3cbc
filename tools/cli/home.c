#include "tools/cli/home.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOCK_RETRY_MS = 5, MAX_FILE_LEN = 32 << 10 };

static const struct {
    const char *variable, *below_home;
} homes[] = {
    [DFS_HOME_STATE] = {"XDG_STATE_HOME", "/.local/state"},
    [DFS_HOME_CACHE] = {"XDG_CACHE_HOME", "/.cache"},
};

/* The XDG specification has a relative path ignored. */
static const char *absolute_from(const char *variable)
{
    const char *path = getenv(variable);
    return path && *path == '/' ? path : NULL;
}

/* Some settings of sudo leave HOME as the user's. Root must find the same files there as it does at boot, and
 * must not leave its own among the user's. */
static const char *home_folder(void)
{
    const char *home = absolute_from("HOME");
    struct stat st;
    if (home && !(geteuid() == 0 && stat(home, &st) == 0 && st.st_uid != 0))
        return home;
    const struct passwd *user = getpwuid(geteuid());
    return user && *user->pw_dir == '/' ? user->pw_dir : NULL;
}

/* A folder that this user may not read, or whose filesystem lacks the call, cannot be synced. */
static int sync_parent(const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int err = fd < 0 || fsync(fd) ? -errno : 0;
    if (fd >= 0)
        close(fd);
    return err == -EACCES || err == -EINVAL ? 0 : err;
}

int dfs_home_make_folder(const char *path)
{
    if (mkdir(path, 0700) == 0)
        return sync_parent(path);
    int err = -errno;
    return access(path, F_OK) == 0 ? 0 : err;
}

static int make_parents(char *path)
{
    int err = 0;
    for (char *slash = path; !err && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        err = dfs_home_make_folder(path);
        *slash = '/';
    }
    return err;
}

int dfs_home_path(char path[static PATH_MAX], enum dfs_home home, const char *folder, const char *name,
                  struct dfs_error *error)
{
    const char *variable = homes[home].variable, *chosen = absolute_from(variable);
    const char *top = chosen ? chosen : home_folder(), *below = chosen ? "" : homes[home].below_home;
    if (!top)
        return dfs_fail(error, -EINVAL, "this user has no home folder; set %s to a folder of its own",
                        variable);
    int len = snprintf(path, PATH_MAX, "%s%s/dynafs/%s/%s", top, below, folder, name);
    int err = len < PATH_MAX ? make_parents(path) : -ENAMETOOLONG;
    if (!err)
        return 0;
    return dfs_fail(error, -EIO, "cannot make the folder %s%s/dynafs/%s: %s; set %s to a folder of your own",
                    top, below, folder, strerror(-err), variable);
}

int dfs_home_lock(const char *path, unsigned wait_ms)
{
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    for (unsigned waited_ms = 0; flock(fd, LOCK_EX | LOCK_NB); waited_ms += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK || waited_ms >= wait_ms) {
            int err = errno == EWOULDBLOCK ? -EBUSY : -errno;
            close(fd);
            return err;
        }
        usleep(LOCK_RETRY_MS * 1000);
    }
    return fd;
}

int dfs_home_load(json_t **out, const char *path)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    char text[MAX_FILE_LEN];
    ssize_t len = TEMP_FAILURE_RETRY(read(fd, text, sizeof text));
    int err = len < 0 ? -errno : (*out = dfs_json_parse(text, len)) ? 0 : -EBADMSG;
    close(fd);
    return err;
}

int dfs_home_store(const char *path, json_t *value)
{
    char *text = dfs_json_line(value), draft[PATH_MAX + sizeof ".new"];
    if (!text)
        return -ENOMEM;
    snprintf(draft, sizeof draft, "%s.new", path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    int err = fd < 0 || dprintf(fd, "%s\n", text) < 0 || fsync(fd) || rename(draft, path) ? -errno : 0;
    if (fd >= 0)
        close(fd);
    free(text);
    return err ? err : sync_parent(path);
}

bool dfs_home_get_text(char *out, size_t capacity, const json_t *object, const char *key)
{
    char *text = dfs_json_bytes(json_object_get(object, key));
    bool fits = text && (size_t)snprintf(out, capacity, "%s", text) < capacity;
    free(text);
    return fits;
}
