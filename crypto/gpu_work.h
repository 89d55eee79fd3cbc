/* Batches and bare messages as works for the GPU. */
#pragma once

#include "crypto/gpu_queue.h"
#include "crypto/paper.h"

/* How much of the GPU's output the CPU makes again and compares, before a part counts as done. */
enum dfs_gpu_scrutiny {
    DFS_GPU_SAMPLES,   /* A part's last chunk, and another at random. */
    DFS_GPU_ALL,       /* Every byte. */
    DFS_GPU_BY_RECORD, /* Every byte until the GPU's record is long enough, and then samples. */
};

/* Some of a job's batches on their way through the GPU. Each part is whole chunks of the batch `index`. */
struct dfs_gpu_run {
    struct dfs_gpu_work work;
    struct dfs_batch *batches;
    enum dfs_gpu_scrutiny scrutiny;
    uint64_t cpu_ns; /* What the CPU would have taken, if that is known. */
    struct dfs_gpu_part parts[];
};

/* Makes a run of the batches whose `err` is -EINPROGRESS, under their own suites and nonces. The caller
 * submits its work, awaits it and frees it. Returns NULL without memory. */
struct dfs_gpu_run *dfs_gpu_run_new(struct dfs_gpu *gpu, struct dfs_batch *batches, size_t count, bool open,
                                    enum dfs_gpu_scrutiny scrutiny);

/* A part as a batch of its own. */
struct dfs_batch dfs_gpu_run_chunks(const struct dfs_gpu_run *run, const struct dfs_gpu_part *part);

/* Compares what the GPU made of `chunks`, which is at `result` and after sealing in their tags, with what the
 * CPU makes of them. Returns 0, -EILSEQ if they differ, or an error of the CPU's. */
DFS_MUST_CHECK int dfs_gpu_compare(const struct dfs_batch *chunks, const struct dfs_gpu_launch *launch,
                                   bool whole);

/* dfs_stream_run() on a whole message of MEAA, PLBC or ORSCA that starts on a group. No byte is compared with
 * the CPU's. Returns 0 or -EIO. */
DFS_MUST_CHECK int dfs_gpu_run_message(struct dfs_gpu *gpu, uint64_t sums[DFS_GROUP_WORDS],
                                       const struct dfs_tables *tables, const struct dfs_span *message);

/* Sets the kernels that run a paper's cipher, the envelope or both, in the order for `launch->job.open`. */
void dfs_gpu_choose_kernels(struct dfs_gpu_launch *launch, const enum dfs_paper_id *paper, bool envelope);

/* The room for the tables of a message of `len` bytes from `first_word`, and how to fill it. */
size_t dfs_gpu_tables_len(enum dfs_paper_id cipher, uint64_t first_word, size_t len);
void dfs_gpu_copy_tables(uint8_t *room, const struct dfs_tables *tables, uint64_t first_word, size_t len);

/* XORs in the MAC's shares of `count` tiles. */
void dfs_gpu_add_sums(uint64_t sums[DFS_GROUP_WORDS], const struct dfs_gpu_sums *tiles, size_t count);
