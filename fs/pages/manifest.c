#include "fs/pages/manifest.h"

#include <errno.h>
#include <stdlib.h>

enum {
    ROW_LEN = DFS_ADDR_LEN, /* Laid out as a block address, with the flags in place of the block. */
    ROW_DATA = 1,
    ROW_FINISHED = 2,
    MAX_ROWS = 1 << 22, /* 128 TiB of full segments. A larger volume does without. */
    BARE_LEN = DFS_HEAD_BOX_LEN + DFS_TRAILER_LEN,

    /* Version 0.1.0 takes every row for a file that must be there, but looks at only two bits of its flags.
     * So the line of descent travels in the last three bytes of rows that repeat the last meta segment's. */
    ROW_DESCENT = 4,
    PIECE_LEN = 3,
    PIECE_OFF = ROW_LEN - PIECE_LEN,
    ENTRY_LEN = 15, /* A number of eight bytes, and a generation of seven. */
    ENTRY_ROWS = ENTRY_LEN / PIECE_LEN,
};

const char *const dfs_head_paths[DFS_HEAD_COPIES] = {"head", "head.bak"};

void dfs_manifest_free(struct dfs_manifest *manifest)
{
    free(manifest->rows.items);
    free(manifest->ancestors.items);
    *manifest = (struct dfs_manifest){0};
}

const struct dfs_manifest_row *dfs_manifest_tip(const struct dfs_manifest *manifest)
{
    const struct dfs_manifest_row *rows = manifest->rows.items, *tip = NULL;
    for (size_t i = 0; i < manifest->rows.count; i++) {
        if (!rows[i].data && (!tip || rows[i].id.seq > tip->id.seq))
            tip = &rows[i];
    }
    return tip;
}

/* `piece` is NULL, or the part of the line of descent that the row carries. */
static int append_row(struct dfs_array *head, const struct dfs_manifest_row *row, const uint8_t *piece)
{
    uint32_t flags = row->data * ROW_DATA | row->finished * ROW_FINISHED | (piece ? ROW_DESCENT : 0);
    uint8_t bytes[ROW_LEN];
    dfs_addr_encode(bytes, (struct dfs_block_addr){row->id, flags});
    if (piece)
        memcpy(bytes + PIECE_OFF, piece, PIECE_LEN);
    return dfs_array_append(head, bytes, sizeof bytes, 1);
}

static int append_entry(struct dfs_array *head, const struct dfs_manifest_row *tip, uint64_t number,
                        uint64_t generation)
{
    uint8_t entry[2 * sizeof(uint64_t)];
    dfs_store64(entry, number);
    dfs_store64(entry + sizeof(uint64_t), generation);
    int err = 0;
    for (size_t off = 0; !err && off < ENTRY_LEN; off += PIECE_LEN)
        err = append_row(head, tip, entry + off);
    return err;
}

static int append_rows(struct dfs_array *head, const struct dfs_manifest *manifest)
{
    int err = 0;
    for (size_t i = 0; !err && i < manifest->rows.count; i++)
        err = append_row(head, (struct dfs_manifest_row *)manifest->rows.items + i, NULL);
    const struct dfs_manifest_row *tip = dfs_manifest_tip(manifest);
    if (err || !tip || !manifest->generation)
        return err;
    err = append_entry(head, tip, manifest->contents_generation, manifest->generation);
    const struct dfs_ancestor *ancestors = manifest->ancestors.items;
    for (size_t i = 0; !err && i < manifest->ancestors.count; i++)
        err = append_entry(head, tip, ancestors[i].id, ancestors[i].last_generation);
    return err;
}

int dfs_manifest_append(struct dfs_array *head, const struct dfs_manifest *manifest)
{
    bool fits = manifest && manifest->rows.count + (manifest->ancestors.count + 1) * ENTRY_ROWS <= MAX_ROWS;
    int err = fits ? append_rows(head, manifest) : 0;
    uint8_t trailer[DFS_TRAILER_LEN];
    if (!err)
        err = dfs_checksum_bytes(trailer, head->items, head->count);
    return err ? err : dfs_array_append(head, trailer, sizeof trailer, 1);
}

static int compare_rows(const void *a, const void *b)
{
    const struct dfs_manifest_row *left = a, *right = b;
    return dfs_segment_file_compare(
        &(struct dfs_segment_file){left->id, left->data ? DFS_DATA : DFS_TWIN_A},
        &(struct dfs_segment_file){right->id, right->data ? DFS_DATA : DFS_TWIN_A});
}

static void sort_rows(struct dfs_array *array)
{
    dfs_array_sort(array, sizeof(struct dfs_manifest_row), compare_rows);
    struct dfs_manifest_row *rows = array->items;
    size_t kept = 0;
    for (size_t i = 0; i < array->count; i++) {
        if (kept && compare_rows(&rows[kept - 1], &rows[i]) == 0)
            rows[kept - 1].finished |= rows[i].finished;
        else
            rows[kept++] = rows[i];
    }
    array->count = kept;
}

static int parse_descent(struct dfs_manifest *manifest, const uint8_t *bytes, size_t len)
{
    int err = len % ENTRY_LEN ? -EBADMSG : 0;
    for (size_t off = 0; !err && off < len; off += ENTRY_LEN) {
        uint8_t entry[2 * sizeof(uint64_t)] = {0};
        memcpy(entry, bytes + off, ENTRY_LEN);
        uint64_t number = dfs_load64(entry), generation = dfs_load64(entry + sizeof(uint64_t));
        if (off) {
            err = dfs_array_push(&manifest->ancestors, (&(struct dfs_ancestor){number, generation}));
        } else {
            manifest->contents_generation = number;
            manifest->generation = generation;
            err = generation && dfs_manifest_tip(manifest) ? 0 : -EBADMSG;
        }
    }
    return err;
}

static bool is_head_len(uint64_t len)
{
    return len >= BARE_LEN && (len - BARE_LEN) % ROW_LEN == 0 && (len - BARE_LEN) / ROW_LEN <= MAX_ROWS;
}

int dfs_manifest_parse(struct dfs_manifest *manifest, const uint8_t *head, size_t len)
{
    if (!is_head_len(len))
        return -EBADMSG;
    len -= DFS_TRAILER_LEN;
    uint8_t trailer[DFS_TRAILER_LEN];
    int err = dfs_checksum_bytes(trailer, head, len);
    if (!err && memcmp(trailer, head + len, sizeof trailer) != 0)
        err = -EBADMSG;
    struct dfs_array descent = {0};
    for (size_t off = DFS_HEAD_BOX_LEN; !err && off < len; off += ROW_LEN) {
        struct dfs_block_addr addr = dfs_addr_decode(head + off);
        struct dfs_manifest_row row = {addr.segment, addr.block & ROW_DATA, addr.block & ROW_FINISHED};
        if (addr.block & ROW_DESCENT)
            err = dfs_array_append(&descent, head + off + PIECE_OFF, PIECE_LEN, 1);
        else
            err = row.id.seq && row.id.seq <= INT64_MAX ? dfs_array_push(&manifest->rows, &row) : -EBADMSG;
    }
    sort_rows(&manifest->rows);
    if (!err)
        err = parse_descent(manifest, descent.items, descent.count);
    free(descent.items);
    return err;
}

static int load_handle(struct dfs_array *head, struct dfs_storage *storage, struct dfs_handle *file)
{
    uint64_t len;
    int err = storage->ops->size(storage, file, &len);
    if (err || !is_head_len(len))
        return err ? err : -EBADMSG;
    if (!(head->items = malloc(len)))
        return -ENOMEM;
    head->count = head->capacity = len;
    ssize_t got = storage->ops->read(storage, file, head->items, len, 0);
    return got < 0 ? (int)got : (uint64_t)got < len ? -EBADMSG : 0;
}

int dfs_manifest_load(struct dfs_array *head, struct dfs_storage *storage, const char *path)
{
    struct dfs_handle *file;
    int err = storage->ops->open(storage, &file, path);
    if (err)
        return err;
    err = load_handle(head, storage, file);
    storage->ops->close(storage, file);
    return err;
}

int dfs_manifest_read(struct dfs_array *rows, struct dfs_storage *storage, unsigned copy)
{
    struct dfs_array head = {0};
    struct dfs_manifest manifest = {0};
    int err = dfs_manifest_load(&head, storage, dfs_head_paths[copy]);
    if (!err && !(err = dfs_manifest_parse(&manifest, head.items, head.count))) {
        *rows = manifest.rows;
        manifest.rows = (struct dfs_array){0};
    }
    dfs_manifest_free(&manifest);
    free(head.items);
    return err;
}

const struct dfs_manifest_row *dfs_manifest_find(const struct dfs_array *rows, struct dfs_segment_id id,
                                                 bool data)
{
    struct dfs_manifest_row key = {.id = id, .data = data};
    return rows->count ? bsearch(&key, rows->items, rows->count, sizeof key, compare_rows) : NULL;
}
