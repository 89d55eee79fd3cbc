/* A statement that fails costs at most its own operation. These tests use the store of an open volume
 * directly. */
#include "fs/store/audit.h"
#include "fs/store/entries.h"
#include "fs/store/segments.h"
#include "tests/store/probe.h"

enum { CHUNK = DFS_MIN_CHUNK_SIZE, FILE_INO = 7, DIR_INO = 9 };

static int setup(void **state)
{
    probe = (struct probe){0};
    return rig_setup(state);
}

static int put_entry(struct dfs_store *store, unsigned number)
{
    char name[128];
    snprintf(name, sizeof name, "%0100u", number);
    return dfs_entry_put(store, &(struct dfs_entry){DIR_INO, name, number, number + 3});
}

static int overwrite(struct dfs_store *store, uint64_t first, uint64_t chunks, uint64_t seq)
{
    static const uint8_t tags[64 * 1024];
    /* The counts are large enough to rule out every shortcut. */
    struct dfs_inode inode = {.ino = FILE_INO, .size = INT64_MAX, .stored = INT64_MAX, .chunk_size = CHUNK};
    struct dfs_extent extent = {FILE_INO,
                                first,
                                first + chunks - 1,
                                chunks * CHUNK,
                                {{seq, 1}, first * CHUNK},
                                .suite = DFS_SUITE_GCM,
                                .tags = tags};
    int err = dfs_extent_cut(store, &inode, extent.first, extent.last, SIZE_MAX);
    return err ? err : dfs_extent_add(store, &inode, &extent);
}

static int change_something(struct dfs_store *store, uint64_t *seed)
{
    static uint8_t value[DFS_XATTR_MAX];
    uint64_t kind = rig_roll(seed) % 16, which = rig_roll(seed) % 2000, len = rig_roll(seed);
    char name[32];
    snprintf(name, sizeof name, "user.%u", (unsigned)which % 100);
    if (kind < 6)
        return put_entry(store, which);
    if (kind < 12)
        return overwrite(store, which * 8, 1 + len % 100, 1 + len % 7);
    if (kind == 12)
        return dfs_xattr_row_delete(store, FILE_INO, name);
    if (kind == 13)
        return len % 4 ? dfs_target_put(store, which + 1, name)
                       : dfs_sql_run(store, "PRAGMA incremental_vacuum(8)", DFS_NO_ARGS);
    len %= which % 2 ? sizeof value : 5000;
    rig_fill(value, len, which);
    return dfs_xattr_row_put(store, FILE_INO, name, value, len);
}

/* The seed decides all that it does. One in ten changes its mind at the end. */
static int operate(struct dfs_store *store, uint64_t seed)
{
    int err = 0;
    for (unsigned left = 1 + rig_roll(&seed) % 4; !err && left; left--)
        err = change_something(store, &seed);
    if (!err && rig_roll(&seed) % 10 == 0)
        err = -ECANCELED;
    if (!err && rig_roll(&seed) % 50 == 0)
        err = dfs_store_commit(store);
    dfs_store_end_operation(store, err);
    return err;
}

static void assert_same(struct dfs_store *store, struct dfs_store *model)
{
    static const char *const queries[] = {
        "SELECT * FROM entry",       "SELECT * FROM extent",  "SELECT * FROM xattr",
        "SELECT * FROM large_xattr", "SELECT * FROM symlink", "SELECT seq, live FROM segment WHERE live"};
    assert_ok(dfs_store_commit(store));
    assert_ok(dfs_store_commit(model));
    for (size_t i = 0; i < DFS_COUNT(queries); i++)
        assert_int_equal(probe_digest(store, queries[i]), probe_digest(model, queries[i]));
    assert_int_equal(dfs_usage_totals(store).released, dfs_usage_totals(model).released);
    assert_int_equal(dfs_usage_totals(store).live, probe_number(store, "SELECT sum(len) FROM extent"));
    assert_ok(dfs_audit_integrity(store, NULL));
}

/* The cache is so small that SQLite writes pages in the middle of transactions, and that replays fail too. */
static void errors_that_pass_cost_only_the_operations_that_report_them(void **state)
{
    struct rig *rig = *state, model;
    rig_new(&model);
    probe_shrink_cache(rig->fs->store, 12);
    unsigned failed = 0, done = 0;
    for (uint64_t round = 1; round <= 12; round++) {
        probe = (struct probe){
            .victim = rig->fs->pages, .read_err = -EIO, .one_in = 4u << round % 6 * 2, .seed = round};
        for (uint64_t seed = 1000 * round; seed < 1000 * round + 200; seed++) {
            int err = operate(rig->fs->store, seed);
            assert_true(!err || err == -EIO || err == -ECANCELED);
            if (!err)
                assert_ok(operate(model.fs->store, seed));
            failed += err == -EIO;
            done += !err;
        }
        probe.read_err = 0;
        assert_same(rig->fs->store, model.fs->store);
    }
    assert_true(failed > 200 && done > 200);
    assert_int_equal(dfs_health_get(&rig->fs->health).condition, DFS_HEALTHY);
    assert_int_equal(dfs_store_worst_trouble(rig->fs->store), DFS_STORE_DISTURBED);
    rig_free(&model);
}

/* Here the schema grows, which takes several statements, and the caller goes on after the failure. */
static void a_schema_that_fails_to_grow_stays_as_it_was(void **state)
{
    static const uint8_t value[DFS_XATTR_MAX];
    struct rig *rig = *state;
    struct dfs_store *store = rig->fs->store;
    static const char query[] = "SELECT count(*) FROM sqlite_schema WHERE tbl_name = 'large_xattr'";
    unsigned failed = 0;
    for (unsigned number = 0; number < 200; number++) {
        assert_ok(put_entry(store, number));
        assert_ok(dfs_store_commit(store));
    }
    for (uint64_t seed = 0; seed < 40; seed++) {
        probe_shrink_cache(store, 1000);
        probe = (struct probe){.victim = rig->fs->pages, .read_err = -EIO, .one_in = 8, .seed = seed};
        failed += dfs_xattr_row_put(store, FILE_INO, "user.a", value, sizeof value) != 0;
        probe.read_err = 0;
        assert_int_equal(probe_number(store, query), store->stage ? 3 : 0);
        dfs_store_end_operation(store, -ECANCELED);
        assert_int_equal(probe_number(store, query) + store->stage, 0);
    }
    assert_in_range(failed, 5, 39);
    assert_ok(dfs_audit_integrity(store, NULL));
}

static void fill_directory(struct dfs_store *store, unsigned from, unsigned to)
{
    for (unsigned number = from; number < to; number++) {
        assert_ok(put_entry(store, number));
        dfs_store_end_operation(store, 0);
    }
}

static void lose_targets(struct rig *rig)
{
    uint32_t root = probe_root(rig->fs->store, "symlink");
    probe_shrink_cache(rig->fs->store, 1000);
    probe = (struct probe){.victim = rig->fs->pages, .read_err = -EBADMSG, .page_no = root};
}

static void a_lost_page_fails_only_what_needs_it_and_costs_little_each_time(void **state)
{
    struct rig *rig = *state;
    struct dfs_store *store = rig->fs->store;
    fill_directory(store, 0, 500);
    lose_targets(rig);
    for (unsigned number = 500; number < 600; number++) {
        fill_directory(store, number, number + 1);
        assert_ok(put_entry(store, 9999));
        assert_int_equal(number % 2 ? dfs_target_get(NULL, 0, store, 5) : dfs_target_put(store, 5, "x"),
                         -EIO);
        dfs_store_end_operation(store, -EIO);
    }
    assert_int_equal(probe_number(store, "SELECT count(*) FROM entry NOT INDEXED"), 600);
    assert_int_equal(dfs_health_get(&rig->fs->health).condition, DFS_DAMAGED);
    assert_int_equal(dfs_store_worst_trouble(store), DFS_STORE_DAMAGED);

    /* The cache stays, and nothing is left to replay. */
    struct probe before = probe;
    for (unsigned i = 0; i < 10; i++) {
        assert_int_equal(dfs_target_get(NULL, 0, store, 5), -EIO);
        assert_int_equal(probe_number(store, "SELECT count(*) FROM entry NOT INDEXED"), 600);
    }
    assert_int_equal(probe.reads - before.reads, 10);
    assert_int_equal(probe.writes, before.writes);
}

static void a_write_that_a_lost_page_keeps_out_of_the_store_is_told_to_its_file_alone(void **state)
{
    struct rig *rig = *state;
    uint64_t sound = rig_put(rig, "sound", 9000, 1), unlucky = rig_put(rig, "unlucky", 9000, 2);
    rig_sync(rig);
    assert_ok(rig_write(rig, unlucky, CHUNK, 0, 3));
    uint32_t root = probe_root(rig->fs->store, "extent_by_segment");
    probe_shrink_cache(rig->fs->store, 1000);
    probe = (struct probe){.victim = rig->fs->pages, .read_err = -EBADMSG, .page_no = root};
    rig_sync(rig);
    assert_int_equal(dfs_health_get(&rig->fs->health).condition, DFS_DROPPED);
    assert_true(dfs_file_lost_write(rig->fs, unlucky));
    assert_false(dfs_file_lost_write(rig->fs, sound));

    /* The bytes from before that write are not passed off as the file's. */
    uint8_t bytes[CHUNK];
    assert_int_equal(dfs_file_read(bytes, CHUNK, rig->fs, unlucky, 0), -EIO);
    assert_int_equal(dfs_file_read(bytes, CHUNK, rig->fs, unlucky, CHUNK), CHUNK);
    assert_int_equal(dfs_file_read(bytes, CHUNK, rig->fs, sound, 0), CHUNK);
}

struct listing {
    struct dfs_store *store;
    uint64_t next;
};

static int fail_and_go_on(void *context, const struct dfs_entry *entry)
{
    struct listing *listing = context;
    assert_int_equal(entry->ino, --listing->next);
    assert_int_equal(dfs_target_get(NULL, 0, listing->store, entry->ino), -EIO);
    return 0;
}

static void a_listing_goes_on_past_failures_of_its_visitor(void **state)
{
    struct rig *rig = *state;
    struct listing listing = {rig->fs->store, 301};
    fill_directory(listing.store, 0, 300);
    lose_targets(rig);
    /* This write of the listing's own operation keeps the transaction open throughout. */
    assert_ok(put_entry(listing.store, 300));
    assert_ok(dfs_entry_list(listing.store, DIR_INO, INT64_MAX, fail_and_go_on, &listing));
    assert_int_equal(listing.next, 0);
}

static void a_commit_that_the_disk_fails_can_be_made_later(void **state)
{
    struct rig *rig = *state;
    struct dfs_store *store = rig->fs->store;
    assert_ok(overwrite(store, 0, 3, 5));
    dfs_store_end_operation(store, 0);
    probe_shrink_cache(store, 1000);
    probe = (struct probe){.victim = rig->fs->pages, .read_err = -ETIMEDOUT};
    for (unsigned i = 0; i < 3; i++) {
        assert_int_equal(dfs_store_commit(store), -EIO);
        dfs_store_end_operation(store, -EIO);
    }
    assert_true(rig_logged("Connection timed out"));
    assert_int_equal(dfs_audit_integrity(store, NULL), -EIO);
    probe.read_err = 0;
    assert_ok(dfs_store_commit(store));
    assert_int_equal(probe_number(store, "SELECT live FROM segment WHERE seq = 5"), 3 * CHUNK);
    assert_int_equal(dfs_health_get(&rig->fs->health).condition, DFS_HEALTHY);
}

static void opening_and_checking_tell_damage_from_an_error_that_passes(void **state)
{
    struct rig *rig = *state;
    struct dfs_store *store;
    uint32_t root = probe_root(rig->fs->store, "symlink");
    for (unsigned lost = 0; lost < 2; lost++) {
        probe = (struct probe){.victim = rig->fs->pages, .read_err = lost ? -EBADMSG : -EMFILE};
        assert_int_equal(dfs_store_open(&store, rig->fs->pages, false, NULL), lost ? -EUCLEAN : -EIO);
        probe.page_no = root;
        assert_ok(dfs_store_open(&store, rig->fs->pages, false, NULL));
        assert_int_equal(dfs_audit_integrity(store, NULL), lost ? -EUCLEAN : -EIO);
        dfs_store_close(store);
    }
}

static void changes_that_cannot_be_kept_fail_the_store_back_to_its_last_commit(void **state)
{
    struct rig *rig = *state;
    struct dfs_store *store = rig->fs->store;
    fill_directory(store, 0, 10);
    assert_ok(dfs_store_commit(store));
    fill_directory(store, 10, 200);
    probe = (struct probe){.victim = rig->fs->pages, .write_err = -ENOMEM};
    assert_ok(put_entry(store, 200));
    assert_int_equal(dfs_store_commit(store), -EIO);
    dfs_store_end_operation(store, -EIO);
    probe.write_err = 0;
    assert_int_equal(dfs_health_get(&rig->fs->health).condition, DFS_FAILED);
    assert_int_equal(probe_number(store, "SELECT count(*) FROM entry"), 10);
    assert_int_equal(put_entry(store, 11), -EIO);
    assert_int_equal(dfs_store_commit(store), -EIO);
}

#define store_test(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(errors_that_pass_cost_only_the_operations_that_report_them),
        store_test(a_schema_that_fails_to_grow_stays_as_it_was),
        store_test(a_lost_page_fails_only_what_needs_it_and_costs_little_each_time),
        store_test(a_write_that_a_lost_page_keeps_out_of_the_store_is_told_to_its_file_alone),
        store_test(a_listing_goes_on_past_failures_of_its_visitor),
        store_test(a_commit_that_the_disk_fails_can_be_made_later),
        store_test(opening_and_checking_tell_damage_from_an_error_that_passes),
        store_test(changes_that_cannot_be_kept_fail_the_store_back_to_its_last_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
