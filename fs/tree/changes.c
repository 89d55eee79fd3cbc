#include "fs/tree/changes.h"

#include <errno.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "fs/store/extents.h"

/* So many rows are read in one hold of a view's lock. */
enum { EXTENT_BATCH = 256, ENTRY_BATCH = 64, BATCH_FULL = 2 };

int dfs_inode_get_named(struct dfs_inode *inode, struct dfs_fs *fs, uint64_t ino)
{
    int err = dfs_inode_get(inode, fs, ino);
    return err ? err : inode->nlink ? 0 : -ENOENT;
}

struct digest {
    uint64_t sum, next_chunk;
    unsigned rows;
};

/* Sums a hash of each chunk's number and first tag. A chunk keeps its tags when the cleaner moves it, and a
 * sum does not depend on where the extents were split. */
static int add_tags(void *context, const struct dfs_extent *extent)
{
    struct digest *digest = context;
    size_t stride = dfs_suite_tags_len(extent->suite);
    for (uint64_t i = 0; i <= extent->last - extent->first; i++)
        digest->sum += XXH3_64bits_withSeed(extent->tags + i * stride, DFS_TAG_LEN, extent->first + i);
    digest->next_chunk = extent->last + 1;
    return ++digest->rows % EXTENT_BATCH ? 0 : BATCH_FULL;
}

static int digest_file(struct digest *digest, struct dfs_fs *fs, const struct dfs_inode *inode)
{
    int result;
    do {
        result = dfs_fs_enter(fs, DFS_TO_READ);
        if (!result)
            result = dfs_extent_each(fs->store, inode, digest->next_chunk, INT64_MAX, add_tags, digest);
    } while ((result = dfs_fs_leave(fs, result)) == BATCH_FULL);
    return result;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool same_bytes(const struct dfs_changes *changes, const struct dfs_inode *before,
                       const struct dfs_inode *after)
{
    struct digest first = {0}, second = {0};
    return before->size == after->size && before->stored == after->stored &&
           same_time(before->mtime, after->mtime) && digest_file(&first, changes->before, before) == 0 &&
           digest_file(&second, changes->after, after) == 0 && first.sum == second.sum;
}

struct row {
    uint64_t cookie, ino;
    char name[DFS_NAME_MAX + 1];
};

/* Goes through a directory's entries, from the highest cookie down. */
struct cursor {
    struct dfs_fs *fs;
    uint64_t parent, below;
    struct row rows[ENTRY_BATCH];
    unsigned count, at;
    bool ended, failed;
};

static int add_row(void *context, const struct dfs_entry *entry)
{
    struct cursor *cursor = context;
    struct row *row = &cursor->rows[cursor->count++];
    row->cookie = cursor->below = entry->cookie;
    row->ino = entry->ino;
    snprintf(row->name, sizeof row->name, "%s", entry->name);
    return cursor->count < ENTRY_BATCH ? 0 : BATCH_FULL;
}

/* NULL at the end. */
static const struct row *peek(struct cursor *cursor)
{
    if (cursor->at == cursor->count && !cursor->ended) {
        cursor->at = cursor->count = 0;
        int result = dfs_fs_enter(cursor->fs, DFS_TO_READ);
        if (!result)
            result = dfs_entry_list(cursor->fs->store, cursor->parent, cursor->below, add_row, cursor);
        result = dfs_fs_leave(cursor->fs, result);
        cursor->ended = result != BATCH_FULL;
        cursor->failed = result < 0;
    }
    return cursor->at < cursor->count ? &cursor->rows[cursor->at] : NULL;
}

/* Tells the listener of an entry that only one view has, unless the name is unchanged after all. A name that
 * was renamed away and back has a new cookie, but still leads to the same inode. */
static void tell_name(const struct dfs_changes *changes, uint64_t parent, const struct row *row, bool is_new)
{
    struct dfs_fs *other = is_new ? changes->before : changes->after;
    struct dfs_entry entry = {.parent = parent, .name = row->name};
    int err = dfs_fs_enter(other, DFS_TO_READ);
    err = dfs_fs_leave(other, err ? err : dfs_entry_find(&entry, other->store));
    if (err || (!is_new && entry.ino != row->ino))
        changes->listener.name(changes->listener.context, parent, row->name, is_new);
}

/* Tells each name that differs, and returns whether the listings do. */
static bool tell_names(const struct dfs_changes *changes, uint64_t parent)
{
    struct cursor before = {.fs = changes->before, .parent = parent, .below = INT64_MAX};
    struct cursor after = {.fs = changes->after, .parent = parent, .below = INT64_MAX};
    for (bool differ = false;;) {
        const struct row *older = peek(&before), *newer = peek(&after);
        if (!older && !newer)
            return differ || before.failed || after.failed;
        if (older && newer && older->cookie == newer->cookie && older->ino == newer->ino &&
            strcmp(older->name, newer->name) == 0) {
            before.at++;
            after.at++;
            continue;
        }
        bool is_new = !older || (newer && newer->cookie > older->cookie);
        tell_name(changes, parent, is_new ? newer : older, is_new);
        (is_new ? &after : &before)->at++;
        differ = true;
    }
}

static bool same_row(const struct dfs_inode *a, const struct dfs_inode *b)
{
    return a->mode == b->mode && a->nlink == b->nlink && a->uid == b->uid && a->gid == b->gid &&
           a->rdev == b->rdev && a->size == b->size && a->stored == b->stored && a->parent == b->parent &&
           same_time(a->atime, b->atime) && same_time(a->mtime, b->mtime) && same_time(a->ctime, b->ctime) &&
           a->has_xattrs == b->has_xattrs;
}

enum dfs_glance dfs_changes_glance(struct timespec *ctime, const struct dfs_changes *changes, uint64_t ino)
{
    struct dfs_inode before, after;
    int before_err = dfs_inode_get_named(&before, changes->before, ino);
    int after_err = dfs_inode_get_named(&after, changes->after, ino);
    bool both = !before_err && !after_err;
    if (both && same_row(&before, &after)) {
        *ctime = before.ctime;
        return DFS_GLANCE_ALIKE;
    }
    if (before_err == -ENOENT && after_err == -ENOENT)
        return DFS_GLANCE_TOLD;
    bool gone = after_err == -ENOENT && (before_err || !S_ISDIR(before.mode));
    if (!gone && (!both || S_ISDIR(after.mode)))
        tell_names(changes, ino);
    bool kept =
        (gone && !before_err) || (both && S_ISREG(after.mode) && same_bytes(changes, &before, &after));
    changes->listener.inode(changes->listener.context, ino, !kept);
    return gone ? DFS_GLANCE_GONE : DFS_GLANCE_TOLD;
}

/* An inode with extended attributes is always reported, since comparing those would cost more than having the
 * kernel fetch them again. */
void dfs_changes_examine(const struct dfs_changes *changes, uint64_t ino)
{
    struct dfs_inode inode;
    bool differs = dfs_inode_get(&inode, changes->after, ino) != 0 ||
                   (S_ISDIR(inode.mode) && tell_names(changes, ino)) ||
                   (S_ISREG(inode.mode) && !same_bytes(changes, &inode, &inode));
    if (differs || inode.has_xattrs)
        changes->listener.inode(changes->listener.context, ino, differs);
}
