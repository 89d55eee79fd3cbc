/* AES-256-GCM-SIV, its four-key variant, and the POLYVAL under both. */
#include "tests/crypto/support.h"

#include "crypto/siv.h"
#include "kernels/bytes.h"
#include "kernels/polyval.h"

#include <errno.h>
#include <stdlib.h>

/* From RFC 8452, appendices C.2 and C.3. The last two wrap the counter. */
static const struct {
    const char *key, *nonce, *ad, *plain, *sealed;
} rfc_answers[] = {
    {"0100000000000000000000000000000000000000000000000000000000000000", "030000000000000000000000", "", "",
     "07f5f4169bbf55a8400cd47ea6fd400f"},
    {"0100000000000000000000000000000000000000000000000000000000000000", "030000000000000000000000", "",
     "0100000000000000", "c2ef328e5c71c83b843122130f7364b761e0b97427e3df28"},
    {"0100000000000000000000000000000000000000000000000000000000000000", "030000000000000000000000", "",
     "010000000000000000000000", "9aab2aeb3faa0a34aea8e2b18ca50da9ae6559e48fd10f6e5c9ca17e"},
    {"0100000000000000000000000000000000000000000000000000000000000000", "030000000000000000000000", "",
     "01000000000000000000000000000000", "85a01b63025ba19b7fd3ddfc033b3e76c9eac6fa700942702e90862383c6c366"},
    {"0100000000000000000000000000000000000000000000000000000000000000", "030000000000000000000000", "",
     "010000000000000000000000000000000200000000000000000000000000000003000000000000000000000000000000",
     "c00d121893a9fa603f48ccc1ca3c57ce7499245ea0046db16c53c7c66fe717e39cf6c748837b61f6ee3adcee17534ed5"
     "790bc96880a99ba804bd12c0e6a22cc4"},
    {"0100000000000000000000000000000000000000000000000000000000000000", "030000000000000000000000", "01",
     "0200000000000000", "1de22967237a813291213f267e3b452f02d01ae33e4ec854"},
    {"0100000000000000000000000000000000000000000000000000000000000000", "030000000000000000000000", "01",
     "0200000000000000000000000000000003000000000000000000000000000000",
     "07dad364bfc2b9da89116d7bef6daaaf6f255510aa654f920ac81b94e8bad365aea1bad12702e1965604374aab96dbbc"},
    {"0100000000000000000000000000000000000000000000000000000000000000", "030000000000000000000000",
     "010000000000000000000000000000000200", "0300000000000000000000000000000004000000",
     "43dd0163cdb48f9fe3212bf61b201976067f342bb879ad976d8242acc188ab59cabfe307"},
    {"bae8e37fc83441b16034566b7a806c46bb91c3c5aedb64a6c590bc84d1a5e269", "e4b47801afc0577e34699b9e",
     "4fbdc66f14", "671fdd", "0eaccb93da9bb81333aee0c785b240d319719d"},
    {"3c535de192eaed3822a2fbbe2ca9dfc88255e14a661b8aa82cc54236093bbc23", "688089e55540db1872504e1c",
     "734320ccc9d9bbbb19cb81b2af4ecbc3e72834321f7aa0f70b7282b4f33df23f167541",
     "ced532ce4159b035277d4dfbb7db62968b13cd4eec",
     "626660c26ea6612fb17ad91e8e767639edd6c9faee9d6c7029675b89eaf4ba1ded1a286594"},
    {"0000000000000000000000000000000000000000000000000000000000000000", "000000000000000000000000", "",
     "000000000000000000000000000000004db923dc793ee6497c76dcc03a98e108",
     "f3f80f2cf0cb2dd9c5984fcda908456cc537703b5ba70324a6793a7bf218d3eaffffffff000000000000000000000000"},
    {"0000000000000000000000000000000000000000000000000000000000000000", "000000000000000000000000", "",
     "eb3640277c7ffd1303c7a542d02d3e4c0000000000000000",
     "18ce4f0b8cb4d0cac65fea8f79257b20888e53e72299e56dffffffff000000000000000000000000"},
};

/* SHA-256 of the ciphertext and tag, with new_pattern() for key, nonce, message and associated data. The
 * first is from the AESGCMSIV of Python's `cryptography` 48, and the second, for four keys, from a Python
 * program that follows docs/ciphers.md. */
static const struct {
    size_t len, ad_len;
    const char *sha256[2];
} long_answers[] = {
    {1,
     0,
     {"b3a0595abefc4561ce29295ec865ef55bcd2aab7b1ef3022d22c2c0d2fc5878c",
      "3d6d7a747f10aa98d811dc8025711a2b61b6cad7cefcc7bd9ae54b55afd22868"}},
    {112,
     9,
     {"4bec3e9c305632f59312879539fd75fe43d8fb61da5983d35a6d85975986ca4c",
      "f099a62b6e38102c40096141a78370c81100d33806bd2efeb276150c27fde5ee"}},
    {128,
     129,
     {"d567b35b7b611f071cf80044dc3c74ee19e7246eb6f0c8c8594e2570846e7fc2",
      "7308b1e5dee7966d65a55e0dab86a1927a716248a7f5268d3524734baaddd0d3"}},
    {145,
     16,
     {"06aee610a3db934eac2dbea4881aa85e5ff989b84085b15b0bdaf42f85616f57",
      "ae05a832c24affc3257e6819b9f6604824bb23217f6c0e82c099ccb26263164e"}},
    {4095,
     9,
     {"387ed6754e5246fc14bfe73a462c33faa2dd8c75213c6ef65a82f5a48a8b5237",
      "14df6036935c7615bf34c9bbc818e624fc050b4431117431f822154da476475a"}},
    {4097,
     300,
     {"04e9e6eef41a77fda44ca66c4a883c65c469a4146a20741c7dfe7b3117130679",
      "f8d1e959bdd2512b92c9f77c5d8ffefa9a21c4410a8e111c968f5384953fd492"}},
    {70001,
     9,
     {"fe8654b69afa21f3fcf6db42e7fd48287b5e45b559140be507317329e442e584",
      "9d865603c02d05afa109e3cc891e331ff69acec8c8faef612d502c19b62a4fac"}},
};

/* Leaves the ciphertext and the tag in `sealed`. */
static void seal_and_open(struct dfs_siv *siv, uint8_t *sealed, const uint8_t *plain, size_t len,
                          const struct dfs_aead_params *params)
{
    uint8_t *text = new_pattern(len), *tag = sealed + len;
    assert_int_equal(dfs_siv_seal(siv, sealed, tag, plain, len, params), 0);
    memcpy(text, sealed, len);
    assert_int_equal(dfs_siv_open(siv, text, text, len, tag, params), 0);
    assert_memory_equal(text, plain, len);
    tag[DFS_TAG_LEN - 1] ^= 0x80; /* The one bit that the counter ignores. */
    assert_int_equal(dfs_siv_open(siv, text, sealed, len, tag, params), -EBADMSG);
    assert_zeroed(text, len);
    tag[DFS_TAG_LEN - 1] ^= 0x80;
    free(text);
}

static void siv_gives_the_rfcs_answers(void **state)
{
    (void)state;
    struct dfs_siv siv = {.four_keys = false};
    for (size_t i = 0; i < DFS_COUNT(rfc_answers); i++) {
        uint8_t ad[64], plain[64], sealed[sizeof plain + DFS_TAG_LEN];
        struct dfs_key key;
        struct dfs_aead_params params = {&key, .ad = ad,
                                         .ad_len = from_hex(ad, sizeof ad, rfc_answers[i].ad)};
        from_hex(&key, sizeof key, rfc_answers[i].key);
        from_hex(&params.nonce, sizeof params.nonce, rfc_answers[i].nonce);
        size_t len = from_hex(plain, sizeof plain, rfc_answers[i].plain);
        seal_and_open(&siv, sealed, plain, len, &params);
        assert_hex_equal(sealed, len + DFS_TAG_LEN, rfc_answers[i].sealed);
    }
    dfs_aes_end(&siv.aes);
}

static void long_messages_match_other_implementations(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * DFS_COUNT(long_answers); i++) {
        size_t len = long_answers[i / 2].len, ad_len = long_answers[i / 2].ad_len;
        uint8_t *plain = new_pattern(len), *ad = new_pattern(ad_len),
                *sealed = new_pattern(len + DFS_TAG_LEN);
        uint8_t *key = new_pattern(DFS_KEY_LEN);
        struct dfs_aead_params params = {(struct dfs_key *)key, .ad = ad, .ad_len = ad_len};
        memcpy(&params.nonce, key, sizeof params.nonce);
        struct dfs_siv siv = {.four_keys = i % 2};
        seal_and_open(&siv, sealed, plain, len, &params);
        assert_sha256_equal(sealed, len + DFS_TAG_LEN, long_answers[i / 2].sha256[i % 2]);
        dfs_aes_end(&siv.aes);
        free(plain);
        free(ad);
        free(sealed);
        free(key);
    }
}

static void polyval(uint8_t out[DFS_BLOCK_LEN], const struct dfs_multiplier *multiplier, const uint8_t *key,
                    const uint8_t *data, size_t len)
{
    struct dfs_polyval hash;
    dfs_polyval_begin(&hash, multiplier, key);
    dfs_polyval_update(&hash, data, len);
    dfs_polyval_end(out, &hash);
}

static void the_portable_multiplier_matches_the_rfc_and_the_processors(void **state)
{
    (void)state;
    uint8_t key[DFS_BLOCK_LEN], data[400], portable[DFS_BLOCK_LEN], best[DFS_BLOCK_LEN];
    from_hex(key, sizeof key, "25629347589242761d31f826ba4b757b");
    size_t len =
        from_hex(data, sizeof data, "4f4f95668c83dfb6401762bb2d01a262d1a24ddd2721d006bbe45f20d3c9f362");
    polyval(portable, &dfs_multiplier_portable, key, data, len);
    assert_hex_equal(portable, sizeof portable, "f7a3b47b846119fae5b7866cf5e5b77e");

    /* All ones first: they make the most carries. */
    memset(key, 0xff, sizeof key);
    memset(data, 0xff, sizeof data);
    uint64_t seed = 5;
    for (len = sizeof data; len > 0; len--) {
        polyval(portable, &dfs_multiplier_portable, key, data, len);
        polyval(best, dfs_multiplier_best(), key, data, len);
        assert_memory_equal(portable, best, sizeof best);
        draw_bytes(&seed, key, sizeof key);
        draw_bytes(&seed, data, sizeof data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(siv_gives_the_rfcs_answers),
        cmocka_unit_test(long_messages_match_other_implementations),
        cmocka_unit_test(the_portable_multiplier_matches_the_rfc_and_the_processors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
