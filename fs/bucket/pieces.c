#include "fs/bucket/pieces.h"

#include <stdlib.h>

#include "kernels/bytes.h"

/* Pieces below this are sent again as part of larger ones, and only they may go in a record. */
#define SMALL_LEN DFS_MIB
#define MAX_CARRIED_LEN (4 * DFS_MIB)
/* An upload is held in memory, so its length is limited. The limit lets a data segment of the usual size go
 * as one object, including the append that took it past that size. */
#define MAX_PIECE_LEN (40 * DFS_MIB)

uint64_t dfs_growth_max_objects(const struct dfs_growth *growth)
{
    return growth->new_len / MAX_PIECE_LEN + 1;
}

/* Bytes that are sent again must be sound. There is no other copy of the new ones, so they go as they are. */
int dfs_growth_read(const struct dfs_growth *growth, void *out, size_t len, uint64_t off)
{
    int err = dfs_spool_read(growth->spool, out, len, off);
    if (err != -EBADMSG)
        return err;
    size_t again = off < growth->old_len ? dfs_min(len, growth->old_len - off) : 0;
    if (again && dfs_spool_read(growth->spool, out, again, off))
        return -EAGAIN;
    return dfs_spool_read_unchecked(growth->spool, (uint8_t *)out + again, len - again, off + again);
}

/* May the new bytes go in the record itself? That lets an fsync take a single request. The second copies of
 * the metadata and of the heads may not, so that they never share an object with the first. Nor may a
 * finished segment, which would keep the record from ever being deleted. */
static bool may_be_carried(const struct dfs_growth *growth)
{
    const char *suffix = strrchr(growth->path, '.');
    return growth->closed ? strcmp(growth->path, "head") == 0
                          : strchr(growth->path, '/') && !(suffix && strcmp(suffix, ".b") == 0);
}

/* Each small piece stays at least twice as long as the next, so a file that grows by thousands of fsyncs has
 * a dozen pieces, and each byte is sent a few times. Returns how many of the old pieces stay, and their
 * length. */
static size_t count_staying(uint64_t *staying_len, const struct dfs_growth *growth)
{
    const struct dfs_piece *pieces = growth->contents.pieces.items;
    size_t count = growth->contents.pieces.count;
    *staying_len = growth->old_len;
    bool tidy = count && pieces[count - 1].object.count && (count == 1 || pieces[count - 2].len >= SMALL_LEN);
    if (growth->new_len == growth->old_len && (tidy || !growth->closed))
        return count;
    for (; count && pieces[count - 1].len < SMALL_LEN; *staying_len -= pieces[--count].len) {
        if (!growth->closed && pieces[count - 1].len >= 2 * (growth->new_len - *staying_len))
            break;
    }
    return count;
}

/* Sound bytes in the bucket must not be replaced by bytes that have rotted in the cache. */
static bool is_sound(const struct dfs_growth *growth, uint64_t off)
{
    size_t len = growth->old_len - off;
    void *bytes = len ? malloc(len) : NULL;
    bool sound = bytes && dfs_spool_read(growth->spool, bytes, len, off) == 0;
    free(bytes);
    return sound;
}

static int add_carried(struct dfs_growth *growth, struct dfs_shipment *shipment, uint64_t off)
{
    struct dfs_piece piece = {dfs_record_id(shipment->record_number),
                              DFS_RECORD_HEAD_LEN + shipment->carried.count, growth->new_len - off};
    void *bytes = malloc(piece.len);
    int err = bytes ? dfs_growth_read(growth, bytes, piece.len, off) : -ENOMEM;
    if (!err)
        err = dfs_array_append(&shipment->carried, bytes, piece.len, 1);
    free(bytes);
    return err ? err : dfs_array_push(&growth->contents.pieces, &piece);
}

static int add_uploads(struct dfs_growth *growth, struct dfs_shipment *shipment, uint64_t off)
{
    int err = 0;
    for (uint64_t len; !err && (len = dfs_min(growth->new_len - off, MAX_PIECE_LEN)); off += len) {
        struct dfs_object_id object = shipment->next;
        shipment->next.count++;
        err = dfs_array_push(&shipment->uploads, (&(struct dfs_upload){growth, off, len, object}));
        if (!err)
            err = dfs_array_push(&growth->contents.pieces, (&(struct dfs_piece){object, 0, len}));
    }
    return err;
}

static int renew_end(struct dfs_growth *growth)
{
    uint8_t *end = growth->contents.end;
    size_t len = dfs_min(growth->new_len - growth->old_len, DFS_ROW_END_LEN);
    memmove(end, end + len, DFS_ROW_END_LEN - len);
    return len ? dfs_growth_read(growth, end + DFS_ROW_END_LEN - len, len, growth->new_len - len) : 0;
}

int dfs_growth_plan(struct dfs_growth *growth, struct dfs_shipment *shipment)
{
    uint64_t off;
    size_t staying = count_staying(&off, growth);
    if (is_sound(growth, off))
        growth->contents.pieces.count = staying;
    else
        off = growth->old_len;
    growth->contents.len = growth->new_len;
    uint64_t len = growth->new_len - off;
    bool carried =
        len && len < SMALL_LEN && shipment->carried.count + len <= MAX_CARRIED_LEN && may_be_carried(growth);
    int err = carried ? add_carried(growth, shipment, off) : add_uploads(growth, shipment, off);
    return err ? err : renew_end(growth);
}
