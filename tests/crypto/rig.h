/* A batch with its buffers, keys and engine, for tests that seal and open. */
#pragma once

#include "crypto/seam.h"
#include "tests/crypto/support.h"

struct rig {
    struct dfs_engine *engine;
    struct dfs_batch batch; /* From `plain` to `sealed`. */
    uint8_t *plain, *sealed, *opened;
    bool pinned;
};

/* The master key's bytes count up from 0, and the file nonce's from `first`. */
struct dfs_file_keys *new_file_keys(uint8_t first);

struct dfs_engine *new_cpu_engine(unsigned threads);

/* `plain` is new_pattern()'s. The buffers come from the engine if `pinned` is set, or else from malloc. */
void rig_begin(struct rig *rig, struct dfs_engine *engine, size_t len, uint32_t chunk_size,
               uint64_t first_chunk, bool pinned);
void rig_end(struct rig *rig);
void rig_seal(struct rig *rig, const char *cipher);

/* Opens `sealed` into `opened`, and asserts that the result is `plain` or, after an error, zeros. */
int rig_open(struct rig *rig, struct dfs_engine *engine, bool in_place);

/* Asserts that the CPU, under the batch's suite and nonce, makes the same bytes and tags. */
void rig_compare_with_cpu(struct rig *rig);

/* Asserts that a change to any part of a sealed batch, or to its place, makes it fail to open. */
void check_tampering_is_caught(struct dfs_engine *engine);
