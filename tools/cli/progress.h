/* A progress bar on standard error, drawn only where that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Begins as zeros. */
struct dfs_progress {
    bool shown;
    char step[16];
    uint64_t drawn_ns;
};

/* `step` names the work in a word. Call it as often as is handy: it draws ten times a second at most, and
 * whenever the step changes. */
void dfs_progress_show(struct dfs_progress *progress, const char *step, uint64_t done, uint64_t total);

/* Call it before printing anything else, and at the end. */
void dfs_progress_clear(struct dfs_progress *progress);
