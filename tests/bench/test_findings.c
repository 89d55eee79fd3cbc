/* The reason for the default cipher: each attack works on a paper's cipher, and none on a volume. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "crypto/seam.h"
#include "tests/emulator/emulator.h"
#include "tools/bench/findings.h"

enum { KEYS = 20, EMULATED_KEYS = 2 };

static unsigned times_held(const struct dfs_finding *finding, struct dfs_engine *engine, unsigned keys)
{
    struct dfs_draw draw = {1};
    unsigned held = 0;
    for (unsigned key = 0; key < keys; key++) {
        bool holds;
        assert_int_equal(dfs_finding_try(&holds, finding, engine, &draw), 0);
        held += holds;
    }
    return held;
}

static void holds_bare_and_fails_in_the_envelope(void **state)
{
    const struct dfs_finding *finding = *state;
    struct dfs_engine *engine;
    assert_int_equal(dfs_engine_new(&engine, NULL, 0, &(struct dfs_engine_options){.mode = DFS_ENGINE_CPU}),
                     0);
    assert_int_equal(times_held(finding, NULL, KEYS), KEYS);
    assert_int_equal(times_held(finding, engine, KEYS), 0);

    struct dfs_engine_status status;
    dfs_engine_status(&status, engine);
    assert_int_equal(status.cpu_sealed, KEYS * DFS_FINDING_LEN);
    dfs_engine_free(engine);
}

static void none_holds_in_the_envelope_of_the_gpu_code(void **state)
{
    (void)state;
    struct dfs_engine *engine;
    struct dfs_engine_options options = {.mode = DFS_ENGINE_GPU};
    assert_int_equal(dfs_engine_new_on(&engine, NULL, 0, &options, dfs_emulator_new()), 0);
    uint64_t gpu_len = 0;
    for (size_t i = 0; i < DFS_FINDINGS; i++) {
        assert_int_equal(times_held(&dfs_findings[i], engine, EMULATED_KEYS), 0);
        gpu_len += dfs_findings[i].cipher == DFS_PAPER_MAA ? 0 : EMULATED_KEYS * DFS_FINDING_LEN;
    }
    struct dfs_engine_status status;
    dfs_engine_status(&status, engine);
    assert_int_equal(status.gpu_sealed, gpu_len);
    dfs_engine_free(engine);
}

static void flip_a_bit(uint8_t *sealed, struct dfs_draw *draw)
{
    sealed[dfs_draw_word(draw) % DFS_FINDING_LEN] ^= 1;
}

/* Otherwise the two forgeries would show only that the MAC was never looked at. */
static void bare_macs_catch_a_clumsy_forgery(void **state)
{
    (void)state;
    assert_int_equal(times_held(&(struct dfs_finding){DFS_PAPER_MEAA, .forge = flip_a_bit}, NULL, KEYS), 0);
    assert_int_equal(times_held(&(struct dfs_finding){DFS_PAPER_MAA, .forge = flip_a_bit}, NULL, KEYS), 0);
}

static void a_leak_is_found_only_in_its_own_cipher(void **state)
{
    (void)state;
    for (size_t i = 0; i < DFS_FINDINGS; i++) {
        struct dfs_finding misplaced = dfs_findings[i];
        misplaced.cipher = misplaced.cipher == DFS_PAPER_ORSCA ? DFS_PAPER_MEAA : DFS_PAPER_ORSCA;
        if (misplaced.leaks)
            assert_int_equal(times_held(&misplaced, NULL, 2), 0);
    }
}

#define FINDING(name, index)                                                                                 \
    {                                                                                                        \
        name, holds_bare_and_fails_in_the_envelope, NULL, NULL, (void *)&dfs_findings[index]                 \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        FINDING("only_bare_meaa_reveals_the_rest", 0),
        FINDING("only_bare_meaa_accepts_swapped_sectors", 1),
        FINDING("only_bare_maa_accepts_four_changed_words", 2),
        FINDING("only_bare_maa_leaves_16_bits_to_guess", 3),
        FINDING("only_bare_orsca_reveals_the_rest", 4),
        FINDING("only_bare_plbc_repeats_seven_bytes", 5),
        cmocka_unit_test(none_holds_in_the_envelope_of_the_gpu_code),
        cmocka_unit_test(bare_macs_catch_a_clumsy_forgery),
        cmocka_unit_test(a_leak_is_found_only_in_its_own_cipher),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
