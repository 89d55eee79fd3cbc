/* The speeds that dynafs aims for, against what a run measured. */
#pragma once

#include "tools/bench/speed.h"

struct dfs_speed_target {
    const char *text;
    double goal;       /* NAN for a comparison that has none. */
    double seal, open; /* NAN if the run did not measure it. */
    bool met;
};

/* Returns false past the last. */
bool dfs_speed_target_at(struct dfs_speed_target *target, const struct dfs_speed_results *results,
                         size_t index);
