#include "tools/copy/origin.h"

#include <stdlib.h>

#include "fs/base/mounts.h"
#include "fs/log/readers.h"

int dfs_origin_find(struct dfs_origin *origin, const char *path, struct dfs_error *error)
{
    *origin = (struct dfs_origin){0};
    struct dfs_target *target = &origin->target;
    int err = dfs_target_find(target, path, error);
    if (err || target->named_mount)
        return err ? err : dfs_mounts_check_alive(target->mountpoint, error);
    if (*target->mountpoint && dfs_mounts_check_alive(target->mountpoint, NULL))
        *target->mountpoint = '\0';
    return 0;
}

static int open_volume(struct dfs_origin *origin, enum dfs_folder_access access,
                       const struct dfs_bucket_settings *settings, struct dfs_error *error)
{
    struct dfs_opening opening = {origin->target.volume, access, settings, DFS_TO_SWEEP};
    int err = dfs_cli_open(&origin->volume, &opening, error);
    origin->source.storage = origin->volume.storage;
    origin->edition.headers = origin->volume.headers;
    return err;
}

static int read_commit(struct dfs_origin *origin, struct dfs_error *error)
{
    int err = dfs_edition_read_commit(&origin->edition, origin->source.storage);
    if (err)
        return dfs_fail(error, err,
                        "cannot read head, head.bak or meta/: %s; check the disk and the permissions",
                        strerror(-err));
    return 0;
}

/* A bucket has no marks. Its writer's grace keeps the files instead. */
static int open_unmounted(struct dfs_origin *origin, const struct dfs_bucket_settings *settings,
                          struct dfs_error *error)
{
    int err = open_volume(origin, DFS_FOLDER_READ, settings, error);
    if (!err && !(err = read_commit(origin, error)) && !origin->volume.bucket)
        dfs_readers_narrow(origin->source.storage, origin->edition.manifest.generation);
    return err;
}

static int collect(void *bytes, const void *data, size_t len)
{
    return dfs_array_append(bytes, data, len, 1);
}

/* A mount that only reads a bucket can keep none of its files there, so its commit may be gone. */
static bool holds_nothing(const struct dfs_origin *origin)
{
    char writer[PATH_MAX];
    return origin->volume.bucket &&
           !(dfs_mounts_locate_writer(writer, origin->volume.address.text) &&
             dfs_mounts_device(writer) == dfs_mounts_device(origin->target.mountpoint));
}

static int take_answer(struct dfs_origin *origin, const struct dfs_array *answer, struct dfs_error *error)
{
    const struct dfs_hold_preface *preface = answer->items;
    if (answer->count < sizeof *preface ||
        memcmp(preface->volume_id, dfs_headers_best(&origin->edition.headers)->id, DFS_VOLUME_ID_LEN) != 0)
        return dfs_fail(error, -EXDEV, "%s is not the volume that is mounted here; copy %s",
                        origin->target.volume,
                        origin->volume.bucket ? "with the endpoint that it was mounted from"
                                              : "in the daemon's mount namespace");
    if (holds_nothing(origin))
        return read_commit(origin, error);
    origin->source.damaged = preface->damaged;
    size_t len = answer->count - sizeof *preface;
    int err = len ? dfs_edition_take_commit(&origin->edition, preface + 1, len) : 0;
    return err ? dfs_fail(error, err, "cannot read the daemon's list of files: %s", strerror(-err)) : 0;
}

/* Stores through mappings that keep coming are not waited for: they came after the copy began. A bucket is
 * read only after the hold, by which time the daemon has published it. */
static int open_mounted(struct dfs_origin *origin, const struct dfs_bucket_settings *settings,
                        struct dfs_error *error)
{
    struct dfs_target *target = &origin->target;
    bool is_url = dfs_address_is_url(target->volume);
    int err = dfs_call_open_mount(&target->call, target->mountpoint, error);
    target->mounted = !err;
    if (err || (!is_url && (err = open_volume(origin, DFS_FOLDER_PEEK, settings, error))))
        return err;
    dfs_target_flush(target);
    struct dfs_array answer = {0};
    err = dfs_call_run(error, &target->call, DFS_COMMAND_HOLD, NULL, 0,
                       &(struct dfs_call_sink){collect, NULL, &answer});
    if (!err && is_url)
        err = open_volume(origin, DFS_FOLDER_PEEK, settings, error);
    if (!err)
        err = take_answer(origin, &answer, error);
    free(answer.items);
    return err;
}

int dfs_origin_open(struct dfs_origin *origin, const struct dfs_bucket_settings *settings,
                    struct dfs_error *error)
{
    origin->source = (struct dfs_copy_source){.name = origin->target.volume, .edition = &origin->edition};
    return (*origin->target.mountpoint ? open_mounted : open_unmounted)(origin, settings, error);
}

bool dfs_origin_is_lost(const struct dfs_origin *origin)
{
    return origin->target.mounted && !dfs_call_lingers(&origin->target.call);
}

int dfs_origin_close(struct dfs_origin *origin, int err, struct dfs_error *error)
{
    dfs_target_close(&origin->target);
    dfs_edition_free(&origin->edition);
    return dfs_cli_close(&origin->volume, err, error);
}
