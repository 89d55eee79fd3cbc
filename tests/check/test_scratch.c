/* The pages of a store that is being rebuilt. */
#include <fcntl.h>
#include <unistd.h>

#include "fs/pages/scratch.h"
#include "tests/core/rig.h"

enum { RESIDENT = 3, PAGES = 8 };

static struct dfs_scratch *fill(const char *folder)
{
    struct dfs_scratch *scratch;
    assert_ok(dfs_scratch_new(&scratch, &(struct dfs_scratch_options){folder, RESIDENT}));
    uint8_t page[DFS_PAGE_SIZE], got[DFS_PAGE_SIZE];
    for (unsigned i = 0; i < 2 * PAGES; i++) {
        rig_fill(page, sizeof page, i);
        assert_ok(dfs_scratch_write(scratch, i % PAGES, page));
    }
    assert_int_equal(dfs_scratch_count(scratch), PAGES);
    for (unsigned i = 0; i < PAGES; i++) {
        rig_fill(page, sizeof page, PAGES + i);
        assert_ok(dfs_scratch_read(got, scratch, i));
        assert_memory_equal(got, page, sizeof page);
    }
    return scratch;
}

static void pages_beyond_the_limit_lie_sealed_in_a_nameless_file(void **state)
{
    (void)state;
    int file = dup(STDERR_FILENO); /* The next file that is opened gets this number. */
    assert_ok(close(file));
    struct dfs_scratch *scratch = fill(P_tmpdir);
    struct stat status;
    assert_ok(fstat(file, &status));
    assert_int_equal(status.st_nlink, 0);
    assert_int_equal(status.st_size, (PAGES - RESIDENT) * DFS_PAGE_SIZE);

    uint8_t page[DFS_PAGE_SIZE], stored[DFS_PAGE_SIZE];
    assert_ok(dfs_scratch_read(page, scratch, RESIDENT));
    assert_int_equal(pread(file, stored, sizeof stored, 0), sizeof stored);
    assert_memory_not_equal(stored, page, sizeof page);
    stored[9] ^= 1;
    assert_int_equal(pwrite(file, stored, sizeof stored, 0), sizeof stored);
    assert_int_equal(dfs_scratch_read(page, scratch, RESIDENT), -EIO);
    dfs_scratch_free(scratch);
}

static void without_a_folder_they_stay_in_memory(void **state)
{
    (void)state;
    dfs_scratch_free(fill("/dev/null/none"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_beyond_the_limit_lie_sealed_in_a_nameless_file),
        cmocka_unit_test(without_a_folder_they_stay_in_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
