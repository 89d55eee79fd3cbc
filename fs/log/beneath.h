/* Reaching files beneath a volume's folder, which is not to be trusted. Nothing here follows a link, so no
 * path leads out of the folder. Where a link is in the way the error is -ELOOP, which proves no loss: its
 * target may well hold the bytes. The calls that open something return a descriptor or a negative errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Opens the folder that holds `path`, only for use with the *at() calls. Points `name` at the last part. */
int dfs_beneath_parent(const char **name, int top, const char *path);

/* Opens a folder to list or sync it. Returns -ENOTDIR for anything else. */
int dfs_beneath_folder(int top, const char *path);

/* Opens an existing file with O_RDONLY or O_RDWR. A FIFO, a device or a folder in its place holds none of the
 * volume's bytes, so it counts as absent, and is not even opened. */
int dfs_beneath_file(int top, const char *path, int access);

/* Like lstat(). */
int dfs_beneath_stat(struct stat *st, int top, const char *path);

/* These turn errno into the storage seam's result: the first after a call on a name, and the second after a
 * call on an open file. An exhausted quota becomes -ENOSPC. The only result that counts as a loss is the
 * first one's -ENOENT. */
int dfs_name_error(void);
int dfs_file_error(void);

/* Is this errno how a filesystem turns down a feature, such as owners, times or locks? */
bool dfs_is_unsupported(int error_number);
