#include "tools/cli/engine.h"

#include <errno.h>
#include <string.h>

int dfs_cli_parse_engine(enum dfs_engine_mode *mode, const char *argument, struct dfs_error *error)
{
    if (dfs_engine_mode_parse(mode, argument))
        return dfs_fail(error, -EINVAL, "--engine takes auto, gpu or cpu, not '%s'", argument);
    return 0;
}

int dfs_cli_start_engine(struct dfs_engine **engine, const struct dfs_engine_options *options,
                         struct dfs_error *error)
{
    char why[256] = "";
    int err = dfs_engine_new(engine, why, sizeof why, options);
    if (err)
        return dfs_fail(error, err, "cannot start the cipher engine: %s; use --engine cpu",
                        *why ? why : strerror(-err));
    return 0;
}

void dfs_cli_warn_of_gpu(const char *line)
{
    dfs_log(LOG_WARNING, "%s", line);
}
