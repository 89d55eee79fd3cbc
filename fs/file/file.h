/* The contents of regular files. Every call is safe from any thread. None of them sets a time: under the
 * writeback cache the kernel owns the times, and a write may arrive long after it was made. */
#pragma once

#include <sys/uio.h>

#include "fs/node/fs.h"

#define DFS_MAX_FILE_SIZE (UINT64_C(1) << 62)

/* The most that one read takes, and the most that is sealed or opened as one batch. */
enum { DFS_WINDOW = DFS_MAX_CHUNK_SIZE };

/* Sets `fs->files`. With no threads, nothing is prefetched. */
int dfs_files_start(struct dfs_fs *fs, unsigned prefetch_threads);
void dfs_files_stop(struct dfs_fs *fs);

struct dfs_buffer;
struct dfs_window;

/* Verified bytes, lent where they lie so that they need not be copied. */
struct dfs_view {
    struct iovec parts[2];
    int count;
    struct dfs_buffer *buffers[2];
    struct dfs_window *windows[2];
};

/* Gives all of the range that lies before the end of the file, or fails as a whole. A chunk that is damaged
 * is -EIO, and a line in the log. After success, release the view. */
int dfs_file_view(struct dfs_view *view, struct dfs_fs *fs, uint64_t ino, uint64_t off, size_t len);
void dfs_view_release(struct dfs_fs *fs, struct dfs_view *view);

/* The same into the caller's memory, at any length. Returns the count read. */
ssize_t dfs_file_read(void *out, size_t len, struct dfs_fs *fs, uint64_t ino, uint64_t off);

/* When it returns 0, the bytes are in the log and the next commit holds them. Up to a window's worth that
 * starts on a chunk is atomic; after an error, whole windows before it may have been written. */
int dfs_file_write(struct dfs_fs *fs, uint64_t ino, const void *data, size_t len, uint64_t off);

/* Cutting off more than 1,024 rows of extents (64 MiB that was written in order, or 4 MiB at worst) takes
 * several steps. A crash or an error may then leave the file's own start, at a size between the two. */
int dfs_file_truncate(struct dfs_fs *fs, uint64_t ino, uint64_t size);

/* fallocate(2), with its modes. A log cannot set blocks aside, so allocating only checks that there is room
 * now, and zeroing makes a hole. */
int dfs_file_allocate(struct dfs_fs *fs, uint64_t ino, int mode, uint64_t off, uint64_t len);

/* For the cleaner. Looks at the next window from `*off` on that holds data, and moves `*off` past it. If
 * overwrites have left it in many pieces, seals it again as one. Returns 1 if it did, 0 if not, and -ENOENT
 * at the end. */
int dfs_file_rejoin(struct dfs_fs *fs, uint64_t ino, uint64_t *off);
