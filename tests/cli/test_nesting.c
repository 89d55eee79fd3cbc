/* Whether one place lies inside another, which mounts, copies, rotations and extractions all ask. */
#include "tests/cli/shell.h"
#include "tools/cli/nesting.h"

static void a_path_lies_only_in_whole_names(void **state)
{
    (void)state;
    assert_true(dfs_path_lies_in("/a/b", "/a"));
    assert_true(dfs_path_lies_in("/a", "/a"));
    assert_true(dfs_path_lies_in("/a", "/"));
    assert_true(dfs_path_lies_in("s3://bucket/a", "s3://bucket"));
    assert_false(dfs_path_lies_in("/ab", "/a"));
    assert_false(dfs_path_lies_in("/a", "/a/b"));
    assert_false(dfs_path_lies_in("s3://bucket2", "s3://bucket"));
}

static void a_folder_is_known_through_links_and_before_it_exists(void **state)
{
    (void)state;
    expect(0, "", "mkdir -p vol/sub other && touch vol/file && ln -s vol/sub in && ln -s ../other vol/out");
    assert_true(dfs_folder_lies_in("vol", "vol"));
    assert_true(dfs_folder_lies_in("in", "vol"));
    assert_true(dfs_folder_lies_in("in/absent", "vol"));
    assert_true(dfs_folder_lies_in("vol/file", "vol"));
    assert_false(dfs_folder_lies_in("vol", "in"));
    assert_false(dfs_folder_lies_in("vol/out", "vol"));
    assert_false(dfs_folder_lies_in("absent", "vol"));
    assert_false(dfs_folder_lies_in("vol", "absent"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_lies_only_in_whole_names),
        scratch_test(a_folder_is_known_through_links_and_before_it_exists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
