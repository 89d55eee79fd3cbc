/* What the signal means that has made the kernel interrupt a request. The kernel does that for every signal,
 * and cannot restart a call that a FUSE daemon answers with EINTR. So a timer or a child's exit must not end
 * a wait. */
#pragma once

#include <sys/types.h>

/* From the least urgent to the most. */
enum dfs_urge {
    DFS_URGE_UNKNOWN, /* The thread has ended, or cannot be seen from here. */
    DFS_URGE_NONE,
    DFS_URGE_MAYBE, /* SIGALRM or SIGHUP has a handler, which may or may not want the wait to end. */
    DFS_URGE_STOP,  /* SIGINT, SIGQUIT or SIGTERM has one. */
    DFS_URGE_DYING, /* The process ends as soon as it has an answer, and never looks at that. */
};

enum dfs_urge dfs_caller_urge(pid_t thread);
