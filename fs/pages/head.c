#include "fs/pages/head.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdlib.h>

enum {
    GENERATION_OFF = 0,
    ADDR_OFF = 8,
    HASH_OFF = ADDR_OFF + DFS_ADDR_LEN,
    PLAIN_LEN = HASH_OFF + DFS_HASH_LEN,
};

int dfs_head_read(struct dfs_head *head, struct dfs_storage *storage, const struct dfs_identity *identity,
                  unsigned copy)
{
    uint8_t box[DFS_HEAD_BOX_LEN], plain[PLAIN_LEN];
    ssize_t len = dfs_storage_read_file(storage, box, sizeof box, dfs_head_paths[copy]);
    if (len != DFS_HEAD_BOX_LEN)
        return len < 0 ? (int)len : -EBADMSG;
    struct dfs_key key;
    int err = dfs_head_key_derive(&key, identity);
    if (!err)
        err = dfs_box_open(plain, sizeof plain, box, &key, NULL, 0);
    OPENSSL_cleanse(&key, sizeof key);
    if (err)
        return err;
    head->generation = dfs_load64(plain + GENERATION_OFF);
    head->addr = dfs_addr_decode(plain + ADDR_OFF);
    memcpy(head->hash.bytes, plain + HASH_OFF, DFS_HASH_LEN);
    return 0;
}

int dfs_head_encode(struct dfs_array *file, const struct dfs_identity *identity, const struct dfs_head *head,
                    const struct dfs_manifest *manifest)
{
    uint8_t box[DFS_HEAD_BOX_LEN], plain[PLAIN_LEN];
    dfs_store64(plain + GENERATION_OFF, head->generation);
    dfs_addr_encode(plain + ADDR_OFF, head->addr);
    memcpy(plain + HASH_OFF, head->hash.bytes, DFS_HASH_LEN);
    struct dfs_key key;
    int err = dfs_head_key_derive(&key, identity);
    if (!err)
        err = dfs_box_seal(box, plain, sizeof plain, &key, NULL, 0);
    OPENSSL_cleanse(&key, sizeof key);
    if (!err)
        err = dfs_array_append(file, box, sizeof box, 1);
    return err ? err : dfs_manifest_append(file, manifest);
}

int dfs_head_store(struct dfs_storage *storage, const struct dfs_array *file)
{
    int err = 0;
    for (unsigned copy = 0; !err && copy < DFS_HEAD_COPIES; copy++)
        err = dfs_storage_replace_file(storage, dfs_head_paths[copy], file->items, file->count);
    return err;
}

int dfs_head_write(struct dfs_storage *storage, const struct dfs_identity *identity,
                   const struct dfs_head *head, const struct dfs_manifest *manifest)
{
    struct dfs_array file = {0};
    int err = dfs_head_encode(&file, identity, head, manifest);
    if (!err)
        err = dfs_head_store(storage, &file);
    free(file.items);
    return err;
}
