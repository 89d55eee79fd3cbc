/* Checking a volume while it is in use. It is dfs_check() on a held commit. */
#pragma once

#include "fs/check/check.h"
#include "fs/check/frozen.h"

struct dfs_online_options {
    /* Also heals what is stored twice: meta segments, heads and headers. That needs the volume's upkeep to be
     * running. */
    bool repair;
    struct dfs_frozen_options pace; /* -ECANCELED from its `pause` ends the check. */

    /* As in struct dfs_check_options. They get the context of `pace`. */
    void (*report)(void *context, const struct dfs_problem *problem);
    void (*progress)(void *context, const char *pass, uint64_t done, uint64_t total);
};

/* Can a repair of a mounted volume mend that kind of problem? */
bool dfs_online_heals(enum dfs_problem_kind kind);

/* Returns as dfs_check() does, or -EBUSY if another is under way. What it finds reaches the volume's health.
 * It commits what has changed, and otherwise changes nothing unless it repairs. */
int dfs_check_online(struct dfs_check_result *result, struct dfs_volume *volume,
                     const struct dfs_online_options *options, struct dfs_error *error);
