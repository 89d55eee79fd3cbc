#include "fs/fuse/caller.h"

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BIT(signal_number) (UINT64_C(1) << ((signal_number)-1))

static void read_set(uint64_t *set, const char *line, const char *label)
{
    if (strncmp(line, label, strlen(label)) == 0)
        *set |= strtoull(line + strlen(label), NULL, 16);
}

/* The kernel turns a signal that kills without a core dump into a SIGKILL for each thread. */
enum dfs_urge dfs_caller_urge(pid_t thread)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", thread);
    FILE *status = fopen(line, "re");
    if (!status)
        return DFS_URGE_UNKNOWN;
    uint64_t pending = 0, blocked = 0, caught = 0;
    while (fgets(line, sizeof line, status)) {
        read_set(&pending, line, "SigPnd:");
        read_set(&pending, line, "ShdPnd:");
        read_set(&blocked, line, "SigBlk:");
        read_set(&caught, line, "SigCgt:");
    }
    fclose(status);
    pending &= ~blocked;
    if (pending & ~caught & (BIT(SIGKILL) | BIT(SIGQUIT) | BIT(SIGABRT)))
        return DFS_URGE_DYING;
    if (pending & (BIT(SIGINT) | BIT(SIGQUIT) | BIT(SIGTERM)))
        return DFS_URGE_STOP;
    return pending & (BIT(SIGALRM) | BIT(SIGHUP)) ? DFS_URGE_MAYBE : DFS_URGE_NONE;
}
