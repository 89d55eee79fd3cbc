/* From extents to verified plaintext, narrowing each failure down to the chunks that it hits. */
#pragma once

#include "fs/check/run.h"
#include "fs/store/extents.h"

/* For one thread. Set the first five fields, and zero the rest. */
struct dfs_reader {
    struct dfs_fs *fs;
    size_t capacity; /* No extent is longer. */
    int (*good)(void *context, const uint8_t *bytes, size_t len, uint64_t off);
    int (*lost)(void *context, const struct dfs_loss *loss);
    void *context;

    uint8_t *buffer;
    struct dfs_file_keys *keys;
    uint64_t keys_ino;
};

/* Hands all of the extent, in order, to `good` and `lost`. Fails only if they, or the engine, do. */
int dfs_reader_open(struct dfs_reader *reader, const struct dfs_inode *inode,
                    const struct dfs_extent *extent);

void dfs_reader_free(struct dfs_reader *reader);
