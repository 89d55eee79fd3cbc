#include "tools/mount/places.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/fuse/control.h"
#include "fs/remote/s3.h"
#include "tools/cli/cli.h"
#include "tools/cli/nesting.h"
#include "tools/cli/recognise.h"

static int resolve(char resolved[static PATH_MAX], const char *path, const char *if_absent)
{
    struct dfs_error error;
    int err = dfs_mounts_resolve(resolved, path);
    if (!err)
        return 0;
    dfs_error_set(&error, "%s; check the path%s", strerror(-err), err == -ENOENT ? if_absent : "");
    return dfs_cli_fail(path, err, &error);
}

static int check_free(const struct dfs_places *places, struct dfs_error *error)
{
    char source[PATH_MAX];
    struct stat st;
    int err = dfs_mounts_check_alive(places->mountpoint, error);
    if (err)
        return err;
    if (dfs_mounts_find(source, places->mountpoint, NULL) == 0)
        return dfs_fail(error, -EBUSY,
                        "%s is already mounted here; unmount it first, or choose another folder", source);
    if (stat(places->mountpoint, &st) || !S_ISDIR(st.st_mode))
        return dfs_fail(error, -ENOTDIR,
                        "the mount point is not a folder that you can use; make one with mkdir");
    if (geteuid() != 0 && access(places->mountpoint, W_OK))
        return dfs_fail(error, -EACCES, "you may not write to the mount point; choose a folder of your own");
    return 0;
}

/* A locked mount stays until the new one is about to be made, so that a wrong password leaves it in place. */
static int check_mountpoint(const struct dfs_places *places, struct dfs_error *error)
{
    int err = dfs_mounts_is_locked(places->mountpoint) ? 0 : check_free(places, error);
    if (err)
        return err;
    if (dfs_path_lies_in(places->mountpoint, places->volume))
        return dfs_fail(error, -EINVAL, "the mount point lies inside the volume; choose a folder outside it");
    if (dfs_path_lies_in(places->volume, places->mountpoint))
        return dfs_fail(error, -EINVAL,
                        "the volume lies inside the mount point, which would hide it; choose another folder");
    return 0;
}

static int check_hides_no_volume(const char *mountpoint, struct dfs_error *error)
{
    if (!dfs_is_volume_folder(mountpoint))
        return 0;
    return dfs_fail(
        error, -EINVAL,
        "the mount point is itself a volume, which the mount would hide; mount on an empty folder, "
        "and if dynafs-mkfs was run on one of the two by mistake, mount each to see which has your "
        "files");
}

static int check_writable(const char *volume, struct dfs_error *error)
{
    if (access(volume, W_OK) == 0 || (errno != EROFS && errno != EACCES))
        return 0;
    return dfs_fail(error, -EROFS, "cannot write to this folder: %s; to read a volume in it, use -o ro",
                    strerror(errno));
}

static int check_device(struct dfs_error *error)
{
    int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        return close(fd);
    int err = -errno;
    return dfs_fail(error, err, "%s; %s", strerror(-err),
                    err == -EACCES ? "have root set its mode to 0666, as the fuse3 package does"
                                   : "run 'modprobe fuse', or in a container pass the device in");
}

static int enter_namespace(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int err = fd < 0 || setns(fd, CLONE_NEWNS) ? -errno : 0;
    if (fd >= 0)
        close(fd);
    if (!err)
        return 0;
    struct dfs_error error;
    dfs_error_set(
        &error,
        "cannot enter this mount namespace: %s; run as root, and give a namespace such as /proc/PID/ns/mnt",
        strerror(-err));
    return dfs_cli_fail(path, err, &error);
}

static int resolve_volume(char resolved[static PATH_MAX], const char *volume)
{
    if (!dfs_is_s3_url(volume))
        return resolve(resolved, volume, ", or make a volume with dynafs-mkfs");
    struct dfs_s3_url url;
    struct dfs_error error;
    int err = dfs_s3_url_parse(&url, volume, &error);
    if (err)
        return dfs_cli_fail(volume, err, &error);
    snprintf(resolved, PATH_MAX, "%s", url.text);
    return 0;
}

int dfs_places_check(struct dfs_places *places, const struct dfs_arguments *arguments)
{
    int status = arguments->namespace ? enter_namespace(arguments->namespace) : 0;
    if (status || (status = resolve_volume(places->volume, arguments->volume)) ||
        (status = resolve(places->mountpoint, arguments->mountpoint, ", or make the folder with mkdir")))
        return status;
    struct dfs_error error;
    int err = check_mountpoint(places, &error);
    if (err)
        return dfs_cli_fail(arguments->mountpoint, err, &error);
    if (!arguments->options.nonempty && (err = check_hides_no_volume(places->mountpoint, &error)))
        return dfs_cli_fail(arguments->mountpoint, err, &error);
    if (!arguments->options.read_only && !dfs_is_s3_url(places->volume) &&
        (err = check_writable(places->volume, &error)))
        return dfs_cli_fail(arguments->volume, err, &error);
    err = check_device(&error);
    return err ? dfs_cli_fail("/dev/fuse", err, &error) : 0;
}

int dfs_places_check_cache(const struct dfs_places *places, const char *cache, struct dfs_error *error)
{
    char resolved[PATH_MAX];
    if (dfs_mounts_resolve(resolved, cache) ||
        !(dfs_path_lies_in(resolved, places->mountpoint) || dfs_path_lies_in(places->mountpoint, resolved)))
        return 0;
    return dfs_fail(error, -EINVAL,
                    "the mount point and the cache, %s, lie one inside the other; choose another cache with "
                    "-o cache=DIR",
                    resolved);
}

/* Files under the mount point were most likely meant for the volume, and saved while it was not mounted. */
static void warn_of_files(const struct dfs_places *places)
{
    if (dfs_folder_has_entries(places->mountpoint) > 0)
        dfs_log(LOG_WARNING,
                "%s: the mount point contains files, which are not encrypted and which the mount hides; "
                "unmount and move them, or give -o nonempty",
                places->mountpoint);
}

int dfs_places_uncover(const struct dfs_places *places, bool warn, struct dfs_error *error)
{
    int err =
        dfs_mounts_is_locked(places->mountpoint) ? dfs_control_detach(places->mountpoint, true, error) : 0;
    if (!err && warn)
        warn_of_files(places);
    return err;
}
