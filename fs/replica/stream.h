/* Reading whole segments from one storage: into another, or against another's. */
#pragma once

#include "fs/replica/job.h"

/* A segment's file under its own name, or under that with a suffix. */
struct dfs_stored {
    struct dfs_storage *storage;
    struct dfs_segment_id id;
    char path[sizeof(struct dfs_path) + 8];
};

struct dfs_stored dfs_stored_at(struct dfs_storage *storage, struct dfs_segment_file file,
                                const char *suffix);

/* What a file shows without being read through. */
struct dfs_file_glance {
    int err;
    uint64_t len;
    uint8_t end[DFS_TRAILER_LEN]; /* Zeros if it is shorter. */
};

struct dfs_file_glance dfs_stored_glance(const struct dfs_stored *file);

/* Returns 0 if its checksum holds, -EBADMSG if not, and -ENODATA if it ends in none. */
int dfs_stored_verify(struct dfs_copy_job *job, const struct dfs_stored *file);

/* Returns 0 if the first `len` bytes of both are the same, and -EILSEQ if not. */
int dfs_stored_compare(const struct dfs_stored *a, const struct dfs_stored *b, uint64_t len);

/* Writes `from` to the destination's `draft`, syncs that, and renames it to `to`. With `checked`, it fails as
 * dfs_stored_verify() does before anything is replaced. An error of the destination ends the job, and any
 * other is only returned. */
int dfs_stored_send(struct dfs_copy_job *job, const struct dfs_stored *from, const char *draft,
                    const char *to, bool checked);
