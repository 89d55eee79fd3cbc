/* A cipher is what a user chooses for a volume. A suite is what sealed one extent: `meaa` has two, since the
 * GPU seals with MEAA and the CPU with MAA. The numbers of both are stored in volumes and never
 * reassigned. */
#pragma once

#include "kernels/tables.h"

#include <stdbool.h>
#include <stddef.h>

enum dfs_suite_id {
    DFS_SUITE_GCM = 1,
    DFS_SUITE_MEAA_GCM = 2,
    DFS_SUITE_MAA_GCM = 3,
    DFS_SUITE_MEAA_BARE = 4,
    DFS_SUITE_MAA_BARE = 5,
    DFS_SUITE_ORSCA_GCM = 6,
    DFS_SUITE_PLBC_GCM = 7,
    DFS_SUITE_GCM_SIV = 8,
    DFS_SUITE_GCM_SIV_FK = 9,
};

enum dfs_cipher_id {
    DFS_CIPHER_MEAA = 1,
    DFS_CIPHER_GCM = 2,
    DFS_CIPHER_MEAA_BARE = 3,
    DFS_CIPHER_ORSCA = 4,
    DFS_CIPHER_PLBC = 5,
    DFS_CIPHER_GCM_SIV = 6,
    DFS_CIPHER_GCM_SIV_FK = 7,
};

enum { DFS_SUITE_COUNT = DFS_SUITE_GCM_SIV_FK, DFS_MAX_TAGS_LEN = 48 };

struct dfs_cipher { /* NOLINT(clang-analyzer-optin.performance.Padding): there are only a few. */
    enum dfs_cipher_id id;
    const char *name;
    enum dfs_suite_id cpu_suite;
    enum dfs_suite_id gpu_suite; /* 0: the GPU does not seal for this cipher. */
    bool weak;                   /* File contents are neither secret nor authentic under it. */
    const char *protection;      /* What protects the data, as one plain phrase for users. */
};

/* These return NULL for an unknown cipher, or past the last one. */
const struct dfs_cipher *dfs_cipher_by_id(unsigned id);
const struct dfs_cipher *dfs_cipher_by_name(const char *name);
const struct dfs_cipher *dfs_cipher_at(size_t index);

/* Bytes of tags for each chunk; 0 for an unknown suite. */
size_t dfs_suite_tags_len(unsigned suite);

enum dfs_envelope { DFS_ENVELOPE_NONE, DFS_ENVELOPE_GCM, DFS_ENVELOPE_SIV, DFS_ENVELOPE_SIV_FK };

/* A chunk goes through the paper's cipher, if there is one, and then through the envelope, if there is
 * one. */
struct dfs_suite {
    const char *name;
    enum dfs_suite_id id;
    enum dfs_envelope envelope;
    enum dfs_paper_id paper;
    bool layered; /* Whether `paper` applies. */
    bool on_gpu;  /* The GPU can seal and open it. The CPU always can. */
};

/* NULL for an unknown suite. Suites are numbered from 1, without gaps. */
const struct dfs_suite *dfs_suite_by_id(unsigned id);
