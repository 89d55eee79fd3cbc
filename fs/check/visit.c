#include "fs/check/visit.h"

#include "fs/volume/snapshots.h"

int dfs_visit_begin(struct dfs_visit *visit, struct dfs_run *outer, uint64_t id,
                    void (*report)(void *context, const struct dfs_problem *problem), void *context)
{
    *visit = (struct dfs_visit){.options = {.engine = outer->options->engine,
                                            .scratch = outer->options->scratch,
                                            .report = report,
                                            .context = context}};
    struct dfs_run *run = &visit->run;
    *run = dfs_run_begin(&visit->result, outer->storage, outer->identity, &visit->options, outer->error);
    run->has_snapshots = true;
    for (size_t i = 0; i < outer->pages.snapshots.count; i++) {
        const struct dfs_snapshot_findings *found =
            (struct dfs_snapshot_findings *)outer->pages.snapshots.items + i;
        if (found->id == id) {
            run->pages.lost_pages = found->lost_pages;
            visit->unreadable = found->unreadable;
        }
    }
    int err = dfs_snapshot_open_pages(&run->volume, outer->volume, id, outer->error);
    run->fs = err ? NULL : dfs_volume_fs(run->volume);
    return err;
}

void dfs_visit_end(struct dfs_visit *visit)
{
    if (visit->run.result)
        dfs_run_end(&visit->run, 0);
    *visit = (struct dfs_visit){0};
}
