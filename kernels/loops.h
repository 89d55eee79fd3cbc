/* The inner loops behind stream.h, once for each vector level. */
#pragma once

#include "kernels/stream.h"

enum { DFS_ORSCA_VECTOR_LANES = 16 };

struct dfs_loops {
    /* MEAA, MAA or PLBC. Vector code takes whole, aligned strides within one epoch; plain code, any span. */
    void (*run)(struct dfs_stream *stream, uint64_t sums[DFS_GROUP_WORDS], const struct dfs_span *span);

    /* One ORSCA step of the lanes that cover `len` bytes: for vector code, DFS_ORSCA_VECTOR_LANES at a
     * time. */
    void (*orsca_step)(uint8_t *out, const uint8_t *in, size_t len, uint64_t *states, const uint8_t *boxes);
};

extern const struct dfs_loops dfs_loops_plain, dfs_loops_avx2, dfs_loops_avx512;

const struct dfs_loops *dfs_loops_current(void);
