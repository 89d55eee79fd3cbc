/* Which places in the data log a run has read, and which of those failed. A place is never written twice, so
 * the verdict on a chunk holds for the live tree and for every snapshot that has it. Neighbouring places
 * merge, so the memory grows with the gaps and not with the chunks. All zero is empty. It has no lock. */
#pragma once

#include "fs/store/extents.h"

struct dfs_coverage {
    struct dfs_table read;   /* For each segment, a struct dfs_intervals of offsets. */
    struct dfs_array faults; /* Such a table for each error that chunks have met. */
    struct dfs_table hurt;   /* struct dfs_hurt_file, by its inode's number. */
};

/* A file of which some version has lost chunks. */
struct dfs_hurt_file {
    uint64_t begin, end; /* They all lie within these bytes. */
    char *path;          /* NULL, or what it was last found under. The coverage frees it. */
};

int dfs_coverage_add(struct dfs_coverage *coverage, const struct dfs_extent *extent);
bool dfs_coverage_has(const struct dfs_coverage *coverage, const struct dfs_extent *extent);

/* For one chunk, which begins at `off` in its file. */
int dfs_coverage_fail(struct dfs_coverage *coverage, uint64_t ino, uint64_t off, uint64_t len,
                      struct dfs_place place, int err);
/* The error that the chunk at that place has met, or 0. */
int dfs_coverage_fault(const struct dfs_coverage *coverage, struct dfs_place place);

void dfs_coverage_clear(struct dfs_coverage *coverage);
