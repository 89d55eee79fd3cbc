/* A seeded source of keys and messages, so that a run of `stats` can be repeated. Not for real keys. */
#pragma once

#include "kernels/rounds.h"

struct dfs_draw {
    uint64_t state;
};

static inline uint64_t dfs_draw_word(struct dfs_draw *draw)
{
    return dfs_splitmix(draw->state += DFS_SPLITMIX_STEP);
}

static inline void dfs_draw_bytes(struct dfs_draw *draw, void *out, size_t len)
{
    for (size_t i = 0; i < len; i++)
        ((uint8_t *)out)[i] = dfs_draw_word(draw);
}

/* Bytes in a bell curve around 128, like the papers' plaintext: each is the mean of four uniform ones. */
static inline void dfs_draw_message(struct dfs_draw *draw, uint8_t *out, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        uint32_t four = dfs_draw_word(draw);
        out[i] = ((four & 0xff) + (four >> 8 & 0xff) + (four >> 16 & 0xff) + (four >> 24) + 2) / 4;
    }
}
