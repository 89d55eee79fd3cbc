/* POSIX ACLs. The kernel enforces them; keeping them in step with the mode, and inheriting them, is ours.
 * They are stored as the extended attributes that Linux presents. */
#pragma once

#include "fs/store/inodes.h"

#define DFS_ACL_ACCESS "system.posix_acl_access"
#define DFS_ACL_DEFAULT "system.posix_acl_default"

/* Sets the permission bits of `mode` from an ACL. Returns 1 if the ACL says more than they do, 0 if not, and
 * -EINVAL if it is malformed. */
int dfs_acl_to_mode(uint32_t *mode, const void *acl, size_t len);

/* Rewrites the inode's ACL, if it has one, to agree with its mode. */
int dfs_acl_follow_mode(struct dfs_store *store, const struct dfs_inode *inode);

/* Narrows a new inode's mode by its directory's default ACL or else by the umask, and stores what it
 * inherits. */
int dfs_acl_inherit(struct dfs_store *store, struct dfs_inode *inode, const struct dfs_inode *dir,
                    uint32_t umask);
