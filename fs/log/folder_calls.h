/* The calls of the storage seam on a folder that folder.c has opened. */
#pragma once

#include "fs/log/storage.h"

struct dfs_folder {
    struct dfs_storage storage;
    int fd;
    int lock_fd; /* Or -1. */
    bool writable;
    mode_t mode_limit; /* From dfs_sharing_limit(). */
};

extern const struct dfs_storage_ops dfs_folder_calls;

/* Empties the kernel's cache of a synced file, so that the next read asks the store. */
void dfs_folder_uncache(struct dfs_handle *file);
