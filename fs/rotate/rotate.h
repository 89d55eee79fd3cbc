/* A rotation writes a volume again under a new master key: the same inodes, names, attributes, holes and
 * snapshots. The old volume is only read. The new one has no header, and so cannot be opened, until
 * dfs_pending_publish() gives it one. */
#pragma once

#include "fs/header/copies.h"
#include "fs/volume/volume.h"

struct dfs_rotation_side {
    struct dfs_storage *storage;
    const struct dfs_identity *identity;
};

struct dfs_rotation {
    struct dfs_rotation_side old, new;
    struct dfs_headers *old_headers;     /* Unlocked. NULL leaves them out of the check. */
    const struct dfs_header *new_header; /* With a slot, by which a later run can learn `new.identity`. */

    struct dfs_engine *engine;
    /* Opens the new volume's chunks when they are verified. It should use the CPU alone, since a GPU would
     * repeat in opening a mistake that it made in sealing. */
    struct dfs_engine *check_engine;

    /* The rest may be zero. */
    struct dfs_sizes sizes;
    const char *scratch_folder; /* For the checker. */
    uint64_t save_interval;     /* The work between two records of the progress, in about bytes. */
    size_t max_changed_pages;   /* Two trees that differ in more pages are compared inode by inode. */
    /* Calls never overlap, but may come on any thread. */
    void (*progress)(void *context, const char *step, uint64_t done, uint64_t total);
    void *context;
};

struct dfs_rotation_result {
    bool resumed;
    uint64_t inodes, snapshots; /* The first counts the live files only. */
    uint64_t copied_bytes;      /* What this run has encrypted. */
    uint64_t generation;        /* The new volume's. */
};

/* Checks the old volume, copies it, and verifies the copy. It may be cut off anywhere, and a later call with
 * the same identities goes on from about there. `new.storage` must be one that dfs_pending_inspect() has
 * found empty or unfinished. A refusal of the old volume changes nothing. Among the errors:
 *
 *   -EUCLEAN  The old volume is damaged.
 *   -ESTALE   It has changed since the rotation began.
 *   -ENOTSUP  It needs a newer dynafs.
 *   -EPROTO   The copy failed its verification. */
int dfs_rotate(struct dfs_rotation_result *result, const struct dfs_rotation *rotation,
               struct dfs_error *error);

/* Call this instead of dfs_rotate() after a run that was cut off once it had published the header. It changes
 * nothing, and returns -ESTALE unless the new volume was made from the old one as that is now. */
int dfs_rotate_recall(struct dfs_rotation_result *result, const struct dfs_rotation *rotation,
                      struct dfs_error *error);
