/* What `speed` can time, and the names that choose it. */
#pragma once

#include <stdbool.h>

#include "crypto/keys.h"

enum dfs_subject_kind {
    DFS_SUBJECT_BASELINE, /* `id` is a dfs_baseline_id. */
    DFS_SUBJECT_SUITE,    /* A dfs_suite_id: chunks, nonces and tags, as in a volume. */
    DFS_SUBJECT_ALONE,    /* A dfs_paper_id: one bare message, with its MAC if it has one. */
};

struct dfs_subject {
    enum dfs_subject_kind kind;
    unsigned id;
    const char *name;
    bool on_gpu;
};

/* A set of subjects has a bit for each index. The first is OpenSSL's AES-256-GCM, the reference. */
enum { DFS_SUBJECT_REFERENCE = 0 };

/* Returns false past the last. */
bool dfs_subject_at(struct dfs_subject *subject, size_t index);

/* "baseline", "suite" or "alone". */
const char *dfs_subject_kind_name(enum dfs_subject_kind kind);

/* The subjects of that name or kind, and the suites of the volume cipher of that name. 0 if there is none. */
uint32_t dfs_subjects_named(const char *name);
