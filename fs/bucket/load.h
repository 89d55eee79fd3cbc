/* Reading records and indexes from a bucket. */
#pragma once

#include "fs/bucket/record.h"
#include "fs/remote/retry.h"

/* A record with its index, which is empty if it has none. A zeroed one is empty. */
struct dfs_loaded {
    struct dfs_record record, index;
    bool has_index; /* False if the index was not loaded, since the caller has it. */
};

void dfs_loaded_free(struct dfs_loaded *loaded);

/* A record as a listing shows it. */
struct dfs_listed_record {
    uint64_t number, size, age_ms;
};

/* Adds a struct dfs_listed_record for each, newest first. */
int dfs_load_list(struct dfs_array *records, struct dfs_requester by);
/* Its number is 0 if there is none. */
int dfs_load_newest(struct dfs_listed_record *newest, struct dfs_requester by);

/* These two return -EBADMSG for what is damaged, -ENOENT for what is gone, and -ENOTSUP if it needs a newer
 * dynafs. Free the result either way. */

/* `known_index`, if it is not NULL, need not be loaded again. */
int dfs_load_record(struct dfs_loaded *loaded, struct dfs_requester by,
                    const struct dfs_listed_record *listed, const struct dfs_object_id *known_index);
/* From either copy. */
int dfs_load_index(struct dfs_record *index, struct dfs_requester by, const struct dfs_record_head *head);
