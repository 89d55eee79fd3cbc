#include "fs/pages/manifest.h"

#include <errno.h>
#include <stdlib.h>

enum {
    ROW_LEN = DFS_ADDR_LEN, /* Laid out as a block address, with the flags in place of the block. */
    ROW_DATA = 1,
    ROW_FINISHED = 2,
    MAX_ROWS = 1 << 22, /* 128 TiB of full segments. A larger volume does without. */
};

const char *const dfs_head_paths[DFS_HEAD_COPIES] = {"head", "head.bak"};

static int make_trailer(uint8_t trailer[DFS_TRAILER_LEN], const uint8_t *bytes, size_t len)
{
    struct dfs_checksum *checksum = dfs_checksum_new((struct dfs_segment_id){0});
    if (!checksum)
        return -ENOMEM;
    dfs_checksum_add(checksum, bytes, len);
    dfs_checksum_trailer(trailer, checksum);
    dfs_checksum_free(checksum);
    return 0;
}

int dfs_manifest_append(struct dfs_array *head, const struct dfs_array *rows)
{
    int err = 0;
    for (size_t i = 0; !err && rows && rows->count <= MAX_ROWS && i < rows->count; i++) {
        const struct dfs_manifest_row *row = (struct dfs_manifest_row *)rows->items + i;
        uint8_t bytes[ROW_LEN];
        dfs_addr_encode(
            bytes, (struct dfs_block_addr){row->id, row->data * ROW_DATA | row->finished * ROW_FINISHED});
        err = dfs_array_append(head, bytes, sizeof bytes, 1);
    }
    uint8_t trailer[DFS_TRAILER_LEN];
    if (!err)
        err = make_trailer(trailer, head->items, head->count);
    return err ? err : dfs_array_append(head, trailer, sizeof trailer, 1);
}

static int compare_rows(const void *a, const void *b)
{
    const struct dfs_manifest_row *left = a, *right = b;
    return dfs_segment_file_compare(
        &(struct dfs_segment_file){left->id, left->data ? DFS_DATA : DFS_TWIN_A},
        &(struct dfs_segment_file){right->id, right->data ? DFS_DATA : DFS_TWIN_A});
}

/* `len` leaves out the trailer. */
static int parse(struct dfs_array *rows, const uint8_t *head, size_t len)
{
    uint8_t trailer[DFS_TRAILER_LEN];
    int err = make_trailer(trailer, head, len);
    if (!err && memcmp(trailer, head + len, sizeof trailer) != 0)
        err = -EBADMSG;
    for (size_t off = DFS_HEAD_BOX_LEN; !err && off < len; off += ROW_LEN) {
        struct dfs_block_addr row = dfs_addr_decode(head + off);
        err = dfs_array_push(
            rows, (&(struct dfs_manifest_row){row.segment, row.block & ROW_DATA, row.block & ROW_FINISHED}));
    }
    dfs_array_sort(rows, sizeof(struct dfs_manifest_row), compare_rows);
    return err;
}

static int read_handle(struct dfs_array *rows, struct dfs_storage *storage, struct dfs_handle *file)
{
    enum { BARE_LEN = DFS_HEAD_BOX_LEN + DFS_TRAILER_LEN };
    uint64_t len;
    int err = storage->ops->size(storage, file, &len);
    if (err || len < BARE_LEN || (len - BARE_LEN) % ROW_LEN || (len - BARE_LEN) / ROW_LEN > MAX_ROWS)
        return err ? err : -EBADMSG;
    uint8_t *head = malloc(len);
    ssize_t got = head ? storage->ops->read(storage, file, head, len, 0) : -ENOMEM;
    err = got < 0 ? (int)got : (uint64_t)got < len ? -EBADMSG : parse(rows, head, len - DFS_TRAILER_LEN);
    free(head);
    return err;
}

int dfs_manifest_read(struct dfs_array *rows, struct dfs_storage *storage, unsigned copy)
{
    struct dfs_handle *file;
    int err = storage->ops->open(storage, &file, dfs_head_paths[copy]);
    if (err)
        return err;
    err = read_handle(rows, storage, file);
    storage->ops->close(storage, file);
    return err;
}

const struct dfs_manifest_row *dfs_manifest_find(const struct dfs_array *rows, struct dfs_segment_id id,
                                                 bool data)
{
    struct dfs_manifest_row key = {.id = id, .data = data};
    return rows->count ? bsearch(&key, rows->items, rows->count, sizeof key, compare_rows) : NULL;
}
