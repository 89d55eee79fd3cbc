#include "fs/file/emit.h"

#include <errno.h>
#include <stdlib.h>

struct dfs_piece dfs_piece_of(const struct dfs_inode *inode, uint64_t first, const uint8_t *bytes, size_t len)
{
    return (struct dfs_piece){.extent = {.ino = inode->ino,
                                         .first = first,
                                         .last = first + (len - 1) / inode->chunk_size,
                                         .len = len},
                              .chunk_size = inode->chunk_size,
                              .file_nonce = inode->nonce,
                              .bytes = bytes};
}

static size_t chunks_of(const struct dfs_piece *piece)
{
    return piece->extent.last - piece->extent.first + 1;
}

/* `job` and `keys` have room for every piece. */
static int seal_pieces(struct dfs_emission *emission, struct dfs_job *job, struct dfs_shared_keys **keys)
{
    struct dfs_fs *fs = emission->fs;
    uint8_t *out = emission->sealed->bytes, *tags = emission->tags;
    int err = 0;
    for (const struct dfs_piece *piece = emission->pieces; job->count < emission->count; piece++) {
        if ((err = dfs_keys_take(&keys[job->count], fs, piece->extent.ino, &piece->file_nonce)))
            break;
        job->batches[job->count] = (struct dfs_batch){.keys = keys[job->count]->keys,
                                                      .out = out,
                                                      .in = piece->bytes,
                                                      .len = piece->extent.len,
                                                      .chunk_size = piece->chunk_size,
                                                      .first_chunk = piece->extent.first,
                                                      .tags = tags};
        job->count++;
        out += piece->extent.len;
        tags += chunks_of(piece) * DFS_MAX_TAGS_LEN;
    }
    if (!err) {
        dfs_engine_submit(fs->engine, job);
        err = dfs_engine_complete(fs->engine, job);
    }
    for (size_t i = 0; i < job->count; i++) {
        struct dfs_extent *extent = &emission->pieces[i].extent;
        extent->suite = job->batches[i].suite;
        extent->nonce = job->batches[i].nonce;
        extent->tags = job->batches[i].tags;
        dfs_keys_give(fs, keys[i]);
    }
    return err;
}

int dfs_emit_seal(struct dfs_emission *emission)
{
    size_t len = 0, chunks = 0;
    for (size_t i = 0; i < emission->count; i++) {
        len += emission->pieces[i].extent.len;
        chunks += chunks_of(&emission->pieces[i]);
    }
    if (!chunks)
        return 0;
    /* Free areas are kept for reuse at their own size, so few sizes mean little memory. */
    size_t area_len = DFS_WINDOW;
    while (area_len < len)
        area_len *= 2;
    emission->sealed = dfs_area_take(emission->fs, area_len);
    emission->tags = malloc(chunks * DFS_MAX_TAGS_LEN);
    struct dfs_job job = {.batches = malloc(emission->count * sizeof(struct dfs_batch)),
                          .cipher = emission->fs->identity->cipher};
    struct dfs_shared_keys **keys = calloc(emission->count, sizeof(struct dfs_shared_keys *));
    int err = emission->sealed && emission->tags && job.batches && keys ? seal_pieces(emission, &job, keys)
                                                                        : -ENOMEM;
    free(job.batches);
    free(keys);
    return err;
}

int dfs_emit_bytes(struct dfs_place *place, struct dfs_fs *fs, const uint8_t *sealed, size_t len,
                   enum dfs_class who, enum dfs_appender appender)
{
    /* An append that fails abandons its segment, so it is better to give up ballast beforehand. */
    dfs_ledger_make_room(fs->ledger, who, len);
    int err = 0;
    for (bool first = true;; first = false) {
        err = dfs_datalog_append(fs->log, place, sealed, len, appender);
        if (!err || (err == -ENOSPC ? !dfs_ledger_overflow(fs->ledger, who, len) : !first))
            break;
    }
    if (!err || err == -ENOSPC)
        return err;
    if (!dfs_health_has(&fs->health, DFS_STALLED))
        dfs_log(LOG_WARNING, "cannot append to a data segment: %s; check the disk", strerror(-err));
    return -EIO;
}

/* A window at most goes into each append, since that is how far a segment may pass its size. */
int dfs_emit_append(struct dfs_emission *emission, enum dfs_appender appender)
{
    struct dfs_piece *pieces = emission->pieces;
    emission->failed_syncs = emission->fs->failed_syncs;
    int err = 0;
    for (size_t begin = 0, end, off = 0, len; !err && begin < emission->count; begin = end, off += len) {
        for (end = begin, len = 0; end < emission->count && len + pieces[end].extent.len <= DFS_WINDOW; end++)
            len += pieces[end].extent.len;
        struct dfs_place place;
        err =
            dfs_emit_bytes(&place, emission->fs, emission->sealed->bytes + off, len, emission->who, appender);
        pieces[begin].pinned = !err;
        for (size_t i = begin; !err && i < end; place.off += pieces[i++].extent.len)
            pieces[i].extent.place = place;
    }
    dfs_area_give(emission->fs, emission->sealed);
    emission->sealed = NULL;
    return err;
}

bool dfs_emit_is_stale(const struct dfs_emission *emission)
{
    return emission->failed_syncs != emission->fs->failed_syncs;
}

void dfs_emit_end(struct dfs_emission *emission)
{
    for (struct dfs_piece *piece = emission->pieces; piece < emission->pieces + emission->count; piece++) {
        if (piece->pinned)
            dfs_datalog_unpin(emission->fs->log, piece->extent.place.segment);
        piece->pinned = false;
    }
    dfs_area_give(emission->fs, emission->sealed);
    free(emission->tags);
    emission->sealed = NULL;
    emission->tags = NULL;
}
