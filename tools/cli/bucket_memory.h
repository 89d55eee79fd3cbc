/* What this machine has seen at a site, so that it can refuse a bucket that has gone back. It lies in the
 * folder for state, apart from every cache.
 *
 * Whoever can write to the bucket can forge a record's lineage and number, so those catch accidents, and need
 * no key. A volume's generation is authentic. */
#pragma once

#include "fs/bucket/bucket.h"
#include "fs/header/header.h"
#include "tools/cli/bucket_site.h"

enum { DFS_REMEMBERED_VOLUMES = 64 };

struct dfs_remembered_volume {
    char id[DFS_ID_TEXT_LEN];
    uint64_t generation; /* 0 if it has been seen only without the key. */
};

struct dfs_seen {
    /* Counts the times that an older state was accepted. A process that began before the last of them has
     * seen what no longer counts, and adds nothing. */
    uint64_t resets;
    uint64_t lineage, record;
    struct dfs_remembered_volume volumes[DFS_REMEMBERED_VOLUMES]; /* The last one is the most recent. */
    unsigned volume_count;
};

struct dfs_memory {
    char path[PATH_MAX];
    bool damaged;
    struct dfs_seen seen; /* As this process found it, or last left it. */
};

/* Call it before reading the bucket. What others add later may be newer than what this process reads, though
 * nothing has gone back. */
int dfs_memory_load(struct dfs_memory *memory, const struct dfs_site *site, struct dfs_error *error);

/* In all of these, `volume` is the id in the bucket's header, or "" if there is none. */

/* Returns -ESTALE, and says why, if the bucket has gone back. A volume that was never seen here has not, and
 * neither has a bucket that was emptied for `creating` one. */
int dfs_memory_judge(const struct dfs_memory *memory, const struct dfs_bucket_mark *mark, const char *volume,
                     bool creating, struct dfs_error *error);

/* The highest that has been seen, or 0. */
uint64_t dfs_memory_generation(const struct dfs_memory *memory, const char *volume);

/* Adds to what is stored, whoever else is doing so. With `reset`, the mark takes the place of all of it. */
int dfs_memory_add(struct dfs_memory *memory, const struct dfs_bucket_mark *mark, const char *volume,
                   bool reset);
