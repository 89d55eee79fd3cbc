/* Reading ahead. The kernel asks an unprivileged daemon for only 128 KiB at a time, so whole windows are
 * opened on other threads before it does: in jobs large enough for a GPU, and off the request's path. */
#pragma once

#include "fs/file/shared.h"

int dfs_prefetcher_new(struct dfs_fs *fs);
int dfs_prefetcher_start(struct dfs_fs *fs, unsigned threads);
void dfs_prefetcher_free(struct dfs_fs *fs);

/* Tells of a read. If it continues a stream, the windows ahead of it are loaded. */
void dfs_prefetch_notice(struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t off, size_t len);

/* Returns the loaded window that holds `off`, with its bytes, or NULL. `len` of it are about to be used. */
struct dfs_window *dfs_window_take(const uint8_t **bytes, struct dfs_fs *fs, uint64_t ino, uint64_t off,
                                   size_t len);
void dfs_window_give(struct dfs_fs *fs, struct dfs_window *window);

/* Call it under the filesystem's lock, along with the change to bytes `from` up to `to`. */
void dfs_prefetch_forget(struct dfs_fs *fs, uint64_t ino, uint64_t from, uint64_t to);
