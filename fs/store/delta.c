/* Most of what must hold between rows says that two sums agree: a file's entries and its link count, say.
 * Here each such sum is an account, named by a hash, and each record adds to some accounts and takes from
 * others. In a sound store they all come to nothing. So another store is sound in these ways if the records
 * that it gains and those that it loses cancel out, and one number, the balance, can stand for all accounts.
 * The pages are authentic, so this looks for faults of dynafs itself, and the hash needs no key. */
#include "fs/store/delta.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "fs/pages/compare.h"
#include "fs/store/btree.h"
#include "fs/store/ddl.h"
#include "fs/store/sql.h"

/* If more than one page in this many differs, a whole audit costs no more, and the caller makes that
 * instead. */
enum { MAX_CHANGED_SHARE = 4 };

enum account { NAMES = 1, SUBFOLDERS, STORED_BYTES, TARGET_BYTES, LIVE_BYTES, INODES, INDEX_ENTRIES };

struct delta {
    struct dfs_array shapes;
    uint64_t balance;
    dfs_extent_fn *visit;
    void *context;
};

struct row {
    const struct dfs_record *record;
    const struct dfs_table_spec *table;
};

static const struct dfs_column *column(const struct row *row, const char *name)
{
    return dfs_btree_column(row->record, row->table, name);
}

/* For a blob, this is its length. */
static uint64_t number(const struct row *row, const char *name)
{
    return column(row, name)->number;
}

static uint64_t account(enum account kind, uint64_t of)
{
    return XXH3_64bits_withSeed(&of, sizeof of, kind) | 1;
}

static uint64_t mix(uint64_t hash, const struct dfs_column *column)
{
    return column->type == 'b' ? XXH3_64bits_withSeed(column->bytes, column->number, hash)
                               : XXH3_64bits_withSeed(&column->number, sizeof column->number, hash);
}

static uint64_t worth_of_inode(const struct row *row)
{
    uint64_t ino = number(row, "ino"), nlink = number(row, "nlink"), mode = number(row, "mode");
    uint64_t worth = account(INODES, 0) - number(row, "stored") * account(STORED_BYTES, ino);
    if (S_ISLNK(mode))
        worth -= number(row, "size") * account(TARGET_BYTES, ino);
    if (!S_ISDIR(mode) || !nlink)
        return worth - nlink * account(NAMES, ino);
    if (ino != DFS_ROOT_INO)
        worth += account(SUBFOLDERS, number(row, "parent")) - account(NAMES, ino);
    return worth - (nlink - 2) * account(SUBFOLDERS, ino);
}

static uint64_t worth_of_row(const struct row *row)
{
    switch (row->table - dfs_schema.tables) {
    case DFS_TABLE_COUNTERS:
        return -number(row, "inodes") * account(INODES, 0);
    case DFS_TABLE_INODE:
        return worth_of_inode(row);
    case DFS_TABLE_SYMLINK:
        return number(row, "target") * account(TARGET_BYTES, number(row, "ino"));
    case DFS_TABLE_ENTRY:
        return account(NAMES, number(row, "ino"));
    case DFS_TABLE_EXTENT:
        return number(row, "len") * (account(STORED_BYTES, number(row, "ino")) +
                                     account(LIVE_BYTES, number(row, "segment") ^ number(row, "mount")));
    case DFS_TABLE_SEGMENT:
        return -number(row, "live") * account(LIVE_BYTES, number(row, "seq") ^ number(row, "mount"));
    default:
        return 0;
    }
}

/* The partial indexes are those of orphans and of SELinux labels. Should the schema gain another, the balance
 * would be off, and the whole audit would decide. */
static bool is_indexed(const struct row *row, const struct dfs_index_spec *index)
{
    static const char label[] = "security.selinux";
    if (!index->where)
        return true;
    if (strcmp(index->where, DFS_IS_LABEL) != 0)
        return row->table == &dfs_schema.tables[DFS_TABLE_INODE] && !number(row, "nlink");
    return number(row, "name") == strlen(label) &&
           memcmp(column(row, "name")->bytes, label, strlen(label)) == 0;
}

/* The sum of the hashes of the entries that this row must have in its table's indexes. Each entry that is
 * really there subtracts its hash again. */
static uint64_t worth_in_indexes(const struct delta *delta, const struct row *row)
{
    const struct dfs_shape *shapes = delta->shapes.items;
    uint64_t worth = 0;
    for (const struct dfs_shape *shape = shapes; shape < shapes + delta->shapes.count; shape++) {
        if (shape->table != row->table || !shape->index || !is_indexed(row, shape->index))
            continue;
        uint64_t hash = INDEX_ENTRIES;
        for (unsigned i = 0; shape->types[i] && shape->columns[i] < row->record->count; i++)
            hash = mix(hash, &row->record->columns[shape->columns[i]]);
        worth += hash;
    }
    return worth;
}

static int visit_extent(const struct delta *delta, const struct row *row)
{
    struct dfs_extent_row found = {
        .extent = {.ino = number(row, "ino"),
                   .first = number(row, "first"),
                   .last = number(row, "last"),
                   .len = number(row, "len"),
                   .place = {{number(row, "segment"), number(row, "mount")}, number(row, "off")},
                   .suite = number(row, "suite")},
        .nonce = {column(row, "nonce")->number, column(row, "nonce")->bytes},
        .tags = {column(row, "tags")->number, column(row, "tags")->bytes}};
    struct dfs_extent extent;
    return dfs_extent_decode(&extent, &found, 0) ? -EUCLEAN : delta->visit(delta->context, &extent);
}

static bool is_lawful_name(const struct dfs_column *name)
{
    size_t len = name->number;
    return len && len <= DFS_NAME_MAX && !memchr(name->bytes, '/', len) && !memchr(name->bytes, 0, len) &&
           (len > 2 || memcmp(name->bytes, "..", len) != 0);
}

static int take_record(void *context, const struct dfs_record *record, bool gained)
{
    struct delta *delta = context;
    const struct dfs_shape *shape = dfs_btree_shape(&delta->shapes, record);
    if (!shape)
        return -EUCLEAN;
    if (shape->index) {
        uint64_t hash = INDEX_ENTRIES;
        for (unsigned i = 0; i < record->count; i++)
            hash = mix(hash, &record->columns[i]);
        delta->balance -= gained ? hash : -hash;
        return 0;
    }
    struct row row = {record, shape->table};
    uint64_t worth = worth_of_row(&row) + worth_in_indexes(delta, &row);
    delta->balance += gained ? worth : -worth;
    if (gained && row.table == &dfs_schema.tables[DFS_TABLE_ENTRY])
        return is_lawful_name(column(&row, "name")) ? 0 : -EUCLEAN;
    return gained && row.table == &dfs_schema.tables[DFS_TABLE_EXTENT] ? visit_extent(delta, &row) : 0;
}

int dfs_delta_audit(struct dfs_pages *pages, struct dfs_pages *base, dfs_extent_fn *visit, void *context)
{
    struct delta delta = {.visit = visit, .context = context};
    struct dfs_array page_nos = {0};
    int err = dfs_pages_compare(&page_nos, pages, base);
    if (!err && page_nos.count > dfs_pages_count(pages) / MAX_CHANGED_SHARE)
        err = -E2BIG;
    if (!err)
        err = dfs_ddl_shapes(&delta.shapes, &dfs_schema, dfs_schema.last_stage);
    if (!err)
        err = dfs_btree_compare(pages, base, &page_nos, take_record, &delta);
    dfs_ddl_free_shapes(&delta.shapes);
    free(page_nos.items);
    return err ? err : delta.balance ? -EUCLEAN : 0;
}
