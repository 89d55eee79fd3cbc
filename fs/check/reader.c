#include "fs/check/reader.h"

#include <errno.h>

enum { TRIES_PER_CHUNK = 2 }; /* After the one that the whole extent had. */

void dfs_reader_free(struct dfs_reader *reader)
{
    if (reader->buffer)
        dfs_engine_release(reader->fs->engine, reader->buffer, reader->capacity);
    dfs_file_keys_free(reader->keys);
}

static int prepare(struct dfs_reader *reader, const struct dfs_inode *inode)
{
    if (!reader->buffer && !(reader->buffer = dfs_engine_alloc(reader->fs->engine, reader->capacity)))
        return -ENOMEM;
    if (reader->keys && reader->keys_ino == inode->ino)
        return 0;
    dfs_file_keys_free(reader->keys);
    reader->keys = NULL;
    reader->keys_ino = inode->ino;
    return dfs_file_keys_new(&reader->keys, &reader->fs->identity->master, &inode->nonce);
}

static int fetch(struct dfs_reader *reader, const struct dfs_extent *extent, uint32_t chunk_size)
{
    struct dfs_fs *fs = reader->fs;
    int err = dfs_datalog_pin(fs->log, extent->place.segment);
    if (err)
        return err;
    err = dfs_datalog_read(fs->log, reader->buffer, extent->len, extent->place);
    dfs_datalog_unpin(fs->log, extent->place.segment);
    return err ? err
               : dfs_engine_open(fs->engine, &(struct dfs_batch){.keys = reader->keys,
                                                                 .out = reader->buffer,
                                                                 .in = reader->buffer,
                                                                 .len = extent->len,
                                                                 .chunk_size = chunk_size,
                                                                 .first_chunk = extent->first,
                                                                 .suite = extent->suite,
                                                                 .nonce = extent->nonce,
                                                                 .tags = (uint8_t *)extent->tags});
}

/* A chunk counts as lost only if every try agrees; otherwise it keeps the error that proves nothing. */
static int open_chunk(struct dfs_reader *reader, const struct dfs_extent *chunk, uint32_t chunk_size)
{
    struct dfs_loss loss = {chunk->ino, chunk->first * chunk_size, chunk->len, chunk->place.segment, 0};
    for (unsigned tries = 0; tries < TRIES_PER_CHUNK; tries++) {
        int err = fetch(reader, chunk, chunk_size);
        if (!err || err == -ENOMEM)
            return err ? err : reader->good(reader->context, reader->buffer, loss.len, loss.off);
        if (!loss.err || !dfs_is_loss(err))
            loss.err = err;
    }
    return reader->lost(reader->context, &loss);
}

int dfs_reader_open(struct dfs_reader *reader, const struct dfs_inode *inode, const struct dfs_extent *extent)
{
    uint32_t chunk_size = inode->chunk_size;
    int err = extent->len > reader->capacity ? -EOVERFLOW : prepare(reader, inode);
    if (err)
        return err;
    if (fetch(reader, extent, chunk_size) == 0)
        return reader->good(reader->context, reader->buffer, extent->len, extent->first * chunk_size);
    for (uint64_t chunk_no = extent->first; !err && chunk_no <= extent->last; chunk_no++) {
        struct dfs_extent chunk = dfs_extent_slice(extent, chunk_no, chunk_no, chunk_size);
        err = open_chunk(reader, &chunk, chunk_size);
    }
    return err;
}
