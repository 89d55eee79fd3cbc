/* The calls of the storage seam on a folder that folder.c has opened. */
#pragma once

#include "fs/log/storage.h"

struct dfs_folder {
    struct dfs_storage storage;
    int fd;
    int lock_fd;                     /* Or -1. */
    int copy_fd;                     /* Or -1. Its lock keeps other copies out. */
    bool folder_locked, file_locked; /* Which of `fd` and `lock_fd` hold a flock. */
    bool writable, exclusive;
    mode_t mode_limit; /* From dfs_sharing_limit(). */
};

extern const struct dfs_storage_ops dfs_folder_calls;
