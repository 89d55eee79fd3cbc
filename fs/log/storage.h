/* The storage seam: all that dynafs asks of a backing store. Nothing in it overwrites a byte.
 *
 * Paths are relative to the volume, whose own folder is ".". Calls return 0 or a negative errno, from any
 * thread. Appends to one file never overlap each other, but reads and syncs of it may overlap them. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "fs/base/report.h"

/* An error of the backing store is of one of three kinds. The bytes are absent (-ENOENT or -ENODATA), they
 * failed verification (-EBADMSG), or the disk would not say. Only the first two prove a loss. Any other error
 * may pass, so it is a reason to try again, and never one to give up data or to report damage. */
static inline bool dfs_is_loss(int err)
{
    return err == -ENOENT || err == -ENODATA || err == -EBADMSG;
}

/* For an error that came twice in a row. -EIO then means a bad sector, which a check reports. No other error
 * that may pass says anything about the file. */
static inline bool dfs_is_file_fault(int err)
{
    return dfs_is_loss(err) || err == -EIO;
}

struct dfs_storage;
struct dfs_handle; /* An open file; each kind of storage casts it to a type of its own. */

struct dfs_space {
    uint64_t total, free; /* In bytes. */
    uint64_t reserve;     /* What this process may write beyond `free`. It is for upkeep, not for users. */
    uint64_t cache;       /* If not 0, the size of a cache that all writing goes through. */
};

/* Returns 0 to go on. Any other value ends the listing and becomes its result. */
typedef int dfs_list_fn(void *context, const char *name);

struct dfs_storage_ops {
    /* Makes a new, empty file, open to append and read; -EEXIST if the name is taken. */
    int (*create)(struct dfs_storage *storage, struct dfs_handle **file, const char *path);
    /* Opens a file to read. */
    int (*open)(struct dfs_storage *storage, struct dfs_handle **file, const char *path);
    void (*close)(struct dfs_storage *storage, struct dfs_handle *file);
    /* After an error, any prefix of `data` may have been added. */
    int (*append)(struct dfs_storage *storage, struct dfs_handle *file, const void *data, size_t len);
    /* Returns the count read, which is short only at the end of the file. */
    ssize_t (*read)(struct dfs_storage *storage, struct dfs_handle *file, void *out, size_t len,
                    uint64_t off);
    int (*size)(struct dfs_storage *storage, struct dfs_handle *file, uint64_t *size);
    /* Makes a created file's bytes and length durable, but not its name. Returns -ESTALE if the path that it
     * was created under no longer leads to it: a sync client has deleted it, or put a copy in its place. */
    int (*sync)(struct dfs_storage *storage, struct dfs_handle *file);
    /* A hint that a sync will follow. It promises nothing. */
    void (*start_sync)(struct dfs_storage *storage, struct dfs_handle *file, uint64_t off, uint64_t len);
    /* Forgets any cached copy of a file's synced bytes, so that the next reads come from the disk. */
    void (*uncache)(struct dfs_storage *storage, struct dfs_handle *file);

    int (*mkdir)(struct dfs_storage *storage, const char *path);
    /* Makes durable what was created, renamed and unlinked directly in that folder. */
    int (*sync_dir)(struct dfs_storage *storage, const char *path);
    /* Visits each name but "." and "..", in any order. `visit` may call the storage. */
    int (*list)(struct dfs_storage *storage, const char *path, dfs_list_fn *visit, void *context);
    /* Replaces `to`, if it exists. */
    int (*rename)(struct dfs_storage *storage, const char *from, const char *to);
    int (*unlink)(struct dfs_storage *storage, const char *path);
    int (*space)(struct dfs_storage *storage, struct dfs_space *space);
    void (*free)(struct dfs_storage *storage);
};

struct dfs_storage {
    const struct dfs_storage_ops *ops;
    uint64_t origin; /* A hash of this machine's identity and the volume's path. */
};

/* Reads up to `capacity` bytes from the start of a file, and returns how many. */
ssize_t dfs_storage_read_file(struct dfs_storage *storage, void *out, size_t capacity, const char *path);

/* Returns 0 if the file is at least that long, -ENODATA if it is shorter, and -ENOENT if it is not there. */
int dfs_storage_check_len(struct dfs_storage *storage, const char *path, uint64_t len);

/* Durably replaces a file in the volume's own folder, by way of PATH.new. A crash leaves the old or the
 * new. */
int dfs_storage_replace_file(struct dfs_storage *storage, const char *path, const void *data, size_t len);

/* Makes a folder unless it exists, and makes its name durable in `parent`. */
int dfs_storage_ensure_dir(struct dfs_storage *storage, const char *path, const char *parent);

/* A volume that fills a disk of its own lies beside this folder, which is that filesystem's. */
#define DFS_LOST_AND_FOUND "lost+found"

/* Removes what it can of all that lies beneath a folder, but for DFS_LOST_AND_FOUND. It follows no link and
 * syncs nothing. Fails only if the folder itself cannot be listed. */
int dfs_storage_empty_folder(struct dfs_storage *storage, const char *path);

/* Makes an empty file, unless the name is taken. It syncs nothing. */
int dfs_storage_ensure_file(struct dfs_storage *storage, const char *path);

/* Unlinks a file; one that is already gone is no error. */
int dfs_storage_remove(struct dfs_storage *storage, const char *path);

/* Lists a folder. One that is missing, or is no folder, counts as empty. */
int dfs_storage_list_if_there(struct dfs_storage *storage, const char *path, dfs_list_fn *visit,
                              void *context);
