/* The queue of works, and the feeders that take pieces from it. Each feeder waits for its own piece, so the
 * copies and kernels of some overlap with the host's work on others. */
#pragma once

#include "crypto/gpu_piece.h"

/* These two are the keeper's, and need the lock. The device must be open. Starting retires the GPU if it
 * fails. Stopping waits for every feeder, which may be for ever. */
void dfs_gpu_feeders_start(struct dfs_gpu *gpu);
void dfs_gpu_feeders_stop(struct dfs_gpu *gpu);

/* Queues a work, which must stay in place until it has been awaited. If the GPU takes no work now, none of
 * its parts gets done. */
void dfs_gpu_submit(struct dfs_gpu_work *work);

/* Returns, with the nanoseconds that it waited, when each part is done or never will be. Whatever the device
 * does afterwards, the work's memory is its owner's again. The `out` of a part that is not done holds
 * anything, unless it is `in`. */
uint64_t dfs_gpu_await(struct dfs_gpu_work *work);

/* Starts one of the engine's own threads, which signals do not reach. Returns 0 or a negative errno. */
int dfs_gpu_start_thread(pthread_t *thread, void *(*run)(void *arg), void *arg);
