/* The options uid= and gid=, for a volume whose owner has other numbers on this machine.
 *
 * Every file is shown as that user's or group's, and nothing stored changes. What they make is stored under
 * the owner or group of the volume's root, so that it is still theirs when the volume goes back. */
#include <errno.h>

#include "fs/fuse/daemon.h"

uid_t dfs_shown_uid(fuse_req_t req, const struct dfs_inode *inode)
{
    const struct dfs_shown_id *uid = &dfs_options_of(req)->uid;
    return uid->given ? uid->value : inode->uid;
}

gid_t dfs_shown_gid(fuse_req_t req, const struct dfs_inode *inode)
{
    const struct dfs_shown_id *gid = &dfs_options_of(req)->gid;
    return gid->given ? gid->value : inode->gid;
}

static bool is_shown(const struct dfs_shown_id *shown, uint32_t id)
{
    return shown->given && id == shown->value;
}

static bool is_hidden(const struct dfs_shown_id *shown, uint32_t id)
{
    return shown->given && id != shown->value;
}

int dfs_choose_owners(struct dfs_new_inode *what, fuse_req_t req)
{
    const struct dfs_mount_options *options = dfs_options_of(req);
    const struct fuse_ctx *caller = fuse_req_ctx(req);
    struct dfs_inode root = {0};
    int err =
        options->uid.given || options->gid.given ? dfs_inode_get(&root, dfs_fs_of(req), DFS_ROOT_INO) : 0;
    what->uid = is_shown(&options->uid, caller->uid) ? root.uid : caller->uid;
    what->gid = is_shown(&options->gid, caller->gid) ? root.gid : caller->gid;
    /* Someone else's program would run with the rights of those who are shown as its owners. */
    if (caller->uid != 0 && is_hidden(&options->uid, caller->uid))
        what->mode &= ~(uint32_t)S_ISUID;
    if (caller->uid != 0 && is_hidden(&options->gid, caller->gid))
        what->mode &= ~(uint32_t)S_ISGID;
    return err;
}

int dfs_filter_chown(unsigned *which, fuse_req_t req, const struct dfs_inode *wanted)
{
    const struct dfs_mount_options *options = dfs_options_of(req);
    if (((*which & DFS_SET_UID) && is_hidden(&options->uid, wanted->uid)) ||
        ((*which & DFS_SET_GID) && is_hidden(&options->gid, wanted->gid)))
        return -EPERM;
    *which &= ~((options->uid.given ? DFS_SET_UID : 0u) | (options->gid.given ? DFS_SET_GID : 0u));
    return 0;
}
