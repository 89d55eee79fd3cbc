/* The options that every command takes after -o for a volume in a bucket. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "fs/base/report.h"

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
