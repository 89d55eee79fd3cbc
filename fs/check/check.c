/* The order of the passes. */
#include "fs/check/visit.h"
#include "fs/volume/snapshots.h"

static int find_commit(struct dfs_run *run)
{
    int err = dfs_pass_names(run);
    if (err)
        return err;
    dfs_pass_headers(run);
    return dfs_pass_commit(run);
}

int dfs_run_open(struct dfs_run *run)
{
    int err = find_commit(run);
    if (!err)
        err = dfs_pass_tree(run);
    return err ? err : dfs_pass_inventory(run);
}

int dfs_run_check(struct dfs_run *run)
{
    int err = dfs_run_open(run);
    if (!err)
        err = dfs_pass_data(run);
    return err ? err : dfs_pass_snapshots(run);
}

int dfs_check(struct dfs_check_result *result, struct dfs_storage *storage,
              const struct dfs_identity *identity, const struct dfs_check_options *options,
              struct dfs_error *error)
{
    struct dfs_run run = dfs_run_begin(result, storage, identity, options, error);
    return dfs_run_end(&run, dfs_run_check(&run));
}

static void pass_on(void *context, const struct dfs_problem *problem)
{
    if (problem->kind != DFS_NOTE_UNLINKED)
        dfs_run_report(context, *problem, "%s", problem->text);
}

/* The live store is not opened, so no damage to it stands in the way. */
static int extract_snapshot(struct dfs_run *run, int dir)
{
    struct dfs_snapshot snapshot;
    int err = find_commit(run);
    if (err || (err = dfs_snapshot_find(&snapshot, run->volume, run->options->snapshot, run->error)))
        return err;
    struct dfs_visit visit;
    run->snapshot = run->options->snapshot;
    err = dfs_visit_begin(&visit, run, snapshot.id, pass_on, run);
    if (!err)
        err = dfs_pass_tree(&visit.run);
    run->result->inodes = visit.result.inodes;
    if (!err)
        err = dfs_pass_extract(run, visit.run.fs, dir);
    dfs_visit_end(&visit);
    return err;
}

int dfs_check_extract(struct dfs_check_result *result, int dir, struct dfs_storage *storage,
                      const struct dfs_identity *identity, const struct dfs_check_options *options,
                      struct dfs_error *error)
{
    struct dfs_run run = dfs_run_begin(result, storage, identity, options, error);
    if (options->snapshot)
        return dfs_run_end(&run, extract_snapshot(&run, dir));
    int err = dfs_run_open(&run);
    return dfs_run_end(&run, err ? err : dfs_pass_extract(&run, run.fs, dir));
}
