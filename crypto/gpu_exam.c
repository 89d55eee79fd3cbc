#include "crypto/gpu_trial.h"

#include "crypto/batch.h"

#include <errno.h>
#include <stdlib.h>

enum { FULL, RAGGED, BATCHES };
enum { MAX_CHUNKS = DFS_GPU_PIECE_LEN / DFS_MIN_CHUNK_SIZE, RAGGED_SHARE = 8 };

/* One stream's job: a full batch and a ragged one, of two files. */
struct sheet {
    struct dfs_batch batches[BATCHES];
    uint8_t *opened[BATCHES];
    uint8_t tags[BATCHES][MAX_CHUNKS * DFS_MAX_TAGS_LEN];
    uint8_t unpinned[2][DFS_GPU_PIECE_LEN / RAGGED_SHARE];
};

/* The room starts with plaintext that all streams share. Each then has two full batches and two ragged. */
_Static_assert(RAGGED_SHARE + DFS_DEVICE_STREAMS * 2 * (RAGGED_SHARE + 1) <=
                   DFS_GPU_TRIAL_ROOM * RAGGED_SHARE,
               "the exam fits in the room");

static void fill_sheet(struct sheet *sheet, const struct dfs_gpu_trial *trial, unsigned stream)
{
    const size_t full_len = trial->gpu->device->trial_len, short_len = full_len / RAGGED_SHARE;
    uint8_t *room = trial->room + full_len + stream * 2 * (full_len + short_len);
    uint8_t *short_room = room + 2 * full_len;
    const bool pinned = stream % 4 < 2;
    sheet->batches[FULL] = (struct dfs_batch){.out = room, .len = full_len, .first_chunk = stream};
    sheet->opened[FULL] = room + full_len;

    /* The ragged ends fall in different places of a word, a block and a tile. Every other batch crosses into
     * the next epoch, where MEAA's table changes. */
    sheet->batches[RAGGED] = (struct dfs_batch){
        .out = pinned ? short_room : sheet->unpinned[0],
        .len = short_len - 1 - stream * 581,
        .first_chunk = dfs_epoch_left_len(0) / trial->chunk_size - stream % 2,
    };
    sheet->opened[RAGGED] = pinned ? short_room + short_len : sheet->unpinned[1];

    for (size_t i = 0; i < BATCHES; i++) {
        struct dfs_batch *batch = &sheet->batches[i];
        batch->keys = trial->keys[i];
        batch->in = trial->room;
        batch->chunk_size = trial->chunk_size;
        batch->suite = trial->suite;
        batch->tags = sheet->tags[i];
        batch->err = -EINPROGRESS;
        memset(batch->nonce.bytes, 0xff, 8); /* The second chunk's nonce carries. */
        batch->nonce.bytes[8] = stream;
    }
}

static const char *run_sheets(struct sheet *sheets, struct dfs_gpu *gpu, bool open)
{
    struct dfs_gpu_run *runs[DFS_DEVICE_STREAMS];
    for (unsigned stream = 0; stream < DFS_DEVICE_STREAMS; stream++) {
        runs[stream] = dfs_gpu_run_new(gpu, sheets[stream].batches, BATCHES, open, DFS_GPU_ALL);
        if (runs[stream]) {
            runs[stream]->work.streams = 1U << stream;
            dfs_gpu_submit(&runs[stream]->work);
        }
    }
    const char *failure = NULL;
    for (unsigned stream = 0; stream < DFS_DEVICE_STREAMS; stream++) {
        struct dfs_gpu_run *run = runs[stream];
        if (!run) {
            failure = "out of memory";
            continue;
        }
        dfs_gpu_await(&run->work);
        for (size_t i = 0; i < run->work.count; i++)
            if (!run->parts[i].done)
                failure =
                    run->parts[i].rejected ? "it rejected data that is intact" : "it could not be tested";
        free(run);
    }
    return failure;
}

const char *dfs_gpu_examine(const struct dfs_gpu_trial *trial)
{
    struct sheet *sheets = malloc(DFS_DEVICE_STREAMS * sizeof *sheets);
    if (!sheets)
        return "out of memory";
    for (size_t off = 0; off < trial->gpu->device->trial_len; off += DFS_WORD_LEN)
        dfs_store64(trial->room + off, dfs_splitmix(off));
    for (unsigned stream = 0; stream < DFS_DEVICE_STREAMS; stream++)
        fill_sheet(&sheets[stream], trial, stream);
    const char *failure = run_sheets(sheets, trial->gpu, false);

    for (unsigned stream = 0; !failure && stream < DFS_DEVICE_STREAMS; stream++) {
        for (size_t i = 0; i < BATCHES; i++) {
            struct dfs_batch *batch = &sheets[stream].batches[i];
            batch->in = batch->out;
            if (stream % 2 == i % 2) /* The others open in place. */
                batch->out = sheets[stream].opened[i];
        }
    }
    if (!failure)
        failure = run_sheets(sheets, trial->gpu, true);
    free(sheets);
    return failure;
}
