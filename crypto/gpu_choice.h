/* Which batches the GPU gets, and when it is worth starting. */
#pragma once

#include "crypto/gpu_work.h"

/* Gives the GPU those batches of a job that suit it, and sets their `err` to -EINPROGRESS. It must be 0 in
 * all of them before. Returns NULL if there are none. In DFS_ENGINE_GPU, this waits for the exam of a suite
 * and chunk size that are new to the GPU. */
struct dfs_gpu_run *dfs_gpu_take_job(struct dfs_gpu *gpu, struct dfs_job *job);

/* dfs_gpu_await(), keeping count of whether waiting for the GPU still pays. */
void dfs_gpu_await_job(struct dfs_gpu_run *run);

/* Asks for the exam, and waits until it is passed or the GPU is retired. Needs the lock. */
bool dfs_gpu_await_exam(struct dfs_gpu *gpu, struct dfs_gpu_record *record);
