#include "fs/rotate/scope.h"

#include <errno.h>
#include <sys/stat.h>

#include "fs/file/file.h"

/* So many pages are 8 MiB of the store. Their rows, as both trees have them, make at most about 20 MiB of
 * spans. */
enum { DEFAULT_MAX_PAGES = 2048, PAST_SPAN = 1 };

#define NO_INO UINT64_MAX

struct addition {
    struct dfs_scope *scope;
    const struct dfs_tree *tree;
    struct dfs_inode file; /* That of the last extent. */
};

static int add_row(void *context, const struct dfs_changed_row *row)
{
    struct addition *addition = context;
    struct dfs_changed_row span = *row;
    if (row->kind == DFS_ROW_EXTENT) {
        struct dfs_inode *file = &addition->file;
        int err = file->ino == row->ino ? 0 : dfs_tree_inode(file, addition->tree, row->ino);
        if (err)
            return err;
        span.first = row->first * file->chunk_size / DFS_WINDOW;
        span.last = row->last * file->chunk_size / DFS_WINDOW;
    }
    return dfs_array_push(&addition->scope->spans, &span);
}

int dfs_scope_add(struct dfs_scope *scope, const struct dfs_tree *tree, const struct dfs_tree *base,
                  size_t max_pages)
{
    scope->whole |= !base->fs;
    if (scope->whole)
        return 0;
    int err = dfs_changed_rows(tree->fs->pages, base->fs->pages, max_pages ? max_pages : DEFAULT_MAX_PAGES,
                               add_row, &(struct addition){.scope = scope, .tree = tree});
    scope->whole = err == -E2BIG;
    return scope->whole ? 0 : err;
}

struct dfs_scope_item dfs_scope_whole_item(uint64_t ino)
{
    static const struct dfs_changed_row all = {.last = INT64_MAX};
    return (struct dfs_scope_item){ino, {&all, 1}, {&all, 1}};
}

/* Moves `*ino` on if it is not above `after`. */
static int find_next(uint64_t *ino, const struct dfs_tree *tree, uint64_t after)
{
    int err = *ino > after ? 0 : tree->fs ? dfs_inode_row_next(ino, tree->fs->store, after) : -ENOENT;
    if (err == -ENOENT)
        *ino = NO_INO;
    return err == -ENOENT ? 0 : err;
}

static int each_inode(const struct dfs_tree *one, const struct dfs_tree *other,
                      int (*visit)(void *context, const struct dfs_scope_item *item), void *context)
{
    for (uint64_t ino = 0, in_one = 0, in_other = 0;;) {
        int err = find_next(&in_one, one, ino);
        if (!err)
            err = find_next(&in_other, other, ino);
        ino = dfs_min(in_one, in_other);
        if (err || ino == NO_INO)
            return err;
        struct dfs_scope_item item = dfs_scope_whole_item(ino);
        if ((err = visit(context, &item)))
            return err;
    }
}

static int in_order(const void *a, const void *b)
{
    const struct dfs_changed_row *left = a, *right = b;
    if (left->ino != right->ino)
        return DFS_ORDER(left->ino, right->ino);
    return left->kind != right->kind ? DFS_ORDER(left->kind, right->kind)
                                     : DFS_ORDER(left->first, right->first);
}

static void sort_and_join(struct dfs_array *spans)
{
    dfs_array_sort(spans, sizeof(struct dfs_changed_row), in_order);
    struct dfs_changed_row *all = spans->items, *last = NULL;
    size_t count = 0;
    for (size_t i = 0; i < spans->count; i++) {
        if (last && last->ino == all[i].ino && last->kind == all[i].kind && all[i].first <= last->last + 1) {
            last->last = dfs_max(last->last, all[i].last);
        } else {
            last = &all[count++];
            *last = all[i];
        }
    }
    spans->count = count;
}

static struct dfs_spans take_spans(size_t *at, const struct dfs_array *spans, uint64_t ino,
                                   enum dfs_row_kind kind)
{
    const struct dfs_changed_row *all = spans->items;
    struct dfs_spans taken = {all + *at, 0};
    for (; *at < spans->count && all[*at].ino == ino && all[*at].kind == kind; ++*at)
        taken.count++;
    return taken;
}

int dfs_scope_each(struct dfs_scope *scope, const struct dfs_tree *one, const struct dfs_tree *other,
                   int (*visit)(void *context, const struct dfs_scope_item *item), void *context)
{
    if (scope->whole)
        return each_inode(one, other, visit, context);
    sort_and_join(&scope->spans);
    int err = 0;
    for (size_t at = 0; !err && at < scope->spans.count;) {
        struct dfs_scope_item item = {.ino = ((struct dfs_changed_row *)scope->spans.items)[at].ino};
        take_spans(&at, &scope->spans, item.ino, DFS_ROW_INODE);
        item.cookies = take_spans(&at, &scope->spans, item.ino, DFS_ROW_ENTRY);
        item.windows = take_spans(&at, &scope->spans, item.ino, DFS_ROW_EXTENT);
        err = visit(context, &item);
    }
    return err;
}

struct listing {
    uint64_t parent, last;
    int (*visit)(void *context, const struct dfs_entry *entry);
    void *context;
    int result;
};

static int visit_entry(void *context, const struct dfs_entry *entry)
{
    struct listing *listing = context;
    if (entry->parent != listing->parent || entry->cookie > listing->last)
        return PAST_SPAN;
    listing->result = listing->visit(listing->context, entry);
    return listing->result;
}

int dfs_spans_each_entry(struct dfs_spans cookies, const struct dfs_tree *tree, const struct dfs_inode *dir,
                         int (*visit)(void *context, const struct dfs_entry *entry), void *context)
{
    int err = 0;
    for (size_t i = 0; !err && S_ISDIR(dir->mode) && i < cookies.count; i++) {
        struct listing listing = {dir->ino, cookies.items[i].last, visit, context, 0};
        struct dfs_entry before = {.parent = dir->ino, .cookie = cookies.items[i].first - 1};
        err = dfs_entry_scan(tree->fs->store, &before, visit_entry, &listing);
        err = err < 0 ? err : listing.result;
    }
    return err;
}
