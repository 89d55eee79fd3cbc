/* The options that say where a new key comes from, for add, change and rotate. */
#pragma once

#include "tools/cli/source.h"

/* Clear of the KEY options and those of kdf.h. */
enum dfs_new_key_option { DFS_OPT_NEW_PASSFILE = 1088, DFS_OPT_NEW_KEYFILE };

/* clang-format off */
/* Rows for a getopt_long() table. */
#define DFS_NEW_KEY_OPTIONS \
    {"new-passfile", required_argument, NULL, DFS_OPT_NEW_PASSFILE}, \
    {"new-keyfile", required_argument, NULL, DFS_OPT_NEW_KEYFILE}
/* clang-format on */

/* These return -EINVAL, which is wrong usage. */

/* Records one of the options, unless there is one already. */
int dfs_new_key_set(struct dfs_key_source *new_key, enum dfs_new_key_option option, const char *argument,
                    struct dfs_error *error);

/* Refuses to read both keys from a standard input that is no terminal. A password manager prints notes after
 * the password, and one of those must not become the new password. */
int dfs_new_key_check_input(const struct dfs_key_source *key, const struct dfs_key_source *new_key,
                            struct dfs_error *error);
