#include "fs/store/changed.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/pages/compare.h"
#include "fs/store/btree.h"

struct search {
    struct dfs_array shapes;
    int (*visit)(void *context, const struct dfs_changed_row *row);
    void *context;
};

static uint64_t number(const struct dfs_record *record, const struct dfs_table_spec *table, const char *name)
{
    return dfs_btree_column(record, table, name)->number;
}

static int take_record(void *context, const struct dfs_record *record, bool gained)
{
    (void)gained;
    const struct search *search = context;
    const struct dfs_shape *shape = dfs_btree_shape(&search->shapes, record);
    if (!shape || shape->index)
        return shape ? 0 : -EUCLEAN;
    const struct dfs_table_spec *table = shape->table;
    struct dfs_changed_row row;
    switch (table - dfs_schema.tables) {
    case DFS_TABLE_COUNTERS:
    case DFS_TABLE_SEGMENT:
    case DFS_TABLE_MOUNT:
        return 0;
    case DFS_TABLE_ENTRY:
        row = (struct dfs_changed_row){number(record, table, "parent"), DFS_ROW_ENTRY,
                                       number(record, table, "cookie"), number(record, table, "cookie")};
        break;
    case DFS_TABLE_EXTENT:
        row = (struct dfs_changed_row){number(record, table, "ino"), DFS_ROW_EXTENT,
                                       number(record, table, "first"), number(record, table, "last")};
        break;
    default:
        row = (struct dfs_changed_row){number(record, table, "ino"), DFS_ROW_INODE, 0, 0};
    }
    return search->visit(search->context, &row);
}

int dfs_changed_rows(struct dfs_pages *pages, struct dfs_pages *base, size_t max_pages,
                     int (*visit)(void *context, const struct dfs_changed_row *row), void *context)
{
    struct search search = {.visit = visit, .context = context};
    struct dfs_array page_nos = {0};
    int err = dfs_pages_compare(&page_nos, pages, base);
    if (!err && page_nos.count > max_pages)
        err = -E2BIG;
    if (!err)
        err = dfs_ddl_shapes(&search.shapes, &dfs_schema, dfs_schema.last_stage);
    if (!err)
        err = dfs_btree_compare(pages, base, &page_nos, take_record, &search);
    dfs_ddl_free_shapes(&search.shapes);
    free(page_nos.items);
    return err;
}
