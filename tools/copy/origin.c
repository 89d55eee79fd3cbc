#include "tools/copy/origin.h"

#include <stdlib.h>

#include "fs/log/folder.h"
#include "fs/log/readers.h"

int dfs_origin_find(struct dfs_origin *origin, const char *path, struct dfs_error *error)
{
    *origin = (struct dfs_origin){.call.fd = -1};
    char resolved[PATH_MAX];
    int err = dfs_control_resolve(resolved, path);
    if (err)
        return dfs_fail(error, err, "%s; give a mount point, or a volume's folder", strerror(-err));
    if (dfs_control_find(origin->folder, resolved, NULL) == 0) {
        memcpy(origin->mountpoint, resolved, sizeof resolved);
        return dfs_control_check_alive(resolved, error);
    }
    memcpy(origin->folder, resolved, sizeof resolved);
    if (!dfs_control_locate_writer(origin->mountpoint, resolved) ||
        dfs_control_check_alive(origin->mountpoint, NULL))
        origin->mountpoint[0] = '\0';
    return 0;
}

static int open_folder(struct dfs_origin *origin, enum dfs_folder_access access, struct dfs_error *error)
{
    int err = dfs_folder_open(&origin->source.storage, origin->folder, access, error);
    if (err == -EBUSY)
        dfs_call_describe(error, DFS_CHANNEL_VOLUME, origin->folder);
    return err ? err : dfs_headers_read(&origin->edition.headers, origin->source.storage, error);
}

static int open_unmounted(struct dfs_origin *origin, struct dfs_error *error)
{
    int err = open_folder(origin, DFS_FOLDER_READ, error);
    if (err)
        return err;
    if ((err = dfs_edition_read_commit(&origin->edition, origin->source.storage)))
        return dfs_fail(error, err, "cannot read the heads or meta/: %s; check the disk and the permissions",
                        strerror(-err));
    dfs_readers_narrow(origin->source.storage, origin->edition.manifest.generation);
    return 0;
}

static int collect(void *bytes, const void *data, size_t len)
{
    return dfs_array_append(bytes, data, len, 1);
}

static int take_answer(struct dfs_origin *origin, const struct dfs_array *answer, struct dfs_error *error)
{
    const struct dfs_hold_preface *preface = answer->items;
    if (answer->count < sizeof *preface ||
        memcmp(preface->volume_id, dfs_headers_best(&origin->edition.headers)->id, DFS_VOLUME_ID_LEN) != 0)
        return dfs_fail(error, -EXDEV,
                        "%s is not the volume that is mounted here; copy in the daemon's mount namespace",
                        origin->folder);
    origin->source.damaged = preface->damaged;
    size_t len = answer->count - sizeof *preface;
    int err = len ? dfs_edition_take_commit(&origin->edition, preface + 1, len) : 0;
    return err ? dfs_fail(error, err, "cannot take the daemon's list of files: %s", strerror(-err)) : 0;
}

/* Stores through mappings that keep coming are not waited for: they came after the copy began. */
static int open_mounted(struct dfs_origin *origin, struct dfs_error *error)
{
    int err = dfs_call_open_mount(&origin->call, origin->mountpoint, error);
    if (err || (err = open_folder(origin, DFS_FOLDER_PEEK, error)))
        return err;
    dfs_control_write_back(origin->mountpoint);
    struct dfs_array answer = {0};
    err = dfs_call_run(error, &origin->call, DFS_COMMAND_HOLD, NULL, 0,
                       &(struct dfs_call_sink){collect, NULL, &answer});
    if (!err)
        err = take_answer(origin, &answer, error);
    free(answer.items);
    return err;
}

int dfs_origin_open(struct dfs_origin *origin, struct dfs_error *error)
{
    origin->source = (struct dfs_copy_source){.name = origin->folder, .edition = &origin->edition};
    return *origin->mountpoint ? open_mounted(origin, error) : open_unmounted(origin, error);
}

bool dfs_origin_is_lost(const struct dfs_origin *origin)
{
    return origin->call.fd >= 0 && !dfs_call_lingers(&origin->call);
}

void dfs_origin_close(struct dfs_origin *origin)
{
    if (origin->call.fd >= 0)
        dfs_call_close(&origin->call);
    if (origin->source.storage)
        origin->source.storage->ops->free(origin->source.storage);
    dfs_edition_free(&origin->edition);
}
