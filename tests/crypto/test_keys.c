/* Key derivation and nonces. The answers are from Python's `cryptography` 48. */
#include "tests/crypto/support.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void derivation_is_hkdf_expand(void **state)
{
    (void)state;
    uint8_t *pattern = new_pattern(200), out[101];
    const struct dfs_master_key *master = (const struct dfs_master_key *)pattern;
    assert_int_equal(dfs_derive(out, 32, master, "label", NULL, 0), 0);
    assert_hex_equal(out, 32, "4bced7e072170cd6d90a5eb205e915f82cd61f51db4f6a19fee05e553b47ae1d");
    assert_int_equal(dfs_derive(out, sizeof out, master, "label", pattern, 122), 0);
    assert_sha256_equal(out, sizeof out, "8f9ecdd4bf249c8b66abbf64adc2ef931ad59189e93802aeb5fc82a852ea0e77");
    assert_int_equal(dfs_derive(out, sizeof out, master, "label", pattern, 123), -EINVAL);
    free(pattern);
}

/* Short and long requests have different sources. */
static void random_bytes_fill_all_that_is_asked_and_never_repeat(void **state)
{
    (void)state;
    enum { TAIL_LEN = 16 };
    static const size_t lens[] = {TAIL_LEN, 256, 257, 1000};
    for (const size_t *len = lens; len < lens + sizeof lens / sizeof *lens; len++) {
        uint8_t first[1000 + TAIL_LEN] = {0}, second[sizeof first] = {0};
        assert_int_equal(dfs_random(first, *len), 0);
        assert_int_equal(dfs_random(second, *len), 0);
        assert_memory_not_equal(first, second, TAIL_LEN);
        assert_memory_not_equal(first + *len - TAIL_LEN, second + *len - TAIL_LEN, TAIL_LEN);
        assert_zeroed(first + *len, TAIL_LEN);
    }
}

static void *draw_nonce(void *nonce)
{
    return dfs_random(nonce, sizeof(struct dfs_nonce)) ? NULL : nonce;
}

/* A generator that kept bytes from the first draw would hand them on to a child. */
static void a_child_and_other_threads_draw_nonces_of_their_own(void **state)
{
    (void)state;
    enum { COUNT = 5 };
    struct dfs_nonce *nonces =
        mmap(NULL, COUNT * sizeof *nonces, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_non_null(draw_nonce(&nonces[0]));
    pid_t child = fork();
    if (child == 0)
        _exit(!draw_nonce(&nonces[1]));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_non_null(draw_nonce(&nonces[2]));
    for (size_t i = 3; i < COUNT; i++) {
        pthread_t thread;
        void *drawn;
        assert_int_equal(pthread_create(&thread, NULL, draw_nonce, &nonces[i]), 0);
        pthread_join(thread, &drawn);
        assert_non_null(drawn);
    }
    for (size_t i = 0; i < COUNT; i++)
        for (size_t k = 0; k < i; k++)
            assert_memory_not_equal(&nonces[i], &nonces[k], sizeof *nonces);
    munmap(nonces, COUNT * sizeof *nonces);
}

static void secrets_differ_by_any_byte_within_their_length(void **state)
{
    (void)state;
    enum { LEN = 50 };
    for (size_t changed = 0; changed < LEN; changed++) {
        uint8_t a[LEN] = {0}, b[LEN] = {0};
        b[changed] = 1 << changed % 8;
        for (size_t len = 0; len <= LEN; len++)
            assert_int_equal(dfs_secrets_equal(a, b, len), len <= changed);
    }
}

static void nonces_carry_and_wrap(void **state)
{
    (void)state;
    struct dfs_nonce nonce;
    from_hex(&nonce, sizeof nonce, "feffffffffffffffff000000");
    assert_hex_equal(dfs_nonce_add(nonce, 1).bytes, sizeof nonce, "ffffffffffffffffff000000");
    assert_hex_equal(dfs_nonce_add(nonce, 3).bytes, sizeof nonce, "010000000000000000010000");
    memset(&nonce, 0xff, sizeof nonce);
    assert_zeroed(dfs_nonce_add(nonce, 1).bytes, sizeof nonce);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(derivation_is_hkdf_expand),
        cmocka_unit_test(random_bytes_fill_all_that_is_asked_and_never_repeat),
        cmocka_unit_test(a_child_and_other_threads_draw_nonces_of_their_own),
        cmocka_unit_test(secrets_differ_by_any_byte_within_their_length),
        cmocka_unit_test(nonces_carry_and_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
