/* One command's use of a bucket: its cache, the machine's memory of it, and the claim. These are the halves
 * of unlock.h's calls for a volume in a bucket. */
#pragma once

#include "fs/header/copies.h"
#include "tools/cli/bucket_cache.h"

struct dfs_bucket_use;

/* What an open one shows. All of it lasts until it is closed. */
struct dfs_bucket_parts {
    struct dfs_storage *storage;
    const char *cache;
    struct dfs_address address;
};

/* Opens the bucket, reads its headers, and refuses one whose records have gone back. `binding` is NULL if the
 * path is a URL, and otherwise that of the cache which it names. Close `*out`, unless it is NULL, even if
 * this fails. */
int dfs_bucket_use_open(struct dfs_bucket_use **out, struct dfs_bucket_parts *parts,
                        struct dfs_headers *headers, const struct dfs_opening *opening,
                        const struct dfs_binding *binding, struct dfs_error *error);

/* Judges the generation, if there is an identity, remembers what it has seen, and for a writer claims the
 * bucket. The identity must last until the close. Sets the generation below which the volume must not
 * open. */
int dfs_bucket_use_admit(uint64_t *min_generation, struct dfs_bucket_use *use,
                         const struct dfs_identity *identity, struct dfs_error *error);

/* Frees it, and the storage. It returns and explains errors as dfs_cli_close() does. */
int dfs_bucket_use_close(struct dfs_bucket_use *use, int err, struct dfs_error *error);
