/* The catalog of snapshots: the checkpoints that are pinned, and the segments that each of them holds. A
 * catalog never changes once it is made, so any thread may read it for as long as it has a reference. NULL is
 * the catalog of a volume without snapshots, and every call accepts it. */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "fs/pages/features.h"
#include "fs/pages/ref.h"

enum { DFS_MAX_SNAPSHOTS = 4096, DFS_MAX_SNAPSHOT_NAME = 255 };

struct dfs_catalog_entry {
    uint64_t id;         /* The generation in the checkpoint's root. */
    uint64_t generation; /* The same, less the discount. */
    struct timespec time;
    uint64_t writer_id;
    uint64_t file_bytes;
    uint32_t page_count;
    struct dfs_features features;
    struct dfs_ref top;
    char name[DFS_MAX_SNAPSHOT_NAME + 1];
};

/* A segment as a checkpoint uses it, in bytes. For a meta segment, those are of one twin. */
struct dfs_segment_use {
    struct dfs_segment_id id;
    bool data;
    uint64_t size, live;
};

/* A run of snapshots that hold one segment: all those with ids from `first` to `last`. Each of them uses
 * about as much of it as the first did. A run that has not ended does not change when a snapshot joins it. */
struct dfs_catalog_run {
    struct dfs_segment_use use;
    uint64_t first, last;
};

#define DFS_RUN_NOT_ENDED UINT64_MAX

/* What all the runs of one segment come to. */
struct dfs_pinned_segment {
    struct dfs_segment_use use; /* The largest figures of any run. */
    size_t holders;             /* How many snapshots hold it. */
    uint64_t holder;            /* The id of one of them. */
};

/* Decides whether to move what is live out of a segment that snapshots hold. Moving stores those bytes twice
 * for a while. But if they stay, each new snapshot holds the segment too, and deleting old snapshots never
 * frees it. `used` is the most that any snapshot uses of the segment.
 *
 * A meta segment must be emptier than a data segment. Moved pages lie among new ones that soon die, so they
 * would otherwise be moved again and again. */
static inline bool dfs_pinned_is_sparse(uint64_t size, uint64_t used, uint64_t live, bool data)
{
    return live < size / (data ? 8 : 16) || dfs_max(used, live) < size / (data ? 2 : 4);
}

struct dfs_catalog {
    atomic_uint references;
    /* These two are in the order in which they are stored, which a change disturbs as little as it can. */
    struct dfs_array entries; /* struct dfs_catalog_entry */
    struct dfs_array runs;    /* struct dfs_catalog_run */

    struct dfs_array ids;    /* uint64_t: those of the entries, in order. */
    struct dfs_array pinned; /* struct dfs_pinned_segment: meta segments first, and each log in order. */
};

/* Makes a catalog with one reference, of two arrays that it takes over even if it fails. It drops the runs
 * that no snapshot is in. Returns -EPROTO if the rows contradict each other. */
int dfs_catalog_new(struct dfs_catalog **out, struct dfs_array entries, struct dfs_array runs);
struct dfs_catalog *dfs_catalog_share(struct dfs_catalog *catalog);
void dfs_catalog_release(struct dfs_catalog *catalog);

static inline size_t dfs_catalog_count(const struct dfs_catalog *catalog)
{
    return catalog ? catalog->entries.count : 0;
}

/* Why a name of a lawful length cannot be a snapshot's, or NULL if it can. */
const char *dfs_catalog_name_fault(const char *name);

/* These give NULL if there is none. */
const struct dfs_catalog_entry *dfs_catalog_by_id(const struct dfs_catalog *catalog, uint64_t id);
const struct dfs_catalog_entry *dfs_catalog_by_name(const struct dfs_catalog *catalog, const char *name);
const struct dfs_pinned_segment *dfs_catalog_pinned(const struct dfs_catalog *catalog,
                                                    struct dfs_segment_id id, bool data);

/* Adds a struct dfs_segment_use for each segment that one snapshot holds. */
int dfs_catalog_uses(struct dfs_array *uses, const struct dfs_catalog *catalog, uint64_t id);

/* These make a new catalog. `uses` has a struct dfs_segment_use for each segment with anything live in the
 * new snapshot, whose id must be the highest. */
int dfs_catalog_with(struct dfs_catalog **out, const struct dfs_catalog *old,
                     const struct dfs_catalog_entry *entry, const struct dfs_array *uses);
int dfs_catalog_without(struct dfs_catalog **out, const struct dfs_catalog *old, uint64_t id);
