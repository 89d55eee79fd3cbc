/* The bytes of one header: what they mean, and which are refused. */
#include <argon2.h>
#include <openssl/hmac.h>
#include <xxhash.h>

#include "crypto/aead.h"
#include "kernels/bytes.h"
#include "tests/header/rig.h"

/* Follows the format page, and uses nothing of fs/header. */
static void a_second_reader_finds_the_master_key(void **state)
{
    (void)state;
    struct rig rig;
    rig_new(&rig, "open sesame");
    size_t len;
    uint8_t *bytes = sim_read(rig.sim, "header", &len);
    assert_int_equal(len, 2152);
    assert_memory_equal(bytes, "dynafs\0H\1\0\0\0", 12);
    assert_int_equal(dfs_load32(bytes + CIPHER_OFF), 2);
    assert_int_equal(dfs_load32(bytes + CHUNK_SIZE_OFF), 65536);
    assert_int_equal(dfs_load64(bytes + SERIAL_OFF), 1);
    assert_int_equal(dfs_load64(bytes + CHECKSUM_OFF), XXH3_64bits(bytes, CHECKSUM_OFF));

    const uint8_t *slot = bytes + SLOTS_OFF;
    struct dfs_key wrapping;
    assert_int_equal(argon2id_hash_raw(dfs_load32(slot + 8), dfs_load32(slot + 4) * 1024,
                                       dfs_load32(slot + 12), "open sesame", 11, slot + 24, 32,
                                       wrapping.bytes, 32),
                     ARGON2_OK);
    uint8_t ad[72], master[32];
    memcpy(ad, bytes + ID_OFF, 16);
    memcpy(ad + 16, slot, 56);
    struct dfs_aead_params params = {.key = &wrapping, .ad = ad, .ad_len = sizeof ad};
    memcpy(params.nonce.bytes, slot + 56, 12);
    assert_int_equal(dfs_aead_open(master, slot + 68, 32, slot + 100, &params), 0);
    assert_memory_equal(master, &rig.identity.master, 32);

    uint8_t info[31] = "dynafs header", key[32], mac[32];
    memcpy(info + 14, bytes + ID_OFF, 16);
    info[30] = 1;
    assert_non_null(HMAC(EVP_sha256(), master, 32, info, sizeof info, key, NULL));
    assert_non_null(HMAC(EVP_sha256(), key, 32, bytes, MAC_OFF, mac, NULL));
    assert_memory_equal(mac, bytes + MAC_OFF, 32);
    free(bytes);
    sim_free(rig.sim);
}

static void every_flip_and_cut_is_called_damage(void **state)
{
    (void)state;
    struct rig rig;
    rig_new(&rig, "pw");
    size_t len;
    uint8_t *bytes = sim_read(rig.sim, "header", &len);
    struct dfs_header header;
    assert_int_equal(dfs_header_parse(&header, bytes, len, NULL), 0);
    for (size_t bit = 0; bit < 8 * len; bit++) {
        bytes[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(dfs_header_parse(&header, bytes, len, NULL), -EBADMSG);
        bytes[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t cut = 0; cut < len; cut++)
        assert_int_equal(dfs_header_parse(&header, bytes, cut, NULL), -EBADMSG);
    free(bytes);
    sim_free(rig.sim);
}

static void no_word_can_be_forged(void **state)
{
    (void)state;
    struct rig rig;
    rig_new(&rig, "pw");
    sim_delete(rig.sim, "header.bak");
    size_t len;
    uint8_t *bytes = sim_read(rig.sim, "header", &len);
    for (size_t off = 0; off < CHECKSUM_OFF; off += 4) {
        struct sim *forged = sim_clone(rig.sim);
        rig_forge(forged, "header", off, dfs_load32(bytes + off) ^ 3);
        assert_int_not_equal(rig_unlock(&rig, forged, "pw"), 0);
        sim_free(forged);
    }
    free(bytes);
    sim_free(rig.sim);
}

static void the_unknown_and_the_absurd_are_refused_without_a_key(void **state)
{
    (void)state;
    static const struct {
        size_t off;
        uint32_t value;
        int err;
        const char *words;
    } cases[] = {
        {VERSION_OFF, 2, -ENOTSUP, "format 2"},
        {VERSION_OFF, 0, -EINVAL, "version"},
        {INCOMPATIBLE_OFF, 1 << 5, -ENOTSUP, "incompatible feature 5"},
        {CIPHER_OFF, 999, -ENOTSUP, "cipher 999"},
        {CHUNK_SIZE_OFF, 5000, -EINVAL, "chunk size"},
        {CHUNK_SIZE_OFF, 2 << 20, -EINVAL, "chunk size"},
        {RESERVED_OFF, 1, -EINVAL, "reserved"},
        {SLOTS_OFF, 9, -ENOTSUP, "unknown kind 9"},
        {SLOTS_OFF + 4, 0, -EINVAL, "unreasonable"},
        {SLOTS_OFF + 4, DFS_KDF_MAX_MIB + 1, -EINVAL, "unreasonable"},
        {SLOTS_OFF + 8, UINT32_MAX, -EINVAL, "unreasonable"},
        {SLOTS_OFF + 12, 1000, -EINVAL, "unreasonable"},
        {SLOTS_OFF + 124, 1, -EINVAL, "reserved"},
        {SLOTS_OFF + DFS_SLOT_LEN + 4, 1, -EINVAL, "reserved"},
    };
    struct rig rig;
    rig_new(&rig, "pw");
    for (size_t i = 0; i < DFS_COUNT(cases); i++) {
        struct sim *sim = sim_clone(rig.sim);
        rig_forge(sim, "header", cases[i].off, cases[i].value);
        rig_forge(sim, "header.bak", cases[i].off, cases[i].value);
        assert_int_equal(dfs_headers_read(&rig.headers, sim_storage(sim), &rig.error), cases[i].err);
        assert_says(&rig.error, cases[i].words);
        sim_free(sim);
    }
    sim_free(rig.sim);
}

static void a_header_that_would_be_refused_is_never_written(void **state)
{
    (void)state;
    struct rig rig;
    rig_new(&rig, "pw");
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), 0);
    sim_set_read_only(rig.sim, true);
    struct dfs_header next = *dfs_headers_best(&rig.headers);
    const struct dfs_slot costly = {.kind = DFS_SECRET_PASSWORD, .cost = {4096, 8, 4}};
    const struct dfs_slot *fills[] = {&costly, &(struct dfs_slot){0}};
    for (size_t fill = 0; fill < DFS_COUNT(fills); fill++) {
        for (size_t i = 0; i < DFS_SLOTS; i++)
            next.slots[i] = *fills[fill];
        assert_int_equal(
            dfs_headers_replace(&rig.headers, sim_storage(rig.sim), &next, &rig.identity.master, &rig.error),
            -EINVAL);
        assert_says(&rig.error, fill ? "no key slot" : "unreasonable hashing time");
    }
    assert_int_equal(sim_refused(rig.sim), 0);
    sim_free(rig.sim);
}

static void tuning_stays_within_what_a_reader_accepts(void **state)
{
    (void)state;
    struct dfs_kdf_cost cost;
    assert_int_equal(dfs_kdf_tune(&cost, 2, 20, NULL), 0);
    assert_int_equal(cost.memory_mib, 2);
    assert_true(dfs_kdf_is_sane(&cost));
    assert_int_equal(dfs_kdf_tune(&cost, 0, 20, NULL), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_reader_finds_the_master_key),
        cmocka_unit_test(every_flip_and_cut_is_called_damage),
        cmocka_unit_test(no_word_can_be_forged),
        cmocka_unit_test(the_unknown_and_the_absurd_are_refused_without_a_key),
        cmocka_unit_test(a_header_that_would_be_refused_is_never_written),
        cmocka_unit_test(tuning_stays_within_what_a_reader_accepts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
