/* The host's half of the GPU's AES-256-GCM: expanding the key before a job, and joining the hashes after
 * it. */
#pragma once

#include "kernels/gpu_job.h"
#include "kernels/polyval.h"

enum { DFS_GPU_KEY_LEN = 32 };

/* `hash_key` is the encryption of the zero block. */
void dfs_gpu_keys_fill(struct dfs_gpu_keys *keys, const uint8_t key[DFS_GPU_KEY_LEN],
                       const uint8_t hash_key[DFS_BLOCK_LEN]);

/* The GHASH of a chunk of `len` bytes from its tiles' sums. `ad` is padded with zeros beyond `ad_len`. */
void dfs_gpu_join_hashes(uint8_t hash[DFS_BLOCK_LEN], const struct dfs_gpu_keys *keys,
                         const uint8_t ad[DFS_BLOCK_LEN], size_t ad_len, const struct dfs_gpu_sums *sums,
                         size_t len, size_t tile_len);
