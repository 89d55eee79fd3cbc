/* Batches, bare messages and the known-answer test on the GPU. Errors are those of dfs_gpu_run(). */
#pragma once

#include "crypto/gpu.h"

/* Seals or opens under the batch's own suite and nonce. `done` gets the bytes of the chunks that are
 * finished. After an error, `out` may hold unverified bytes beyond them. */
DFS_MUST_CHECK int dfs_gpu_run_batch(struct dfs_gpu *gpu, size_t *done, const struct dfs_batch *batch,
                                     bool open, bool patient);

/* dfs_stream_run() on a whole message of MEAA, PLBC or ORSCA that starts on a group. */
DFS_MUST_CHECK int dfs_gpu_run_message(struct dfs_gpu *gpu, uint64_t sums[DFS_GROUP_WORDS],
                                       const struct dfs_tables *tables, const struct dfs_span *message);

/* Runs every kernel both ways against the CPU. Returns NULL, or why the GPU must not be used. */
const char *dfs_gpu_check(struct dfs_gpu *gpu);

/* Adds the kernels that run a paper's cipher, the envelope or both, in the order for `piece->job.open`. */
void dfs_gpu_choose_kernels(struct dfs_gpu_piece *piece, const enum dfs_paper_id *paper, bool envelope);

/* Appends the tables for a message of `len` bytes from `first_word`, and returns the room that they took. */
size_t dfs_gpu_add_tables(struct dfs_gpu_piece *piece, const struct dfs_tables *tables, uint64_t first_word,
                          size_t len);

/* Sets the first word, and ends the piece where MEAA's table changes. */
void dfs_gpu_start_at_word(struct dfs_gpu_piece *piece, uint64_t first_word);

/* XORs in the MAC's shares of `count` tiles. */
void dfs_gpu_add_sums(uint64_t sums[DFS_GROUP_WORDS], const struct dfs_gpu_sums *tiles, size_t count);
