#include "fs/store/extents.h"

#include <errno.h>

#include "fs/store/rows.h"

/* Five such rows fill a page, and an overwrite that splits one copies little. */
enum { MAX_ROW_TAGS_LEN = 768, STOP = INT32_MAX };

struct row {
    uint64_t id;
    struct dfs_extent extent;
    uint8_t tags[MAX_ROW_TAGS_LEN];
};

struct dfs_extent dfs_extent_slice(const struct dfs_extent *extent, uint64_t first, uint64_t last,
                                   uint32_t chunk_size)
{
    struct dfs_extent part = *extent;
    part.first = dfs_max(first, extent->first);
    part.last = dfs_min(last, extent->last);
    uint64_t skipped = part.first - extent->first;
    part.len = dfs_min(extent->len - skipped * chunk_size, (part.last - part.first + 1) * chunk_size);
    part.place.off += skipped * chunk_size;
    part.nonce = dfs_nonce_add(extent->nonce, skipped);
    part.tags += skipped * dfs_suite_tags_len(extent->suite);
    return part;
}

static bool adjoins(const struct dfs_extent *before, const struct dfs_extent *after, uint32_t chunk_size)
{
    return before->first * chunk_size + before->len == after->first * chunk_size &&
           before->place.segment.seq == after->place.segment.seq &&
           before->place.off + before->len == after->place.off;
}

bool dfs_extent_continues(const struct dfs_extent *before, const struct dfs_extent *after,
                          uint32_t chunk_size)
{
    struct dfs_nonce expected = dfs_nonce_add(before->nonce, after->first - before->first);
    return adjoins(before, after, chunk_size) && before->suite == after->suite &&
           memcmp(&expected, &after->nonce, sizeof expected) == 0;
}

int dfs_extent_decode(struct dfs_extent *extent, const struct dfs_extent_row *row, uint32_t chunk_size)
{
    *extent = row->extent;
    extent->tags = row->tags.bytes;
    size_t len = row->tags.number;
    bool sound = extent->tags && extent->last - extent->first < MAX_ROW_TAGS_LEN && len <= MAX_ROW_TAGS_LEN &&
                 len == dfs_extent_tags_len(extent) && extent->place.segment.seq &&
                 (!chunk_size || dfs_div_up(extent->len, chunk_size) == extent->last - extent->first + 1);
    return sound && dfs_blob_fixed(&extent->nonce, sizeof extent->nonce, row->nonce) ? 0 : DFS_MALFORMED;
}

static const char select_from_chunk[] = "SELECT * FROM extent WHERE ino = ? AND last >= ? ORDER BY last";

struct query {
    uint64_t first, last;
    uint32_t chunk_size;
    dfs_extent_fn *visit;
    void *context;
};

static int visit_part(void *context, const void *row)
{
    const struct query *query = context;
    struct dfs_extent extent;
    int result = dfs_extent_decode(&extent, row, query->chunk_size);
    if (!result && extent.first <= query->last) {
        struct dfs_extent part = dfs_extent_slice(&extent, query->first, query->last, query->chunk_size);
        result = query->visit(query->context, &part);
    }
    return !result && extent.last >= query->last ? STOP : result;
}

int dfs_extent_each(struct dfs_store *store, const struct dfs_inode *inode, uint64_t first, uint64_t last,
                    dfs_extent_fn *visit, void *context)
{
    if (!inode->stored)
        return 0;
    int result = dfs_rows_each(store, DFS_TABLE_EXTENT, select_from_chunk,
                               DFS_ARGS(DFS_INT(inode->ino), DFS_INT(first)), visit_part,
                               &(struct query){first, last, inode->chunk_size, visit, context});
    return result == STOP ? 0 : result;
}

int dfs_extent_next(uint64_t *first, uint64_t *last, struct dfs_store *store, const struct dfs_inode *inode,
                    uint64_t chunk)
{
    if (!inode->stored)
        return -ENOENT;
    uint64_t row[2];
    int err = dfs_sql_numbers(row, store,
                              "SELECT first, last FROM extent WHERE ino = ? AND last >= ? ORDER BY last",
                              DFS_ARGS(DFS_INT(inode->ino), DFS_INT(chunk)));
    if (!err) {
        *first = row[0];
        *last = row[1];
    }
    return err;
}

struct scan {
    uint64_t *cursor;
    dfs_extent_fn *visit;
    void *context;
};

static int visit_whole(void *context, const void *row)
{
    const struct scan *scan = context;
    struct dfs_extent extent;
    int result = dfs_extent_decode(&extent, row, 0);
    if (!result)
        result = scan->visit(scan->context, &extent);
    if (!result)
        *scan->cursor = ((const struct dfs_extent_row *)row)->id;
    return result;
}

int dfs_extent_each_in(uint64_t *cursor, struct dfs_store *store, uint64_t seq, dfs_extent_fn *visit,
                       void *context)
{
    return dfs_rows_each(
        store, DFS_TABLE_EXTENT,
        "SELECT * FROM extent INDEXED BY extent_by_segment WHERE segment = ? AND id > ? ORDER BY id",
        DFS_ARGS(DFS_INT(seq), DFS_INT(*cursor)), visit_whole, &(struct scan){cursor, visit, context});
}

static int insert(struct dfs_store *store, const struct dfs_extent *extent)
{
    return dfs_rows_put(store, DFS_TABLE_EXTENT,
                        &(struct dfs_extent_row){0, *extent, DFS_BLOB(&extent->nonce, sizeof extent->nonce),
                                                 DFS_BLOB(extent->tags, dfs_extent_tags_len(extent))});
}

int dfs_extent_add(struct dfs_store *store, struct dfs_inode *inode, const struct dfs_extent *extent)
{
    uint64_t row_chunks = MAX_ROW_TAGS_LEN / dfs_suite_tags_len(extent->suite);
    for (uint64_t first = extent->first; first <= extent->last; first += row_chunks) {
        struct dfs_extent part = dfs_extent_slice(extent, first, first + row_chunks - 1, inode->chunk_size);
        int err = insert(store, &part);
        if (err)
            return err;
    }
    inode->stored += extent->len;
    return dfs_usage_add(store, extent->place.segment, extent->len, extent->place.off + extent->len);
}

struct fetch {
    struct row *row;
    uint32_t chunk_size;
};

static int copy_row(void *context, const void *found)
{
    const struct fetch *fetch = context;
    struct row *row = fetch->row;
    int err = dfs_extent_decode(&row->extent, found, fetch->chunk_size);
    if (err)
        return err;
    row->id = ((const struct dfs_extent_row *)found)->id;
    row->extent.tags = memcpy(row->tags, row->extent.tags, dfs_extent_tags_len(&row->extent));
    return STOP;
}

/* Removes chunks `first` to `last` from a row. What lies after the cut stays in the same row, and what lies
 * before it gets a new one. That way round, the old row's entries in both indexes need not change. */
static int cut_row(struct dfs_store *store, const struct row *row, uint64_t first, uint64_t last,
                   uint32_t chunk_size)
{
    const struct dfs_extent *extent = &row->extent;
    int err;
    if (extent->last > last) {
        struct dfs_extent after = dfs_extent_slice(extent, last + 1, extent->last, chunk_size);
        err = dfs_sql_run(store,
                          "UPDATE extent SET first = ?, len = ?, off = ?, nonce = ?, tags = ? WHERE id = ?",
                          DFS_ARGS(DFS_INT(after.first), DFS_INT(after.len), DFS_INT(after.place.off),
                                   DFS_BLOB(&after.nonce, sizeof after.nonce),
                                   DFS_BLOB(after.tags, dfs_extent_tags_len(&after)), DFS_INT(row->id)));
    } else {
        err = dfs_sql_run(store, "DELETE FROM extent WHERE id = ?", DFS_ARGS(DFS_INT(row->id)));
    }
    if (err || extent->first >= first)
        return err;
    struct dfs_extent before = dfs_extent_slice(extent, 0, first - 1, chunk_size);
    return insert(store, &before);
}

int dfs_extent_cut(struct dfs_store *store, struct dfs_inode *inode, uint64_t first, uint64_t last,
                   size_t max_rows)
{
    /* Nothing is stored past the end of a file, so an append needs no search. */
    while (inode->stored && first <= last && first < dfs_div_up(inode->size, inode->chunk_size)) {
        if (!max_rows--)
            return 1;
        struct row row;
        int result = dfs_rows_each(store, DFS_TABLE_EXTENT, select_from_chunk,
                                   DFS_ARGS(DFS_INT(inode->ino), DFS_INT(first)), copy_row,
                                   &(struct fetch){&row, inode->chunk_size});
        if (result != STOP || row.extent.first > last)
            return result == STOP ? 0 : result;
        uint32_t released = dfs_extent_slice(&row.extent, first, last, inode->chunk_size).len;
        int err = cut_row(store, &row, first, last, inode->chunk_size);
        if (!err)
            err = dfs_usage_add(store, row.extent.place.segment, -(int64_t)released, 0);
        if (err)
            return err;
        inode->stored -= released;
        store->census.released += dfs_usage_is_pinned(store, row.extent.place.segment.seq) ? 0 : released;
        first = row.extent.last + 1;
    }
    return 0;
}

int dfs_extent_last_rows(uint64_t *begin, struct dfs_store *store, uint64_t ino, uint64_t first,
                         uint64_t last, size_t rows)
{
    return dfs_sql_numbers(begin, store,
                           "SELECT last + 1 FROM extent WHERE ino = ? AND last BETWEEN ? AND ? ORDER BY last "
                           "DESC LIMIT 1 OFFSET ?",
                           DFS_ARGS(DFS_INT(ino), DFS_INT(first), DFS_INT(last), DFS_INT(rows)));
}

#define REPOINT "UPDATE extent SET segment = ?7, mount = ?8, off = off - ?5 + ?9"
#define UNTOUCHED                                                                                            \
    " WHERE ino = ?1 AND last = ?3 AND first = ?2 AND +segment = ?4 AND off = ?5 AND off + len = ?6"
#define STILL_THERE " WHERE ino = ?1 AND last BETWEEN ?2 AND ?3 AND +segment = ?4 AND off >= ?5 AND off < ?6"

int dfs_extent_move(struct dfs_store *store, const struct dfs_extent *extent, struct dfs_place to)
{
    const struct dfs_place from = extent->place;
    const struct dfs_args args =
        DFS_ARGS(DFS_INT(extent->ino), DFS_INT(extent->first), DFS_INT(extent->last),
                 DFS_INT(from.segment.seq), DFS_INT(from.off), DFS_INT(from.off + extent->len),
                 DFS_INT(to.segment.seq), DFS_INT(to.segment.mount), DFS_INT(to.off));
    /* Nearly always the extent is still one whole row, and then nothing needs counting. */
    uint64_t moved = extent->len;
    int err = dfs_sql_run(store, REPOINT UNTOUCHED, args);
    if (!err && !sqlite3_changes(store->db)) {
        err = dfs_sql_numbers(&moved, store, "SELECT sum(len) FROM extent" STILL_THERE,
                              (struct dfs_args){args.items, 6});
        if (!err && moved)
            err = dfs_sql_run(store, REPOINT STILL_THERE, args);
    }
    if (!err && moved)
        err = dfs_usage_add(store, from.segment, -(int64_t)moved, 0);
    return err ? err : dfs_usage_add(store, to.segment, (int64_t)moved, to.off + extent->len);
}
