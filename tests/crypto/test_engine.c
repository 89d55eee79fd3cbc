/* Batches on the CPU: their format, what they refuse, and many threads at once. */
#include "tests/crypto/rig.h"

#include "crypto/batch.h"
#include "crypto/cpu.h"
#include "kernels/vector.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

/* SHA-256 of the chunks and of their tags, from a Python program that follows docs/ciphers.md. Volumes hold
 * these formats, so an answer here never changes. */
static const struct {
    enum dfs_suite_id suite;
    const char *chunks, *tags;
} formats[] = {
    {DFS_SUITE_GCM, "74e2a58cd743321781ec8da6bc24730db5a237d792f02187bfe8810e7c1c73c9",
     "73512547d4b67df1e1a61b3b8580ba4c7203c4ac14ade88595a185f81e22d6a3"},
    {DFS_SUITE_MEAA_GCM, "47b5bff8a54284de0732761a390d370c133afa8c33576cf468d20a61190e670e",
     "2a85e14c841942a2dfe05af6e09f1624cb063050e3657e7f26d5ab83c226a9ce"},
    {DFS_SUITE_MAA_GCM, "bca4bb6ee5bbac956d813b7f4b11bc13d4d4d48120e4d237a8edda97bf3f5d1a",
     "e4caa968bfb261dbed0c6e236f3669aef6eb6d2831298c10fa7e489db53aedaf"},
    {DFS_SUITE_MEAA_BARE, "6b3d97412d38533229dbc854adbdc62c97b694f3f4e0c669ef47a7bd44369acb",
     "94de061f479843523755e3b31827e107dcb0f4ae3c9e5233150fc2ebc6fd800d"},
    {DFS_SUITE_MAA_BARE, "88180dad6d879c21b6b9ec879df0eeb9a1c5de96c52c860f1416578f5b947684",
     "1b59352a29e8f59d91c59de614f594b4b7023b8a7a5baf3cfdd189bfdd06d755"},
    {DFS_SUITE_ORSCA_GCM, "31a18384e61148f7840bf066e65e592bf87bd463be45e3ef9228cf95d9843a64",
     "117ed48c866406a95aeb3eba7b518cdb9d8e76bc4c1ce29a73d9ba754d2bfeb8"},
    {DFS_SUITE_PLBC_GCM, "57d62c6c9cd02cb375bd0f994ac6cd4d4b41f66feb00c1337abbf73c45ec9f99",
     "1ad22df15fee60d79321782444071cb1fd3abf58ab3bdcc7cf79f2a3edbbcfa0"},
    {DFS_SUITE_GCM_SIV, "be45bba694b8b8bf07fc8272f8d2e34d08779d07cc64ccc8e4862db63551cfa1",
     "ad3d82a7ee722add9d94b74d74e06d0a41f7d8241df9aba4187f087bc3177123"},
    {DFS_SUITE_GCM_SIV_FK, "9134325b35ed89fd1abb8bd3f3c58e3cc84957d86ecde6799e30023735e9aec9",
     "7fcff007d69fe66b9af5916733cfff3e2366224b1b2eb358fedeaa15a547fc2b"},
};

/* The second chunk starts MEAA's second epoch, and the third one's nonce wraps. */
static void every_suite_keeps_its_format(void **state)
{
    assert_null(dfs_suite_by_id(DFS_COUNT(formats) + 1));
    for (enum dfs_vector_level level = DFS_VECTOR_PLAIN; dfs_vector_force(level); level++) {
        for (size_t i = 0; i < DFS_COUNT(formats); i++) {
            assert_int_equal(dfs_suite_by_id(i + 1)->id, formats[i].suite);
            struct rig rig;
            rig_begin(&rig, *state, 2 * 16384 + 1003, 16384, (1 << 21) - 1, false);
            rig.batch.suite = formats[i].suite;
            from_hex(&rig.batch.nonce, DFS_NONCE_LEN, "feffffffffffffffffffffff");
            assert_int_equal(dfs_cpu_run_batch(NULL, &rig.batch, false), 0);
            assert_sha256_equal(rig.sealed, rig.batch.len, formats[i].chunks);
            assert_sha256_equal(rig.batch.tags, 3 * dfs_suite_tags_len(rig.batch.suite), formats[i].tags);
            assert_int_equal(rig_open(&rig, *state, level % 2), 0);
            rig_end(&rig);
        }
    }
}

/* Each part is opened with fresh keys, whose tables fit just that part. */
static void any_run_of_a_batchs_chunks_opens_alone(void **state)
{
    uint64_t seed = 6;
    for (size_t round = 0; round < 70; round++) {
        const struct dfs_cipher *cipher = dfs_cipher_at(round % 7);
        uint32_t chunk_size = DFS_MIN_CHUNK_SIZE << draw(&seed) % 9;
        size_t len = 1 + draw(&seed) % (round % 3 ? 40000 : 1500000);
        struct rig rig;
        rig_begin(&rig, *state, len, chunk_size, round % 2 ? draw(&seed) >> 22 : 0, round % 4 == 0);
        rig_seal(&rig, cipher->name);
        assert_int_equal(rig.batch.suite, cipher->cpu_suite);
        rig_compare_with_cpu(&rig);

        size_t first = draw(&seed) % dfs_batch_chunks(&rig.batch);
        struct dfs_batch part = dfs_batch_part(&rig.batch, first, 1 + draw(&seed) % 40);
        const uint8_t *plain = part.in;
        part.in = part.out;
        part.keys = new_file_keys(100);
        assert_int_equal(dfs_engine_open(*state, &part), 0);
        assert_true(memcmp(part.out, plain, part.len) == 0);
        dfs_file_keys_free(part.keys);
        rig_end(&rig);
    }
}

static void tampering_is_caught(void **state)
{
    check_tampering_is_caught(*state);
}

static void one_bad_chunk_zeroes_a_batch_that_threads_shared(void **state)
{
    struct rig rig;
    rig_begin(&rig, *state, 4 << 20, 16384, 0, true);
    rig_seal(&rig, "meaa");
    for (size_t off = 0; off < rig.batch.len; off += rig.batch.len / 3) {
        rig.sealed[off] ^= 1;
        assert_int_equal(rig_open(&rig, *state, true), -EBADMSG);
        rig.sealed[off] ^= 1;
    }
    rig_end(&rig);
}

static void each_seal_has_a_new_nonce_and_is_counted(void **state)
{
    struct dfs_engine_status before, after;
    dfs_engine_status(&before, *state);
    struct rig rig;
    rig_begin(&rig, *state, 200, 16384, 0, false);
    rig_seal(&rig, "meaa");
    struct dfs_nonce first = rig.batch.nonce;
    rig_seal(&rig, "meaa");
    assert_memory_not_equal(&first, &rig.batch.nonce, sizeof first);
    assert_int_equal(rig_open(&rig, *state, false), 0);
    dfs_engine_status(&after, *state);
    assert_int_equal(after.cpu_sealed - before.cpu_sealed, 400);
    assert_int_equal(after.cpu_opened - before.cpu_opened, 200);
    assert_false(after.gpu_active);
    rig_end(&rig);
}

static void a_small_file_gets_small_tables(void **state)
{
    (void)state;
    struct dfs_file_keys *keys = new_file_keys(0);
    const struct dfs_tables *small = dfs_file_tables(keys, DFS_PAPER_MAA, 0, 200);
    const struct dfs_tables *whole = dfs_file_tables(keys, DFS_PAPER_MAA, 0, 600);
    assert_int_equal(small->count, DFS_STRIDE_WORDS);
    assert_int_equal(whole->count, DFS_MAA_PERIOD);
    assert_memory_equal(small->words, whole->words, small->count * DFS_WORD_LEN);
    assert_ptr_equal(dfs_file_tables(keys, DFS_PAPER_MAA, 1 << 20, 1 << 20), whole);
    dfs_file_keys_free(keys);
}

/* Lengths grow, so that the callers race to replace their file's tables. */
static void *seal_growing(void *arg)
{
    struct rig *rig = arg;
    size_t full_len = rig->batch.len;
    for (unsigned shift = 12; shift-- > 0;) {
        rig->batch.len = full_len >> shift;
        if (dfs_engine_seal(rig->engine, &rig->batch, dfs_cipher_by_name(full_len % 2 ? "orsca" : "meaa")))
            return arg;
    }
    return NULL;
}

static void callers_share_an_engine_and_a_files_keys(void **state)
{
    enum { CALLERS = 6 };
    struct rig rigs[CALLERS];
    pthread_t threads[CALLERS];
    struct dfs_file_keys *shared = new_file_keys(100), *own[CALLERS];
    for (size_t i = 0; i < CALLERS; i++) {
        rig_begin(&rigs[i], *state, 700000 + i, 65536, 0, false);
        own[i] = rigs[i].batch.keys;
        rigs[i].batch.keys = shared;
    }
    for (size_t i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, seal_growing, &rigs[i]), 0);
    for (size_t i = 0; i < CALLERS; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
        rigs[i].batch.keys = own[i];
        assert_int_equal(rig_open(&rigs[i], *state, false), 0);
        rig_end(&rigs[i]);
    }
    dfs_file_keys_free(shared);
}

struct meeting {
    atomic_uint arrived, left;
};

static void meet(void *arg)
{
    struct meeting *meeting = arg;
    meeting->arrived++;
    while (meeting->arrived < 3)
        sched_yield();
    meeting->left++;
}

static void the_pool_sends_the_helpers_asked_for_and_waits_for_them(void **state)
{
    (void)state;
    struct dfs_pool *pool;
    assert_int_equal(dfs_pool_new(&pool, 5), 0);
    for (unsigned round = 0; round < 20; round++) {
        struct meeting meeting = {0, 0};
        dfs_pool_run(pool, meet, &meeting, 2);
        assert_int_equal(meeting.left, 3);
    }
    dfs_pool_free(pool);
}

static void names_and_numbers_find_the_same_rows(void **state)
{
    (void)state;
    for (size_t i = 0; dfs_cipher_at(i); i++) {
        const struct dfs_cipher *cipher = dfs_cipher_at(i);
        assert_ptr_equal(dfs_cipher_by_id(cipher->id), cipher);
        assert_ptr_equal(dfs_cipher_by_name(cipher->name), cipher);
        assert_in_range(dfs_suite_tags_len(cipher->cpu_suite), DFS_TAG_LEN, DFS_MAX_TAGS_LEN);
        assert_true(!cipher->gpu_suite || dfs_suite_by_id(cipher->gpu_suite)->on_gpu);
    }
    assert_null(dfs_cipher_by_id(0));
    assert_null(dfs_cipher_by_name("maa"));
    assert_int_equal(dfs_suite_tags_len(0), 0);
    enum dfs_engine_mode mode;
    assert_int_equal(dfs_engine_mode_parse(&mode, dfs_engine_mode_name(DFS_ENGINE_CPU)), 0);
    assert_int_equal(mode, DFS_ENGINE_CPU);
    assert_int_equal(dfs_engine_mode_parse(&mode, "tpu"), -EINVAL);
}

static int start_engine(void **state)
{
    *state = new_cpu_engine(4);
    return 0;
}

static int free_engine(void **state)
{
    dfs_engine_free(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_suite_keeps_its_format),
        cmocka_unit_test(any_run_of_a_batchs_chunks_opens_alone),
        cmocka_unit_test(tampering_is_caught),
        cmocka_unit_test(one_bad_chunk_zeroes_a_batch_that_threads_shared),
        cmocka_unit_test(each_seal_has_a_new_nonce_and_is_counted),
        cmocka_unit_test(a_small_file_gets_small_tables),
        cmocka_unit_test(callers_share_an_engine_and_a_files_keys),
        cmocka_unit_test(the_pool_sends_the_helpers_asked_for_and_waits_for_them),
        cmocka_unit_test(names_and_numbers_find_the_same_rows),
    };
    return cmocka_run_group_tests(tests, start_engine, free_engine);
}
