#include "tests/header/rig.h"

#include <xxhash.h>

#include "kernels/bytes.h"

void rig_seal(struct dfs_slot *slot, const struct rig *rig, const char *password)
{
    struct dfs_secret secret;
    assert_int_equal(dfs_password_parse(&secret, password, strlen(password), NULL), 0);
    assert_int_equal(dfs_slot_seal(slot, &rig->identity, &secret, &DFS_KDF_LEAST, NULL), 0);
    dfs_secret_free(&secret);
}

void rig_new(struct rig *rig, const char *password)
{
    *rig = (struct rig){.sim = sim_new()};
    assert_int_equal(dfs_identity_generate(&rig->identity, dfs_cipher_by_id(DFS_CIPHER_GCM), 65536), 0);
    struct dfs_header header;
    dfs_header_init(&header, &rig->identity);
    rig_seal(&header.slots[0], rig, password);
    assert_int_equal(dfs_headers_create(sim_storage(rig->sim), &header, &rig->identity.master, NULL), 0);
}

int rig_unlock(struct rig *rig, struct sim *sim, const char *password)
{
    int err = dfs_headers_read(&rig->headers, sim_storage(sim), &rig->error);
    if (err)
        return err;
    struct dfs_secret secret;
    struct dfs_identity identity;
    assert_int_equal(dfs_password_parse(&secret, password, strlen(password), NULL), 0);
    err = dfs_headers_unlock(&identity, &rig->headers, &secret, &rig->error);
    dfs_secret_free(&secret);
    if (err)
        return err;
    assert_memory_equal(identity.id, rig->identity.id, sizeof identity.id);
    assert_memory_equal(&identity.master, &rig->identity.master, sizeof identity.master);
    assert_ptr_equal(identity.cipher, rig->identity.cipher);
    assert_int_equal(identity.chunk_size, rig->identity.chunk_size);
    return 0;
}

int rig_change(struct rig *rig, struct sim *sim, const char *password)
{
    struct dfs_header next = *dfs_headers_best(&rig->headers);
    rig_seal(&next.slots[0], rig, password);
    return dfs_headers_replace(&rig->headers, sim_storage(sim), &next, &rig->identity.master, &rig->error);
}

void rig_forge(struct sim *sim, const char *name, size_t off, uint32_t value)
{
    size_t len;
    uint8_t *bytes = sim_read(sim, name, &len);
    dfs_store32(bytes + off, value);
    dfs_store64(bytes + CHECKSUM_OFF, XXH3_64bits(bytes, CHECKSUM_OFF));
    sim_replace(sim, name, bytes, len);
    free(bytes);
}

void assert_says(const struct dfs_error *error, const char *words)
{
    if (!strstr(error->text, words))
        fail_msg("\"%s\" does not say \"%s\"", error->text, words);
}
