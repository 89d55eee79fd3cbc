/* What dynafs-key rotate tells the user once the new volume has been verified. */
#pragma once

#include "fs/rotate/rotate.h"
#include "tools/key/rotate_request.h"

struct dfs_rotate_report {
    const struct dfs_rotate_request *request;
    const struct dfs_header *old, *new;
    struct dfs_rotation_result result;
    bool recovery_shown; /* By this run. */
};

/* Anywhere but at a terminal, a recovery key would be likely to end up in a log. */
bool dfs_rotate_report_has_terminal(const struct dfs_rotate_request *request);

int dfs_rotate_report_recovery(struct dfs_rotate_report *report, const char *recovery,
                               struct dfs_error *error);

/* The new volume, the keys that were dropped, and what to destroy. Fails if the output was lost. */
int dfs_rotate_report_print(const struct dfs_rotate_report *report, struct dfs_error *error);
