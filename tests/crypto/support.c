#include "tests/crypto/support.h"

#include "kernels/bytes.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>

size_t from_hex(void *out, size_t capacity, const char *hex)
{
    size_t len = 0;
    assert_true(OPENSSL_hexstr2buf_ex(out, capacity, &len, hex, '\0'));
    return len;
}

void assert_hex_equal(const void *bytes, size_t len, const char *hex)
{
    uint8_t expected[256];
    assert_int_equal(from_hex(expected, sizeof expected, hex), len);
    assert_memory_equal(bytes, expected, len);
}

void assert_sha256_equal(const void *bytes, size_t len, const char *hex)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    assert_hex_equal(SHA256(bytes, len, digest), sizeof digest, hex);
}

void assert_zeroed(const uint8_t *bytes, size_t len)
{
    assert_true(len == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, len - 1) == 0));
}

uint64_t draw(uint64_t *seed)
{
    return dfs_splitmix((*seed)++);
}

void draw_bytes(uint64_t *seed, void *out, size_t len)
{
    for (size_t off = 0; off < len; off += sizeof(uint64_t)) {
        uint64_t word = draw(seed);
        memcpy((uint8_t *)out + off, &word, dfs_min(sizeof word, len - off));
    }
}

uint8_t *new_pattern(size_t len)
{
    uint8_t *bytes = malloc(dfs_max(len, 1));
    if (!bytes)
        abort();
    for (size_t i = 0; i < len; i++)
        bytes[i] = i % 251;
    return bytes;
}
