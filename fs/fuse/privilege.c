/* When a file loses its setuid and setgid bits. The rules are those of ext4.
 *
 * The kernel removes capabilities itself, but under HANDLE_KILLPRIV_V2 it leaves these bits to us. It marks
 * the writes, truncations and changes of owner that must clear them. Before a write or a fallocate(), and for
 * chown(-1, -1), it also sends a SETATTR that sets nothing, without saying which of them it is. */
#include <linux/fuse.h>

#include "fs/fuse/daemon.h"

/* The kernel's verdict on this reaches neither libfuse nor the raw request. */
bool dfs_may_keep_setgid(fuse_req_t req, const struct dfs_inode *inode)
{
    enum { MAX_GROUPS = 4096 };
    const struct fuse_ctx *caller = fuse_req_ctx(req);
    gid_t gid = dfs_shown_gid(req, inode);
    if (!(inode->mode & S_ISGID) || caller->uid == 0 || caller->gid == gid)
        return true;
    gid_t groups[MAX_GROUPS];
    int count = fuse_req_getgroups(req, MAX_GROUPS, groups);
    for (int i = 0; i < count && i < MAX_GROUPS; i++) {
        if (groups[i] == gid)
            return true;
    }
    return false;
}

static uint32_t bits_at_stake(fuse_req_t req, const struct dfs_inode *inode)
{
    bool setgid_stays = !(inode->mode & S_IXGRP) && dfs_may_keep_setgid(req, inode);
    return S_ISDIR(inode->mode) ? 0 : inode->mode & (S_ISUID | (setgid_stays ? 0 : S_ISGID));
}

int dfs_drop_privilege(fuse_req_t req, fuse_ino_t ino)
{
    struct dfs_inode inode;
    int err = dfs_inode_get(&inode, dfs_fs_of(req), ino);
    uint32_t bits = err ? 0 : bits_at_stake(req, &inode);
    if (!bits)
        return err;
    inode.mode &= ~bits;
    err = dfs_inode_set(&inode, dfs_fs_of(req), ino, DFS_SET_MODE);
    /* The answer to a WRITE carries no mode. With a negative offset this locks no page, so it cannot
     * deadlock. */
    fuse_lowlevel_notify_inval_inode(dfs_daemon_of(req)->session, ino, -1, 0);
    return err;
}

static uint64_t removal_mark(fuse_req_t req, fuse_ino_t ino)
{
    return ino << 32 | (uint32_t)fuse_req_ctx(req)->pid;
}

void dfs_remember_capability_removal(fuse_req_t req, fuse_ino_t ino)
{
    struct dfs_removals *removals = &dfs_daemon_of(req)->capability_removals;
    if (fuse_req_ctx(req)->uid == 0)
        removals->marks[removals->count++ % DFS_COUNT(removals->marks)] = removal_mark(req, ino);
}

/* Says whether this thread has just removed the file's capabilities as root, and forgets it. */
static bool take_capability_removal(fuse_req_t req, fuse_ino_t ino)
{
    struct dfs_removals *removals = &dfs_daemon_of(req)->capability_removals;
    uint64_t mark = removal_mark(req, ino);
    bool found = false;
    for (size_t i = 0; i < DFS_COUNT(removals->marks); i++) {
        if (removals->marks[i] == mark)
            found |= atomic_compare_exchange_strong(&removals->marks[i], &(uint_fast64_t){mark}, 0);
    }
    return found;
}

/* Only a caller who could chmod the file is obeyed here, since anyone may call chown(-1, -1). Another's write
 * or fallocate() clears the bits when it arrives. Root's write sends this request only because the file had
 * capabilities, and must leave the bits. */
static int drop_for_empty_setattr(fuse_req_t req, fuse_ino_t ino, bool had_capabilities)
{
    uid_t caller = fuse_req_ctx(req)->uid;
    if (caller == 0)
        return had_capabilities ? 0 : dfs_drop_privilege(req, ino);
    struct dfs_inode inode;
    int err = dfs_inode_get(&inode, dfs_fs_of(req), ino);
    return err || caller != dfs_shown_uid(req, &inode) ? err : dfs_drop_privilege(req, ino);
}

int dfs_drop_privilege_for_setattr(fuse_req_t req, fuse_ino_t ino, unsigned which)
{
    const struct fuse_setattr_in *raw = dfs_raw_argument();
    bool had_capabilities = take_capability_removal(req, ino);
    if (raw->valid & FATTR_KILL_SUIDGID)
        return dfs_drop_privilege(req, ino);
    return which & ~(unsigned)DFS_SET_CTIME ? 0 : drop_for_empty_setattr(req, ino, had_capabilities);
}

int dfs_drop_privilege_for_fallocate(fuse_req_t req, fuse_ino_t ino)
{
    return fuse_req_ctx(req)->uid == 0 ? 0 : dfs_drop_privilege(req, ino);
}
