#include "fs/base/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/base/channel.h"
#include "fs/base/clock.h"
#include "fs/base/locked.h"
#include "fs/base/text.h"

enum { WRITE_BACK_WAIT_S = 60 };

/* realpath() would ask the mount whether a path that ends in a slash is a directory, which a dead one cannot
 * say. */
int dfs_mounts_resolve(char resolved[static PATH_MAX], const char *path)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(link, resolved, PATH_MAX - 1);
    int err = len < 0 ? -errno : 0;
    close(fd);
    resolved[err ? 0 : len] = '\0';
    return err;
}

dev_t dfs_mounts_device(const char *path)
{
    struct statx st;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &st))
        return 0;
    return makedev(st.stx_dev_major, st.stx_dev_minor);
}

struct mounts {
    FILE *table;
    struct mntent entry;
    char line[9 * PATH_MAX]; /* Two paths, in which any byte may be four. */
};

static bool open_mounts(struct mounts *mounts)
{
    mounts->table = setmntent("/proc/self/mounts", "re");
    return mounts->table != NULL;
}

/* Cuts the next field off a line, and decodes its octal escapes. */
static char *take_field(char **rest)
{
    char *field = strsep(rest, " "), *out = field;
    for (const char *in = field; in && *in; out++) {
        bool escaped = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = escaped ? (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0')) : *in;
        in += escaped ? 4 : 1;
    }
    if (out)
        *out = '\0';
    return field;
}

/* getmntent() decodes only some escapes, and not the one that Linux gives a '#' in a mount's source. */
static const struct mntent *next_mount(struct mounts *mounts)
{
    struct mntent *entry = &mounts->entry;
    for (char *rest; (rest = fgets(mounts->line, sizeof mounts->line, mounts->table));) {
        entry->mnt_fsname = take_field(&rest);
        entry->mnt_dir = take_field(&rest);
        entry->mnt_type = take_field(&rest);
        if ((entry->mnt_opts = take_field(&rest)))
            return entry;
    }
    return NULL;
}

static bool is_dynafs(const struct mntent *entry)
{
    return strcmp(entry->mnt_type, "fuse.dynafs") == 0;
}

bool dfs_mounts_locate(char mountpoint[static PATH_MAX], const char *source, dev_t device)
{
    struct mounts mounts;
    if (!open_mounts(&mounts))
        return false;
    bool found = false;
    for (const struct mntent *entry; !found && (entry = next_mount(&mounts));) {
        found = is_dynafs(entry) && strcmp(entry->mnt_fsname, source) == 0 &&
                (!device || dfs_mounts_device(entry->mnt_dir) == device);
        if (found)
            snprintf(mountpoint, PATH_MAX, "%s", entry->mnt_dir);
    }
    endmntent(mounts.table);
    return found;
}

static id_t id_of(const struct mntent *entry, const char *name)
{
    const char *option = hasmntopt(entry, name);
    return option ? (id_t)strtoul(option + strlen(name) + strlen("="), NULL, 10) : (id_t)-1;
}

static uid_t owner_of(const struct mntent *entry)
{
    return id_of(entry, "user_id");
}

static bool is_locked(const struct mntent *entry)
{
    return is_dynafs(entry) && dfs_locked_at(entry->mnt_dir, owner_of(entry), id_of(entry, "group_id"));
}

/* The mount that is topmost on a folder, which is the last in the kernel's table. */
struct topmost {
    bool is_dynafs;
    uid_t uid; /* -1 unless a FUSE mount is there. */
    gid_t gid;
    char source[PATH_MAX];
};

/* Returns false, with errno set, if the table cannot be read. `top` then says that nothing is mounted. */
static bool find_topmost(struct topmost *top, const char *mountpoint)
{
    *top = (struct topmost){.uid = (uid_t)-1};
    struct mounts mounts;
    if (!open_mounts(&mounts))
        return false;
    for (const struct mntent *entry; (entry = next_mount(&mounts));) {
        if (strcmp(entry->mnt_dir, mountpoint) != 0)
            continue;
        top->is_dynafs = is_dynafs(entry);
        top->uid = owner_of(entry);
        top->gid = id_of(entry, "group_id");
        snprintf(top->source, sizeof top->source, "%s", entry->mnt_fsname);
    }
    endmntent(mounts.table);
    return true;
}

int dfs_mounts_find(char source[static PATH_MAX], const char *mountpoint, struct dfs_error *error)
{
    struct topmost top;
    if (!find_topmost(&top, mountpoint))
        return dfs_fail(error, -EIO, "cannot read /proc/self/mounts: %s; mount /proc", strerror(errno));
    memcpy(source, top.source, sizeof top.source);
    return top.is_dynafs ? 0
                         : dfs_fail(error, -EINVAL,
                                    "no dynafs volume is mounted here; findmnt -t fuse.dynafs lists them");
}

bool dfs_mounts_is_locked(const char *mountpoint)
{
    struct topmost top;
    return find_topmost(&top, mountpoint) && top.is_dynafs && dfs_locked_at(mountpoint, top.uid, top.gid);
}

uid_t dfs_mounts_owner(const char *mountpoint)
{
    struct topmost top;
    find_topmost(&top, mountpoint);
    return top.uid;
}

int dfs_mounts_list(struct dfs_array *list)
{
    struct mounts mounts;
    if (!open_mounts(&mounts))
        return -errno;
    int err = 0;
    for (const struct mntent *entry; !err && (entry = next_mount(&mounts));) {
        if (!is_dynafs(entry))
            continue;
        struct dfs_listed_mount mount = {.owner = owner_of(entry)};
        mount.admits_root = mount.owner == 0 || hasmntopt(entry, "allow_other");
        snprintf(mount.source, sizeof mount.source, "%s", entry->mnt_fsname);
        snprintf(mount.mountpoint, sizeof mount.mountpoint, "%s", entry->mnt_dir);
        err = dfs_array_push(list, &mount);
    }
    endmntent(mounts.table);
    return err;
}

/* Any user can make a mount that claims to be of this volume, in order to have other users' commands sent to
 * it. So we believe only root, ourselves and the owner of the volume's folder. */
static bool is_credible(uid_t claimant, const char *source)
{
    struct stat folder;
    return claimant == 0 || claimant == geteuid() ||
           (!dfs_address_is_url(source) && stat(source, &folder) == 0 && claimant == folder.st_uid);
}

/* The mount table shows a bucket's URL without its endpoint, which only the name of the control channel
 * reflects. A dead mount cannot give that name, so it is taken to match. */
static bool has_another_address(const char *mountpoint, const char *address)
{
    char name[DFS_CHANNEL_NAME_MAX] = "";
    struct dfs_channel_part part;
    return getxattr(mountpoint, DFS_CHANNEL_XATTR, name, sizeof name - 1) > 0 &&
           dfs_channel_part(&part, DFS_CHANNEL_VOLUME, address) == 0 && !strstr(name, part.text);
}

bool dfs_mounts_locate_writer(char mountpoint[static PATH_MAX], const char *address)
{
    char source[PATH_MAX];
    size_t len = dfs_address_is_url(address) ? strcspn(address, "\n") : strlen(address);
    snprintf(source, sizeof source, "%.*s", (int)len, address);
    struct mounts mounts;
    if (!open_mounts(&mounts))
        return false;
    bool found = false;
    for (const struct mntent *entry; !found && (entry = next_mount(&mounts));) {
        found = is_dynafs(entry) && strcmp(entry->mnt_fsname, source) == 0 && hasmntopt(entry, "rw") &&
                is_credible(owner_of(entry), source) && !is_locked(entry) &&
                !(address[len] && has_another_address(entry->mnt_dir, address));
        if (found)
            snprintf(mountpoint, PATH_MAX, "%s", entry->mnt_dir);
    }
    endmntent(mounts.table);
    char topmost[PATH_MAX];
    return found && dfs_mounts_find(topmost, mountpoint, NULL) == 0 && strcmp(topmost, source) == 0;
}

/* When root calls statfs() on a user's mount, the kernel answers without asking the daemon, so that succeeds
 * even if the mount is dead. Reading an attribute does reach the daemon, so we try both. */
static bool is_dead(const char *mountpoint)
{
    struct statfs st;
    bool failed = statfs(mountpoint, &st) || getxattr(mountpoint, DFS_CHANNEL_XATTR, NULL, 0) < 0;
    return failed && (errno == ENOTCONN || errno == ECONNABORTED);
}

unsigned dfs_mounts_locate_all(char mountpoint[static PATH_MAX], const char *source)
{
    struct mounts mounts;
    if (!open_mounts(&mounts))
        return 0;
    unsigned count = 0;
    for (const struct mntent *entry; (entry = next_mount(&mounts));) {
        char topmost[PATH_MAX];
        if (is_dynafs(entry) && strcmp(entry->mnt_fsname, source) == 0 &&
            is_credible(owner_of(entry), source) && dfs_mounts_find(topmost, entry->mnt_dir, NULL) == 0 &&
            strcmp(topmost, source) == 0) {
            snprintf(mountpoint, PATH_MAX, "%s", entry->mnt_dir);
            count++;
        }
    }
    endmntent(mounts.table);
    return count;
}

int dfs_mounts_check_alive(const char *mountpoint, struct dfs_error *error)
{
    if (!is_dead(mountpoint))
        return 0;
    char source[PATH_MAX], quoted[sizeof error->text / 2] = "";
    FILE *out = fmemopen(quoted, sizeof quoted - 1, "w");
    if (out) {
        dfs_text_print_quoted(out, mountpoint);
        fclose(out);
    }
    if (dfs_mounts_is_locked(mountpoint))
        return dfs_fail(error, -ENOTCONN,
                        "locked by --unmount --force; nothing can be read "
                        "or saved here until you mount the volume again, or run: dynafs --unmount %s",
                        quoted);
    return dfs_fail(
        error, -ENOTCONN, "the mount here is dead, since its daemon is gone; clear it with: %s %s",
        dfs_mounts_find(source, mountpoint, NULL) ? "fusermount3 -u" : "dynafs --unmount", quoted);
}

/* Before Linux 6.16, syncfs() and munmap() only queue their writes, and an unmount throws away those that the
 * daemon has not read yet. The kernel passes on the next of them as each is answered, and requests are read
 * in order. So we ask the daemon repeatedly how many such writes it has answered. None is left once it gives
 * the same number twice in a row, with no write under way. */
static int await_mapped_writes(const char *mountpoint)
{
    uint64_t deadline = dfs_now_ns() + WRITE_BACK_WAIT_S * DFS_SECOND;
    char before[32] = "";
    while (dfs_now_ns() < deadline) {
        char now[sizeof before] = "";
        if (getxattr(mountpoint, DFS_MAPPED_XATTR, now, sizeof now - 1) < 0 && errno != EAGAIN)
            return -errno;
        if (*now && strcmp(now, before) == 0)
            return 0;
        if (!*now)
            usleep(1000);
        memcpy(before, now, sizeof now);
    }
    return -EBUSY;
}

int dfs_mounts_write_back(const char *mountpoint)
{
    /* Root may be unable to open a user's mount. That only leaves out files that are still mapped. */
    int fd = open(mountpoint, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        syncfs(fd);
        close(fd);
    }
    return await_mapped_writes(mountpoint);
}
