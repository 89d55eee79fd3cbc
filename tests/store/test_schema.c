/* The descriptors give the schema of format 1, and it can grow without losing a row, old or new. */
#include "fs/store/audit.h"
#include "fs/store/ddl.h"
#include "fs/store/salvage.h"
#include "tests/store/probe.h"

/* As the first release wrote it. This must never change. */
static const char format_1[] =
    "CREATE TABLE counters(next_ino INTEGER, next_cookie INTEGER, inodes INTEGER);"
    "CREATE TABLE inode(ino INTEGER PRIMARY KEY, mode INTEGER, nlink INTEGER, uid INTEGER, gid INTEGER,"
    " rdev INTEGER, size INTEGER, stored INTEGER, parent INTEGER, atime INTEGER, atime_ns INTEGER,"
    " mtime INTEGER, mtime_ns INTEGER, ctime INTEGER, ctime_ns INTEGER, has_xattrs INTEGER,"
    " chunk_size INTEGER, nonce BLOB);"
    "CREATE INDEX orphan ON inode(ino) WHERE nlink = 0;"
    "CREATE TABLE symlink(ino INTEGER PRIMARY KEY, target BLOB);"
    "CREATE TABLE xattr(ino INTEGER, name BLOB, value BLOB, PRIMARY KEY(ino, name)) WITHOUT ROWID;"
    "CREATE INDEX labelled ON xattr(ino) WHERE name = CAST('security.selinux' AS BLOB);"
    "CREATE TABLE entry(parent INTEGER, name BLOB, ino INTEGER, cookie INTEGER, PRIMARY KEY(parent, name))"
    " WITHOUT ROWID;"
    "CREATE INDEX entry_by_cookie ON entry(parent, cookie, ino);"
    "CREATE TABLE extent(id INTEGER PRIMARY KEY, ino INTEGER, first INTEGER, last INTEGER, len INTEGER,"
    " segment INTEGER, mount INTEGER, off INTEGER, suite INTEGER, nonce BLOB, tags BLOB);"
    "CREATE INDEX extent_by_chunk ON extent(ino, last);"
    "CREATE INDEX extent_by_segment ON extent(segment);"
    "CREATE TABLE segment(seq INTEGER PRIMARY KEY, mount INTEGER, size INTEGER, live INTEGER, state INTEGER);"
    "CREATE TABLE mount(id INTEGER PRIMARY KEY, origin INTEGER, last_generation INTEGER, state INTEGER);";

static void a_new_store_has_the_schema_and_root_pages_of_format_1(void **state)
{
    struct rig *rig = *state;
    static const char query[] = "SELECT * FROM sqlite_schema";
    struct dfs_store *first = dfs_sql_new(&dfs_schema, NULL, NULL);
    assert_ok(sqlite3_open(":memory:", &first->db));
    assert_ok(sqlite3_exec(first->db, "PRAGMA auto_vacuum = INCREMENTAL", NULL, NULL, NULL));
    assert_ok(sqlite3_exec(first->db, format_1, NULL, NULL, NULL));
    assert_int_equal(probe_digest(rig->fs->store, query), probe_digest(first, query));
    dfs_store_close(first);
}

static void assert_shapes_differ(const struct dfs_schema *schema)
{
    struct dfs_array list = {0};
    assert_ok(dfs_ddl_shapes(&list, schema, schema->last_stage));
    const struct dfs_shape *shapes = list.items;
    for (const struct dfs_shape *a = shapes; a < shapes + list.count; a++) {
        for (const struct dfs_shape *b = shapes; b < a; b++) {
            if ((a->insert || b->insert) && a->in_index == b->in_index)
                assert_string_not_equal(a->types, b->types);
        }
    }
    dfs_ddl_free_shapes(&list);
}

static void a_salvage_can_tell_all_records_apart(void **state)
{
    (void)state;
    assert_shapes_differ(&dfs_schema);
}

enum { OLD_INO = 1000, NEW_INO = 1001 };

static const struct dfs_feature growth = {"growth", DFS_READ_ONLY, 30};

/* The schema with one more stage, which stores a field of the inode that the real one leaves out. */
static const struct dfs_schema *grown_schema(void)
{
    static struct dfs_column_spec columns[DFS_MAX_COLUMNS + 1];
    static struct dfs_schema schema;
    schema = dfs_schema;
    struct dfs_table_spec *table = &schema.tables[DFS_TABLE_INODE];
    unsigned width = dfs_ddl_width(table, schema.last_stage), stage = ++schema.last_stage;
    memcpy(columns, table->columns, width * sizeof *columns);
    columns[width] =
        (struct dfs_column_spec){"promised", 'i', offsetof(struct dfs_inode_row, inode.promised), 8, stage};
    table->columns = columns;
    schema.features[stage] = &growth;
    return &schema;
}

static void put_fifo(struct dfs_store *store, uint64_t ino, uint64_t promised, int result)
{
    struct dfs_inode inode = {
        .ino = ino, .mode = S_IFIFO, .nlink = 1, .uid = UINT32_MAX, .promised = promised};
    assert_ok(dfs_inode_row_put(store, &inode));
    dfs_store_end_operation(store, result);
}

static void assert_old_and_new_read(struct dfs_store *store)
{
    struct dfs_inode inode;
    assert_ok(dfs_inode_row_get(&inode, store, OLD_INO));
    assert_true(inode.uid == UINT32_MAX && inode.promised == 0);
    assert_ok(dfs_inode_row_get(&inode, store, NEW_INO));
    assert_true(inode.uid == UINT32_MAX && inode.promised == UINT64_MAX);
}

/* Puts a store with the grown schema in place of the volume's own. */
static void grow(struct rig *rig)
{
    rig_sync(rig);
    dfs_store_close(rig->fs->store);
    assert_ok(dfs_store_open_as(&rig->fs->store, grown_schema(), rig->fs->pages, true, NULL));
    struct dfs_store *store = rig->fs->store;
    put_fifo(store, OLD_INO, 0, 0);
    put_fifo(store, NEW_INO, 1, -ECANCELED);
    rig_make(rig, "first", S_IFDIR | 0700);
    rig_sync(rig);
    assert_false(probe_has_feature(rig, &growth));
    assert_int_equal(probe_number(store, "SELECT count(*) FROM sqlite_schema WHERE sql LIKE '%promised%'"),
                     0);

    put_fifo(store, NEW_INO, UINT64_MAX, 0);
    assert_old_and_new_read(store);
    rig_make(rig, "second", S_IFDIR | 0700);
    rig_sync(rig);
    assert_true(probe_has_feature(rig, &growth));
}

static void a_column_and_its_bit_come_with_the_first_row_that_needs_them(void **state)
{
    struct rig *rig = *state;
    struct dfs_store *store;
    grow(rig);
    assert_ok(dfs_store_open_as(&store, grown_schema(), rig->fs->pages, false, NULL));
    assert_old_and_new_read(store);
    dfs_store_close(store);
}

static int count_flaw(void *count, const struct dfs_flaw *flaw)
{
    *(unsigned *)count += flaw->kind == DFS_FLAW_ORPHAN;
    return 0;
}

static void ignore_progress(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
}

/* The two inodes have no names, so mending them also makes an inode and entries in the grown schema. */
static void old_and_new_rows_are_both_salvaged_and_mended(void **state)
{
    struct rig *rig = *state;
    struct dfs_store *store;
    struct dfs_scratch *scratch;
    uint64_t malformed;
    unsigned adopted = 0;
    assert_shapes_differ(grown_schema());
    grow(rig);
    assert_ok(dfs_scratch_new(&scratch, &(struct dfs_scratch_options){0}));
    assert_int_equal(dfs_store_salvage(&store, &malformed, scratch, rig->fs->pages), -ENOTSUP);

    assert_ok(dfs_store_salvage_as(&store, &malformed, grown_schema(), scratch, rig->fs->pages));
    assert_int_equal(malformed, 0);
    const struct dfs_auditor auditor = {count_flaw, ignore_progress, &adopted, false};
    assert_ok(dfs_audit_mend(store, &auditor));
    assert_int_equal(adopted, 2);
    assert_ok(dfs_audit_check(store, &auditor));
    assert_old_and_new_read(store);
    dfs_store_close(store);
    dfs_scratch_free(scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_new_store_has_the_schema_and_root_pages_of_format_1),
        cmocka_unit_test(a_salvage_can_tell_all_records_apart),
        rig_test(a_column_and_its_bit_come_with_the_first_row_that_needs_them),
        rig_test(old_and_new_rows_are_both_salvaged_and_mended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
