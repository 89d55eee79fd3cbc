/* The options that every command takes after -o for a volume in a bucket. */
#pragma once

#include <getopt.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "fs/base/report.h"

/* clang-format off */
/* A row for the getopt_long() table of dfs_cli_take_options(), which then takes -o too. */
#define DFS_BUCKET_OPTIONS {"options", required_argument, NULL, 'o'}

#define DFS_BUCKET_HELP \
    "  -o, --options LIST   for a volume at s3://BUCKET/PATH: cache=DIR, cache_size=SIZE,\n" \
    "                       grace=TIME, outage=TIME, fsync=local, takeover, accept_older\n"

#define DFS_NOT_A_BUCKET \
    "the options cache, cache_size, grace, outage, fsync, takeover and accept_older are only for a volume " \
    "at s3://BUCKET/PATH; leave them out"
/* clang-format on */

/* A zeroed one has the defaults. */
struct dfs_bucket_settings {
    char cache[PATH_MAX]; /* cache=DIR, made absolute. */
    uint64_t cache_size;  /* cache_size=SIZE */
    bool local_fsync;     /* fsync=local, as against fsync=bucket */
    bool has_grace;
    uint64_t grace_ms;  /* grace=TIME */
    uint64_t outage_ms; /* outage=TIME */
    bool takeover, accept_older;
    bool given; /* Any of them was, which is an error for a volume in a folder. */
};

/* Returns 1 if it applied the option, 0 if there is none of that name, and -EINVAL for a bad value. */
int dfs_bucket_settings_apply(struct dfs_bucket_settings *settings, const char *option,
                              struct dfs_error *error);

/* Applies the whole argument of -o, for a command that takes no other options there. As with a mount, commas
 * part the options and a backslash protects the next character. Returns 0 or -EINVAL. */
int dfs_bucket_settings_parse(struct dfs_bucket_settings *settings, const char *list,
                              struct dfs_error *error);
