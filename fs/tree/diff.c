#include "fs/tree/diff.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/file/compare.h"
#include "fs/tree/tree.h"

enum { OLDER, NEWER, SIDES };
enum { MORE = 1 };

/* One name in a directory. An inode number of 0 says that that side lacks it. */
struct name {
    char *text;
    uint64_t inos[SIDES];
};

/* A directory that is being walked. They are kept in an array, since a tree can be deeper than the stack. */
struct level {
    struct dfs_array names;
    size_t next, path_len;
};

struct diff {
    struct dfs_fs *sides[SIDES];
    const struct dfs_diff_visitor *visitor;
    struct dfs_array levels, path;
    uint64_t done, total;
    char xattr_names[SIDES][DFS_XATTR_MAX], values[SIDES][DFS_XATTR_MAX];
};

static int report_progress(const struct diff *diff)
{
    return diff->visitor->progress(diff->visitor->context, dfs_min(diff->done, diff->total), diff->total);
}

struct listing {
    struct dfs_array *names;
    struct dfs_fs *fs;
    unsigned side;
    uint64_t cookie;
};

static int add_name(void *context, const struct dfs_entry *entry)
{
    struct listing *listing = context;
    struct name name = {strdup(entry->name), {0}};
    name.inos[listing->side] = entry->ino;
    if (!name.text || dfs_array_push(listing->names, &name)) {
        free(name.text);
        return -ENOMEM;
    }
    listing->cookie = entry->cookie;
    return dfs_fs_step_is_over(listing->fs) ? MORE : 0;
}

static int list_side(struct dfs_array *names, const struct diff *diff, unsigned side, uint64_t ino)
{
    struct dfs_fs *fs = diff->sides[side];
    struct listing listing = {names, fs, side, INT64_MAX};
    for (;;) {
        int result = dfs_fs_enter(fs, DFS_TO_READ);
        if (!result)
            result = dfs_entry_list(fs->store, ino, listing.cookie, add_name, &listing);
        if ((result = dfs_fs_leave(fs, result)) != MORE || (result = report_progress(diff)))
            return result;
    }
}

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct name *)a)->text, ((const struct name *)b)->text);
}

/* Sorts the names, and makes one of those that both sides have. */
static void pair_up(struct dfs_array *array)
{
    dfs_array_sort(array, sizeof(struct name), by_text);
    struct name *names = array->items;
    size_t kept = 0;
    for (size_t i = 0; i < array->count; i++) {
        if (!kept || by_text(&names[kept - 1], &names[i]) != 0) {
            names[kept++] = names[i];
            continue;
        }
        for (unsigned side = 0; side < SIDES; side++)
            names[kept - 1].inos[side] = dfs_max(names[kept - 1].inos[side], names[i].inos[side]);
        free(names[i].text);
    }
    array->count = kept;
}

static struct level *deepest(const struct diff *diff)
{
    return (struct level *)diff->levels.items + diff->levels.count - 1;
}

static int descend(struct diff *diff, const uint64_t inos[static SIDES], size_t path_len)
{
    /* Only in a damaged store can a directory lie inside itself. */
    if (diff->levels.count > diff->total)
        return -EUCLEAN;
    int err = dfs_array_push(&diff->levels, &(struct level){.path_len = path_len});
    for (unsigned side = 0; side < SIDES && !err; side++)
        err = inos[side] ? list_side(&deepest(diff)->names, diff, side, inos[side]) : 0;
    if (!err)
        pair_up(&deepest(diff)->names);
    return err;
}

static void ascend(struct diff *diff)
{
    struct dfs_array *names = &deepest(diff)->names;
    for (size_t i = 0; i < names->count; i++)
        free(((struct name *)names->items)[i].text);
    free(names->items);
    diff->levels.count--;
}

/* This and the next two return 1 if the versions differ. */
static int contents_differ(struct diff *diff, const struct dfs_version versions[static SIDES])
{
    const struct dfs_inode *older = &versions[OLDER].inode, *newer = &versions[NEWER].inode;
    if (S_ISLNK(older->mode)) {
        int err = 0;
        for (unsigned side = 0; side < SIDES && !err; side++)
            err = dfs_inode_readlink(diff->values[side], versions[side].fs, versions[side].inode.ino);
        return err ? err : strcmp(diff->values[OLDER], diff->values[NEWER]) != 0;
    }
    if (!S_ISREG(older->mode))
        return older->rdev != newer->rdev;
    if (older->size != newer->size || !older->size)
        return older->size != newer->size;
    if (older->ino != newer->ino || older->chunk_size != newer->chunk_size)
        return 1;
    uint64_t off = 0;
    int result;
    while ((result = dfs_file_compare(&off, versions)) == DFS_ALIKE_SO_FAR &&
           !(result = report_progress(diff)))
        continue;
    return result < 0 ? result : result == DFS_UNLIKE;
}

static int xattrs_differ(struct diff *diff, const struct dfs_version versions[static SIDES])
{
    ssize_t lens[SIDES];
    for (unsigned side = 0; side < SIDES; side++) {
        lens[side] = dfs_xattr_list(diff->xattr_names[side], DFS_XATTR_MAX, versions[side].fs,
                                    versions[side].inode.ino, true);
        if (lens[side] < 0)
            return (int)lens[side];
    }
    const char *names = diff->xattr_names[OLDER], *end = names + lens[OLDER];
    if (lens[OLDER] != lens[NEWER] || memcmp(names, diff->xattr_names[NEWER], lens[OLDER]) != 0)
        return 1;
    for (const char *name = names; name < end; name += strlen(name) + 1) {
        for (unsigned side = 0; side < SIDES; side++) {
            lens[side] = dfs_xattr_get(diff->values[side], DFS_XATTR_MAX, versions[side].fs,
                                       versions[side].inode.ino, name);
            if (lens[side] < 0)
                return lens[side] == -ENODATA ? 1 : (int)lens[side];
        }
        if (lens[OLDER] != lens[NEWER] || memcmp(diff->values[OLDER], diff->values[NEWER], lens[OLDER]) != 0)
            return 1;
    }
    return 0;
}

/* A directory's mtime mostly repeats that its names have changed, and those are listed themselves. */
static int metadata_differs(struct diff *diff, const struct dfs_version versions[static SIDES])
{
    const struct dfs_inode *older = &versions[OLDER].inode, *newer = &versions[NEWER].inode;
    bool dated = older->mtime.tv_sec != newer->mtime.tv_sec || older->mtime.tv_nsec != newer->mtime.tv_nsec;
    if (older->mode != newer->mode || older->uid != newer->uid || older->gid != newer->gid ||
        (dated && !S_ISDIR(older->mode)))
        return 1;
    return older->has_xattrs || newer->has_xattrs ? xattrs_differ(diff, versions) : 0;
}

/* Returns an enum dfs_difference, 0 or an error. A version's mode is 0 if that side lacks it. */
static int judge(struct diff *diff, const struct dfs_version versions[static SIDES])
{
    if (!versions[OLDER].inode.mode || !versions[NEWER].inode.mode)
        return versions[OLDER].inode.mode ? DFS_REMOVED : DFS_ADDED;
    int result = contents_differ(diff, versions);
    if (result)
        return result < 0 ? result : DFS_CHANGED;
    result = metadata_differs(diff, versions);
    return result > 0 ? DFS_METADATA : result;
}

static int set_path(struct diff *diff, const char *name, bool directory)
{
    diff->path.count = diff->levels.count ? deepest(diff)->path_len : 0;
    int err = dfs_array_append(&diff->path, name, strlen(name), 1);
    return err ? err : dfs_array_append(&diff->path, directory ? "/" : "", 1 + directory, 1);
}

/* Compares one name, and sets its inode number to 0 for each side that is done. If the two sides have
 * different types, only the older is done. The caller then comes back for the newer, after all that an older
 * directory held. */
static int visit(struct diff *diff, struct name *name)
{
    struct dfs_version versions[SIDES] = {{.fs = diff->sides[OLDER]}, {.fs = diff->sides[NEWER]}};
    uint64_t inos[SIDES] = {0};
    uint32_t type = 0;
    for (unsigned side = 0; side < SIDES; side++) {
        struct dfs_inode inode;
        int err = name->inos[side] ? dfs_inode_get(&inode, diff->sides[side], name->inos[side]) : -ENOENT;
        if (err && err != -ENOENT)
            return err;
        if (!err && type && type != (inode.mode & S_IFMT))
            break;
        name->inos[side] = 0;
        if (err)
            continue;
        versions[side].inode = inode;
        inos[side] = inode.ino;
        type = inode.mode & S_IFMT;
        diff->done++;
    }
    if (!type)
        return 0;
    int change = judge(diff, versions);
    if (change == -ENOENT) /* It has been deleted just now. */
        change = DFS_REMOVED;
    int err = change < 0 ? change : set_path(diff, name->text, S_ISDIR(type));
    if (!err && change)
        err = diff->visitor->change(diff->visitor->context, change, diff->path.items);
    if (!err && S_ISDIR(type))
        err = descend(diff, inos, diff->levels.count ? diff->path.count - 1 : 0);
    return err ? err : report_progress(diff);
}

static uint64_t count_inodes(struct dfs_fs *fs)
{
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    uint64_t count = fs->nodes.counters.inodes;
    dfs_fs_leave(fs, err);
    return count;
}

int dfs_tree_diff(struct dfs_fs *older, struct dfs_fs *newer, const struct dfs_diff_visitor *visitor)
{
    struct diff *diff = calloc(1, sizeof *diff);
    if (!diff)
        return -ENOMEM;
    diff->sides[OLDER] = older;
    diff->sides[NEWER] = newer;
    diff->visitor = visitor;
    diff->total = count_inodes(older) + count_inodes(newer);
    int err = visit(diff, &(struct name){".", {DFS_ROOT_INO, DFS_ROOT_INO}});
    while (diff->levels.count) {
        struct level *level = deepest(diff);
        if (err || level->next == level->names.count) {
            ascend(diff);
            continue;
        }
        struct name *name = (struct name *)level->names.items + level->next;
        if (name->inos[OLDER] || name->inos[NEWER])
            err = visit(diff, name);
        else
            level->next++;
    }
    free(diff->levels.items);
    free(diff->path.items);
    free(diff);
    return err;
}
