/* One profile in AWS's two files, `credentials` and `config`. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "fs/base/array.h"
#include "fs/base/report.h"

/* What the environment chose. The paths are absolute, or empty if there is no such thing. */
struct dfs_aws_files {
    char credentials[PATH_MAX], config[PATH_MAX];
    char home[PATH_MAX], working_folder[PATH_MAX];
    char profile[256];
    bool named; /* The user named the profile, so it must exist. */
};

/* An environment variable, or NULL if it is missing or empty. */
const char *dfs_aws_variable(const char *name);

int dfs_aws_files_find(struct dfs_aws_files *files, struct dfs_error *error);

/* Makes `path` absolute, where "~/" is the home folder. */
int dfs_aws_files_resolve(char out[static PATH_MAX], const struct dfs_aws_files *files, const char *path,
                          struct dfs_error *error);

/* The settings of one section. One that is indented under another is named as in "s3.endpoint_url". */
struct dfs_aws_section {
    struct dfs_array settings;
    bool found;
};

/* NULL if it is missing or empty. */
const char *dfs_aws_section_get(const struct dfs_aws_section *section, const char *name);

struct dfs_aws_profile {
    struct dfs_aws_section credentials, config;
    struct dfs_aws_section services; /* The section of `config` that the setting `services` names. */
};

/* Returns -EACCES for a file that cannot be read or understood, or a named profile that neither has. */
int dfs_aws_profile_read(struct dfs_aws_profile *profile, const struct dfs_aws_files *files,
                         struct dfs_error *error);

/* Looks in `credentials` and then in `config`. */
const char *dfs_aws_profile_get(const struct dfs_aws_profile *profile, const char *name);

/* Wipes it too. */
void dfs_aws_profile_free(struct dfs_aws_profile *profile);
