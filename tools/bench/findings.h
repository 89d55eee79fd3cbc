/* Six ways to read or forge the papers' ciphers without the key, tried on them bare and in the envelope. */
#pragma once

#include "crypto/paper.h"
#include "tools/bench/draw.h"

enum { DFS_FINDINGS = 6, DFS_FINDING_LEN = 64 << 10 };

struct dfs_finding {
    enum dfs_paper_id cipher;
    const char *claim, *cause;

    /* One of these two is set. Neither sees a key. */
    bool (*leaks)(const uint8_t *plain, const uint8_t *sealed); /* Whether the claim's prediction is right. */
    void (*forge)(uint8_t *sealed, struct dfs_draw *draw);
};

extern const struct dfs_finding dfs_findings[DFS_FINDINGS];

/* Tries a finding on a new key and message: under the bare cipher, or, given an engine, on a chunk that it
 * has sealed in the envelope as it would for a volume. */
DFS_MUST_CHECK int dfs_finding_try(bool *holds, const struct dfs_finding *finding, struct dfs_engine *engine,
                                   struct dfs_draw *draw);
