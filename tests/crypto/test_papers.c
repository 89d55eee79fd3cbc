/* The papers' ciphers on the CPU: every vector level and thread count gives the plain version's answers. */
#include "tests/crypto/support.h"

#include "kernels/bytes.h"
#include "kernels/vector.h"

#include <errno.h>
#include <stdlib.h>

static struct dfs_tables *draw_tables(uint64_t *seed, enum dfs_paper_id cipher, size_t len)
{
    struct dfs_paper_secret secret;
    struct dfs_paper_nonce nonce;
    draw_bytes(seed, &secret, sizeof secret);
    draw_bytes(seed, &nonce, sizeof nonce);
    struct dfs_tables *tables;
    assert_int_equal(dfs_paper_tables_new(&tables, cipher, &secret, &nonce, len), 0);
    return tables;
}

static void compare_with_plain(struct dfs_engine *engine, enum dfs_vector_level level, uint64_t *seed,
                               enum dfs_paper_id cipher, uint64_t first_word, size_t len)
{
    struct dfs_tables *tables = draw_tables(seed, cipher, len);
    uint8_t *in = new_pattern(len), *expected = new_pattern(len), *unaligned = new_pattern(len + 1);
    uint8_t expected_mac[DFS_MAC_LEN], mac[DFS_MAC_LEN];
    struct dfs_span span = {expected, in, len, cipher == DFS_PAPER_ORSCA ? 0 : first_word, draw(seed) & 1};
    assert_true(dfs_vector_force(DFS_VECTOR_PLAIN));
    assert_int_equal(dfs_paper_run(NULL, expected_mac, tables, &span), 0);
    assert_true(dfs_vector_force(level));
    span.out = unaligned + 1;
    assert_int_equal(dfs_paper_run(engine, mac, tables, &span), 0);
    assert_memory_equal(span.out, expected, len);
    assert_memory_equal(mac, expected_mac, sizeof mac);
    free(in);
    free(expected);
    free(unaligned);
    dfs_paper_tables_free(tables);
}

static void check_level(enum dfs_vector_level level)
{
    if (!dfs_vector_force(level))
        skip();
    check_paper_answers(NULL);

    /* Messages that start shortly before each place where a table wraps or changes. */
    static const uint64_t edges[] = {1024, 1 << 16, 1 << 24, UINT64_C(1) << 32, UINT64_C(513) << 32, 0};
    uint64_t seed = 1;
    for (unsigned round = 0; level != DFS_VECTOR_PLAIN && round < 600; round++) {
        uint64_t before = draw(&seed) % 1024;
        uint64_t first_word = edges[draw(&seed) % DFS_COUNT(edges)] - (round % 7 ? before & ~3U : before);
        compare_with_plain(NULL, level, &seed, round % DFS_PAPER_COUNT, first_word, draw(&seed) % 20000);
    }
}

static void plain_code_gives_the_known_answers(void **state)
{
    (void)state;
    check_level(DFS_VECTOR_PLAIN);
}

static void avx2_matches_plain_code(void **state)
{
    (void)state;
    check_level(DFS_VECTOR_AVX2);
}

static void avx512_matches_plain_code(void **state)
{
    (void)state;
    check_level(DFS_VECTOR_AVX512);
}

static void thread_count_changes_no_answer(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (unsigned threads = 2; threads <= 5; threads += 3) {
        struct dfs_engine *engine;
        struct dfs_engine_options options = {.mode = DFS_ENGINE_CPU, .threads = threads};
        assert_int_equal(dfs_engine_new(&engine, NULL, 0, &options), 0);
        check_paper_answers(engine);
        for (unsigned cipher = 0; cipher < DFS_PAPER_COUNT; cipher++)
            compare_with_plain(engine, dfs_vector_best(), &seed, cipher, UINT32_MAX - 99999, 3000001);
        dfs_engine_free(engine);
    }
}

static void orsca_refuses_what_its_tables_do_not_cover(void **state)
{
    (void)state;
    uint64_t seed = 3;
    struct dfs_tables *tables = draw_tables(&seed, DFS_PAPER_ORSCA, 16384);
    uint8_t *text = new_pattern(16385);
    assert_int_equal(dfs_paper_run(NULL, NULL, tables, &(struct dfs_span){text, text, 16384, 0, false}), 0);
    assert_int_equal(dfs_paper_run(NULL, NULL, tables, &(struct dfs_span){text, text, 16385, 0, false}),
                     -EINVAL);
    assert_int_equal(dfs_paper_run(NULL, NULL, tables, &(struct dfs_span){text, text, 8, 4, false}), -EINVAL);
    free(text);
    dfs_paper_tables_free(tables);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_code_gives_the_known_answers),
        cmocka_unit_test(avx2_matches_plain_code),
        cmocka_unit_test(avx512_matches_plain_code),
        cmocka_unit_test(thread_count_changes_no_answer),
        cmocka_unit_test(orsca_refuses_what_its_tables_do_not_cover),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
