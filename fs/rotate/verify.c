/* The first tree is compared whole. After that, whatever neither volume has changed since the tree before is
 * known to be equal, so each shared byte is read once. For the live files, every row is compared all the
 * same. */
#include "fs/rotate/verify.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/rotate/layout.h"
#include "fs/rotate/pump.h"
#include "fs/tree/tree.h"

enum { OLD, NEW, SIDES };

struct side {
    struct dfs_trees *trees;
    struct dfs_tree tree, base;
    struct dfs_version file, base_file;
    struct dfs_layout layout, base_layout;
    uint8_t value[DFS_XATTR_MAX];
};

struct verification {
    struct dfs_rotation_job *job;
    struct dfs_error *error;
    struct dfs_pump *pump;
    size_t index;
    uint64_t work_done;
    struct side sides[SIDES];
};

/* It gives numbers and no names, since the message may end up in a log. */
static int differ(const struct verification *verification, uint64_t ino, const char *what)
{
    char tree[48] = "the current files";
    if (dfs_trees_snapshot(&verification->job->old, verification->index))
        snprintf(tree, sizeof tree, "snapshot number %zu", verification->index + 1);
    return dfs_fail(verification->error, -EPROTO, "inode %" PRIu64 " of %s differs in its %s", ino, tree,
                    what);
}

static void advance(struct verification *verification, uint64_t work)
{
    verification->work_done += work;
    dfs_rotation_show(verification->job, "compare", verification->work_done,
                      verification->job->record.work_done);
}

static int compare_bytes(void *context, const struct dfs_pump_range *range, uint8_t *const bytes[])
{
    advance(context, range->len);
    return memcmp(bytes[OLD], bytes[NEW], range->len) == 0 ? 0
                                                           : differ(context, range->inode.ino, "contents");
}

static int read_both(struct verification *verification, uint64_t window, struct dfs_part part)
{
    const struct side *sides = verification->sides;
    struct dfs_pump_range range = {sides[OLD].file.inode, window * DFS_WINDOW + part.off, part.len};
    struct dfs_fs *both[SIDES] = {sides[OLD].tree.fs, sides[NEW].tree.fs};
    return part.len ? dfs_pump_add(verification->pump, both, &range) : 0;
}

static int compare_window(void *context, uint64_t window)
{
    struct verification *verification = context;
    struct side *old = &verification->sides[OLD], *new = &verification->sides[NEW];
    int err = 0;
    for (struct side *side = old; !err && side <= new; side++) {
        if (!(err = dfs_layout_read(&side->layout, &side->file, window)))
            err = dfs_layout_read(&side->base_layout, &side->base_file, window);
    }
    uint32_t unit = dfs_max(old->file.inode.chunk_size, new->file.inode.chunk_size);
    uint32_t end = dfs_max(dfs_layout_end(&old->layout), dfs_layout_end(&new->layout));
    struct dfs_part run = {0};
    for (struct dfs_part part = {0, unit}; !err && part.off < end; part.off += unit) {
        uint32_t len = dfs_layout_stored(&old->layout, part);
        if (len != dfs_layout_stored(&new->layout, part))
            return differ(verification, old->file.inode.ino, "holes");
        if (!len || (dfs_layout_shares(&old->layout, &old->base_layout, part) &&
                     dfs_layout_shares(&new->layout, &new->base_layout, part)))
            continue;
        if (run.off + run.len != part.off) {
            err = read_both(verification, window, run);
            run = (struct dfs_part){part.off, 0};
        }
        run.len += len;
    }
    return err ? err : read_both(verification, window, run);
}

struct lookup {
    const struct verification *verification;
    struct dfs_store *store;
};

static int look_up(void *context, const struct dfs_entry *entry)
{
    const struct lookup *lookup = context;
    struct dfs_entry other = {.parent = entry->parent, .name = entry->name};
    int err = dfs_entry_find(&other, lookup->store);
    if (err && err != -ENOENT)
        return err;
    return other.ino == entry->ino && other.cookie == entry->cookie
               ? 0
               : differ(lookup->verification, entry->parent, "entries");
}

static int compare_entries(const struct verification *verification, struct dfs_spans cookies)
{
    const struct side *sides = verification->sides;
    int err = 0;
    for (unsigned i = 0; !err && i < SIDES; i++)
        err = dfs_spans_each_entry(cookies, &sides[i].tree, &sides[i].file.inode, look_up,
                                   &(struct lookup){verification, sides[!i].tree.fs->store});
    return err;
}

/* Compares an extended attribute, or for NULL a symlink's target. */
static int compare_value(struct verification *verification, uint64_t ino, const char *name)
{
    struct side *sides = verification->sides;
    ssize_t lens[SIDES];
    for (unsigned i = 0; i < SIDES; i++) {
        struct dfs_store *store = sides[i].tree.fs->store;
        lens[i] = name ? dfs_xattr_row_get(sides[i].value, DFS_XATTR_MAX, store, ino, name)
                       : dfs_target_get((char *)sides[i].value, DFS_XATTR_MAX, store, ino);
        if (lens[i] < 0 && lens[i] != -ENOENT)
            return (int)lens[i];
    }
    bool same = lens[OLD] == lens[NEW] && lens[OLD] >= 0 && lens[OLD] <= DFS_XATTR_MAX &&
                memcmp(sides[OLD].value, sides[NEW].value, lens[OLD]) == 0;
    return same ? 0 : differ(verification, ino, name ? "extended attributes" : "target");
}

static int compare_xattrs(struct verification *verification, uint64_t ino)
{
    const struct side *sides = verification->sides;
    struct dfs_array names[SIDES] = {0};
    int err = 0;
    for (unsigned i = 0; !err && i < SIDES; i++)
        err = dfs_tree_xattr_names(&names[i], &sides[i].tree, &sides[i].file.inode);
    if (!err && names[OLD].count != names[NEW].count)
        err = differ(verification, ino, "extended attributes");
    for (size_t at = 0; !err && at < names[OLD].count; at += strlen((char *)names[OLD].items + at) + 1)
        err = compare_value(verification, ino, (char *)names[OLD].items + at);
    free(names[OLD].items);
    free(names[NEW].items);
    return err;
}

static int compare_inode(void *context, const struct dfs_scope_item *changed)
{
    struct verification *verification = context;
    struct side *old = &verification->sides[OLD], *new = &verification->sides[NEW];
    bool continues = true;
    for (struct side *side = old; side <= new; side++) {
        side->file.fs = side->tree.fs;
        side->base_file.fs = side->base.fs;
        int err = dfs_tree_inode(&side->file.inode, &side->tree, changed->ino);
        if (err || (err = dfs_tree_inode(&side->base_file.inode, &side->base, changed->ino)))
            return err;
        continues &= dfs_inode_continues(&side->base_file.inode, &side->file.inode);
    }
    if (!dfs_inode_looks_the_same(&old->file.inode, &new->file.inode))
        return differ(verification, changed->ino, "attributes");
    if (!continues)
        old->base_file = new->base_file = (struct dfs_version){0};
    advance(verification, old->file.inode.mode && !continues ? DFS_INODE_WORK : 0);
    struct dfs_scope_item item = continues ? *changed : dfs_scope_whole_item(changed->ino);
    int err = compare_xattrs(verification, item.ino);
    if (!err && S_ISLNK(old->file.inode.mode))
        err = compare_value(verification, item.ino, NULL);
    if (!err)
        err = compare_entries(verification, item.cookies);
    return err ? err
               : dfs_spans_each_window(item.windows, &old->file, &new->file, compare_window, verification);
}

static int compare_tree(struct verification *verification, size_t index)
{
    struct side *old = &verification->sides[OLD], *new = &verification->sides[NEW];
    struct dfs_scope scope = {.whole = !dfs_trees_snapshot(old->trees, index)};
    verification->index = index;
    int err = 0;
    for (struct side *side = old; !err && side <= new; side++) {
        dfs_tree_close(&side->base);
        side->base = side->tree;
        if (!(err = dfs_tree_open(&side->tree, side->trees, index)))
            err = dfs_scope_add(&scope, &side->tree, &side->base,
                                verification->job->rotation->max_changed_pages);
    }
    if (!err)
        err = dfs_scope_each(&scope, &old->tree, &new->tree, compare_inode, verification);
    free(scope.spans.items);
    return err ? err : dfs_pump_flush(verification->pump);
}

static int compare_lists(const struct dfs_trees *old, const struct dfs_trees *new, struct dfs_error *error)
{
    bool same = old->snapshots.count == new->snapshots.count;
    for (size_t i = 0; same && i < old->snapshots.count; i++) {
        const struct dfs_snapshot *one = dfs_trees_snapshot(old, i), *other = dfs_trees_snapshot(new, i);
        same = strcmp(one->name, other->name) == 0 && one->time.tv_sec == other->time.tv_sec &&
               one->time.tv_nsec == other->time.tv_nsec;
    }
    return same ? 0 : dfs_fail(error, -EPROTO, "its list of snapshots differs");
}

int dfs_verify(struct dfs_rotation_job *job, struct dfs_volume *new, struct dfs_error *error)
{
    struct verification *verification = calloc(1, sizeof *verification);
    if (!verification)
        return -ENOMEM;
    struct dfs_trees new_trees;
    verification->job = job;
    verification->error = error;
    verification->sides[OLD].trees = &job->old;
    verification->sides[NEW].trees = &new_trees;
    int err = dfs_trees_list(&new_trees, new);
    if (!err)
        err = compare_lists(&job->old, &new_trees, error);
    if (!err)
        err = dfs_pump_new(&verification->pump, SIDES, compare_bytes, verification);
    for (size_t index = 0; !err && index < dfs_trees_count(&job->old); index++)
        err = compare_tree(verification, index);
    job->old_failed = verification->pump && dfs_pump_failed_side(verification->pump) == OLD;
    dfs_pump_free(verification->pump);
    for (unsigned i = 0; i < SIDES; i++) {
        dfs_tree_close(&verification->sides[i].tree);
        dfs_tree_close(&verification->sides[i].base);
    }
    free(new_trees.snapshots.items);
    free(verification);
    return err;
}
