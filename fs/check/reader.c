#include "fs/check/reader.h"

#include <errno.h>

enum { TRIES_PER_CHUNK = 2 }; /* After the one that the whole extent had. */
enum { MAX_JOB_EXTENTS = 1024 };

static void clear(struct dfs_reading *reading, struct dfs_fs *fs)
{
    dfs_fetch_clear(&reading->fetch);
    dfs_area_give(fs, reading->plain);
    dfs_area_give(fs, reading->sealed);
    *reading = (struct dfs_reading){0};
}

void dfs_reader_clear(struct dfs_reader *reader)
{
    clear(&reader->filling, reader->fs);
    clear(&reader->in_flight, reader->fs);
}

static bool take_areas(struct dfs_reading *reading, struct dfs_fs *fs)
{
    reading->plain = dfs_area_take(fs, dfs_engine_job_len(fs->engine));
    if (reading->plain && dfs_engine_has_gpu(fs->engine))
        reading->sealed = dfs_area_take(fs, reading->plain->len);
    return reading->plain;
}

int dfs_reader_add(struct dfs_reader *reader, const struct dfs_inode *inode, const struct dfs_extent *extent)
{
    struct dfs_reading *reading = &reader->filling;
    if (extent->len > DFS_WINDOW)
        return -EOVERFLOW;
    if (!reading->plain && !take_areas(reading, reader->fs))
        return -ENOMEM;
    /* A GPU writes only whole pages itself. The ciphertext stays packed, so that it is read in one piece. */
    size_t unit = reading->sealed ? DFS_MIN_CHUNK_SIZE : 1, at = dfs_div_up(reading->plain_len, unit) * unit;
    if (at + extent->len > reading->plain->len || reading->fetch.items.count == MAX_JOB_EXTENTS)
        return DFS_READER_FULL;
    uint8_t *plain = reading->plain->bytes + at;
    uint8_t *sealed = reading->sealed ? reading->sealed->bytes + reading->len : plain;
    reading->fetch.fs = reader->fs;
    reading->len += extent->len;
    reading->plain_len = at + extent->len;
    return dfs_fetch_add(&reading->fetch, inode, extent, plain, sealed);
}

static int fetch_alone(struct dfs_fs *fs, const struct dfs_fetched *item, const struct dfs_extent *chunk)
{
    struct dfs_fetch fetch = {.fs = fs};
    struct dfs_inode inode = {.ino = chunk->ino, .chunk_size = item->chunk_size, .nonce = item->file_nonce};
    int err = dfs_fetch_add(&fetch, &inode, chunk, item->plain, item->plain);
    if (!err)
        err = dfs_fetch_run(&fetch);
    dfs_fetch_clear(&fetch);
    return err;
}

/* A chunk counts as lost only if every try says so. If one try gives an error that may pass, that error is
 * reported instead, so that a repair makes no hole there. */
static int open_chunk(struct dfs_reader *reader, const struct dfs_fetched *item, uint64_t chunk_no)
{
    struct dfs_extent chunk = dfs_extent_slice(&item->extent, chunk_no, chunk_no, item->chunk_size);
    struct dfs_loss loss = {chunk.ino,      chunk_no * item->chunk_size, chunk.len, chunk.place.segment, 0,
                            chunk.place.off};
    for (unsigned tries = 0; tries < TRIES_PER_CHUNK; tries++) {
        int err = fetch_alone(reader->fs, item, &chunk);
        if (!err || err == -ENOMEM || err == -ECANCELED)
            return err ? err : reader->good(reader->context, item->plain, loss.len, loss.off);
        if (!loss.err || !dfs_is_loss(err))
            loss.err = err;
    }
    return reader->lost(reader->context, &loss);
}

static int hand_on(struct dfs_reader *reader, struct dfs_reading *reading)
{
    const struct dfs_fetched *items = reading->fetch.items.items;
    int err = dfs_fetch_complete(&reading->fetch) == -ENOMEM ? -ENOMEM : 0;
    for (size_t i = 0; !err && i < reading->fetch.items.count; i++) {
        const struct dfs_extent *extent = &items[i].extent;
        if (!items[i].err)
            err = reader->good(reader->context, items[i].plain, extent->len,
                               extent->first * items[i].chunk_size);
        for (uint64_t chunk_no = extent->first; items[i].err && !err && chunk_no <= extent->last; chunk_no++)
            err = open_chunk(reader, &items[i], chunk_no);
    }
    clear(reading, reader->fs);
    return err;
}

int dfs_reader_advance(struct dfs_reader *reader, bool all)
{
    dfs_fetch_read(&reader->filling.fetch);
    dfs_fetch_submit(&reader->filling.fetch);
    int err = hand_on(reader, &reader->in_flight);
    reader->in_flight = reader->filling;
    reader->filling = (struct dfs_reading){0};
    /* The CPU does best to open the bytes while they are in its cache. */
    bool now = all || !dfs_engine_has_gpu(reader->fs->engine);
    return !err && now ? hand_on(reader, &reader->in_flight) : err;
}
