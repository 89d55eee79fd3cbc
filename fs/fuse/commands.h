/* The commands that a daemon takes through its control channel. Each is in a file command_NAME.c, has a row
 * in commands.c, and gets the struct dfs_daemon as its context. */
#pragma once

#include "fs/fuse/daemon.h"

extern const struct dfs_command *const dfs_commands[];

extern const struct dfs_command dfs_state_command;
extern const struct dfs_command dfs_commit_command;
extern const struct dfs_command dfs_force_command;
extern const struct dfs_command dfs_snapshot_create_command;
extern const struct dfs_command dfs_snapshot_list_command;
extern const struct dfs_command dfs_snapshot_delete_command;
extern const struct dfs_command dfs_snapshot_diff_command;
extern const struct dfs_command dfs_hold_command;
extern const struct dfs_command dfs_header_command, dfs_keys_command;
extern const struct dfs_command dfs_check_command;
extern const struct dfs_command dfs_compact_command;

/* The main thread also calls the work of the commands `state` and `commit` directly. */

/* Says what the daemon is doing, as DFS_COMMAND_STATE does. */
int dfs_tell_state(struct dfs_error *text, const struct dfs_daemon *daemon);

/* Commits. Returns an error only if changes are left in memory that a later commit may store. */
int dfs_commit_pending(const struct dfs_daemon *daemon);
/* Explains such an error, and returns it. */
int dfs_explain_pending(struct dfs_error *text, const struct dfs_daemon *daemon, int err);
