#include "fs/fuse/commands.h"

const struct dfs_command *const dfs_commands[] = {
    &dfs_state_command,  /* What the daemon is doing. */
    &dfs_commit_command, /* Before an unmount. */
    NULL,
};
