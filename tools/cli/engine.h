/* The option --engine, and starting the engine that it names. */
#pragma once

#include "crypto/engine.h"
#include "fs/base/report.h"

/* Returns -EINVAL, which is wrong usage, for a bad value. */
int dfs_cli_parse_engine(enum dfs_engine_mode *mode, const char *argument, struct dfs_error *error);

/* As dfs_engine_new(), but it explains a failure. */
int dfs_cli_start_engine(struct dfs_engine **engine, const struct dfs_engine_options *options,
                         struct dfs_error *error);

/* For `warn` in struct dfs_engine_options: sends the line to the log. */
void dfs_cli_warn_of_gpu(const char *line);
