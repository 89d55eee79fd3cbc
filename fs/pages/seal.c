#include "fs/pages/seal.h"

#include "crypto/aead.h"
#include "kernels/bytes.h"

int dfs_writer_keys_derive(struct dfs_writer_keys *keys, const struct dfs_identity *identity,
                           uint64_t writer_id)
{
    uint8_t context[DFS_VOLUME_ID_LEN + sizeof writer_id];
    memcpy(context, identity->id, DFS_VOLUME_ID_LEN);
    dfs_store64(context + DFS_VOLUME_ID_LEN, writer_id);
    int err = dfs_derive(&keys->page, DFS_KEY_LEN, &identity->master, "dynafs page", context, sizeof context);
    return err ? err
               : dfs_derive(&keys->root, DFS_KEY_LEN, &identity->master, "dynafs root", context,
                            sizeof context);
}

int dfs_head_key_derive(struct dfs_key *key, const struct dfs_identity *identity)
{
    return dfs_derive(key, DFS_KEY_LEN, &identity->master, "dynafs head", identity->id, DFS_VOLUME_ID_LEN);
}

int dfs_box_seal(uint8_t *box, const uint8_t *plain, size_t len, const struct dfs_key *key, const void *ad,
                 size_t ad_len)
{
    struct dfs_aead_params params = {.key = key, .ad = ad, .ad_len = ad_len};
    int err = dfs_random(&params.nonce, DFS_NONCE_LEN);
    if (err)
        return err;
    memcpy(box, params.nonce.bytes, DFS_NONCE_LEN);
    return dfs_aead_seal(box + DFS_NONCE_LEN, box + DFS_NONCE_LEN + len, plain, len, &params);
}

int dfs_box_open(uint8_t *plain, size_t len, const uint8_t *box, const struct dfs_key *key, const void *ad,
                 size_t ad_len)
{
    struct dfs_aead_params params = {.key = key, .ad = ad, .ad_len = ad_len};
    memcpy(params.nonce.bytes, box, DFS_NONCE_LEN);
    return dfs_aead_open(plain, box + DFS_NONCE_LEN, len, box + DFS_NONCE_LEN + len, &params);
}
