#include "fs/pages/root.h"

#include <assert.h>
#include <errno.h>
#include <openssl/sha.h>

enum {
    GENERATION_OFF = 0,
    PARENT_OFF = 8,
    COMPATIBLE_OFF = PARENT_OFF + DFS_HASH_LEN,
    READ_ONLY_OFF = COMPATIBLE_OFF + 4,
    INCOMPATIBLE_OFF = READ_ONLY_OFF + 4,
    FLAGS_OFF = INCOMPATIBLE_OFF + 4,
    PAGE_COUNT_OFF = FLAGS_OFF + 4,
    OWN_BLOCKS_OFF = PAGE_COUNT_OFF + 4,
    RECORDS_OFF = OWN_BLOCKS_OFF + 4,

    RECORD_HEAD_LEN = 8, /* Its type, then the length of its body. */
    CHANGE_LEN = 4 + DFS_REF_LEN,
    BOTH_RECORDS_OFF = RECORDS_OFF + 2 * RECORD_HEAD_LEN + 4,
};

enum record_type { RECORD_END, RECORD_MAP, RECORD_SEGMENTS, RECORD_CHANGES, RECORD_NOTE };

static_assert(BOTH_RECORDS_OFF + (1 + DFS_MAX_BLOB_PAGES) * DFS_REF_LEN <= DFS_ROOT_PLAIN_LEN,
              "a checkpoint fits");
static_assert(BOTH_RECORDS_OFF + DFS_MAX_CHANGES * CHANGE_LEN + DFS_MAX_NOTE_PAGES * DFS_REF_LEN <=
                  DFS_ROOT_PLAIN_LEN,
              "changes and a note fit");

static uint8_t *begin_record(uint8_t *out, enum record_type type, size_t len)
{
    dfs_store32(out, type);
    dfs_store32(out + 4, len);
    return out + RECORD_HEAD_LEN;
}

static void encode(uint8_t plain[DFS_ROOT_PLAIN_LEN], const struct dfs_root *root)
{
    memset(plain, 0, DFS_ROOT_PLAIN_LEN);
    dfs_store64(plain + GENERATION_OFF, root->generation);
    memcpy(plain + PARENT_OFF, root->parent.bytes, DFS_HASH_LEN);
    dfs_store32(plain + COMPATIBLE_OFF, root->compatible);
    dfs_store32(plain + READ_ONLY_OFF, root->read_only);
    dfs_store32(plain + INCOMPATIBLE_OFF, root->incompatible);
    dfs_store32(plain + FLAGS_OFF, root->flags);
    dfs_store32(plain + PAGE_COUNT_OFF, root->page_count);
    dfs_store32(plain + OWN_BLOCKS_OFF, root->own_blocks);

    uint8_t *out = plain + RECORDS_OFF;
    if (root->checkpoint) {
        out = begin_record(out, RECORD_MAP, DFS_REF_LEN);
        dfs_ref_encode(out, &root->top);
        out += DFS_REF_LEN;
    } else {
        out = begin_record(out, RECORD_CHANGES, root->change_count * CHANGE_LEN);
        for (size_t i = 0; i < root->change_count; i++, out += CHANGE_LEN) {
            dfs_store32(out, root->changes[i].page_no);
            dfs_ref_encode(out + 4, &root->changes[i].ref);
        }
    }
    if (root->has_blob) {
        size_t count = dfs_div_up(root->blob_len, DFS_PAGE_SIZE);
        out = begin_record(out, root->checkpoint ? RECORD_SEGMENTS : RECORD_NOTE, 4 + count * DFS_REF_LEN);
        dfs_store32(out, root->blob_len);
        for (size_t i = 0; i < count; i++)
            dfs_ref_encode(out + 4 + i * DFS_REF_LEN, &root->blob[i]);
    }
}

static bool decode_changes(struct dfs_root *root, const uint8_t *body, size_t len)
{
    if (len % CHANGE_LEN || len / CHANGE_LEN > DFS_MAX_CHANGES)
        return false;
    root->change_count = len / CHANGE_LEN;
    for (size_t i = 0; i < root->change_count; i++, body += CHANGE_LEN) {
        root->changes[i] = (struct dfs_change){dfs_load32(body), dfs_ref_decode(body + 4)};
        if (root->changes[i].page_no >= root->page_count)
            return false;
    }
    return true;
}

static bool decode_blob(struct dfs_root *root, const uint8_t *body, size_t len)
{
    if (len < 4)
        return false;
    root->has_blob = true;
    root->blob_len = dfs_load32(body);
    size_t count = dfs_div_up(root->blob_len, DFS_PAGE_SIZE);
    if (count > DFS_MAX_BLOB_PAGES || len != 4 + count * DFS_REF_LEN)
        return false;
    for (size_t i = 0; i < count; i++)
        root->blob[i] = dfs_ref_decode(body + 4 + i * DFS_REF_LEN);
    return true;
}

static bool decode_record(struct dfs_root *root, uint32_t type, const uint8_t *body, size_t len)
{
    switch (type) {
    case RECORD_MAP:
        root->checkpoint = len == DFS_REF_LEN;
        if (root->checkpoint)
            root->top = dfs_ref_decode(body);
        return root->checkpoint;
    case RECORD_CHANGES:
        return decode_changes(root, body, len);
    case RECORD_SEGMENTS:
    case RECORD_NOTE:
        return root->checkpoint == (type == RECORD_SEGMENTS) && decode_blob(root, body, len);
    default:
        return true; /* A record that must be understood comes with a feature bit. */
    }
}

int dfs_root_decode(struct dfs_root *root, const uint8_t plain[DFS_ROOT_PLAIN_LEN])
{
    *root = (struct dfs_root){
        .generation = dfs_load64(plain + GENERATION_OFF),
        .compatible = dfs_load32(plain + COMPATIBLE_OFF),
        .read_only = dfs_load32(plain + READ_ONLY_OFF),
        .incompatible = dfs_load32(plain + INCOMPATIBLE_OFF),
        .flags = dfs_load32(plain + FLAGS_OFF),
        .page_count = dfs_load32(plain + PAGE_COUNT_OFF),
        .own_blocks = dfs_load32(plain + OWN_BLOCKS_OFF),
    };
    memcpy(root->parent.bytes, plain + PARENT_OFF, DFS_HASH_LEN);
    if (root->incompatible)
        return 0; /* Its records are not ours to judge. Whoever mounts it refuses by name. */
    if (root->flags & ~(uint32_t)(DFS_ROOT_OPENING | DFS_ROOT_CLOSING))
        return -EPROTO;

    for (size_t off = RECORDS_OFF; off + RECORD_HEAD_LEN <= DFS_ROOT_PLAIN_LEN;) {
        uint32_t type = dfs_load32(plain + off), len = dfs_load32(plain + off + 4);
        if (type == RECORD_END)
            break;
        off += RECORD_HEAD_LEN;
        if (len > DFS_ROOT_PLAIN_LEN - off || !decode_record(root, type, plain + off, len))
            return -EPROTO;
        off += len;
    }
    return root->checkpoint && (!root->has_blob || root->change_count) ? -EPROTO : 0;
}

int dfs_root_seal(uint8_t block[DFS_PAGE_SIZE], struct dfs_root *root, const struct dfs_mount_keys *keys)
{
    uint8_t plain[DFS_ROOT_PLAIN_LEN], ad[DFS_SPOT_LEN];
    encode(plain, root);
    dfs_spot_encode(ad, root->spot);
    int err = dfs_box_seal(block, plain, sizeof plain, &keys->root, ad, sizeof ad);
    return err ? err : SHA256(block, DFS_PAGE_SIZE, root->hash.bytes) ? 0 : -EIO;
}

int dfs_root_open(struct dfs_root *root, const uint8_t block[DFS_PAGE_SIZE], struct dfs_spot spot,
                  const struct dfs_mount_keys *keys)
{
    uint8_t plain[DFS_ROOT_PLAIN_LEN], ad[DFS_SPOT_LEN];
    dfs_spot_encode(ad, spot);
    int err = dfs_box_open(plain, sizeof plain, block, &keys->root, ad, sizeof ad);
    if (!err)
        err = dfs_root_decode(root, plain);
    if (err)
        return err;
    root->spot = spot;
    return SHA256(block, DFS_PAGE_SIZE, root->hash.bytes) ? 0 : -EIO;
}
