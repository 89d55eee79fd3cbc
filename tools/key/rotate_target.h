/* The NEW_VOLUME of dynafs-key rotate: whether it will do, and its keys. Pass any failure, with its path, to
 * dfs_cli_fail(). */
#pragma once

#include "fs/rotate/pending.h"
#include "tools/cli/unlock.h"
#include "tools/key/rotate_request.h"

/* Begins as zeros. */
struct dfs_rotate_target {
    struct dfs_unlocked volume; /* It has no storage while the folder is absent. */
    struct dfs_pending pending;
    struct dfs_header header;
    bool made_folder;
};

/* Refuses what can be refused before any key is asked for. Changes nothing. */
int dfs_rotate_target_inspect(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                              struct dfs_error *error);

/* Reads the new key. It then draws the new volume's identity, or recovers that of an interrupted run, and
 * becomes the volume's only writer. */
int dfs_rotate_target_unlock(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                             const struct dfs_unlocked *old, struct dfs_error *error);

/* As dfs_cli_close(). After a failure it removes a folder that it made, if that is still empty. */
int dfs_rotate_target_close(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                            int err, struct dfs_error *error);
