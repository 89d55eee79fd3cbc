/* Finds a key where AWS's command line does, and in its order: the variables, the file `credentials`,
 * credential_process, and the file `config`. It asks no service for one. */
#pragma once

#include <stdatomic.h>

#include "fs/remote/profile.h"
#include "fs/remote/sign.h"

enum dfs_aws_source { DFS_AWS_VARIABLES, DFS_AWS_FILE, DFS_AWS_PROCESS };

struct dfs_aws_found {
    struct dfs_aws_key key;
    enum dfs_aws_source source;
    int64_t expires_s; /* By the wall clock, or 0 if that is not known. */
    char origin[512];  /* For messages, such as "the profile 'work' in /home/me/.aws/credentials". */
};

/* Returns 0 or one of a remote's errors. The caller wipes `found` either way. `source` is set even on
 * failure. */
int dfs_aws_find_key(struct dfs_aws_found *found, const struct dfs_aws_files *files,
                     const atomic_bool *cancelled, struct dfs_error *error);

/* The same for the files alone, which is safe while another thread changes the environment. */
int dfs_aws_find_profile_key(struct dfs_aws_found *found, const struct dfs_aws_files *files,
                             const atomic_bool *cancelled, struct dfs_error *error);
