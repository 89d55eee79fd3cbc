/* Storage in a folder of a mounted filesystem.
 *
 * Someone else may change the folder at any time. So no call follows a link: it fails with -ELOOP instead. A
 * FIFO or a device counts as absent. Beyond what the seam asks, unlinking removes an empty folder too, and a
 * file that replaces another is dated after it, so that rsync sees the change. */
#pragma once

#include "fs/log/storage.h"

enum dfs_folder_access {
    DFS_FOLDER_PEEK,    /* No lock and no changes: for the header alone, which is replaced atomically. */
    DFS_FOLDER_READ,    /* Shares the lock with other readers, and refuses every change. */
    DFS_FOLDER_WRITE,   /* Holds the lock alone. */
    DFS_FOLDER_RECEIVE, /* For a copy into it, or a change of keys: shares the lock with readers, as readers.h
                           says, and may change it. */
};

/* An empty file that network filesystems can lock between machines, which they cannot do with a folder. */
#define DFS_LOCK_FILE "lock"

/* Opens the folder and takes its lock, which lasts until the storage is freed. Waits briefly for a daemon
 * that is finishing, then returns -EBUSY. On a filesystem without locks it opens only to read. Changes
 * nothing. */
int dfs_folder_open(struct dfs_storage **storage, const char *path, enum dfs_folder_access access,
                    struct dfs_error *error);

#define DFS_PROBE_FILE "probe.new"

/* Before writing segments: tries a small file, and removes it again. Returns -ENOTSUP if the folder's
 * filesystem cannot sync a file, or cannot read one that is open for writing. */
int dfs_folder_probe(struct dfs_storage *storage, struct dfs_error *error);
