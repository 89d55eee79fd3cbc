/* Choosing the commit that a view opens at. */
#pragma once

#include "fs/pages/requests.h"
#include "fs/pages/view.h"

struct dfs_recovery {
    enum dfs_pages_start start;
    uint64_t line;
    uint64_t below;
    struct dfs_head at;

    /* The results. */
    struct dfs_array notes;     /* The bytes of the notes in force, which the caller frees. */
    uint64_t newest_generation; /* A writer's first commit must outrank it. */
    bool broken_chain;
};

/* Loads an empty view. The request and the errors are those of dfs_pages_open(). */
int dfs_recover_view(struct dfs_page_view *view, struct dfs_recovery *recovery, struct dfs_error *error);
