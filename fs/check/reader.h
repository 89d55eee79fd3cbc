/* From extents to verified plaintext in bulk, narrowing each failure down to the chunks that it hits. */
#pragma once

#include "fs/check/run.h"
#include "fs/file/fetch.h"

/* The extents for one job of the engine's. */
struct dfs_reading {
    struct dfs_fetch fetch;
    struct dfs_area *plain, *sealed; /* Without `sealed`, they are opened in place. */
    size_t len, plain_len;           /* Their bytes, and the room that those take in `plain`. */
};

/* For one thread. Set the first four fields, and zero the rest. The callbacks get all of each extent, in the
 * order in which the extents were added. */
struct dfs_reader {
    struct dfs_fs *fs;
    int (*good)(void *context, const uint8_t *bytes, size_t len, uint64_t off);
    int (*lost)(void *context, const struct dfs_loss *loss);
    void *context;

    struct dfs_reading filling, in_flight;
};

/* Does no I/O. Returns DFS_READER_FULL, without taking the extent, if dfs_reader_advance() must come
 * first. */
enum { DFS_READER_FULL = 1 };
int dfs_reader_add(struct dfs_reader *reader, const struct dfs_inode *inode, const struct dfs_extent *extent);

/* Reads and submits what has been added. On a GPU that job stays in flight while the next one is read, unless
 * `all` asks for everything to be handed on now. Fails only if the callbacks do, or memory runs out. */
int dfs_reader_advance(struct dfs_reader *reader, bool all);

/* Drops whatever has not been handed on. The reader can be used again. */
void dfs_reader_clear(struct dfs_reader *reader);
