/* All that the checker can find. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum dfs_problem_kind {
    /* Notes: a crash or a copy leaves these, and nothing is lost. */
    DFS_NOTE_LAGGING,
    DFS_NOTE_UNFINISHED,
    DFS_NOTE_LEFTOVER,
    DFS_NOTE_UNKNOWN_SEGMENT,
    DFS_NOTE_UNKNOWN_FILE,
    DFS_NOTE_UNLINKED,
    DFS_NOTE_NOT_KEPT,
    DFS_NOTE_NO_MANIFEST,
    DFS_NOTE_SOUND_VERSION,

    DFS_BAD_HEADER,
    DFS_BAD_HEAD,
    DFS_BAD_TWIN,
    DFS_BAD_CHAIN,
    DFS_BAD_CHECKSUM,
    DFS_BAD_STORE,
    DFS_BAD_TREE,
    DFS_BAD_COUNT,
    DFS_FORK,
    DFS_ORPHAN,
    DFS_MISSING_SEGMENT,
    DFS_LOST_COMMITS,
    DFS_LOST_PAGES,
    DFS_LOST_SNAPSHOTS,
    DFS_LOST_FILE,
    DFS_LOST_ATTRIBUTES,
    DFS_LOST_BYTES,
    DFS_DAMAGED_SNAPSHOT,
    DFS_UNREADABLE,
    DFS_NOT_EXTRACTED,
    DFS_PROBLEM_KINDS,
};

/* Its strings last only for the call that reports it, and may hold any bytes: print them escaped. */
struct dfs_problem {
    enum dfs_problem_kind kind;
    const char *text;
    const char *file;  /* The stored file, relative to the volume's folder, or NULL. */
    const char *path;  /* The user's file, from the volume's root, or NULL. */
    uint64_t off, len; /* The bytes of `path` that are hit, if `len` is not 0. */
    uint64_t ino;      /* The live file that has lost those bytes, or 0. */
    uint64_t line;     /* The id of a line of commits, or 0. */

    /* The names of the snapshots that it is about, the oldest first. With none it is about the live files. */
    const char *const *snapshots;
    size_t snapshot_count;
};

struct dfs_problem_type {
    const char *name; /* Scripts depend on it. */
    bool damage;
    const char *repair; /* What a repair does about it, or NULL for nothing. */
};

extern const struct dfs_problem_type dfs_problem_types[DFS_PROBLEM_KINDS];
