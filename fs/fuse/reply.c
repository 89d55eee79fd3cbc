#include <errno.h>

#include "fs/fuse/daemon.h"
#include "fs/fuse/syncer.h"
#include "fs/fuse/waits.h"

enum { SECTOR_SIZE = 512 };

/* A hole may have been written through a mapping that only the kernel knows of so far, and tar takes a file
 * without blocks for one hole and does not read it. So a file that is not empty counts at least a sector. */
static uint64_t count_sectors(const struct dfs_inode *inode)
{
    uint64_t len = dfs_max(inode->stored + inode->promised, inode->size != 0);
    return S_ISREG(inode->mode) ? dfs_div_up(len, SECTOR_SIZE) : 0;
}

/* When a wait for the bucket is cut short, the layers below mostly return EIO. If the caller's signal was the
 * cause, it gets EINTR instead. */
void dfs_reply_err(fuse_req_t req, int code)
{
    if (code == EIO && dfs_gate_withholds_failure())
        fuse_reply_none(req);
    else if (code == EIO || code == EINTR || code == ETIMEDOUT || code == ECANCELED)
        fuse_reply_err(req, dfs_wait_was_interrupted() ? EINTR : EIO);
    else
        fuse_reply_err(req, code);
}

/* The change has been made by now. If the caller is dying and the wait was cut short for that, the request
 * still succeeds, since an error would leave the kernel's caches without the change. */
int dfs_sync_change(fuse_req_t req)
{
    const struct dfs_daemon *daemon = dfs_daemon_of(req);
    int err = daemon->syncer ? dfs_syncer_wait(daemon->syncer) : dfs_volume_sync(daemon->request->volume);
    return dfs_wait_is_moot() ? 0 : err;
}

int dfs_settle(fuse_req_t req, int err)
{
    return !err && dfs_options_of(req)->sync ? dfs_sync_change(req) : err;
}

static void stat_from_inode(struct stat *st, fuse_req_t req, const struct dfs_inode *inode)
{
    *st = (struct stat){
        .st_ino = inode->ino,
        .st_mode = inode->mode,
        .st_nlink = inode->nlink,
        .st_uid = dfs_shown_uid(req, inode),
        .st_gid = dfs_shown_gid(req, inode),
        .st_rdev = inode->rdev,
        .st_size = S_ISDIR(inode->mode) ? DFS_BLOCK_SIZE : inode->size,
        .st_blksize = DFS_BLOCK_SIZE,
        .st_blocks = count_sectors(inode),
        .st_atim = inode->atime,
        .st_mtim = inode->mtime,
        .st_ctim = inode->ctime,
    };
}

/* Nothing but this daemon changes the volume, so the kernel may keep what it has learnt. A mount that follows
 * tells it of each change. But such a notice can miss a lookup that has just been answered, and the old names
 * are not known if someone has deleted the old commit's files. So there the kernel asks again soon. */
double dfs_entry_timeout(fuse_req_t req)
{
    return dfs_options_of(req)->follow ? 5 : 86400;
}

/* Under allow_root the kernel lets everyone in, and libfuse turns the others away when they send a request.
 * So the kernel must have to ask for the attributes, which it needs for every check of permission. */
static double attr_timeout(fuse_req_t req)
{
    return dfs_options_of(req)->allow_root ? 0 : dfs_entry_timeout(req);
}

/* An inode's number recurs only after an older copy of the volume has been put back. A regular file's random
 * nonce then keeps a file handle from leading to the newcomer. */
static uint32_t generation_of(const struct dfs_inode *inode)
{
    return S_ISREG(inode->mode) ? dfs_load32(inode->nonce.bytes) : 0;
}

void dfs_entry_from_inode(struct fuse_entry_param *entry, fuse_req_t req, const struct dfs_inode *inode)
{
    *entry = (struct fuse_entry_param){.ino = inode->ino,
                                       .generation = generation_of(inode),
                                       .attr_timeout = attr_timeout(req),
                                       .entry_timeout = dfs_entry_timeout(req)};
    stat_from_inode(&entry->attr, req, inode);
}

void dfs_reply_entry(fuse_req_t req, int err, const struct dfs_inode *inode, struct fuse_file_info *file)
{
    if (err) {
        dfs_reply_err(req, -err);
        return;
    }
    struct dfs_fs *fs = dfs_fs_of(req);
    struct fuse_entry_param entry;
    dfs_entry_from_inode(&entry, req, inode);
    if (file)
        file->keep_cache = true;
    /* The request was interrupted, so the kernel will never forget this entry. */
    if ((file ? fuse_reply_create(req, &entry, file) : fuse_reply_entry(req, &entry)) == -ENOENT)
        dfs_inode_forget(fs, inode->ino, 1);
}

void dfs_reply_attr(fuse_req_t req, int err, const struct dfs_inode *inode)
{
    if (err) {
        dfs_reply_err(req, -err);
        return;
    }
    struct stat st;
    stat_from_inode(&st, req, inode);
    fuse_reply_attr(req, &st, attr_timeout(req));
}

void dfs_reply_sized(fuse_req_t req, const void *data, ssize_t len, size_t capacity)
{
    if (len < 0)
        dfs_reply_err(req, (int)-len);
    else if (!capacity)
        fuse_reply_xattr(req, len);
    else if ((size_t)len > capacity)
        dfs_reply_err(req, ERANGE);
    else
        fuse_reply_buf(req, data, len);
}
