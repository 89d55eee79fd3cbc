/* The two heads name a recent checkpoint. Mounting starts there, and never accepts anything older. */
#pragma once

#include "fs/pages/manifest.h"

/* Names one commit. */
struct dfs_head {
    uint64_t generation;
    struct dfs_block_addr addr;
    struct dfs_hash hash;
};

/* Reads only the box. Returns -ENOENT if that copy is missing, and -EBADMSG if it is not authentic. */
int dfs_head_read(struct dfs_head *head, struct dfs_storage *storage, const struct dfs_identity *identity,
                  unsigned copy);

/* Fills an empty array with the bytes of a head. `manifest` may be NULL. */
int dfs_head_encode(struct dfs_array *file, const struct dfs_identity *identity, const struct dfs_head *head,
                    const struct dfs_manifest *manifest);

/* These durably replace one copy, then the other. */
int dfs_head_store(struct dfs_storage *storage, const struct dfs_array *file);
int dfs_head_write(struct dfs_storage *storage, const struct dfs_identity *identity,
                   const struct dfs_head *head, const struct dfs_manifest *manifest);
