/* Reading the meta log. Each segment lies in two files, and a block that fails in one is taken from the
 * other. Every call is safe from any thread, and none holds a lock while it waits for the disk. */
#pragma once

#include <pthread.h>

#include "fs/log/handles.h"
#include "fs/pages/root.h"

enum { DFS_CACHED_WRITERS = 32 };

struct dfs_twins {
    struct dfs_handles *handles;
    const struct dfs_identity *identity;
    /* If not NULL, hears of each page that the first twin has lost and the second still has. */
    void (*on_damage)(void *context, struct dfs_segment_id id);
    void *context;

    pthread_mutex_t lock; /* Guards the keys. No other lock is taken under it. */
    struct dfs_cached_writer {
        uint64_t writer_id;
        struct dfs_writer_keys keys;
    } cached[DFS_CACHED_WRITERS];
};

void dfs_twins_init(struct dfs_twins *twins, struct dfs_handles *handles,
                    const struct dfs_identity *identity);
void dfs_twins_destroy(struct dfs_twins *twins);

/* The caller wipes them. */
int dfs_twins_keys(struct dfs_writer_keys *keys, struct dfs_twins *twins, uint64_t writer_id);

/* Reads up to `count` blocks as they are stored, and returns how many. A missing file has none. */
ssize_t dfs_twins_read_blocks(void *blocks, size_t count, struct dfs_twins *twins, struct dfs_block_addr addr,
                              enum dfs_segment_kind twin);

/* These return -EBADMSG if the bytes are absent or wrong, and another error if the disk would not say. The
 * first two read one twin only. */
int dfs_twins_read_copy(uint8_t page[DFS_PAGE_SIZE], struct dfs_twins *twins, const struct dfs_ref *ref,
                        enum dfs_segment_kind twin);
int dfs_twins_read_root_copy(struct dfs_root *root, struct dfs_twins *twins, struct dfs_block_addr addr,
                             enum dfs_segment_kind twin);
int dfs_twins_read_page(uint8_t page[DFS_PAGE_SIZE], struct dfs_twins *twins, const struct dfs_ref *ref);
int dfs_twins_read_root(struct dfs_root *root, struct dfs_twins *twins, struct dfs_block_addr addr);
/* Appends a root's blob to an array of bytes. */
int dfs_twins_read_blob(struct dfs_array *bytes, struct dfs_twins *twins, const struct dfs_root *root);
