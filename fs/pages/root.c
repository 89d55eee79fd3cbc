#include "fs/pages/root.h"

#include <assert.h>
#include <errno.h>
#include <openssl/sha.h>

#include "fs/pages/catalog.h"
#include "fs/pages/patch.h"

enum {
    GENERATION_OFF = 0,
    PARENT_OFF = 8,
    FEATURES_OFF = PARENT_OFF + DFS_HASH_LEN,
    FLAGS_OFF = FEATURES_OFF + 4 * DFS_FEATURE_CLASSES,
    PAGE_COUNT_OFF = FLAGS_OFF + 4,
    OWN_BLOCKS_OFF = PAGE_COUNT_OFF + 4,
    RECORDS_OFF = OWN_BLOCKS_OFF + 4,

    RECORD_HEAD_LEN = 8, /* Its type, then the length of its body. */
    /* The fields, the discount, the stamp but for its host, and two more records of which one is a blob. */
    COMMON_LEN = RECORDS_OFF + 4 * RECORD_HEAD_LEN + 8 + 8 + 4,
    PACKED_HEAD_LEN = RECORD_HEAD_LEN + 4,
    CATALOG_PART_LEN = 4 + DFS_PAIR_LEN,
    CATALOG_LEN = DFS_CATALOG_PARTS * CATALOG_PART_LEN,
};

enum record_type {
    RECORD_END,
    RECORD_MAP,
    RECORD_SEGMENTS,
    RECORD_CHANGES,
    RECORD_NOTE,
    RECORD_PACKED,
    RECORD_STAMP,
    RECORD_DISCOUNT,
    RECORD_CATALOG,
};

static_assert(COMMON_LEN + DFS_MAX_HOST_LEN + (1 + DFS_MAX_BLOB_PAGES) * DFS_REF_LEN <= DFS_ROOT_PLAIN_LEN,
              "a checkpoint fits");
static_assert(COMMON_LEN + DFS_MAX_HOST_LEN + (1 + DFS_MAX_BLOB_PAGES_BESIDE_CATALOG) * DFS_REF_LEN +
                      RECORD_HEAD_LEN + CATALOG_LEN <=
                  DFS_ROOT_PLAIN_LEN,
              "a checkpoint with a catalog fits");
static_assert(COMMON_LEN + DFS_MAX_HOST_LEN + PACKED_HEAD_LEN + DFS_MAX_CHANGES * DFS_CHANGE_LEN +
                      DFS_MAX_NOTE_PAGES * DFS_REF_LEN <=
                  DFS_ROOT_PLAIN_LEN,
              "changes and a note fit");

static const struct dfs_feature *const patches_feature = &dfs_known_features[DFS_FEATURE_PATCHES];
static const struct dfs_feature *const snapshots_feature = &dfs_known_features[DFS_FEATURE_SNAPSHOTS];

size_t dfs_root_room(const struct dfs_root *root, size_t change_count, size_t blob_pages)
{
    size_t used = COMMON_LEN + strlen(root->stamp.host) + change_count * DFS_CHANGE_LEN +
                  blob_pages * DFS_REF_LEN + PACKED_HEAD_LEN + root->patches_len + root->note_end_len;
    return DFS_ROOT_PLAIN_LEN - dfs_min(used, DFS_ROOT_PLAIN_LEN);
}

/* Returns where the body goes, and moves `*end` past it. */
static uint8_t *add_record(uint8_t **end, enum record_type type, size_t len)
{
    uint8_t *body = *end + RECORD_HEAD_LEN;
    dfs_store32(*end, type);
    dfs_store32(*end + 4, len);
    *end = body + len;
    return body;
}

static void encode_records(uint8_t *end, const struct dfs_root *root)
{
    uint8_t *body;
    if (root->checkpoint) {
        dfs_ref_encode(add_record(&end, RECORD_MAP, DFS_REF_LEN), &root->top);
    } else {
        body = add_record(&end, RECORD_CHANGES, root->change_count * DFS_CHANGE_LEN);
        for (size_t i = 0; i < root->change_count; i++, body += DFS_CHANGE_LEN) {
            dfs_store32(body, root->changes[i].page_no);
            dfs_ref_encode(body + 4, &root->changes[i].ref);
        }
    }
    if (root->has_blob) {
        size_t count = dfs_div_up(root->blob_len, DFS_PAGE_SIZE);
        body = add_record(&end, root->checkpoint ? RECORD_SEGMENTS : RECORD_NOTE, 4 + count * DFS_REF_LEN);
        dfs_store32(body, root->blob_len);
        for (size_t i = 0; i < count; i++)
            dfs_ref_encode(body + 4 + i * DFS_REF_LEN, &root->blob[i]);
    }
    size_t packed_len = root->patches_len + root->note_end_len, host_len = strlen(root->stamp.host);
    if (packed_len) {
        body = add_record(&end, RECORD_PACKED, 4 + packed_len);
        dfs_store32(body, root->patches_len);
        memcpy(body + 4, root->packed, packed_len);
    }
    if (root->stamp.time || host_len) {
        body = add_record(&end, RECORD_STAMP, 8 + host_len);
        dfs_store64(body, root->stamp.time);
        memcpy(body + 8, root->stamp.host, host_len);
    }
    if (root->discount)
        dfs_store64(add_record(&end, RECORD_DISCOUNT, 8), root->discount);
    body = dfs_root_has_catalog(root) ? add_record(&end, RECORD_CATALOG, CATALOG_LEN) : NULL;
    for (unsigned part = 0; body && part < DFS_CATALOG_PARTS; part++, body += CATALOG_PART_LEN) {
        dfs_store32(body, root->catalog.parts[part].rows);
        dfs_pair_encode(body + 4, &root->catalog.parts[part].top);
    }
}

static void encode(uint8_t plain[DFS_ROOT_PLAIN_LEN], const struct dfs_root *root)
{
    memset(plain, 0, DFS_ROOT_PLAIN_LEN);
    dfs_store64(plain + GENERATION_OFF, root->generation);
    memcpy(plain + PARENT_OFF, root->parent.bytes, DFS_HASH_LEN);
    struct dfs_features features = root->features;
    dfs_features_set(&features, patches_feature, root->patches_len || root->note_end_len);
    for (unsigned i = 0; i < DFS_FEATURE_CLASSES; i++)
        dfs_store32(plain + FEATURES_OFF + 4 * i, features.bits[i]);
    dfs_store32(plain + FLAGS_OFF, root->flags);
    dfs_store32(plain + PAGE_COUNT_OFF, root->page_count);
    dfs_store32(plain + OWN_BLOCKS_OFF, root->own_blocks);
    encode_records(plain + RECORDS_OFF, root);
}

static bool decode_changes(struct dfs_root *root, const uint8_t *body, size_t len)
{
    if (len % DFS_CHANGE_LEN || len / DFS_CHANGE_LEN > DFS_MAX_CHANGES)
        return false;
    root->change_count = len / DFS_CHANGE_LEN;
    for (size_t i = 0; i < root->change_count; i++, body += DFS_CHANGE_LEN) {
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

static bool decode_packed(struct dfs_root *root, const uint8_t *body, size_t len)
{
    if (!dfs_features_has(&root->features, patches_feature) || len < 4 || dfs_load32(body) > len - 4)
        return false;
    root->patches_len = dfs_load32(body);
    root->note_end_len = len - 4 - root->patches_len;
    memcpy(root->packed, body + 4, len - 4);
    size_t at = 0;
    for (struct dfs_patch patch; dfs_patches_next(&patch, &at, root->packed, root->patches_len);) {
        if (patch.page_no >= root->page_count)
            return false;
    }
    return at == root->patches_len;
}

static bool decode_stamp(struct dfs_root *root, const uint8_t *body, size_t len)
{
    if (len < 8 || len > 8 + DFS_MAX_HOST_LEN)
        return false;
    root->stamp = (struct dfs_stamp){.time = (int64_t)dfs_load64(body)};
    memcpy(root->stamp.host, body + 8, len - 8);
    return true;
}

static bool decode_catalog(struct dfs_root *root, const uint8_t *body, size_t len)
{
    for (unsigned part = 0; len == CATALOG_LEN && part < DFS_CATALOG_PARTS;
         part++, body += CATALOG_PART_LEN) {
        root->catalog.parts[part].rows = dfs_load32(body);
        root->catalog.parts[part].top = dfs_pair_decode(body + 4);
    }
    return len == CATALOG_LEN && dfs_root_has_catalog(root) &&
           root->catalog.parts[DFS_CATALOG_ENTRIES].rows <= DFS_MAX_SNAPSHOTS &&
           root->catalog.parts[DFS_CATALOG_RUNS].rows <= DFS_MAX_CATALOG_ROWS;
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
    case RECORD_PACKED:
        return dfs_root_has_note(root) && decode_packed(root, body, len);
    case RECORD_STAMP:
        return decode_stamp(root, body, len);
    case RECORD_DISCOUNT:
        return len == 8 && (root->discount = dfs_load64(body)) < root->generation;
    case RECORD_CATALOG:
        return root->checkpoint && decode_catalog(root, body, len);
    default:
        return true; /* A record that must be understood comes with a feature bit. */
    }
}

int dfs_root_decode(struct dfs_root *root, const uint8_t plain[DFS_ROOT_PLAIN_LEN])
{
    *root = (struct dfs_root){
        .generation = dfs_load64(plain + GENERATION_OFF),
        .flags = dfs_load32(plain + FLAGS_OFF),
        .page_count = dfs_load32(plain + PAGE_COUNT_OFF),
        .own_blocks = dfs_load32(plain + OWN_BLOCKS_OFF),
    };
    memcpy(root->parent.bytes, plain + PARENT_OFF, DFS_HASH_LEN);
    for (unsigned i = 0; i < DFS_FEATURE_CLASSES; i++)
        root->features.bits[i] = dfs_load32(plain + FEATURES_OFF + 4 * i);
    if (dfs_features_unknown(&root->features, DFS_INCOMPATIBLE))
        return 0; /* We cannot judge its records. The caller refuses it, and names the feature. */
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
    if (root->checkpoint &&
        dfs_root_has_catalog(root) != dfs_features_has(&root->features, snapshots_feature))
        return -EPROTO;
    bool small_commit = root->change_count || root->patches_len || root->note_end_len;
    return root->checkpoint && (!root->has_blob || small_commit) ? -EPROTO : 0;
}

int dfs_root_seal(uint8_t block[DFS_PAGE_SIZE], struct dfs_root *root, const struct dfs_writer_keys *keys)
{
    uint8_t plain[DFS_ROOT_PLAIN_LEN], ad[DFS_ADDR_LEN];
    encode(plain, root);
    dfs_addr_encode(ad, root->addr);
    int err = dfs_box_seal(block, plain, sizeof plain, &keys->root, ad, sizeof ad);
    return err ? err : SHA256(block, DFS_PAGE_SIZE, root->hash.bytes) ? 0 : -EIO;
}

int dfs_root_open(struct dfs_root *root, const uint8_t block[DFS_PAGE_SIZE], struct dfs_block_addr addr,
                  const struct dfs_writer_keys *keys)
{
    uint8_t plain[DFS_ROOT_PLAIN_LEN], ad[DFS_ADDR_LEN];
    dfs_addr_encode(ad, addr);
    int err = dfs_box_open(plain, sizeof plain, block, &keys->root, ad, sizeof ad);
    if (!err)
        err = dfs_root_decode(root, plain);
    if (err)
        return err;
    root->addr = addr;
    return SHA256(block, DFS_PAGE_SIZE, root->hash.bytes) ? 0 : -EIO;
}
