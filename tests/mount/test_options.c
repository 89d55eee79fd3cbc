/* Mount options on their way to libfuse. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "fs/fuse/options.h"
#include "kernels/bytes.h"

static int take(void *options, const char *option)
{
    return dfs_mount_context(options, option) <= 0 && !dfs_mount_flag(options, option);
}

static void a_label_is_passed_on_whole_and_in_quotes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"context=u:r:t:s0,ro", ",context=\"u:r:t:s0\""},
        {"nodev,rootcontext=\"u:r:t:s0:c1,c2\",ro", ",rootcontext=\"u:r:t:s0:c1\\,c2\""},
        {"ro,fscontext=u:r:t\\,suid", ",fscontext=\"u:r:t\\,suid\""},
        {"x-note=\",ro,defcontext=\"u:r:t\"", ",defcontext=\"u:r:t\""},
    };
    for (size_t i = 0; i < DFS_COUNT(cases); i++) {
        struct dfs_mount_options options = {0};
        assert_int_equal(dfs_mount_options_each(cases[i][0], take, &options), 0);
        assert_true(options.read_only && !options.suid);
        char *text = dfs_mount_options_for_fuse(&options, "volume");
        assert_non_null(strstr(text, cases[i][1]));
        free(text);
    }
}

static void what_cannot_be_a_label_is_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {"context=", "context=\"\"", "context=\"u:r:t,ro",
                                        "context=u\"\\,suid", "context=u r"};
    for (size_t i = 0; i < DFS_COUNT(cases); i++)
        assert_int_not_equal(dfs_mount_options_each(cases[i], take, &(struct dfs_mount_options){0}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_is_passed_on_whole_and_in_quotes),
        cmocka_unit_test(what_cannot_be_a_label_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
