/* The order of the passes. */
#include "fs/check/run.h"

int dfs_run_open(struct dfs_run *run)
{
    int err = dfs_pass_names(run);
    if (err)
        return err;
    dfs_pass_headers(run);
    err = dfs_pass_commit(run);
    if (!err)
        err = dfs_pass_tree(run);
    return err ? err : dfs_pass_inventory(run);
}

int dfs_check(struct dfs_check_result *result, struct dfs_storage *storage,
              const struct dfs_identity *identity, const struct dfs_check_options *options,
              struct dfs_error *error)
{
    struct dfs_run run = dfs_run_begin(result, storage, identity, options, error);
    int err = dfs_run_open(&run);
    return dfs_run_end(&run, err ? err : dfs_pass_data(&run));
}
