/* A block of the latest commits is lost from both twins. */
#include "fs/pages/state.h"
#include "tests/core/rig.h"

/* Loses each block of the closed volume's last commit from both twins in turn. */
static void assert_last_commit_is_dispensable(struct rig *rig, uint64_t tree)
{
    struct dfs_root root;
    rig->options.read_only = true;
    rig_open(rig);
    rig->options.read_only = false;
    struct dfs_page_view *view = &rig->fs->pages->view;
    assert_ok(dfs_twins_read_root(&root, &view->twins, view->tip.addr));
    rig_close(rig);
    for (size_t block = root.addr.block - root.own_blocks; block <= root.addr.block; block++) {
        struct rig copy;
        rig_like(&copy, rig, sim_clone(rig->sim));
        for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++)
            sim_zero(copy.sim, dfs_segment_path(root.addr.segment, twin).text, block * DFS_BLOCK_SIZE,
                     DFS_BLOCK_SIZE);
        assert_ok(rig_try_repair(&copy));
        rig_open(&copy);
        assert_int_equal(rig_digest(&copy), tree);
        rig_free(&copy);
    }
}

/* After a kill, the last commit is the one that let the cleaner delete segments of both logs. */
static void a_block_of_the_last_commit_that_both_twins_lose_costs_no_file(void **state)
{
    struct rig *rig = *state;
    char name[16];
    for (unsigned file = 0; file < 200; file++) {
        snprintf(name, sizeof name, "%u", file);
        rig_put(rig, name, 3000, file);
    }
    for (unsigned round = 0; round < 4; round++) {
        rig_remount(rig);
        for (unsigned file = round; file < 200; file += 5) {
            snprintf(name, sizeof name, "%u", file);
            assert_ok(rig_unlink(rig, name));
        }
        uint64_t tree = rig_digest(rig);
        if (round % 2) {
            assert_true(dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_URGENT) >= 0);
            rig_kill(rig);
        } else {
            rig_close(rig);
        }
        assert_last_commit_is_dispensable(rig, tree);
        rig_open(rig);
    }
}

/* Whichever block is lost, the file is as some fsync left it, or else the checker says that there is damage.
 */
static void the_loss_of_a_block_among_patches_never_shows_a_tree_that_did_not_exist(void **state)
{
    enum { SYNCS = 6 };
    struct rig *rig = *state, copy;
    rig->options.sizes.meta_segment = DFS_MIB;
    rig_remount(rig);
    uint64_t trees[SYNCS + 1] = {rig_digest(rig)}, ino = rig_make(rig, "journal", S_IFREG | 0600);
    for (uint64_t i = 0; i < SYNCS; i++) {
        assert_ok(rig_write(rig, ino, 1500, 1500 * i, i));
        rig_sync(rig);
        trees[i + 1] = rig_digest(rig);
    }
    struct dfs_page_view *view = &rig->fs->pages->view;
    struct dfs_block_addr last = view->tip.addr;
    assert_true(dfs_hot_patched(&view->hot) > 0);
    rig_kill(rig);
    for (size_t block = 0; block <= last.block; block++) {
        rig_like(&copy, rig, sim_clone(rig->sim));
        for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++)
            sim_flip(copy.sim, dfs_segment_path(last.segment, twin).text, block * DFS_BLOCK_SIZE, 0);
        bool clean = rig_checks_clean(&copy), existed = false;
        uint64_t tree;
        copy.options.read_only = true;
        int err = rig_try_open(&copy);
        if (!err)
            err = rig_try_digest(&tree, &copy);
        for (size_t i = clean ? SYNCS - 1 : 0; !err && i <= SYNCS; i++)
            existed |= tree == trees[i];
        assert_true(err ? !clean : existed);
        rig_kill(&copy);
        if (rig_try_repair(&copy))
            fail_msg("block %zu: %s", block, copy.error.text);
        rig_free(&copy);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_block_of_the_last_commit_that_both_twins_lose_costs_no_file),
        rig_test(the_loss_of_a_block_among_patches_never_shows_a_tree_that_did_not_exist),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
