/* Mount options, as they come after -o or from fstab. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The user or group that every file is shown to have. */
struct dfs_shown_id {
    bool given;
    uint32_t value;
};

enum { DFS_CONTEXT_KINDS = 4, DFS_CONTEXT_MAX = 512 };

struct dfs_mount_options {
    bool read_only, degraded;
    bool follow; /* With `read_only`: moves to each newer commit that appears in the folder. */
    bool allow_other, allow_root;
    bool suid, dev, noexec, nosymfollow;
    bool sync, dirsync;
    bool nonempty; /* Files in the mount point draw no warning. */
    struct dfs_shown_id uid, gid;
    uint64_t min_generation;
    uint64_t line;    /* With `read_only`: the side of a fork to show, or 0. */
    uint64_t idle_ms; /* 0: never unmount for idleness. */
    /* SELinux's options as the kernel takes them, or empty. */
    char contexts[DFS_CONTEXT_KINDS][DFS_CONTEXT_MAX];
};

/* Applies an option that takes no value. Returns false if there is none of that name. */
bool dfs_mount_flag(struct dfs_mount_options *options, const char *name);

/* Applies context=, fscontext=, defcontext= or rootcontext=. Returns 1 if it did, 0 for any other option, and
 * -EINVAL if the value cannot be a label. */
int dfs_mount_context(struct dfs_mount_options *options, const char *option);

/* Visits each option of a comma-separated list, in which a backslash escapes the next character, and the
 * label of a context may be in double quotes. `visit` returns 0 to go on. Returns -EINVAL if it did not. */
int dfs_mount_options_each(const char *list, int (*visit)(void *context, const char *option), void *context);

/* The options for libfuse, for the caller to free; NULL if memory ran out. `source` is what the mount table
 * will show. */
char *dfs_mount_options_for_fuse(const struct dfs_mount_options *options, const char *source);
