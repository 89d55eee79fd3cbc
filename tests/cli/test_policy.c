/* Which snapshots a prune keeps. */
#include "kernels/bytes.h"
#include "tests/cli/shell.h"
#include "tools/snapshot/policy.h"

enum { MAX_TIMES = 10 };

/* `kept` has a letter for each snapshot: the initial of the first rule that keeps it, or a dot. */
static const struct row {
    struct dfs_policy policy;
    const char *kept;
    const char *times[MAX_TIMES];
} rows[] = {
    {{{3}}, "", {NULL}},
    {{{2}}, ".ll", {"2026-01-01 10:00", "2026-01-01 10:00", "2026-01-01 10:00"}},
    {{{9}}, "ll", {"2026-01-01 10:00", "2026-01-01 10:01"}},
    /* The newest of each hour stays, and hours without any do not count. */
    {{{0, 3}},
     "..h.hh",
     {"2026-01-01 01:00", "2026-01-01 02:00", "2026-01-01 02:59", "2026-01-01 10:00", "2026-01-01 10:30",
      "2026-01-02 10:00"}},
    /* A rule with some of its count left also keeps the oldest, and one without does not. */
    {{{0, 0, 3}}, "d.dd", {"2026-01-01 01:00", "2026-01-01 02:00", "2026-01-01 23:59", "2026-01-02 00:00"}},
    {{{0, 0, 2}}, "..dd", {"2026-01-01 01:00", "2026-01-01 02:00", "2026-01-01 23:59", "2026-01-02 00:00"}},
    /* A week runs from Monday to Sunday, across the end of a year and a leap day too. */
    {{{0, 0, 0, 3}},
     ".w..ww",
     {"2026-12-26 12:00", "2026-12-27 23:59", "2026-12-28 00:00", "2026-12-31 12:00", "2027-01-03 23:59",
      "2027-01-04 00:00"}},
    {{{0, 0, 0, 3}},
     "w..ww",
     {"2024-02-25 12:00", "2024-02-26 12:00", "2024-02-29 12:00", "2024-03-03 12:00", "2024-03-04 12:00"}},
    /* The same month of another year is another month. */
    {{{0, 0, 0, 0, 3}},
     ".m.mm",
     {"2025-03-01 12:00", "2025-03-31 12:00", "2026-03-01 12:00", "2026-03-31 23:59", "2026-04-01 00:00"}},
    /* Each rule counts by itself, from the newest. */
    {{{1, 2, 2, 0, 2}},
     ".m.d.hl",
     {"2026-04-01 12:00", "2026-04-30 12:00", "2026-05-01 12:00", "2026-05-02 12:00", "2026-05-03 08:00",
      "2026-05-03 09:00", "2026-05-03 10:00"}},
};

static void the_rules_keep_what_the_table_says(void **state)
{
    (void)state;
    for (const struct row *row = rows; row < rows + DFS_COUNT(rows); row++) {
        struct tm times[MAX_TIMES] = {0};
        unsigned reasons[MAX_TIMES];
        char kept[MAX_TIMES + 1] = "";
        size_t count = 0;
        for (; row->times[count]; count++)
            assert_non_null(strptime(row->times[count], "%Y-%m-%d %H:%M", &times[count]));
        dfs_policy_apply(reasons, &row->policy, times, count);
        for (size_t i = 0; i < count; i++)
            kept[i] = *(reasons[i] ? dfs_keep_rule_names[__builtin_ctz(reasons[i])] : ".");
        assert_string_equal(kept, row->kept);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_rules_keep_what_the_table_says)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
