/* The snapshot directory: .dynafs in the mount's root, .dynafs/snapshots, and each snapshot's files beneath
 * that.
 *
 * Its inodes have numbers with the top bit set. The next bits are the snapshot's label, which is 0 for the
 * two directories on top, and the rest are the inode's number in the snapshot. So a number says all that is
 * needed to serve it. The daemon counts those that the kernel knows only for a forced unmount. */
#pragma once

#include "fs/fuse/daemon.h"

#define DFS_SNAPDIR_NAME ".dynafs"

static inline bool dfs_in_snapdir(fuse_ino_t ino)
{
    return ino >> 63;
}

/* Call it whenever the volume's snapshots have changed, under no lock and not from a handler. */
int dfs_snapdir_refresh(struct dfs_daemon *daemon);

/* Answers a lookup of DFS_SNAPDIR_NAME in a root that has no such entry. */
void dfs_snapdir_enter(fuse_req_t req);

/* The handlers for its inodes. */
void dfs_snapdir_lookup(fuse_req_t req, fuse_ino_t parent, const char *name);
void dfs_snapdir_getattr(fuse_req_t req, fuse_ino_t ino);
void dfs_snapdir_readlink(fuse_req_t req, fuse_ino_t ino);
void dfs_snapdir_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size);
void dfs_snapdir_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size);
void dfs_snapdir_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t position);
void dfs_snapdir_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t off);
void dfs_snapdir_lseek(fuse_req_t req, fuse_ino_t ino, off_t off, int whence);
