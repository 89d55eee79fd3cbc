#include "fs/fuse/commands.h"

const struct dfs_command *const dfs_commands[] = {
    &dfs_state_command,           /* What the daemon is doing. */
    &dfs_commit_command,          /* Before an unmount. */
    &dfs_force_command,           /* dynafs --unmount --force */
    &dfs_snapshot_create_command, /* dynafs-snapshot create */
    &dfs_snapshot_list_command,   /* dynafs-snapshot list */
    &dfs_snapshot_delete_command, /* dynafs-snapshot delete */
    &dfs_snapshot_diff_command,   /* dynafs-snapshot diff */
    &dfs_hold_command,            /* dynafs-copy */
    &dfs_header_command,          /* dynafs-key */
    &dfs_keys_command,            /* dynafs-key */
    &dfs_check_command,           /* dynafs-fsck */
    &dfs_compact_command,         /* dynafs --compact */
    NULL,
};
