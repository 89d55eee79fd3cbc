/* Exit codes. Scripts depend on them, so none is ever reassigned. */
#pragma once

enum dfs_exit {
    DFS_EXIT_OK = 0,
    DFS_EXIT_FAILURE = 1,
    DFS_EXIT_USAGE = 2,
    DFS_EXIT_WRONG_KEY = 12, /* As in gocryptfs. */
};

/* dynafs-copy has these too. */
enum dfs_copy_exit {
    DFS_COPY_EXIT_REFUSED = 3,
    DFS_COPY_EXIT_DAMAGED = 4,
    DFS_COPY_EXIT_BUSY = 5,
};

/* dynafs-fsck uses the bits of fsck(8) instead. */
enum dfs_fsck_exit {
    DFS_FSCK_CLEAN = 0,
    DFS_FSCK_REPAIRED = 1,
    DFS_FSCK_DAMAGED = 4,
    DFS_FSCK_FAILED = 8,
    DFS_FSCK_USAGE = 16,
};
