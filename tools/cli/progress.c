#include "tools/cli/progress.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/base/clock.h"

enum { BAR_WIDTH = 40 };

void dfs_progress_show(struct dfs_progress *progress, const char *step, uint64_t done, uint64_t total)
{
    uint64_t now = dfs_now_ns();
    if (strncmp(step, progress->step, sizeof progress->step - 1) == 0 &&
        now - progress->drawn_ns < 100 * DFS_MS)
        return;
    snprintf(progress->step, sizeof progress->step, "%s", step);
    progress->drawn_ns = now;
    if (!isatty(STDERR_FILENO))
        return;
    progress->shown = true;
    double share = done < total ? (double)done / (double)total : 1;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    fprintf(stderr, "\r%-9s [%-*s] %3.0f%%", progress->step, BAR_WIDTH, bar, 100 * share);
}

void dfs_progress_clear(struct dfs_progress *progress)
{
    if (progress->shown)
        fprintf(stderr, "\r\033[K");
    progress->shown = false;
}
