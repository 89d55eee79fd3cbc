/* AES-256-GCM from every library that this build and this processor have. */
#include "crypto/aead.h"
#include "kernels/bytes.h"
#include "tests/crypto/support.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each test is given the code that it is to run, and skips if there is none. */
static enum dfs_aead_code use(void **state)
{
    enum dfs_aead_code code = *(enum dfs_aead_code *)*state;
    if (!dfs_aead_force(code))
        skip();
    assert_int_equal(dfs_aead_current(), code);
    return code;
}

#define ZEROS "00000000000000000000000000000000"
#define KEY "feffe9928665731c6d6a8f9467308308"
#define PLAIN                                                                                                \
    "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"                                       \
    "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39"
#define SEALED                                                                                               \
    "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"                                       \
    "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662"

/* Test cases 13 to 16 of McGrew and Viega, "The Galois/Counter Mode of Operation". */
static const struct {
    const char *key, *nonce, *ad, *plain, *sealed, *tag;
} vectors[] = {
    {ZEROS ZEROS, "000000000000000000000000", "", "", "", "530f8afbc74536b9a963b4f1c4cb738b"},
    {ZEROS ZEROS, "000000000000000000000000", "", ZEROS, "cea7403d4d606b6e074ec5d3baf39d18",
     "d0d1c8a799996bf0265b98b5d48ab919"},
    {KEY KEY, "cafebabefacedbaddecaf888", "", PLAIN "1aafd255", SEALED "898015ad",
     "b094dac5d93471bdec1a502270e3cc6c"},
    {KEY KEY, "cafebabefacedbaddecaf888", "feedfacedeadbeeffeedfacedeadbeefabaddad2", PLAIN, SEALED,
     "76fc6ece0f4e1768cddf8853bb2d551b"},
};

static void gives_the_published_answers(void **state)
{
    use(state);
    for (size_t i = 0; i < DFS_COUNT(vectors); i++) {
        uint8_t ad[20], plain[64], sealed[64], opened[64], tag[DFS_TAG_LEN];
        struct dfs_key key;
        struct dfs_aead_params params = {&key, .ad = ad, .ad_len = from_hex(ad, sizeof ad, vectors[i].ad)};
        from_hex(&key, sizeof key, vectors[i].key);
        from_hex(&params.nonce, sizeof params.nonce, vectors[i].nonce);
        size_t len = from_hex(plain, sizeof plain, vectors[i].plain);
        assert_int_equal(dfs_aead_seal(sealed, tag, plain, len, &params), 0);
        assert_hex_equal(sealed, len, vectors[i].sealed);
        assert_hex_equal(tag, sizeof tag, vectors[i].tag);
        assert_int_equal(dfs_aead_open(opened, sealed, len, tag, &params), 0);
        assert_memory_equal(opened, plain, len);
    }
}

/* The libraries are written in assembly, which no sanitizer sees into. So messages lie against pages that
 * cannot be touched. The sizes are whole pages on any machine. */
enum { FENCE_LEN = 64 << 10, ROOM_LEN = (1 << 20) + FENCE_LEN, FENCED_LEN = ROOM_LEN + 2 * FENCE_LEN };

static uint8_t *fenced_new(uint64_t *seed)
{
    uint8_t *memory = mmap(NULL, FENCED_LEN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    assert_int_equal(mprotect(memory + FENCE_LEN, ROOM_LEN, PROT_READ | PROT_WRITE), 0);
    draw_bytes(seed, memory + FENCE_LEN, ROOM_LEN);
    return memory + FENCE_LEN;
}

struct comparison {
    enum dfs_aead_code code;
    uint64_t seed;
    uint8_t *plain, *ad, *expected, *sealed, *opened;
};

static void compare_placed(struct comparison *with, size_t len, size_t ad_len, bool at_end)
{
    size_t off = at_end ? ROOM_LEN - len : 0;
    uint8_t *plain = with->plain + off, *sealed = with->sealed + off, *opened = with->opened + off;
    uint8_t expected_tag[DFS_TAG_LEN], tag[DFS_TAG_LEN];
    struct dfs_key key;
    struct dfs_aead_params params = {&key, .ad = with->ad + (at_end ? ROOM_LEN - ad_len : 0), ad_len};
    draw_bytes(&with->seed, &key, sizeof key);
    draw_bytes(&with->seed, &params.nonce, sizeof params.nonce);
    assert_true(dfs_aead_force(DFS_AEAD_OPENSSL));
    assert_int_equal(dfs_aead_seal(with->expected, expected_tag, plain, len, &params), 0);

    assert_true(dfs_aead_force(with->code));
    assert_int_equal(dfs_aead_seal(sealed, tag, plain, len, &params), 0);
    assert_memory_equal(sealed, with->expected, len);
    assert_memory_equal(tag, expected_tag, sizeof tag);
    assert_int_equal(dfs_aead_open(opened, sealed, len, tag, &params), 0);
    assert_memory_equal(opened, plain, len);

    assert_int_equal(dfs_aead_seal(opened, tag, opened, len, &params), 0);
    assert_memory_equal(opened, with->expected, len);
    assert_memory_equal(tag, expected_tag, sizeof tag);
    assert_int_equal(dfs_aead_open(opened, opened, len, tag, &params), 0);
    assert_memory_equal(opened, plain, len);
}

static void compare(struct comparison *with, size_t len, size_t ad_len)
{
    compare_placed(with, len, ad_len, false);
    compare_placed(with, len, ad_len, true);
}

/* Intel's loops take up to 48 blocks at a time, and count in one byte until it carries after 4 KiB. */
static void matches_openssl_at_every_length_in_place_and_apart(void **state)
{
    struct comparison with = {.code = use(state), .seed = 9};
    uint8_t **buffers[] = {&with.plain, &with.ad, &with.expected, &with.sealed, &with.opened};
    for (size_t i = 0; i < DFS_COUNT(buffers); i++)
        *buffers[i] = fenced_new(&with.seed);
    for (size_t len = 0; len <= 5000; len++)
        compare(&with, len, len % 2 ? 9 : 0);
    for (size_t ad_len = 0; ad_len <= 1600; ad_len++)
        compare(&with, ad_len % 40, ad_len);
    for (size_t len = 8192; len <= 1 << 20; len *= 2)
        for (size_t near = len - 1; near <= len + 1; near++)
            compare(&with, near, 9);
    for (size_t i = 0; i < DFS_COUNT(buffers); i++)
        munmap(*buffers[i] - FENCE_LEN, FENCED_LEN);
}

/* A thread remembers its key, so this also shows that it notices a change to any byte of it. */
static void refuses_a_change_to_any_byte_and_leaves_no_plaintext(void **state)
{
    use(state);
    struct {
        struct dfs_key key;
        struct dfs_nonce nonce;
        uint8_t ad[9], sealed[300], tag[DFS_TAG_LEN];
    } all;
    uint8_t plain[sizeof all.sealed], opened[sizeof plain];
    uint64_t seed = 10;
    draw_bytes(&seed, &all, sizeof all);
    draw_bytes(&seed, plain, sizeof plain);
    struct dfs_aead_params params = {&all.key, all.nonce, all.ad, sizeof all.ad};
    assert_int_equal(dfs_aead_seal(all.sealed, all.tag, plain, sizeof plain, &params), 0);
    for (size_t i = 0; i < 2 * sizeof all; i++) {
        ((uint8_t *)&all)[i / 2] ^= 1 << i / 2 % 8;
        params.nonce = all.nonce;
        bool changed = i % 2 == 0;
        assert_int_equal(dfs_aead_open(opened, all.sealed, sizeof opened, all.tag, &params),
                         changed ? -EBADMSG : 0);
        if (changed)
            assert_zeroed(opened, sizeof opened);
        else
            assert_memory_equal(opened, plain, sizeof plain);
    }
}

static bool seals_nothing_rightly(void)
{
    uint8_t tag[DFS_TAG_LEN], expected[DFS_TAG_LEN];
    from_hex(expected, sizeof expected, vectors[0].tag);
    return dfs_aead_seal(NULL, tag, NULL, 0, &(struct dfs_aead_params){.key = &(struct dfs_key){{0}}}) == 0 &&
           memcmp(tag, expected, sizeof tag) == 0;
}

/* The daemon unwraps its master key, and then forks to go into the background. */
static void works_on_both_sides_of_a_fork_and_after_forgetting(void **state)
{
    use(state);
    assert_true(seals_nothing_rightly());
    pid_t child = fork();
    if (child == 0)
        _exit(seals_nothing_rightly() ? 0 : 1);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(seals_nothing_rightly());
    dfs_aead_forget();
    assert_true(seals_nothing_rightly());
}

/* A thread runs on a stack that we can search afterwards. */
enum { STACK_LEN = 4 << 20, GAP_LEN = 32 << 10 };

struct visit {
    struct dfs_key key;
    size_t len;
    bool spill; /* It ends with a signal, for which the kernel writes all registers to the stack. */
    int err;
};

static void ignore_signal(int number)
{
    (void)number;
}

static void *seal_and_open(void *arg)
{
    struct visit *visit = arg;
    /* The calls run below this gap, where the thread's exit will not overwrite what they leave. */
    uint8_t gap[GAP_LEN] = {0}, tag[DFS_TAG_LEN];
    struct dfs_aead_params params = {.key = &visit->key};
    visit->err = dfs_aead_seal(gap, tag, gap, visit->len, &params);
    if (!visit->err)
        visit->err = dfs_aead_open(gap, gap, visit->len, tag, &params);
    if (visit->spill)
        raise(SIGUSR1);
    return NULL;
}

/* The key's halves are AES's first two round keys. What OpenSSL leaves is beyond our control. */
static void leaves_no_key_in_registers_or_on_the_stack(void **state)
{
    use(state);
    static const size_t lens[] = {1, 32, 300, 1000, 4096};
    signal(SIGUSR1, ignore_signal);
    for (size_t i = 0; i < 2 * DFS_COUNT(lens); i++) {
        struct visit visit = {.len = lens[i / 2], .spill = i % 2};
        assert_int_equal(dfs_random(&visit.key, sizeof visit.key), 0);
        void *stack = mmap(NULL, STACK_LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        assert_int_equal(pthread_attr_setstack(&attributes, stack, STACK_LEN), 0);
        assert_int_equal(pthread_create(&thread, &attributes, seal_and_open, &visit), 0);
        pthread_join(thread, NULL);
        pthread_attr_destroy(&attributes);
        assert_int_equal(visit.err, 0);
        for (size_t off = 0; off < DFS_KEY_LEN; off += DFS_KEY_LEN / 2)
            assert_null(memmem(stack, STACK_LEN, visit.key.bytes + off, DFS_KEY_LEN / 2));
        munmap(stack, STACK_LEN);
    }
}

static void the_default_is_available_and_only_what_is_available_can_be_forced(void **state)
{
    (void)state;
    assert_int_equal(dfs_aead_current(), dfs_aead_best());
    assert_true(dfs_aead_available(dfs_aead_best()));
    assert_true(dfs_aead_available(DFS_AEAD_OPENSSL));
    for (enum dfs_aead_code code = 0; code < DFS_AEAD_COUNT; code++) {
        enum dfs_aead_code before = dfs_aead_current();
        assert_int_equal(dfs_aead_force(code), dfs_aead_available(code));
        assert_int_equal(dfs_aead_current(), dfs_aead_available(code) ? code : before);
    }
}

int main(void)
{
    const struct CMUnitTest first[] = {
        cmocka_unit_test(the_default_is_available_and_only_what_is_available_can_be_forced),
    };
    int failed = cmocka_run_group_tests(first, NULL, NULL);
    for (enum dfs_aead_code code = 0; code < DFS_AEAD_COUNT; code++) {
        const struct CMUnitTest tests[] = {
            cmocka_unit_test_prestate(gives_the_published_answers, &code),
            cmocka_unit_test_prestate(matches_openssl_at_every_length_in_place_and_apart, &code),
            cmocka_unit_test_prestate(refuses_a_change_to_any_byte_and_leaves_no_plaintext, &code),
            cmocka_unit_test_prestate(works_on_both_sides_of_a_fork_and_after_forgetting, &code),
        };
        const struct CMUnitTest intel_only[] = {
            cmocka_unit_test_prestate(leaves_no_key_in_registers_or_on_the_stack, &code),
        };
        printf("%s\n", dfs_aead_name(code));
        failed += cmocka_run_group_tests_name(dfs_aead_name(code), tests, NULL, NULL);
        if (code != DFS_AEAD_OPENSSL)
            failed += cmocka_run_group_tests_name(dfs_aead_name(code), intel_only, NULL, NULL);
    }
    return failed;
}
