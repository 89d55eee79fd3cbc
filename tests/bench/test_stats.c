#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "tools/bench/published.h"

enum { KEYS = 100 };

#define assert_near(value, expected, margin) assert_true(fabs((value) - (expected)) <= (margin))

static void measures_give_their_textbook_values(void **state)
{
    (void)state;
    uint8_t rising[256], falling[256], flat[256] = {0};
    for (size_t i = 0; i < sizeof rising; i++) {
        rising[i] = i;
        falling[i] = ~i;
    }
    assert_near(dfs_entropy(rising, 256), 8, 1e-12);
    assert_near(dfs_entropy(flat, 256), 0, 0);
    assert_near(dfs_entropy((const uint8_t *)"aabc", 4), 1.5, 1e-12);
    assert_near(dfs_chi_square(rising, 256), 0, 0);
    assert_near(dfs_chi_square(flat, 256), 255 * 256, 0);
    assert_near(dfs_bit_difference(rising, falling, 256), 100, 0);
    assert_near(dfs_bit_difference(rising, flat, 256), 50, 0);
    assert_near(dfs_correlation(rising, falling, 256), -1, 1e-12);
    assert_near(dfs_correlation((const uint8_t *)"abc", (const uint8_t *)"acb", 3), 0.5, 1e-12);
    assert_int_equal(dfs_distinct_bytes((const uint8_t *)"aabc", 4), 3);
    assert_int_equal(dfs_equal_bytes(rising, flat, 256), 1);

    const double values[] = {0, 0, 1, 7};
    struct dfs_summary summary = dfs_summarize(values, 4);
    assert_true(summary.min == 0 && summary.mean == 2 && summary.max == 7);
    assert_near(summary.deviation, sqrt(34.0 / 3), 1e-12);
    double hits[DFS_STATS_HITS];
    dfs_stats_hits(hits, values, 4);
    assert_true(hits[0] == 50 && hits[1] == 25 && hits[2] == 0 && hits[3] == 0 && hits[4] == 25);
}

static void agreement_needs_both_the_mean_and_the_spread(void **state)
{
    (void)state;
    const struct dfs_summary ours = {0, 50, 100, 1};
    assert_true(dfs_published_agrees(&(struct dfs_summary){0, 50.1, 100, 1.1}, &ours, 1000));
    assert_true(dfs_published_agrees(&(struct dfs_summary){NAN, 50.1, NAN, NAN}, &ours, 1000));
    assert_false(dfs_published_agrees(&(struct dfs_summary){0, 50.3, 100, 1}, &ours, 1000));
    assert_false(dfs_published_agrees(&(struct dfs_summary){0, 50, 100, 1.3}, &ours, 1000));
}

static void run(struct dfs_stats *stats)
{
    struct dfs_engine *engine;
    assert_int_equal(dfs_engine_new(&engine, NULL, 0, &(struct dfs_engine_options){.mode = DFS_ENGINE_CPU}),
                     0);
    assert_int_equal(dfs_stats_run(stats, engine), 0);
    dfs_engine_free(engine);
}

static void tables_match_theory_and_explain_each_disagreement(void **state)
{
    (void)state;
    /* What independent, uniform bytes give on average. */
    const double bits = 8.0 * DFS_STATS_LEN;
    const double theory[DFS_MEASURES] = {50,  50, 50, 100 / bits, 7.98196, 7.175, 4.882, 0,
                                         255, 50, 50, 4.882,      30.136,  0.125, 0.125};
    struct dfs_stats stats = {UINT32_MAX, KEYS, .seed = 1};
    run(&stats);
    for (size_t cipher = 0; cipher < DFS_STATS_CIPHERS; cipher++) {
        assert_in_range(stats.ciphers[cipher].measures, DFS_MAC_KEY_SENSITIVITY, DFS_MEASURES);
        for (size_t measure = 0; measure < stats.ciphers[cipher].measures; measure++) {
            struct dfs_summary ours = dfs_summarize(stats.ciphers[cipher].values[measure], KEYS);
            const struct dfs_paper_figure *paper = dfs_published_find(cipher, measure);
            bool ideal = fabs(ours.mean - theory[measure]) <= 4 * ours.deviation / sqrt(KEYS) + 1e-9;
            if (measure == DFS_DYNAMIC_KEY_SENSITIVITY)
                assert_int_equal(ideal, !paper);
            else
                assert_true(ideal);
            if (paper && !paper->note)
                assert_true(dfs_published_agrees(&paper->summary, &ours, KEYS));
        }
    }
    dfs_stats_free(&stats);
}

static void a_seed_repeats_a_run_whatever_else_is_chosen(void **state)
{
    (void)state;
    const size_t cipher = DFS_PAPER_PLBC;
    struct dfs_stats runs[] = {
        {UINT32_MAX, 2, .seed = 7}, {1 << cipher, 2, .seed = 7}, {1 << cipher, 2, .seed = 8}};
    for (size_t i = 0; i < 3; i++)
        run(&runs[i]);
    const double *first = runs[0].ciphers[cipher].values[DFS_CORRELATION];
    assert_memory_equal(first, runs[1].ciphers[cipher].values[DFS_CORRELATION], 2 * sizeof *first);
    assert_memory_not_equal(first, runs[2].ciphers[cipher].values[DFS_CORRELATION], 2 * sizeof *first);
    assert_int_equal(runs[1].ciphers[DFS_PAPER_MEAA].measures, 0);
    for (size_t i = 0; i < 3; i++)
        dfs_stats_free(&runs[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(measures_give_their_textbook_values),
        cmocka_unit_test(agreement_needs_both_the_mean_and_the_spread),
        cmocka_unit_test(tables_match_theory_and_explain_each_disagreement),
        cmocka_unit_test(a_seed_repeats_a_run_whatever_else_is_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
