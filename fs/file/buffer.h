/* The write buffer. A write is answered once its room is reserved and its bytes are here. They are sealed
 * behind the writer, in bins that span requests and files, and recorded in the order in which they came.
 *
 * It never holds more than the ballast covers. What cannot be appended stays, and is tried again. A commit
 * empties it first, so sizes and times may run ahead of the extents in between. */
#pragma once

#include "fs/file/shared.h"

int dfs_buffer_new(struct dfs_fs *fs);
int dfs_buffer_start(struct dfs_fs *fs, unsigned threads);
void dfs_buffer_free(struct dfs_fs *fs);

/* Whole chunks, at most a window of them, whose range the caller has locked. */
struct dfs_buffered_write {
    uint64_t ino, first;
    const uint8_t *data;
    size_t len;
    uint64_t growth;        /* By how much the file's stored bytes grow. */
    struct dfs_claim claim; /* On success it is the buffer's to release, with what `accept` adds to it. */
    /* Runs under the filesystem's lock, at the moment when the bytes become the file's. */
    void (*accept)(void *context, struct dfs_node *node, struct dfs_claim *claim);
    void *context;
};

/* Returns -E2BIG if there is too little ballast for the write to be buffered. */
int dfs_buffer_put(struct dfs_fs *fs, const struct dfs_buffered_write *write);

/* Drains the buffer, if it holds anything of that file. */
int dfs_buffer_settle(struct dfs_fs *fs, uint64_t ino);

/* These two need the filesystem's lock. The first sets `chunks[k]` to the bytes of chunk `first + k`, which
 * are none unless they are here. The second forgets a file's chunks from `first` on. */
void dfs_buffer_find(struct iovec *chunks, struct dfs_fs *fs, const struct dfs_node *node, uint64_t first,
                     uint64_t last);
void dfs_buffer_cut(struct dfs_fs *fs, struct dfs_node *node, uint64_t first);
