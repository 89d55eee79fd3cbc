/* A locked mount must be removed before a new mount can take its place. If that then fails, the folder
 * beneath would be left open to programs that save in the clear, so the lock is put back. */
#pragma once

/* Leaves a locked mount of `source` on a folder where nothing is mounted. See fs/base/locked.h. */
int dfs_relock(const char *source, const char *mountpoint);
