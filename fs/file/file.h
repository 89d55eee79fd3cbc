/* The contents of regular files. Every call is safe from any thread. Each change stamps the file's mtime and
 * ctime. */
#pragma once

#include <sys/uio.h>

#include "fs/node/node.h"

#define DFS_MAX_FILE_SIZE (UINT64_C(1) << 62)

/* The most that one read takes, and the most that is sealed or opened as one batch. */
enum { DFS_WINDOW = DFS_MAX_CHUNK_SIZE };

/* Sets `fs->files`. Freeing drops what is still in the write buffer. */
int dfs_files_new(struct dfs_fs *fs);
void dfs_files_free(struct dfs_fs *fs);

/* Starts the threads that read ahead and that seal behind writers. Without them, callers do all the work. */
int dfs_files_start(struct dfs_fs *fs);

struct dfs_area;
struct dfs_window;

/* Verified bytes, lent where they lie so that they need not be copied. */
struct dfs_loan {
    struct iovec parts[2];
    int count;
    struct dfs_area *areas[2];
    struct dfs_window *windows[2];
};

/* Gives all of the range that lies before the end of the file, or fails as a whole. A chunk that is damaged
 * is -EIO, and a line in the log. After success, return the loan. */
int dfs_file_borrow(struct dfs_loan *loan, struct dfs_fs *fs, uint64_t ino, uint64_t off, size_t len);
void dfs_loan_return(struct dfs_fs *fs, struct dfs_loan *loan);

/* The same into the caller's memory, at any length. Returns the count read. */
ssize_t dfs_file_read(void *out, size_t len, struct dfs_fs *fs, uint64_t ino, uint64_t off);

/* When it returns 0, the bytes have their room and the next commit holds them. Up to a window's worth that
 * starts on a chunk is atomic; after an error, the first `*done` bytes have been written all the same. */
int dfs_file_write_counted(size_t *done, struct dfs_fs *fs, uint64_t ino, const void *data, size_t len,
                           uint64_t off);

static inline int dfs_file_write(struct dfs_fs *fs, uint64_t ino, const void *data, size_t len, uint64_t off)
{
    size_t done;
    return dfs_file_write_counted(&done, fs, ino, data, len, off);
}

/* The same for bytes that a program has stored through a mapping, and believes to be kept. They may take room
 * that dfs_file_write() cannot. If they are refused all the same, the volume's health says so. */
int dfs_file_write_mapped(struct dfs_fs *fs, uint64_t ino, const void *data, size_t len, uint64_t off);

/* Has damage to the store cost this file a write that was accepted? Commits go on without that write, so an
 * fsync must ask once its commit is made. */
bool dfs_file_lost_write(struct dfs_fs *fs, uint64_t ino);

/* Cutting off more than 1,024 rows of extents (64 MiB that was written in order, or 4 MiB at worst; less on
 * a small disk) takes several steps. A crash or an error may then leave the file's own start, at a size
 * between the two. */
int dfs_file_truncate(struct dfs_fs *fs, uint64_t ino, uint64_t size);

/* fallocate(2), with its modes. The room that it reserves stays so until the mount ends. */
int dfs_file_allocate(struct dfs_fs *fs, uint64_t ino, int mode, uint64_t off, uint64_t len);

/* lseek(2) with SEEK_DATA or SEEK_HOLE, in whole chunks. Moves `*off`, or returns -ENXIO. */
int dfs_file_seek(struct dfs_fs *fs, uint64_t ino, uint64_t *off, int whence);

/* Under the filesystem's lock, for a file that nobody can reach: takes a step in deleting its contents.
 * Returns 1 if there is more to do. */
int dfs_file_empty(struct dfs_fs *fs, struct dfs_node *node);

/* For a commit, and one thread at a time. Stores all that is in the write buffer, and keeps it empty until
 * dfs_files_resume(), which must follow even after an error. */
int dfs_files_pause(struct dfs_fs *fs);
void dfs_files_resume(struct dfs_fs *fs);

/* Stores all that is in the write buffer now. After an error it stays there, to be tried again. */
int dfs_files_drain(struct dfs_fs *fs);

/* For the cleaner. Looks at the next window from `*off` on that holds data, and moves `*off` past it. If
 * overwrites have left it in many pieces, seals it again as one. Returns 1 if it did, 0 if not, and -ENOENT
 * at the end. */
int dfs_file_rejoin(struct dfs_fs *fs, uint64_t ino, uint64_t *off);
