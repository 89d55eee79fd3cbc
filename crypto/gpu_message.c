/* The papers' ciphers as launches, and whole bare messages made of those. */
#include "crypto/gpu_work.h"

#include "kernels/bytes.h"

#include <errno.h>
#include <stdlib.h>

enum { LANE_LEN = DFS_ORSCA_STEPS * DFS_WORD_LEN };

void dfs_gpu_choose_kernels(struct dfs_gpu_launch *launch, const enum dfs_paper_id *paper, bool envelope)
{
    static const enum dfs_gpu_kernel bare[DFS_PAPER_COUNT] = {
        [DFS_PAPER_MEAA] = DFS_GPU_MEAA, [DFS_PAPER_ORSCA] = DFS_GPU_ORSCA, [DFS_PAPER_PLBC] = DFS_GPU_PLBC};
    launch->kernel_count = 1;
    if (!paper) {
        launch->kernels[0] = DFS_GPU_GCM;
    } else if (!envelope) {
        launch->kernels[0] = bare[*paper];
    } else if (*paper == DFS_PAPER_MEAA) {
        launch->kernels[0] = DFS_GPU_MEAA_GCM;
    } else {
        launch->kernels[launch->job.open] = bare[*paper];
        launch->kernels[!launch->job.open] = DFS_GPU_GCM;
        launch->kernel_count = 2;
    }
}

size_t dfs_gpu_tables_len(enum dfs_paper_id cipher, uint64_t first_word, size_t len)
{
    return DFS_BOXES_LEN + dfs_tables_count(cipher, first_word, len) * DFS_WORD_LEN;
}

void dfs_gpu_copy_tables(uint8_t *room, const struct dfs_tables *tables, uint64_t first_word, size_t len)
{
    struct dfs_tables needed = *tables;
    needed.count = dfs_tables_count(tables->cipher, first_word, len);
    memcpy(room, tables->boxes, DFS_BOXES_LEN);
    dfs_tables_copy_words((void *)(room + DFS_BOXES_LEN), &needed, first_word);
    explicit_bzero(needed.boxes, sizeof needed.boxes);
}

void dfs_gpu_add_sums(uint64_t sums[DFS_GROUP_WORDS], const struct dfs_gpu_sums *tiles, size_t count)
{
    for (size_t tile = 0; tile < count; tile++)
        for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
            sums[k] ^= tiles[tile].words[k];
}

struct message_work {
    struct dfs_gpu_work work;
    const struct dfs_tables *tables;
    const struct dfs_span *message;
    _Atomic uint64_t sums[DFS_GROUP_WORDS];
};

static uint64_t word_at(const struct dfs_span *message, size_t off)
{
    return message->first_word + off / DFS_WORD_LEN;
}

/* ORSCA's lanes run through the whole message. A part is some of them, with their steps packed together,
 * which makes it a small message of its own. This moves those steps into the launch, or out of it. */
static void move_lanes(const struct dfs_span *message, const struct dfs_gpu_part *part,
                       const struct dfs_gpu_launch *launch, bool gather)
{
    size_t width = part->len / DFS_ORSCA_STEPS, step_len = dfs_orsca_lanes(message->len) * DFS_WORD_LEN;
    for (size_t off = part->off / DFS_ORSCA_STEPS, at = 0; off < message->len; off += step_len, at += width) {
        size_t len = dfs_min(width, message->len - off);
        if (gather)
            memcpy(launch->staged_in + at, message->in + off, len);
        else
            memcpy(message->out + off, launch->result + at, len);
    }
}

static int prepare(struct dfs_gpu_work *work, const struct dfs_gpu_part *part, struct dfs_gpu_launch *launch)
{
    const struct message_work *self = (const struct message_work *)work;
    struct dfs_tables tables = *self->tables;
    launch->job.chunk_shift = DFS_GPU_PIECE_SHIFT; /* A part of a message is one chunk. */
    if (tables.cipher == DFS_PAPER_ORSCA) {
        tables.words += part->off / LANE_LEN;
        move_lanes(self->message, part, launch, true);
    } else {
        launch->job.first_word = word_at(self->message, part->off);
    }
    dfs_gpu_copy_tables(launch->tables, &tables, launch->job.first_word, part->len);
    dfs_gpu_choose_kernels(launch, &tables.cipher, false);
    explicit_bzero(tables.boxes, sizeof tables.boxes);
    return 0;
}

static int finish(struct dfs_gpu_work *work, const struct dfs_gpu_part *part,
                  const struct dfs_gpu_launch *launch)
{
    struct message_work *self = (struct message_work *)work;
    uint64_t sums[DFS_GROUP_WORDS] = {0};
    if (self->tables->cipher == DFS_PAPER_ORSCA)
        move_lanes(self->message, part, launch, false);
    if (dfs_paper_has_mac(self->tables->cipher))
        dfs_gpu_add_sums(sums, launch->sums, dfs_gpu_tiles(&launch->job));
    for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
        self->sums[k] ^= sums[k];
    return 0;
}

/* Only counts them if `parts` is NULL. */
static size_t cut_parts(struct dfs_gpu_part *parts, enum dfs_paper_id cipher, const struct dfs_span *message)
{
    const bool by_lanes = cipher == DFS_PAPER_ORSCA;
    const size_t len = by_lanes ? dfs_orsca_lanes(message->len) * LANE_LEN : message->len;
    size_t made = 0;
    for (size_t off = 0; off < len; made++) {
        struct dfs_gpu_part part = {.len = dfs_min(DFS_GPU_PIECE_LEN, len - off), .off = off};
        if (!by_lanes) {
            part.out = message->out + off;
            part.in = message->in + off;
            part.len = dfs_min(part.len, dfs_epoch_left_len(word_at(message, off)));
        }
        part.tables_len = dfs_gpu_tables_len(cipher, word_at(message, off), part.len);
        off += part.len;
        if (parts)
            parts[made] = part;
    }
    return made;
}

int dfs_gpu_run_message(struct dfs_gpu *gpu, uint64_t sums[DFS_GROUP_WORDS], const struct dfs_tables *tables,
                        const struct dfs_span *message)
{
    size_t count = cut_parts(NULL, tables->cipher, message);
    struct dfs_gpu_part *parts = calloc(count + 1, sizeof *parts);
    if (!parts)
        return -EIO;
    cut_parts(parts, tables->cipher, message);
    struct message_work self = {{gpu, parts, count, message->decrypt, .prepare = prepare, .finish = finish},
                                .tables = tables,
                                .message = message};
    dfs_gpu_submit(&self.work);
    dfs_gpu_await(&self.work);
    int err = 0;
    for (size_t i = 0; i < count; i++)
        err = parts[i].done ? err : -EIO;
    for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
        sums[k] ^= self.sums[k];
    free(parts);
    return err;
}
