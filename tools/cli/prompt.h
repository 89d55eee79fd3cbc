/* Asking the terminal on standard input for a line without showing it. */
#pragma once

#include "fs/header/secret.h"

/* Fills `line`, which needs room for DFS_MAX_PASSWORD_SOURCE_LEN bytes. A signal takes its usual course once
 * the terminal is restored: after a stop the question is asked again, and a handler makes it -EINTR. */
DFS_MUST_CHECK int dfs_prompt(struct dfs_secret *line, const char *question, struct dfs_error *error);
