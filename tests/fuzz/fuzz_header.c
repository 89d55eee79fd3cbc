/* The header is parsed before any key is known, so its bytes may be anyone's. */
#include <xxhash.h>

#include "crypto/engine.h"
#include "fs/header/header.h"
#include "tests/fuzz/fuzz.h"

enum { CHECKSUM_LEN = 8 };

static const struct dfs_master_key master;

static void parse(const uint8_t *bytes, size_t len)
{
    struct dfs_header header, again;
    struct dfs_error error = {""};
    int err = dfs_header_parse(&header, bytes, len, &error);
    if (err) {
        assert((err == -EBADMSG || err == -ENOTSUP || err == -EINVAL) && *error.text);
        return;
    }
    assert(header.cipher && dfs_chunk_size_is_valid(header.chunk_size));
    uint8_t encoded[DFS_HEADER_LEN];
    err = dfs_header_encode(encoded, &header, &master);
    assert(!err && !dfs_header_parse(&again, encoded, sizeof encoded, NULL));
    for (unsigned i = 0; i < DFS_SLOTS; i++) {
        assert(header.slots[i].kind == DFS_SECRET_NONE || dfs_kdf_is_sane(&header.slots[i].cost));
        assert(dfs_slot_equal(&header.slots[i], &again.slots[i]));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    parse(data, len);

    struct dfs_header header;
    dfs_header_init(&header, &(struct dfs_identity){.cipher = dfs_cipher_at(0), .chunk_size = 16384});
    header.slots[0] = (struct dfs_slot){.kind = DFS_SECRET_PASSWORD, .cost = DFS_KDF_LEAST};
    uint8_t bytes[DFS_HEADER_LEN];
    int err = dfs_header_encode(bytes, &header, &master);
    assert(!err && !dfs_header_parse(&header, bytes, sizeof bytes, NULL));
    size_t body_len = sizeof bytes - CHECKSUM_LEN;
    fuzz_patch(bytes, body_len, data, len);
    dfs_store64(bytes + body_len, XXH3_64bits(bytes, body_len));
    parse(bytes, sizeof bytes);
    return 0;
}
