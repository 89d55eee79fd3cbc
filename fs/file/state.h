/* What the parts of this folder share, and the checker uses to read without a log line. */
#pragma once

#include "fs/file/file.h"
#include "fs/store/extents.h"

enum { DFS_WINDOW_CHUNKS = DFS_WINDOW / DFS_MIN_CHUNK_SIZE, DFS_CACHED_KEYS = 256 };

/* Room for one window, and for what is needed to open or seal it. */
struct dfs_buffer {
    uint8_t *bytes; /* DFS_WINDOW of them, where the GPU can reach. */
    struct dfs_extent extents[DFS_WINDOW_CHUNKS];
    size_t extent_count;
    uint8_t tags[DFS_WINDOW_CHUNKS * DFS_MAX_TAGS_LEN];
    size_t tags_len;
    struct dfs_buffer *next;
};

struct dfs_shared_keys {
    struct dfs_file_keys *keys;
    uint64_t ino;
    unsigned users; /* The cache is one. */
};

/* Chunks that one thread is changing. Readers need no such lock, since no stored byte is ever overwritten. */
struct dfs_range {
    uint64_t ino, first, last;
    struct dfs_range *next;
};

struct dfs_files {
    struct dfs_prefetcher *prefetcher;
    bool has_gpu;

    pthread_mutex_t lock; /* Guards the rest. No other lock is taken under it. */
    struct dfs_buffer *free_buffers;
    struct dfs_shared_keys *keys[DFS_CACHED_KEYS]; /* Indexed by inode number. */
    struct dfs_range *ranges;
    pthread_cond_t range_freed;
    uint64_t complained_ino, complained_ns;
};

/* shared.c. A thread holds at most three buffers, which bounds their number. NULL if memory ran out. */
struct dfs_buffer *dfs_buffer_take(struct dfs_fs *fs);
/* Accepts NULL. */
void dfs_buffer_give(struct dfs_fs *fs, struct dfs_buffer *buffer);

int dfs_keys_take(struct dfs_shared_keys **keys, struct dfs_fs *fs, const struct dfs_inode *inode);
void dfs_keys_give(struct dfs_fs *fs, struct dfs_shared_keys *keys);

void dfs_range_lock(struct dfs_fs *fs, struct dfs_range *range);
/* Returns false, with nothing to unlock, if it would have to wait. */
bool dfs_range_try_lock(struct dfs_fs *fs, struct dfs_range *range);
void dfs_range_unlock(struct dfs_fs *fs, struct dfs_range *range);

/* Copies the inode, or fails unless it is a regular file. */
int dfs_file_inode(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino);

/* load.c */
struct dfs_load {
    uint64_t ino;
    uint64_t off; /* On a chunk boundary. */
    size_t len;   /* Every chunk that it touches is loaded, and the buffer must have room for them. */
    size_t at;    /* Where in the buffer. */
    bool quiet;   /* Log no damage. */

    size_t stored_len; /* Result: up to the end of the last stored byte. */
};

/* Reads and verifies. Holes, and what follows a short chunk, are zeros as far as `len`. */
int dfs_load(struct dfs_buffer *buffer, struct dfs_fs *fs, struct dfs_load *load);

/* prefetch.c */
int dfs_prefetcher_start(struct dfs_fs *fs, unsigned threads);
void dfs_prefetcher_stop(struct dfs_fs *fs);

/* Tells of a read. If it continues a stream, the windows ahead of it are loaded. */
void dfs_prefetch_notice(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t off, size_t len);

/* Returns the loaded window that holds `off`, with its bytes, or NULL. `len` of it are about to be used. */
struct dfs_window *dfs_window_take(const uint8_t **bytes, struct dfs_fs *fs, uint64_t ino, uint64_t off,
                                   size_t len);
void dfs_window_give(struct dfs_fs *fs, struct dfs_window *window);

/* Call it under the filesystem's lock, along with the change to bytes `from` up to `to`. */
void dfs_prefetch_forget(struct dfs_fs *fs, uint64_t ino, uint64_t from, uint64_t to);
