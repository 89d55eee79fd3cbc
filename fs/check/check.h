/* The checker: verifying, repairing and extracting a volume that is not mounted. online.h is for one
 * that is.
 *
 * Each call returns 0 if it ran to the end, whatever it found. Otherwise `error` says what stopped it. */
#pragma once

#include "fs/check/problem.h"
#include "fs/header/copies.h"
#include "fs/volume/volume.h"

/* The callbacks may be NULL. They never overlap, but may run on any thread. */
struct dfs_check_options {
    struct dfs_engine *engine;
    struct dfs_sizes sizes;
    struct dfs_scratch_options scratch; /* For a store that must be rebuilt. */
    struct dfs_headers *headers;        /* Unlocked, if there is a key. NULL leaves the header out. */
    uint64_t keep;                      /* The line of commits to take; 0 for the one that a mount takes. */

    /* For an extraction, and NULL for the live files and for all of them. */
    const char *snapshot, *path;

    void (*report)(void *context, const struct dfs_problem *problem);
    void (*progress)(void *context, const char *pass, uint64_t done, uint64_t total);
    /* Runs between a repair's last report and its first change. An error stops it there. */
    int (*approve)(void *context, struct dfs_error *error);
    void *context;
};

struct dfs_check_result {
    uint64_t notes, damage; /* Problems found, by their severity. */
    uint64_t counts[DFS_PROBLEM_KINDS];
    struct dfs_error first; /* The first damage, in words. */

    bool repaired;                   /* The volume was changed. */
    uint64_t remaining;              /* The damage that is still there. */
    uint64_t remaining_in_snapshots; /* The part of it that goes only when snapshots are deleted. */

    /* The commit that the volume is at now, or generation 0 if that is not known. */
    uint64_t generation, line;
    struct dfs_hash hash;
    uint64_t inodes, verified_bytes;
};

/* Changes nothing. */
int dfs_check(struct dfs_check_result *result, struct dfs_storage *storage,
              const struct dfs_identity *identity, const struct dfs_check_options *options,
              struct dfs_error *error);

/* Checks, mends what it found, and checks again. It may be cut off anywhere. With two lines of commits and no
 * `keep`, it changes nothing. */
int dfs_check_repair(struct dfs_check_result *result, struct dfs_storage *storage,
                     const struct dfs_identity *identity, const struct dfs_check_options *options,
                     struct dfs_error *error);

/* Verifies only checksums and the manifest, and needs no engine. */
int dfs_check_without_key(struct dfs_check_result *result, struct dfs_storage *storage,
                          const struct dfs_check_options *options, struct dfs_error *error);

/* Copies all that can be read into the folder open as `dir`, which should be empty: nothing in it is followed
 * or replaced. With a `path`, it copies only that and the folders that lead to it. Returns -ENOENT, having
 * made nothing, if the snapshot or the path is not there. Changes nothing in the volume. */
int dfs_check_extract(struct dfs_check_result *result, int dir, struct dfs_storage *storage,
                      const struct dfs_identity *identity, const struct dfs_check_options *options,
                      struct dfs_error *error);
