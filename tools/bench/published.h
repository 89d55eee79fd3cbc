/* What the papers report, and why a figure of ours may differ. */
#pragma once

#include "tools/bench/stats.h"

struct dfs_paper_figure {
    size_t cipher;
    enum dfs_measure measure;
    struct dfs_summary summary; /* NAN for what the paper does not give. */
    const char *note;           /* NULL where agreement is expected. */
};

/* NULL if there is neither a figure nor a note. */
const struct dfs_paper_figure *dfs_published_find(size_t cipher, enum dfs_measure measure);

/* The title of a cipher's paper, and a remark on the whole table, which may be NULL. */
const char *dfs_published_title(size_t cipher);
const char *dfs_published_remark(size_t cipher);

/* MEAA's Table 3, as dfs_stats_hits() gives it. */
extern const double dfs_published_hits[DFS_STATS_HITS];

/* Whether the means and the deviations are within four standard errors, for our keys and the paper's
 * 1,000. */
bool dfs_published_agrees(const struct dfs_summary *paper, const struct dfs_summary *ours, unsigned keys);
