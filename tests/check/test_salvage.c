/* Both copies of a page are gone. Every file must come through whole or be named, and no more may be lost
 * than the page held. */
#include "fs/volume/commit.h"
#include "tests/check/harm.h"

enum {
    DIRS = 3,
    FILES = 150,
    MAX_ROWS_PER_PAGE = 60,
    LONG_XATTR = 6000, /* It overflows its page. */
};

struct name {
    char text[96];
};

/* Long enough for both trees of entries to need inner pages. */
static struct name name_of(unsigned file)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "/d%u/%040u", file % DIRS, file);
    return name;
}

static bool is_deleted(unsigned file)
{
    return file >= FILES * 2 / 3 || file % 10 == 9;
}

static size_t len_of(unsigned file)
{
    return file % 25 ? 100 + file : 20 * CHUNK + file;
}

/* Deleted files and overwritten contents leave stale rows in free pages, which must not come back. */
static int setup(void **state)
{
    struct rig *rig = *state = malloc(sizeof *rig);
    if (!rig)
        return -1;
    rig_format(rig, dfs_cipher_by_id(DFS_CIPHER_GCM), CHUNK);
    rig_open(rig);
    for (unsigned dir = 0; dir < DIRS; dir++)
        rig_make(rig, (const char[]){'d', (char)('0' + dir), 0}, S_IFDIR | 0755);
    for (unsigned file = 0; file < FILES; file++)
        rig_put(rig, name_of(file).text + 1, len_of(file), FILES + file);
    uint8_t *value = rig_bytes(LONG_XATTR, 1);
    assert_ok(
        dfs_xattr_set(rig->fs, rig_stat(rig, name_of(1).text + 1).ino, "user.long", value, LONG_XATTR, 0));
    free(value);
    rig_sync(rig);
    for (unsigned file = 0; file < FILES; file++) {
        struct name name = name_of(file);
        assert_ok(is_deleted(file) ? rig_unlink(rig, name.text + 1)
                                   : rig_write(rig, rig_stat(rig, name.text + 1).ino, len_of(file), 0, file));
    }
    rig_close(rig);
    return 0;
}

/* Returns how many files were harmed. */
static unsigned assert_whole_or_named(struct rig *rig)
{
    unsigned harmed = 0;
    rig_open(rig);
    for (unsigned file = 0; file < FILES; file++) {
        struct name name = name_of(file);
        bool lost = find(DFS_LOST_FILE, name.text);
        harmed += lost || find(DFS_LOST_BYTES, name.text);
        assert_int_equal(rig_exists(rig, name.text + 1), !is_deleted(file) && !lost);
        assert_false(lost && is_deleted(file));
        if (is_deleted(file) || lost)
            continue;
        assert_holds_all_but_losses(rig, name.text + 1, len_of(file), file);
        if (file == 1 && !find(DFS_LOST_ATTRIBUTES, name.text))
            assert_int_equal(dfs_xattr_get(NULL, 0, rig->fs, rig_stat(rig, name.text + 1).ino, "user.long"),
                             LONG_XATTR);
    }
    assert_false(rig_exists(rig, "lost+found"));
    rig_put(rig, "new", SMALL_LEN, 1);
    rig_close(rig);
    return harmed;
}

static void any_page_of_the_store_costs_at_most_its_own_rows(void **state)
{
    struct rig *rig = *state, copy;
    struct dfs_array pages = pages_of(rig);
    const struct dfs_map_item *items = pages.items;
    unsigned harmless = 0, harmful = 0;
    for (size_t i = 0; i < pages.count; i++) {
        if (items[i].level)
            continue;
        rig_like(&copy, rig, sim_clone(rig->sim));
        lose_page(copy.sim, &items[i]);
        assert_repairs(&copy, 0);
        /* For a page that the unmount wrote, the repair goes back one commit, which costs nothing. */
        bool went_back = find(DFS_LOST_COMMITS, NULL);
        assert_true(went_back || find(DFS_LOST_PAGES, NULL));
        unsigned harmed = assert_whole_or_named(&copy);
        assert_in_range(harmed, 0, went_back ? 0 : MAX_ROWS_PER_PAGE);
        harmless += !harmed;
        harmful += harmed != 0;
        rig_free(&copy);
    }
    assert_true(harmful >= 4 && harmless >= 20);
    free(pages.items);
}

static void inner_pages_and_indexes_cost_nothing_even_together(void **state)
{
    struct rig *rig = *state;
    uint64_t digest = digest_of(rig);
    const char *const trees[] = {"inode",   "extent", "entry", "extent_by_chunk", "extent_by_segment",
                                 "counters"};
    struct dfs_map_item roots[DFS_COUNT(trees)];
    for (size_t i = 0; i < DFS_COUNT(trees); i++)
        roots[i] = page_of(rig, trees[i]);
    for (size_t i = 0; i < DFS_COUNT(trees); i++)
        lose_page(rig->sim, &roots[i]);
    assert_repairs(rig, 0);
    assert_int_equal(digest_of(rig), digest);
}

static void a_leaf_of_the_map_costs_only_the_pages_beneath_it(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    uint64_t ino = rig_make(rig, "padding", S_IFREG | 0600);
    uint8_t *value = rig_bytes(DFS_XATTR_MAX, 2);
    for (unsigned i = 0; i < 6; i++)
        assert_ok(dfs_xattr_set(rig->fs, ino, (const char[]){'u', 's', 'e', 'r', '.', (char)('a' + i), 0},
                                value, DFS_XATTR_MAX, 0));
    free(value);
    rig_close(rig);
    struct dfs_array pages = pages_of(rig);
    const struct dfs_map_item *items = pages.items;
    for (size_t i = 0; i < pages.count; i++) {
        if (items[i].level == 1 && items[i].page_no == DFS_MAP_FANOUT)
            lose_page(rig->sim, &items[i]);
    }
    free(pages.items);
    assert_repairs(rig, 0);
    assert_found(DFS_LOST_PAGES, NULL);
    assert_int_equal(assert_whole_or_named(rig), 0);
}

/* Nothing of the last checkpoint can be reached, so the repair goes back, and says so. */
static void lose_each_node(struct rig *rig, void (*judge)(struct rig *repaired))
{
    struct dfs_array pages = pages_of(rig);
    const struct dfs_map_item *items = pages.items;
    for (size_t i = 0; i < pages.count; i++) {
        if (!items[i].level)
            continue;
        struct rig copy;
        rig_like(&copy, rig, sim_clone(rig->sim));
        lose_page(copy.sim, &items[i]);
        assert_repairs(&copy, 0);
        assert_found(DFS_LOST_COMMITS, NULL);
        judge(&copy);
        rig_free(&copy);
    }
    free(pages.items);
}

static void assert_all_whole(struct rig *rig)
{
    assert_int_equal(assert_whole_or_named(rig), 0);
}

static void a_node_above_the_whole_store_costs_the_last_commits(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_put(rig, "late", SMALL_LEN, 5);
    assert_ok(dfs_volume_commit(rig->volume, DFS_COMMIT_HEAD));
    rig_kill(rig);
    lose_each_node(rig, assert_all_whole);
}

static void assert_loss_admitted(struct rig *rig)
{
    rig_open(rig);
    for (unsigned file = 0; file < FILES; file++) {
        if (rig_exists(rig, name_of(file).text + 1))
            assert_holds_all_but_losses(rig, name_of(file).text + 1, len_of(file), file);
        else if (!is_deleted(file))
            assert_found(DFS_LOST_PAGES, NULL);
    }
}

/* The last commit has emptied a segment that the checkpoint before it needs. */
static void a_checkpoint_that_is_half_deleted_gives_no_wrong_bytes(void **state)
{
    rig_open(*state);
    rig_put(*state, "late", SMALL_LEN, 5);
    rig_close(*state);
    lose_each_node(*state, assert_loss_admitted);
}

/* The commit is then several appends, and any of them may fail. */
static void a_large_store_is_rebuilt_though_an_append_fails(void **state)
{
    struct rig *rig = *state, copy;
    rig->options.sizes.meta_segment = 8 * DFS_MIB;
    rig_open(rig);
    uint8_t *value = rig_bytes(DFS_XATTR_MAX, 2);
    for (unsigned file = 0; file < FILES * 2 / 3; file++) {
        if (!is_deleted(file))
            assert_ok(dfs_xattr_set(rig->fs, rig_stat(rig, name_of(file).text + 1).ino, "user.bulk", value,
                                    DFS_XATTR_MAX, 0));
    }
    free(value);
    rig_close(rig);
    uint64_t digest = digest_of(rig);
    struct dfs_map_item root = page_of(rig, "inode");
    lose_page(rig->sim, &root);
    for (unsigned after = 0; after < 4; after++) {
        rig_like(&copy, rig, sim_clone(rig->sim));
        sim_set_fault(copy.sim, (struct sim_fault){SIM_APPEND, after, -ENOSPC, false});
        assert_repairs(&copy, 0);
        assert_int_equal(sim_fault_hits(copy.sim), 1);
        assert_int_equal(digest_of(&copy), digest);
        rig_free(&copy);
    }
}

static void a_file_that_loses_one_of_its_large_attributes_is_named(void **state)
{
    struct rig *rig = *state;
    struct name name = name_of(1);
    rig_open(rig);
    assert_ok(dfs_xattr_set(rig->fs, rig_stat(rig, name.text + 1).ino, "user.short", "x", 1, 0));
    rig_close(rig);
    struct dfs_map_item root = page_of(rig, "large_xattr");
    lose_page(rig->sim, &root);
    assert_repairs(rig, 0);
    assert_found(DFS_LOST_ATTRIBUTES, name.text);
    rig_open(rig);
    assert_int_equal(dfs_xattr_list(NULL, 0, rig->fs, rig_stat(rig, name.text + 1).ino, true),
                     sizeof "user.short");
}

static void lose_counters(struct rig *rig)
{
    struct dfs_map_item root = page_of(rig, "counters");
    lose_page(rig->sim, &root);
}

static void rows_with_an_unknown_column_stop_a_repair(void **state)
{
    struct rig *rig = *state;
    run_sql(rig, "ALTER TABLE inode ADD COLUMN novelty; UPDATE inode SET novelty = 1 WHERE ino = 5");
    lose_counters(rig);
    uint64_t stored = rig_stored_digest(rig->sim);
    assert_int_equal(run_repair(rig, 0), -ENOTSUP);
    assert_says(&found.error, "newer dynafs");
    assert_int_equal(rig_stored_digest(rig->sim), stored);
}

static void a_row_with_a_column_of_the_wrong_type_is_reported(void **state)
{
    struct rig *rig = *state;
    run_sql(rig, "INSERT INTO symlink VALUES(9999, 'text')");
    lose_counters(rig);
    assert_repairs(rig, 0);
    assert_found(DFS_BAD_STORE, NULL);
    assert_all_whole(rig);
}

#define salvage_test(test) cmocka_unit_test_setup_teardown(test, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        salvage_test(any_page_of_the_store_costs_at_most_its_own_rows),
        salvage_test(a_file_that_loses_one_of_its_large_attributes_is_named),
        salvage_test(rows_with_an_unknown_column_stop_a_repair),
        salvage_test(a_row_with_a_column_of_the_wrong_type_is_reported),
        salvage_test(inner_pages_and_indexes_cost_nothing_even_together),
        salvage_test(a_large_store_is_rebuilt_though_an_append_fails),
        salvage_test(a_leaf_of_the_map_costs_only_the_pages_beneath_it),
        salvage_test(a_node_above_the_whole_store_costs_the_last_commits),
        salvage_test(a_checkpoint_that_is_half_deleted_gives_no_wrong_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
