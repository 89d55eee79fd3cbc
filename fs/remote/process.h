/* Runs a profile's credential_process. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "fs/base/report.h"

struct dfs_process {
    const char *command; /* Split into words by a shell's rules for quotes. No shell runs it. */
    const char *folder;  /* It runs there, if that still exists. */
    unsigned limit_s;
    const atomic_bool *cancelled;
};

/* Returns the length of what it printed, which is less than `capacity`. Its standard error is dropped, and
 * errors name only the program, since the rest may hold secrets. Returns -EAGAIN if it ran out of time,
 * -EACCES if it failed, -ECANCELED or -ENOMEM. */
ssize_t dfs_process_run(char *out, size_t capacity, const struct dfs_process *process,
                        struct dfs_error *error);
