/* Extended attributes in both of their tables, and what each operation costs beside unrelated rows. */
#include <sys/xattr.h>

#include "tests/store/probe.h"

enum { SMALL = 4096, LARGE = 60000, MANY = 400 };

static uint8_t value[DFS_XATTR_MAX], got[DFS_XATTR_MAX];

struct name {
    char text[DFS_NAME_MAX + 1];
};

static struct name name_of(unsigned number, int digits)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "user.%0*u", digits, number);
    return name;
}

static bool has_feature(struct rig *rig)
{
    rig_remount(rig);
    return probe_has_feature(rig, &dfs_known_features[DFS_FEATURE_LARGE_XATTRS]);
}

static void only_a_large_value_sets_the_feature_bit(void **state)
{
    struct rig *rig = *state;
    assert_ok(dfs_xattr_set(rig->fs, DFS_ROOT_INO, "user.a", value, SMALL, 0));
    assert_false(has_feature(rig));
    assert_ok(dfs_xattr_set(rig->fs, DFS_ROOT_INO, "security.selinux", value, SMALL + 1, 0));
    assert_true(has_feature(rig));
    uint64_t ino;
    assert_ok(dfs_xattr_row_labelled(&ino, rig->fs->store));
    assert_int_equal(ino, DFS_ROOT_INO);
    rig_close(rig);
    assert_clean(rig);
}

enum { NAMES = 400, DIGITS = 245, NAME_LEN = DIGITS + sizeof "user." };

static void assert_as_model(struct rig *rig, uint64_t ino, const ssize_t lens[NAMES])
{
    static char names[DFS_XATTR_MAX];
    ssize_t len = dfs_xattr_list(names, sizeof names, rig->fs, ino, true), at = 0;
    for (unsigned i = 0; i < NAMES; i++) {
        struct name name = name_of(i, DIGITS);
        assert_int_equal(dfs_xattr_get(NULL, 0, rig->fs, ino, name.text), lens[i]);
        assert_int_equal(dfs_xattr_get(got, sizeof got, rig->fs, ino, name.text), lens[i]);
        if (lens[i] < 0)
            continue;
        rig_fill(value, lens[i], i);
        assert_memory_equal(got, value, lens[i]);
        assert_string_equal(names + at, name.text);
        at += NAME_LEN;
    }
    assert_int_equal(len, at);
}

/* The names are so long that their list is often full, which tests the length that the store remembers. */
static void values_move_between_the_tables_as_a_model_says(void **state)
{
    struct rig *rig = *state;
    const size_t sizes[] = {0, 1, 1200, SMALL, SMALL + 1, 9000};
    uint64_t ino = rig_make(rig, "file", S_IFREG | 0600), seed = 1;
    assert_ok(dfs_xattr_set(rig->fs, rig_make(rig, "next", S_IFREG | 0600), "user.0", value, 1, 0));
    ssize_t lens[NAMES];
    for (unsigned i = 0; i < NAMES; i++)
        lens[i] = -ENODATA;
    unsigned count = 0, refused = 0;
    for (unsigned step = 1; step <= 3000; step++) {
        unsigned i = rig_roll(&seed) % NAMES;
        struct name name = name_of(i, DIGITS);
        size_t len = sizes[rig_roll(&seed) % DFS_COUNT(sizes)];
        bool absent = lens[i] < 0, full = absent && (count + 1) * NAME_LEN > DFS_XATTR_MAX;
        rig_fill(value, len, i);
        if (step % 4) {
            assert_int_equal(dfs_xattr_set(rig->fs, ino, name.text, value, len, 0), full ? -ENOSPC : 0);
            lens[i] = full ? -ENODATA : (ssize_t)len;
            count += absent && !full;
            refused += full;
        } else {
            assert_int_equal(dfs_xattr_remove(rig->fs, ino, name.text), absent ? -ENODATA : 0);
            lens[i] = -ENODATA;
            count -= !absent;
        }
        if (step % 1000 == 0) {
            assert_as_model(rig, ino, lens);
            rig_remount(rig);
        }
    }
    assert_true(refused > 10);
    rig_close(rig);
    assert_clean(rig);
}

static uint64_t make_heavy(struct rig *rig)
{
    uint64_t ino = rig_make(rig, "heavy", S_IFREG | 0600);
    for (unsigned i = 0; i < MANY; i++)
        assert_ok(dfs_xattr_set(rig->fs, ino, name_of(i, 1).text, value, LARGE, 0));
    rig_sync(rig);
    return ino;
}

/* Returns the pages read since the last call, and empties the cache. */
static uint64_t pages_read(struct rig *rig)
{
    assert_ok(dfs_sql_spill(rig->fs->store));
    probe_shrink_cache(rig->fs->store, 1000);
    uint64_t reads = probe.reads;
    probe.reads = 0;
    return reads;
}

/* One large value fills 15 pages. */
static void no_operation_reads_another_attributes_value(void **state)
{
    struct rig *rig = *state;
    uint64_t heavy = make_heavy(rig), other = rig_make(rig, "other", S_IFREG | 0600), found;
    pages_read(rig);
    for (uint64_t ino = heavy; ino <= other; ino++) {
        assert_ok(dfs_xattr_set(rig->fs, ino, "user.20x", "x", 1, XATTR_CREATE));
        assert_in_range(pages_read(rig), 1, 10);
        assert_true(dfs_xattr_list(NULL, 0, rig->fs, ino, true) > 0);
        assert_in_range(pages_read(rig), 1, 10);
        assert_int_equal(dfs_xattr_get(got, sizeof got, rig->fs, ino, "user.20y"), -ENODATA);
        assert_in_range(pages_read(rig), 1, 5);
        assert_ok(dfs_xattr_remove(rig->fs, ino, "user.20x"));
        assert_in_range(pages_read(rig), 1, 5);
    }
    assert_int_equal(dfs_xattr_get(NULL, 0, rig->fs, heavy, "user.200"), LARGE);
    assert_in_range(pages_read(rig), 1, 8);
    assert_int_equal(dfs_xattr_get(got, sizeof got, rig->fs, heavy, "user.200"), LARGE);
    assert_in_range(pages_read(rig), 15, 15 + 8);
    assert_int_equal(dfs_xattr_row_labelled(&found, rig->fs->store), -ENOENT);
    assert_in_range(pages_read(rig), 1, 3);
}

static void an_inode_with_many_attributes_is_deleted_in_small_steps(void **state)
{
    struct rig *rig = *state;
    make_heavy(rig);
    struct dfs_inode inode = rig_stat(rig, "heavy");
    unsigned steps = 0;
    pages_read(rig);
    for (int result = 1; result; steps++) {
        probe.writes = 0;
        result = dfs_inode_row_delete(rig->fs->store, &inode);
        assert_in_range(result, 0, 1);
        dfs_store_end_operation(rig->fs->store, result);
        assert_in_range(pages_read(rig), 1, 400);
        assert_in_range(probe.writes, 1, 100);
    }
    assert_true(steps > 10);
    assert_int_equal(probe_number(rig->fs->store, "SELECT count(*) FROM large_xattr"), 0);
    assert_int_equal(dfs_inode_row_get(&inode, rig->fs->store, inode.ino), -ENOENT);
}

static void unlinking_takes_all_those_steps(void **state)
{
    struct rig *rig = *state;
    make_heavy(rig);
    assert_ok(rig_unlink(rig, "heavy"));
    assert_int_equal(probe_number(rig->fs->store, "SELECT count(*) FROM large_xattr"), 0);
    assert_int_equal(probe_number(rig->fs->store, "SELECT count(*) FROM inode WHERE ino > 1"), 0);
    rig_close(rig);
    assert_clean(rig);
}

/* The first release kept values of any length in `xattr`. */
static void large_values_of_format_1_are_listed_cheaply_and_move_when_set(void **state)
{
    struct rig *rig = *state;
    uint64_t ino = rig_make(rig, "old", S_IFREG | 0600);
    assert_ok(dfs_xattr_set(rig->fs, ino, "user.0", value, 1, 0));
    for (unsigned i = 0; i < MANY; i++) {
        struct name name = name_of(i, 1);
        assert_ok(dfs_sql_run(rig->fs->store, "REPLACE INTO xattr VALUES(?, ?, ?)",
                              DFS_ARGS(DFS_INT(ino), DFS_NAME(name.text), DFS_BLOB(value, LARGE))));
        dfs_store_end_operation(rig->fs->store, 0);
    }
    pages_read(rig);
    ssize_t list_len = dfs_xattr_list(NULL, 0, rig->fs, ino, true);
    assert_in_range(pages_read(rig), 1, MANY);
    assert_int_equal(dfs_xattr_get(got, sizeof got, rig->fs, ino, "user.7"), LARGE);
    assert_ok(dfs_xattr_set(rig->fs, ino, "user.7", value, LARGE - 1, XATTR_REPLACE));
    assert_int_equal(dfs_xattr_get(got, sizeof got, rig->fs, ino, "user.7"), LARGE - 1);
    assert_int_equal(dfs_xattr_list(NULL, 0, rig->fs, ino, true), list_len);
    assert_ok(rig_unlink(rig, "old"));
    assert_int_equal(probe_number(rig->fs->store, "SELECT count(*) FROM xattr"), 0);
}

static void no_statement_scans_a_table_or_sorts(void **state)
{
    struct rig *rig = *state;
    for (unsigned i = 0; i < 20; i++) {
        struct name name = name_of(i, 1);
        uint64_t ino = rig_put(rig, name.text, 100 * KIB, i), found;
        assert_ok(rig_write(rig, ino, 5000, 30000, i));
        assert_ok(dfs_xattr_set(rig->fs, ino, "user.a", value, i < 10 ? 1 : LARGE, 0));
        assert_ok(dfs_xattr_set(rig->fs, ino, "user.b", value, 1, 0));
        assert_int_equal(dfs_xattr_row_labelled(&found, rig->fs->store), -ENOENT);
        assert_ok(i % 4 ? rig_unlink(rig, name.text) : rig_rename(rig, name.text, name_of(i, 5).text, 0));
    }
    rig_digest(rig);
    rig_settle(rig, DFS_TIDY_IDLE);
    unsigned count = 0;
    for (sqlite3_stmt *statement = NULL; (statement = sqlite3_next_stmt(rig->fs->store->db, statement));
         count++) {
        /* An index is made once, for a table that is still empty. */
        if (strncmp(sqlite3_sql(statement), "CREATE", strlen("CREATE")) == 0)
            continue;
        if (sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_FULLSCAN_STEP, 0) ||
            sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_SORT, 0) ||
            sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_AUTOINDEX, 0))
            fail_msg("this scans or sorts: %s", sqlite3_sql(statement));
    }
    assert_true(count > 25);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(only_a_large_value_sets_the_feature_bit),
        rig_test(values_move_between_the_tables_as_a_model_says),
        rig_test(no_operation_reads_another_attributes_value),
        rig_test(an_inode_with_many_attributes_is_deleted_in_small_steps),
        rig_test(unlinking_takes_all_those_steps),
        rig_test(large_values_of_format_1_are_listed_cheaply_and_move_when_set),
        rig_test(no_statement_scans_a_table_or_sorts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
