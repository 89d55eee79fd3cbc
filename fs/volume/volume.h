/* A volume's life: create, open and close. Everything here works without a mount, and starts no thread. */
#pragma once

#include "fs/node/fs.h"

struct dfs_volume;

struct dfs_volume_options {
    struct dfs_engine *engine; /* Must outlive the volume. */
    bool read_only;            /* Changes no byte, and accepts missing segments and forks. */
    bool degraded;             /* Accepts missing segments. */
    uint64_t min_generation;
    /* After a clean close, changes no stored byte until a user changes something. It needs a committer. */
    bool lazy;

    /* For repairs: ignores the heads and other lines, and takes the newest whole commit. */
    bool rescue;
    /* With `rescue` or `read_only`, as in struct dfs_pages_options: the line to take, and how much of it. */
    uint64_t line, below;
    /* For repairs: may change the store before anything reads it. The opening commit includes the result. */
    int (*mend)(void *context, struct dfs_pages *pages);
    void *mend_context;
    bool recount; /* For repairs: counts again which segments each snapshot holds. */

    struct dfs_sizes sizes;
};

/* Makes everything but the header in an empty folder. The root directory is the calling user's. */
int dfs_volume_format(struct dfs_storage *storage, const struct dfs_identity *identity,
                      struct dfs_error *error);

/* `storage` and `identity` must outlive the volume. A refusal changes nothing. Among the errors:
 *   -ENOLINK   no head leads to a usable commit;
 *   -ENXIO     segments are missing;
 *   -ENOTUNIQ  two lines of commits diverge;
 *   -ESTALE    it is older than `min_generation`;
 *   -ENOTSUP   it needs a newer dynafs;
 *   -EUCLEAN   the store cannot be read. */
int dfs_volume_open(struct dfs_volume **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                    const struct dfs_volume_options *options, struct dfs_error *error);

/* Commits, finishes every segment and frees the volume. No other call may be under way. An error means that
 * recent changes may be lost. */
int dfs_volume_close(struct dfs_volume *volume);

/* Frees it as a kill would, writing nothing more. Accepts NULL. */
void dfs_volume_abandon(struct dfs_volume *volume);

/* For the calls of fs/tree and fs/file. */
struct dfs_fs *dfs_volume_fs(struct dfs_volume *volume);

/* Has a lazy writer make its opening commit, as a user's first change would. */
int dfs_volume_wake(struct dfs_volume *volume);

/* Makes every change that has been answered durable. Concurrent callers share a commit. After -ENOSPC or -EIO
 * the changes wait in memory and a later call may succeed, unless the health is DFS_FAILED. */
int dfs_volume_sync(struct dfs_volume *volume);

/* What the volume's room goes to, in bytes. */
struct dfs_space_split {
    uint64_t files;       /* What the live files hold. */
    uint64_t snapshots;   /* What deleting every snapshot would let go, in both logs. */
    uint64_t reclaimable; /* Dead bytes in both logs that no snapshot holds. */
    uint64_t metadata;    /* The live store, in both twins. */
    uint64_t reserve;     /* The ballast. With it, these add up to what the volume's files take. */
};

struct dfs_volume_status {
    struct dfs_pages_status pages;
    bool read_only;
    bool held_up; /* Someone has the filesystem's lock for long, so some of the figures are older. */
    struct dfs_diagnosis health;
    uint64_t inodes;
    uint64_t live_bytes, data_bytes; /* What files hold, and what their segments take. */
    struct dfs_space space;
    struct dfs_space_split split;
};

/* If the disk will not say how full it is, the last figures stand. */
int dfs_volume_status(struct dfs_volume_status *status, struct dfs_volume *volume);

/* Is there no room for a user's write, so that it would be refused? It goes by the ledger's last figures. */
bool dfs_volume_is_full(struct dfs_volume *volume);

/* The part of the status that statfs needs. */
int dfs_volume_space(struct dfs_space *space, uint64_t *inodes, struct dfs_volume *volume);

/* Adds a struct dfs_usage for each data segment. */
int dfs_volume_segments(struct dfs_array *segments, struct dfs_volume *volume);
