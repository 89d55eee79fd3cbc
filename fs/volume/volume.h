/* A volume's life: create, open, commit, clean and close. Everything here works without a mount. */
#pragma once

#include "fs/node/fs.h"

struct dfs_volume;

/* Each size is chosen by the size of the disk when it is 0. */
struct dfs_sizes {
    uint64_t data_segment, meta_segment, ballast_piece;
};

struct dfs_volume_options {
    struct dfs_engine *engine; /* Must outlive the volume. */
    bool read_only;            /* Changes no byte, and accepts missing segments and forks. */
    bool degraded;             /* Accepts missing segments. */
    uint64_t min_generation;

    /* For repairs: ignores the heads and other lines, and takes the newest whole commit. If `line` is not 0,
     * takes that line's. */
    bool rescue;
    uint64_t line;
    /* For repairs: may change the store before anything reads it. The opening commit includes the result. */
    int (*mend)(void *context, struct dfs_pages *pages);
    void *mend_context;

    bool manual; /* Starts no thread: nothing is prefetched, committed or cleaned unless the caller asks. */
    struct dfs_sizes sizes;
};

/* Makes everything but the header in an empty folder. The root directory is the calling user's. */
int dfs_volume_format(struct dfs_storage *storage, const struct dfs_identity *identity,
                      struct dfs_error *error);

/* `storage` and `identity` must outlive the volume. A refusal changes nothing. Among the errors:
 *   -ENOLINK   no head leads to a usable commit      -ENXIO    segments are missing
 *   -ENOTUNIQ  two lines of commits diverge          -ESTALE   it is older than `min_generation`
 *   -ENOTSUP   it needs a newer dynafs               -EUCLEAN  the store cannot be read */
int dfs_volume_open(struct dfs_volume **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                    const struct dfs_volume_options *options, struct dfs_error *error);

/* Commits, finishes every segment and frees the volume. No other call may be under way. An error means that
 * recent changes may be lost. */
int dfs_volume_close(struct dfs_volume *volume);

/* Frees it as a kill would, writing nothing more. */
void dfs_volume_abandon(struct dfs_volume *volume);

/* For the calls of fs/tree and fs/file. */
struct dfs_fs *dfs_volume_fs(struct dfs_volume *volume);

/* Makes every change that has been answered durable. Concurrent callers share a commit. */
int dfs_volume_sync(struct dfs_volume *volume);

enum dfs_effort {
    DFS_TIDY_BUSY,   /* Users are writing: move only what the bound on dead space needs. */
    DFS_TIDY_IDLE,   /* Get close to the live size, and move the head. */
    DFS_TIDY_URGENT, /* The disk is full: free whatever can be freed. */
};

/* One round of the janitor's, for a manual volume: clean a little, commit, and delete what is dead. Returns 1
 * if another round has more to do, or else 0 or an error. */
int dfs_volume_tidy(struct dfs_volume *volume, enum dfs_effort effort);

struct dfs_volume_status {
    struct dfs_pages_status pages;
    bool read_only, failed;
    uint64_t inodes;
    uint64_t live_bytes, data_bytes; /* What files hold, and what their segments take. */
    struct dfs_space space;
};

int dfs_volume_status(struct dfs_volume_status *status, struct dfs_volume *volume);

/* The part of that which statfs needs, and which is quick. */
int dfs_volume_space(struct dfs_space *space, uint64_t *inodes, struct dfs_volume *volume);
