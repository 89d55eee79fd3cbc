#include "fs/fuse/snapdir.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/file/file.h"
#include "fs/fuse/snapviews.h"

enum { INO_BITS = 63 - DFS_LABEL_BITS, AFTER_DOTS = 2 };

#define TOP_BIT (UINT64_C(1) << 63)
#define INO_MASK ((UINT64_C(1) << INO_BITS) - 1)
#define DYNAFS_INO (TOP_BIT | 1)
#define SNAPSHOTS_INO (TOP_BIT | 2)
#define SNAPSHOTS_NAME "snapshots"

static struct dfs_snapviews *views_of(fuse_req_t req)
{
    return dfs_daemon_of(req)->snapviews;
}

static uint32_t label_of(fuse_ino_t ino)
{
    return (ino & ~TOP_BIT) >> INO_BITS;
}

static fuse_ino_t number(uint32_t label, uint64_t ino)
{
    return TOP_BIT | (uint64_t)label << INO_BITS | ino;
}

int dfs_snapdir_refresh(struct dfs_daemon *daemon)
{
    int err = dfs_snapviews_refresh(daemon->snapviews, daemon->request->volume);
    /* The kernel caches no name in this directory, but it does cache the listing. */
    fuse_lowlevel_notify_inval_inode(daemon->session, SNAPSHOTS_INO, 0, 0);
    return err;
}

/* Describes one of the two directories on top. Whoever may enter the mount's root may enter them. */
static int describe_top(struct fuse_entry_param *entry, fuse_req_t req, fuse_ino_t ino)
{
    struct dfs_snapviews_status status = dfs_snapviews_status(views_of(req));
    if (!status.ever_any || (ino != DYNAFS_INO && ino != SNAPSHOTS_INO))
        return -ENOENT;
    struct dfs_inode root;
    int err = dfs_inode_get(&root, dfs_fs_of(req), DFS_ROOT_INO);
    if (!err)
        dfs_entry_from_inode(entry, req,
                             &(struct dfs_inode){.ino = ino,
                                                 .mode = S_IFDIR | 0555,
                                                 .nlink = 2 + (ino == DYNAFS_INO ? 1 : status.count),
                                                 .uid = root.uid,
                                                 .gid = root.gid,
                                                 .atime = status.changed,
                                                 .mtime = status.changed,
                                                 .ctime = status.changed});
    return err;
}

/* A label may come to stand for another snapshot. The generation then keeps the kernel from taking that one's
 * inodes for those that it has cached, or has made file handles for. */
static int describe(struct fuse_entry_param *entry, fuse_req_t req, const struct dfs_snapview *view,
                    struct dfs_inode inode)
{
    if (inode.ino > INO_MASK)
        return -EOVERFLOW;
    inode.ino = number(view->label, inode.ino);
    dfs_entry_from_inode(entry, req, &inode);
    entry->generation ^= (uint32_t)(view->id ^ view->id >> 32);
    return 0;
}

/* Describes an inode in a snapshot, or with `name` an entry of it. */
static int describe_within(struct fuse_entry_param *entry, fuse_req_t req, fuse_ino_t ino, const char *name)
{
    struct dfs_snapview view;
    struct dfs_inode inode;
    int err = dfs_snapviews_take(&view, views_of(req), label_of(ino));
    if (err)
        return err;
    if (!name || strcmp(name, "..") == 0) {
        err = dfs_inode_get(&inode, view.fs, ino & INO_MASK);
        if (!err && name)
            err = dfs_inode_get(&inode, view.fs, inode.parent);
    } else if (!(err = dfs_dir_lookup(&inode, view.fs, ino & INO_MASK, name))) {
        dfs_inode_forget(view.fs, inode.ino, 1);
    }
    dfs_snapviews_give(views_of(req), &view);
    return err ? err : describe(entry, req, &view, inode);
}

static int describe_self(struct fuse_entry_param *entry, fuse_req_t req, fuse_ino_t ino)
{
    return label_of(ino) ? describe_within(entry, req, ino, NULL) : describe_top(entry, req, ino);
}

/* The kernel must ask for a snapshot's name every time, since the name may be deleted or given to another. */
static int describe_snapshot(struct fuse_entry_param *entry, fuse_req_t req, const char *name)
{
    struct dfs_snapview view;
    struct dfs_inode root;
    int err = dfs_snapviews_find(&view, &root, views_of(req), name);
    if (!err)
        err = describe(entry, req, &view, root);
    entry->entry_timeout = 0;
    return err;
}

static void reply_entry(fuse_req_t req, int err, const struct fuse_entry_param *entry)
{
    if (err || (err = dfs_cutoff_remember(&dfs_daemon_of(req)->cutoff, entry->ino)))
        dfs_reply_err(req, -err);
    else
        fuse_reply_entry(req, entry);
}

void dfs_snapdir_enter(fuse_req_t req)
{
    struct fuse_entry_param entry;
    reply_entry(req, describe_top(&entry, req, DYNAFS_INO), &entry);
}

/* The kernel asks for "." and ".." only to turn a file handle back into an inode. */
void dfs_snapdir_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    struct fuse_entry_param entry;
    bool up = strcmp(name, "..") == 0;
    int err;
    if (up && parent == DYNAFS_INO) {
        struct dfs_inode root;
        dfs_reply_entry(req, dfs_inode_hold(&root, dfs_fs_of(req), DFS_ROOT_INO), &root, NULL);
        return;
    }
    if (strcmp(name, ".") == 0)
        err = describe_self(&entry, req, parent);
    else if (parent == DYNAFS_INO)
        err = strcmp(name, SNAPSHOTS_NAME) == 0 ? describe_top(&entry, req, SNAPSHOTS_INO) : -ENOENT;
    else if (!label_of(parent))
        err = up ? describe_top(&entry, req, DYNAFS_INO) : describe_snapshot(&entry, req, name);
    else if (up && (parent & INO_MASK) == DFS_ROOT_INO)
        err = describe_top(&entry, req, SNAPSHOTS_INO);
    else
        err = describe_within(&entry, req, parent, name);
    reply_entry(req, err, &entry);
}

void dfs_snapdir_getattr(fuse_req_t req, fuse_ino_t ino)
{
    struct fuse_entry_param entry;
    int err = describe_self(&entry, req, ino);
    if (err)
        dfs_reply_err(req, -err);
    else
        fuse_reply_attr(req, &entry.attr, entry.attr_timeout);
}

/* Answers the request if it fails. */
static bool take(struct dfs_snapview *view, fuse_req_t req, fuse_ino_t ino)
{
    int err = dfs_snapviews_take(view, views_of(req), label_of(ino));
    if (err)
        dfs_reply_err(req, -err);
    return !err;
}

void dfs_snapdir_readlink(fuse_req_t req, fuse_ino_t ino)
{
    char target[DFS_TARGET_MAX + 1];
    struct dfs_snapview view;
    if (!take(&view, req, ino))
        return;
    int err = dfs_inode_readlink(target, view.fs, ino & INO_MASK);
    dfs_snapviews_give(views_of(req), &view);
    if (err)
        dfs_reply_err(req, -err);
    else
        fuse_reply_readlink(req, target);
}

void dfs_snapdir_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size)
{
    char value[DFS_XATTR_MAX];
    struct dfs_snapview view;
    ssize_t len = -ENODATA;
    if (label_of(ino)) {
        if (!take(&view, req, ino))
            return;
        len = dfs_xattr_get(value, dfs_min(size, sizeof value), view.fs, ino & INO_MASK, name);
        dfs_snapviews_give(views_of(req), &view);
    }
    dfs_reply_sized(req, value, len, size);
}

void dfs_snapdir_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size)
{
    char names[DFS_XATTR_MAX];
    struct dfs_snapview view;
    ssize_t len = 0;
    if (label_of(ino)) {
        if (!take(&view, req, ino))
            return;
        len = dfs_xattr_list(names, dfs_min(size, sizeof names), view.fs, ino & INO_MASK,
                             fuse_req_ctx(req)->uid == 0);
        dfs_snapviews_give(views_of(req), &view);
    }
    dfs_reply_sized(req, names, len, size);
}

struct listing {
    fuse_req_t req;
    fuse_ino_t ino;
    struct dfs_snapview view;
    char *buffer;
    size_t capacity, len;
};

static bool add(struct listing *listing, const char *name, const struct fuse_entry_param *entry,
                uint64_t next)
{
    size_t room = listing->capacity - listing->len;
    size_t len =
        fuse_add_direntry_plus(listing->req, listing->buffer + listing->len, room, name, entry, (off_t)next);
    listing->len += len <= room ? len : 0;
    return len <= room;
}

/* Lists a directory without handing the kernel its inode. */
static bool add_name(struct listing *listing, const char *name, fuse_ino_t ino, uint64_t next)
{
    return add(listing, name, &(struct fuse_entry_param){.attr = {.st_ino = ino, .st_mode = S_IFDIR}}, next);
}

static bool add_snapshot(void *context, const char *name, uint64_t id, uint32_t label)
{
    return add_name(context, name, number(label, DFS_ROOT_INO), AFTER_DOTS + id);
}

static void list_top(struct listing *listing, uint64_t position)
{
    bool outer = listing->ino == DYNAFS_INO;
    if ((position < 1 && !add_name(listing, ".", listing->ino, 1)) ||
        (position < AFTER_DOTS && !add_name(listing, "..", outer ? DFS_ROOT_INO : DYNAFS_INO, AFTER_DOTS)))
        return;
    if (!outer)
        dfs_snapviews_list(views_of(listing->req), dfs_max(position, AFTER_DOTS) - AFTER_DOTS, add_snapshot,
                           listing);
    else if (position <= AFTER_DOTS)
        add_name(listing, SNAPSHOTS_NAME, SNAPSHOTS_INO, AFTER_DOTS + 1);
}

static enum dfs_listed add_entry(void *context, const char *name, const struct dfs_inode *inode,
                                 uint64_t next)
{
    struct listing *listing = context;
    struct fuse_entry_param entry = {.attr = {.st_ino = TOP_BIT, .st_mode = inode->mode}};
    struct dfs_cutoff *cutoff = &dfs_daemon_of(listing->req)->cutoff;
    if (describe(&entry, listing->req, &listing->view, *inode) || !inode->nlink ||
        dfs_cutoff_remember(cutoff, entry.ino))
        entry.ino = 0;
    if ((listing->ino & INO_MASK) == DFS_ROOT_INO && strcmp(name, "..") == 0)
        entry.attr.st_ino = SNAPSHOTS_INO;
    if (add(listing, name, &entry, next))
        return DFS_LIST_ON;
    if (entry.ino)
        dfs_cutoff_forget(cutoff, entry.ino, 1);
    return DFS_LIST_STOP;
}

void dfs_snapdir_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t position)
{
    struct listing listing = {.req = req, .ino = ino, .buffer = malloc(size), .capacity = size};
    int err = listing.buffer ? 0 : -ENOMEM;
    if (!err && !label_of(ino)) {
        list_top(&listing, position);
    } else if (!err && !(err = dfs_snapviews_take(&listing.view, views_of(req), label_of(ino)))) {
        err = dfs_dir_list(listing.view.fs, ino & INO_MASK, position, add_entry, &listing);
        dfs_snapviews_give(views_of(req), &listing.view);
    }
    if (err && !listing.len)
        dfs_reply_err(req, -err);
    else
        fuse_reply_buf(req, listing.buffer, listing.len);
    free(listing.buffer);
}

void dfs_snapdir_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t off)
{
    struct dfs_snapviews *views = views_of(req);
    struct dfs_snapview view;
    struct dfs_loan loan;
    if (!take(&view, req, ino))
        return;
    int err = dfs_file_borrow(&loan, view.fs, ino & INO_MASK, off, size);
    if (err) {
        dfs_reply_err(req, -err);
    } else {
        fuse_reply_iov(req, loan.parts, loan.count);
        dfs_loan_return(view.fs, &loan);
    }
    dfs_snapviews_give(views, &view);
}

void dfs_snapdir_lseek(fuse_req_t req, fuse_ino_t ino, off_t off, int whence)
{
    struct dfs_snapview view;
    uint64_t found = off;
    if (!take(&view, req, ino))
        return;
    int err = dfs_file_seek(view.fs, ino & INO_MASK, &found, whence);
    dfs_snapviews_give(views_of(req), &view);
    if (err)
        dfs_reply_err(req, -err);
    else
        fuse_reply_lseek(req, (off_t)found);
}
