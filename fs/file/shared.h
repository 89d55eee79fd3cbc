/* What readers and writers borrow: memory, a file's keys, and ranges of its chunks. */
#pragma once

#include "fs/file/file.h"
#include "fs/store/extents.h"

enum { DFS_WINDOW_CHUNKS = DFS_WINDOW / DFS_MIN_CHUNK_SIZE, DFS_CACHED_KEYS = 256 };

/* Memory that the GPU can reach. */
struct dfs_area {
    uint8_t *bytes;
    size_t len; /* A whole number of windows. */
    struct dfs_area *next;
};

struct dfs_shared_keys {
    struct dfs_file_keys *keys;
    struct dfs_file_nonce
        nonce; /* Identifies the file. Its inode number would not, since a repair may give that out again. */
    unsigned users; /* The cache counts as one of them. */
};

/* Chunks that one thread is changing. Readers need no such lock, since no stored byte is ever overwritten. */
struct dfs_range {
    uint64_t ino, first, last;
    struct dfs_range *next;
};

struct dfs_files {
    struct dfs_prefetcher *prefetcher;
    struct dfs_write_buffer *buffer;

    pthread_mutex_t lock; /* Guards the rest. No other lock is taken under it. */
    struct dfs_area *free_areas;
    struct dfs_shared_keys *keys[DFS_CACHED_KEYS]; /* Indexed by inode number. */
    struct dfs_range *ranges;
    pthread_cond_t range_freed;
    uint64_t complained_ino, complained_ns;
};

/* At least `len` bytes, or NULL if memory ran out. */
struct dfs_area *dfs_area_take(struct dfs_fs *fs, size_t len);
/* Accepts NULL. */
void dfs_area_give(struct dfs_fs *fs, struct dfs_area *area);

int dfs_keys_take(struct dfs_shared_keys **keys, struct dfs_fs *fs, uint64_t ino,
                  const struct dfs_file_nonce *nonce);
/* Accepts NULL. */
void dfs_keys_give(struct dfs_fs *fs, struct dfs_shared_keys *keys);

void dfs_range_lock(struct dfs_fs *fs, struct dfs_range *range);
/* Returns false, with nothing to unlock, if it would have to wait. */
bool dfs_range_try_lock(struct dfs_fs *fs, struct dfs_range *range);
void dfs_range_unlock(struct dfs_fs *fs, struct dfs_range *range);

/* Copies the inode, or fails unless it is a regular file. */
int dfs_file_inode(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino);
