/* Storage in a folder of a mounted filesystem. */
#pragma once

#include "fs/log/storage.h"

enum dfs_folder_access {
    DFS_FOLDER_PEEK,  /* No lock and no changes: for the header alone, which is replaced atomically. */
    DFS_FOLDER_READ,  /* Shares the lock with other readers, and refuses every change. */
    DFS_FOLDER_WRITE, /* Holds the lock alone. */
};

/* An empty file that network filesystems can lock between machines, which they cannot do with a folder. */
#define DFS_LOCK_FILE "lock"

/* Opens the folder and takes its lock, which lasts until the storage is freed. Waits briefly for a daemon
 * that is finishing, then returns -EBUSY. Changes nothing. */
int dfs_folder_open(struct dfs_storage **storage, const char *path, enum dfs_folder_access access,
                    struct dfs_error *error);
