/* The papers' ciphers as GPU pieces, and whole bare messages made of those. */
#include "crypto/gpu_work.h"

#include "kernels/bytes.h"

enum { MESSAGE_CHUNK_SHIFT = 21, LANE_LEN = DFS_ORSCA_STEPS * DFS_WORD_LEN };
_Static_assert(DFS_GPU_PIECE_LEN == 1 << MESSAGE_CHUNK_SHIFT, "a piece of a message is one chunk");

void dfs_gpu_choose_kernels(struct dfs_gpu_piece *piece, const enum dfs_paper_id *paper, bool envelope)
{
    static const enum dfs_gpu_kernel bare[DFS_PAPER_COUNT] = {
        [DFS_PAPER_MEAA] = DFS_GPU_MEAA, [DFS_PAPER_ORSCA] = DFS_GPU_ORSCA, [DFS_PAPER_PLBC] = DFS_GPU_PLBC};
    piece->kernel_count = 1;
    if (!paper) {
        piece->kernels[0] = DFS_GPU_GCM;
    } else if (!envelope) {
        piece->kernels[0] = bare[*paper];
    } else if (*paper == DFS_PAPER_MEAA) {
        piece->kernels[0] = DFS_GPU_MEAA_GCM;
    } else {
        piece->kernels[piece->job.open] = bare[*paper];
        piece->kernels[!piece->job.open] = DFS_GPU_GCM;
        piece->kernel_count = 2;
    }
}

size_t dfs_gpu_add_tables(struct dfs_gpu_piece *piece, const struct dfs_tables *tables, uint64_t first_word,
                          size_t len)
{
    struct dfs_tables needed = *tables;
    needed.count = dfs_tables_count(tables->cipher, first_word, len);
    uint8_t *room = piece->control->tables + piece->tables_len;
    memcpy(room, tables->boxes, DFS_BOXES_LEN);
    dfs_tables_copy_words((void *)(room + DFS_BOXES_LEN), &needed, first_word);
    explicit_bzero(needed.boxes, sizeof needed.boxes);
    size_t taken = DFS_BOXES_LEN + needed.count * DFS_WORD_LEN;
    piece->tables_len += taken;
    return taken;
}

void dfs_gpu_start_at_word(struct dfs_gpu_piece *piece, uint64_t first_word)
{
    piece->job.first_word = first_word;
    piece->job.len = dfs_min(piece->job.len, dfs_epoch_left_len(first_word));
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
    uint64_t *sums;
};

static int prepare_words(struct dfs_gpu_work *work, struct dfs_gpu_piece *piece)
{
    const struct message_work *self = (const struct message_work *)work;
    piece->job.open = self->message->decrypt;
    piece->job.chunk_shift = MESSAGE_CHUNK_SHIFT;
    dfs_gpu_start_at_word(piece, self->message->first_word + piece->off / DFS_WORD_LEN);
    dfs_gpu_add_tables(piece, self->tables, piece->job.first_word, piece->job.len);
    dfs_gpu_choose_kernels(piece, &self->tables->cipher, false);
    return 0;
}

static int finish_words(struct dfs_gpu_work *work, const struct dfs_gpu_piece *piece)
{
    const struct message_work *self = (const struct message_work *)work;
    if (dfs_paper_has_mac(self->tables->cipher))
        dfs_gpu_add_sums(self->sums, piece->sums, dfs_gpu_tiles(&piece->job));
    return 0;
}

/* ORSCA's lanes run through the whole message. A piece is some of them, with their steps packed together,
 * which makes it a small message of its own. This moves those steps into the staging buffer, or out of it. */
static void move_lanes(const struct dfs_span *message, const struct dfs_gpu_piece *piece, bool gather)
{
    size_t width = piece->job.len / DFS_ORSCA_STEPS, step_len = dfs_orsca_lanes(message->len) * DFS_WORD_LEN;
    uint8_t *packed = piece->staging;
    for (size_t off = piece->off / DFS_ORSCA_STEPS; off < message->len; off += step_len, packed += width) {
        size_t len = dfs_min(width, message->len - off);
        if (gather)
            memcpy(packed, message->in + off, len);
        else
            memcpy(message->out + off, packed, len);
    }
}

static int prepare_lanes(struct dfs_gpu_work *work, struct dfs_gpu_piece *piece)
{
    const struct message_work *self = (const struct message_work *)work;
    struct dfs_tables tables = *self->tables;
    tables.words += piece->off / LANE_LEN;
    piece->job.chunk_shift = MESSAGE_CHUNK_SHIFT;
    dfs_gpu_add_tables(piece, &tables, 0, piece->job.len);
    explicit_bzero(tables.boxes, sizeof tables.boxes);
    dfs_gpu_choose_kernels(piece, &self->tables->cipher, false);
    move_lanes(self->message, piece, true);
    return 0;
}

static int finish_lanes(struct dfs_gpu_work *work, const struct dfs_gpu_piece *piece)
{
    move_lanes(((const struct message_work *)work)->message, piece, false);
    return 0;
}

int dfs_gpu_run_message(struct dfs_gpu *gpu, uint64_t sums[DFS_GROUP_WORDS], const struct dfs_tables *tables,
                        const struct dfs_span *message)
{
    struct message_work self = {
        {message->out, message->in, message->len, prepare_words, finish_words, 0}, tables, message, sums};
    if (tables->cipher == DFS_PAPER_ORSCA)
        self.work = (struct dfs_gpu_work){.len = dfs_orsca_lanes(message->len) * LANE_LEN,
                                          .prepare = prepare_lanes,
                                          .finish = finish_lanes};
    return dfs_gpu_run(gpu, &self.work, true);
}
