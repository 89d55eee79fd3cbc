#include "fs/rotate/pending.h"

#include "fs/log/folder.h"
#include "fs/rotate/record.h"
#include "fs/volume/volume.h"

/* A run that was killed before the folder had any header may have left the probe's file or the header's
 * draft, so those do not count. */
static int refuse_entry(void *error, const char *name)
{
    if (strcmp(name, DFS_LOST_AND_FOUND) == 0 || strcmp(name, DFS_PROBE_FILE) == 0 ||
        strcmp(name, DFS_UNFINISHED_HEADER ".new") == 0)
        return 0;
    return dfs_fail(error, -ENOTEMPTY, "it is not empty (it contains '%s'); choose an empty or new place",
                    name);
}

static int cannot_read(int err, struct dfs_error *error)
{
    return dfs_fail(error, err, "cannot read it: %s; check the disk and the permissions", strerror(-err));
}

/* An unfinished volume has only one header. It is entered as both copies, so that it can be unlocked like any
 * other. */
static int read_unfinished(struct dfs_headers *headers, struct dfs_storage *storage, struct dfs_error *error)
{
    struct dfs_header_copy copy = {.name = DFS_UNFINISHED_HEADER, .state = DFS_COPY_GOOD};
    ssize_t len = dfs_storage_read_file(storage, copy.bytes, sizeof copy.bytes, copy.name);
    if (len < 0)
        return cannot_read((int)len, error);
    int err = dfs_header_parse(&copy.header, copy.bytes, len, &copy.why);
    if (err)
        return dfs_fail(error, err,
                        "the interrupted rotation's header %s; delete the unfinished volume, and start again",
                        copy.why.text);
    *headers = (struct dfs_headers){.copies = {copy, copy}, .slot = -1};
    return 0;
}

int dfs_pending_inspect(struct dfs_pending *pending, struct dfs_storage *storage, struct dfs_error *error)
{
    int err = dfs_headers_read(&pending->headers, storage, NULL);
    if (err == -EINPROGRESS) {
        pending->state = DFS_PENDING_UNFINISHED;
        return read_unfinished(&pending->headers, storage, error);
    }
    if (!err) {
        pending->state = DFS_PENDING_PUBLISHED;
        err = dfs_storage_check_len(storage, DFS_ROTATION_FILE, 0);
        if (err == -ENOENT)
            return dfs_fail(error, -ENOTEMPTY,
                            "it is already a finished volume; choose an empty or new place");
    } else {
        pending->state = DFS_PENDING_EMPTY;
        err = storage->ops->list(storage, ".", refuse_entry, error);
    }
    return err && err != -ENOTEMPTY ? cannot_read(err, error) : err;
}

int dfs_pending_unlock(struct dfs_identity *identity, struct dfs_pending *pending,
                       const struct dfs_secret *secret, struct dfs_error *error)
{
    int err = dfs_headers_unlock(identity, &pending->headers, secret, error);
    if (err == -EKEYREJECTED)
        dfs_error_set(error, "wrong new %s; give the one that the interrupted rotation was given%s",
                      dfs_secret_kind_name(secret->kind),
                      pending->state == DFS_PENDING_UNFINISHED ? ", or delete this volume and start again"
                                                               : "");
    return err;
}

static int write_unfinished(struct dfs_storage *storage, const struct dfs_header *header,
                            const struct dfs_master_key *master)
{
    uint8_t bytes[DFS_HEADER_LEN];
    int err = dfs_header_encode(bytes, header, master);
    return err ? err : dfs_storage_replace_file(storage, DFS_UNFINISHED_HEADER, bytes, sizeof bytes);
}

/* Removes what an earlier run had written, and nothing that someone else has put there. A file that cannot be
 * removed makes the formatting fail. */
static int clear(struct dfs_storage *storage)
{
    static const char *const files[] = {"head", "head.bak", DFS_LOCK_FILE};
    static const char *const folders[] = {"meta", "data"};
    int err = 0;
    for (size_t i = 0; !err && i < DFS_COUNT(files); i++)
        err = dfs_storage_remove(storage, files[i]);
    for (size_t i = 0; !err && i < DFS_COUNT(folders); i++) {
        err = dfs_storage_empty_folder(storage, folders[i]);
        if (!err)
            err = storage->ops->sync_dir(storage, folders[i]);
        err = err == -ENOENT ? 0 : err;
    }
    return err;
}

static int cannot_write(int err, struct dfs_error *error)
{
    return dfs_fail(error, err,
                    "cannot write the new volume: %s; check its disk and its free space, and run the same "
                    "command again",
                    strerror(-err));
}

/* The header comes first, so that whatever a kill leaves is known to be a rotation's. */
int dfs_pending_begin(struct dfs_storage *storage, const struct dfs_header *header,
                      const struct dfs_identity *identity, struct dfs_error *error)
{
    int err = write_unfinished(storage, header, &identity->master);
    if (!err)
        err = clear(storage);
    return err ? cannot_write(err, error) : dfs_volume_format(storage, identity, error);
}

static int write_second_copy(struct dfs_storage *storage, const struct dfs_master_key *master,
                             struct dfs_error *error)
{
    struct dfs_headers headers;
    int err = dfs_headers_read(&headers, storage, error);
    if (!err)
        err = dfs_headers_authenticate(&headers, master, error);
    return err ? err : dfs_headers_heal(&headers, storage, error);
}

/* Renaming leaves no third copy of the header, in which a key would outlive its removal. */
int dfs_pending_publish(struct dfs_storage *storage, const struct dfs_header *header,
                        const struct dfs_master_key *master, struct dfs_error *error)
{
    char marker[DFS_MARKER_NAME_LEN];
    dfs_headers_marker_name(marker, header);
    int err = dfs_storage_replace_file(storage, marker, "", 0);
    if (!err)
        err = write_unfinished(storage, header, master);
    if (!err)
        err = storage->ops->rename(storage, DFS_UNFINISHED_HEADER, dfs_header_names[0]);
    if (!err)
        err = storage->ops->sync_dir(storage, ".");
    return err ? cannot_write(err, error) : write_second_copy(storage, master, error);
}

int dfs_pending_end(struct dfs_storage *storage, const struct dfs_master_key *master, struct dfs_error *error)
{
    int err = write_second_copy(storage, master, error);
    if (err)
        return err;
    err = dfs_storage_remove(storage, DFS_ROTATION_FILE);
    if (!err)
        err = storage->ops->sync_dir(storage, ".");
    return err ? cannot_write(err, error) : 0;
}
