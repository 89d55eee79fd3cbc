#include "fs/pages/twins.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "crypto/aead.h"

enum { ROW_LIVE_OFF = DFS_SPOT_LEN, ROW_FINISHED_OFF = ROW_LIVE_OFF + 4, ROW_LEN = ROW_FINISHED_OFF + 4 };

static void close_files(struct dfs_twins *twins, struct dfs_open_twins *open)
{
    for (unsigned twin = 0; twin < 2; twin++) {
        if (open->files[twin])
            twins->storage->ops->close(twins->storage, open->files[twin]);
    }
    OPENSSL_cleanse(open, sizeof *open);
}

void dfs_twins_clear(struct dfs_twins *twins)
{
    for (unsigned i = 0; i < DFS_OPEN_TWINS; i++)
        close_files(twins, &twins->open[i]);
    dfs_table_clear(&twins->segments, free);
}

struct dfs_meta_segment *dfs_twins_find(const struct dfs_twins *twins, struct dfs_segment_id id)
{
    struct dfs_meta_segment *segment = dfs_table_item(&twins->segments, id.seq);
    return segment && dfs_segment_same(segment->id, id) ? segment : NULL;
}

struct dfs_meta_segment *dfs_twins_add(struct dfs_twins *twins, struct dfs_segment_id id)
{
    struct dfs_meta_segment *segment = dfs_table_item(&twins->segments, id.seq);
    if (segment || !(segment = calloc(1, sizeof *segment)))
        return segment;
    struct dfs_cell *cell = dfs_table_put(&twins->segments, id.seq);
    if (!cell) {
        free(segment);
        return NULL;
    }
    segment->id = id;
    cell->item = segment;
    return segment;
}

int dfs_twins_delete(struct dfs_twins *twins, struct dfs_segment_id id)
{
    close_files(twins, &twins->open[id.seq % DFS_OPEN_TWINS]);
    int err = dfs_storage_remove(twins->storage, dfs_segment_path(id, DFS_TWIN_A).text);
    if (err || (err = dfs_storage_remove(twins->storage, dfs_segment_path(id, DFS_TWIN_B).text)))
        return err;
    struct dfs_cell *cell = dfs_table_find(&twins->segments, id.seq);
    free(cell->item);
    dfs_table_remove(&twins->segments, cell);
    return 0;
}

size_t dfs_twins_table_len(const struct dfs_twins *twins)
{
    return twins->segments.count * ROW_LEN;
}

void dfs_twins_table_encode(uint8_t *out, const struct dfs_twins *twins)
{
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&twins->segments, cell)); out += ROW_LEN) {
        const struct dfs_meta_segment *segment = cell->item;
        dfs_spot_encode(out, (struct dfs_spot){segment->id, segment->blocks});
        dfs_store32(out + ROW_LIVE_OFF, segment->live);
        dfs_store32(out + ROW_FINISHED_OFF, segment->finished);
    }
}

int dfs_twins_table_decode(struct dfs_twins *twins, const uint8_t *in, size_t len)
{
    if (len % ROW_LEN)
        return -EPROTO;
    dfs_table_clear(&twins->segments, free);
    for (size_t off = 0; off < len; off += ROW_LEN) {
        struct dfs_spot end = dfs_spot_decode(in + off);
        uint32_t finished = dfs_load32(in + off + ROW_FINISHED_OFF);
        if (!end.segment.seq || finished > 1)
            return -EPROTO;
        struct dfs_meta_segment *segment = dfs_twins_add(twins, end.segment);
        if (!segment)
            return -ENOMEM;
        segment->blocks = end.block;
        segment->live = dfs_load32(in + off + ROW_LIVE_OFF);
        segment->finished = finished;
    }
    return 0;
}

/* Returns -ENODATA past the end of the file, or if there is none. */
static int read_block(uint8_t block[DFS_PAGE_SIZE], const struct dfs_mount_keys **keys,
                      struct dfs_twins *twins, struct dfs_spot spot, enum dfs_segment_kind twin)
{
    struct dfs_storage *storage = twins->storage;
    struct dfs_open_twins *open = &twins->open[spot.segment.seq % DFS_OPEN_TWINS];
    int err = 0;
    if (!dfs_segment_same(open->id, spot.segment)) {
        close_files(twins, open);
        err = dfs_mount_keys_derive(&open->keys, twins->identity, spot.segment.mount);
        if (!err)
            open->id = spot.segment;
    }
    *keys = &open->keys;
    if (!err && !open->files[twin])
        err = storage->ops->open(storage, &open->files[twin], dfs_segment_path(spot.segment, twin).text);
    if (err)
        return err == -ENOENT ? -ENODATA : err;
    ssize_t got = storage->ops->read(storage, open->files[twin], block, DFS_PAGE_SIZE,
                                     (uint64_t)spot.block * DFS_PAGE_SIZE);
    return got < 0 ? (int)got : got < DFS_PAGE_SIZE ? -ENODATA : 0;
}

int dfs_twins_read_copy(uint8_t page[DFS_PAGE_SIZE], struct dfs_twins *twins, const struct dfs_ref *ref,
                        enum dfs_segment_kind twin)
{
    const struct dfs_mount_keys *keys;
    int err = read_block(page, &keys, twins, ref->spot, twin);
    if (err)
        return err == -ENODATA ? -EBADMSG : err;
    return dfs_aead_open(page, page, DFS_PAGE_SIZE, ref->tag,
                         &(struct dfs_aead_params){.key = &keys->page, .nonce = ref->nonce});
}

/* Of two failures, the one that says least for certain: a block is known to be bad only if both twins agree.
 */
static int worse_of(int a, int b)
{
    return a == -ENODATA || (a == -EBADMSG && b != -ENODATA) ? b : a;
}

static void note_damage(struct dfs_twins *twins, struct dfs_segment_id id)
{
    struct dfs_meta_segment *segment = dfs_twins_find(twins, id);
    if (!segment || segment->damaged)
        return;
    segment->damaged = true;
    if (segment->finished)
        dfs_log(LOG_WARNING, "%s is damaged or missing; reading its twin",
                dfs_segment_path(id, DFS_TWIN_A).text);
}

int dfs_twins_read_page(uint8_t page[DFS_PAGE_SIZE], struct dfs_twins *twins, const struct dfs_ref *ref)
{
    int first = dfs_twins_read_copy(page, twins, ref, DFS_TWIN_A);
    if (!first)
        return 0;
    int second = dfs_twins_read_copy(page, twins, ref, DFS_TWIN_B);
    if (second)
        return worse_of(first, second);
    note_damage(twins, ref->spot.segment);
    return 0;
}

/* Unless it succeeds, `failures` has what each twin gave. */
static int try_root(struct dfs_root *root, int failures[2], struct dfs_twins *twins, struct dfs_spot spot)
{
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++) {
        uint8_t block[DFS_PAGE_SIZE];
        const struct dfs_mount_keys *keys;
        int err = read_block(block, &keys, twins, spot, twin);
        if (!err)
            err = dfs_root_open(root, block, spot, keys);
        if (!err || err == -EPROTO)
            return err;
        failures[twin] = err;
    }
    return worse_of(failures[0], failures[1]);
}

int dfs_twins_read_root(struct dfs_root *root, struct dfs_twins *twins, struct dfs_spot spot)
{
    int failures[2];
    int err = try_root(root, failures, twins, spot);
    return err == -ENODATA ? -EBADMSG : err;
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

/* A block that the disk will not read in one twin might be the newest root, though the other has none there.
 */
struct doubt {
    int errs[2];    /* What each twin gave for such a block, or 0. */
    uint32_t first; /* The first of those blocks. */
};

static void add_doubt(struct doubt *doubt, const int failures[2], uint32_t block)
{
    if (!doubt->errs[0] && !doubt->errs[1])
        doubt->first = block;
    for (unsigned twin = 0; twin < 2; twin++) {
        if (failures[twin] != -EBADMSG && failures[twin] != -ENODATA)
            doubt->errs[twin] = failures[twin];
    }
}

/* No root was missed if the twin that could be read passes its checksum. */
static int settle_doubt(const struct doubt *doubt, struct dfs_twins *twins, struct dfs_segment_id id)
{
    enum dfs_segment_kind unread = doubt->errs[DFS_TWIN_A] ? DFS_TWIN_A : DFS_TWIN_B;
    struct dfs_segment_file other = {id, unread == DFS_TWIN_A ? DFS_TWIN_B : DFS_TWIN_A};
    if (!doubt->errs[unread] || doubt->errs[other.kind])
        return doubt->errs[unread];
    return dfs_segment_verify(twins->storage, &other) ? doubt->errs[unread] : 0;
}

int dfs_twins_scan(struct dfs_twins *twins, struct dfs_spot from,
                   int (*visit)(void *context, const struct dfs_root *root), void *context)
{
    for (struct doubt doubt = {0};; from.block++) {
        struct dfs_root root;
        int failures[2];
        int err = try_root(&root, failures, twins, from);
        if (err && err != -EPROTO) {
            add_doubt(&doubt, failures, from.block);
            if (failures[0] == -EBADMSG || failures[1] == -EBADMSG)
                continue;
            return settle_doubt(&doubt, twins, from.segment);
        }
        if (err || (err = visit(context, &root)))
            return err;
        /* The blocks in doubt were this commit's pages. */
        if (from.block - doubt.first <= root.own_blocks)
            doubt = (struct doubt){0};
    }
}
