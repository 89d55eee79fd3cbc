/* Finding the paths of a few inodes. The store has no index from an inode to its names, so this reads every
 * entry once, in short steps of the filesystem's lock. It is for reports, not for serving requests. */
#pragma once

#include "fs/node/fs.h"

/* Sets `paths[i]` to one path of `inos[i]`, from the volume's root, for the caller to free. It is NULL for an
 * inode that is gone or has no name. Where the way up is lost or longer than PATH_MAX, the path begins with
 * "(inode N)". A rename meanwhile may hide a name. */
int dfs_paths_find(char **paths, struct dfs_fs *fs, const uint64_t *inos, size_t count);
