#include "fs/pages/twins.h"

#include <openssl/crypto.h>

#include "crypto/aead.h"

void dfs_twins_init(struct dfs_twins *twins, struct dfs_handles *handles, const struct dfs_identity *identity)
{
    *twins = (struct dfs_twins){.handles = handles, .identity = identity};
    pthread_mutex_init(&twins->lock, NULL);
}

void dfs_twins_destroy(struct dfs_twins *twins)
{
    pthread_mutex_destroy(&twins->lock);
    OPENSSL_cleanse(twins->cached, sizeof twins->cached);
}

int dfs_twins_keys(struct dfs_writer_keys *keys, struct dfs_twins *twins, uint64_t writer_id)
{
    struct dfs_cached_writer *cached = &twins->cached[writer_id % DFS_CACHED_WRITERS];
    pthread_mutex_lock(&twins->lock);
    int err = 0;
    if (!writer_id || cached->writer_id != writer_id) {
        err = dfs_writer_keys_derive(&cached->keys, twins->identity, writer_id);
        cached->writer_id = err ? 0 : writer_id;
    }
    *keys = cached->keys;
    pthread_mutex_unlock(&twins->lock);
    return err;
}

ssize_t dfs_twins_read_blocks(void *blocks, size_t count, struct dfs_twins *twins, struct dfs_block_addr addr,
                              enum dfs_segment_kind twin)
{
    struct dfs_segment_file file = {addr.segment, twin};
    ssize_t got = dfs_handles_read(twins->handles, blocks, count * DFS_PAGE_SIZE, file,
                                   (uint64_t)addr.block * DFS_PAGE_SIZE);
    return got >= 0 ? got / DFS_PAGE_SIZE : dfs_is_loss((int)got) ? 0 : got;
}

static int read_block(uint8_t block[DFS_PAGE_SIZE], struct dfs_writer_keys *keys, struct dfs_twins *twins,
                      struct dfs_block_addr addr, enum dfs_segment_kind twin)
{
    ssize_t got = dfs_twins_read_blocks(block, 1, twins, addr, twin);
    return got < 0 ? (int)got : got ? dfs_twins_keys(keys, twins, addr.segment.mount) : -EBADMSG;
}

int dfs_twins_read_copy(uint8_t page[DFS_PAGE_SIZE], struct dfs_twins *twins, const struct dfs_ref *ref,
                        enum dfs_segment_kind twin)
{
    struct dfs_writer_keys keys;
    int err = read_block(page, &keys, twins, ref->addr, twin);
    if (!err)
        err = dfs_aead_open(page, page, DFS_PAGE_SIZE, ref->tag,
                            &(struct dfs_aead_params){.key = &keys.page, .nonce = ref->nonce});
    OPENSSL_cleanse(&keys, sizeof keys);
    return err;
}

int dfs_twins_read_root_copy(struct dfs_root *root, struct dfs_twins *twins, struct dfs_block_addr addr,
                             enum dfs_segment_kind twin)
{
    struct dfs_writer_keys keys;
    uint8_t block[DFS_PAGE_SIZE];
    int err = read_block(block, &keys, twins, addr, twin);
    if (!err)
        err = dfs_root_open(root, block, addr, &keys);
    OPENSSL_cleanse(&keys, sizeof keys);
    return err;
}

/* Chooses which of the two twins' errors to return. A block is lost only if both twins say so, so an error
 * that may pass is preferred. */
static int less_certain(int first, int second)
{
    return dfs_is_loss(first) ? second : first;
}

int dfs_twins_read_page(uint8_t page[DFS_PAGE_SIZE], struct dfs_twins *twins, const struct dfs_ref *ref)
{
    int first = dfs_twins_read_copy(page, twins, ref, DFS_TWIN_A);
    if (!first)
        return 0;
    int second = dfs_twins_read_copy(page, twins, ref, DFS_TWIN_B);
    if (second)
        return less_certain(first, second);
    if (dfs_is_loss(first) && twins->on_damage)
        twins->on_damage(twins->context, ref->addr.segment);
    return 0;
}

int dfs_twins_read_root(struct dfs_root *root, struct dfs_twins *twins, struct dfs_block_addr addr)
{
    int first = dfs_twins_read_root_copy(root, twins, addr, DFS_TWIN_A);
    int second = first ? dfs_twins_read_root_copy(root, twins, addr, DFS_TWIN_B) : 0;
    return second ? less_certain(first, second) : 0;
}

int dfs_twins_read_blob(struct dfs_array *bytes, struct dfs_twins *twins, const struct dfs_root *root)
{
    int err = 0;
    for (size_t off = 0; !err && off < root->blob_len; off += DFS_PAGE_SIZE) {
        uint8_t page[DFS_PAGE_SIZE];
        err = dfs_twins_read_page(page, twins, &root->blob[off / DFS_PAGE_SIZE]);
        if (!err)
            err = dfs_array_append(bytes, page, dfs_min(sizeof page, root->blob_len - off), 1);
    }
    return err;
}
