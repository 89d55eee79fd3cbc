/* The two heads name a recent checkpoint. Mounting starts there, and never accepts anything older. */
#pragma once

#include "fs/pages/manifest.h"
#include "fs/pages/root.h"

enum {
    DFS_HEAD_COPIES = 2,
    DFS_HEAD_BOX_LEN = sizeof(uint64_t) + DFS_SPOT_LEN + DFS_HASH_LEN + DFS_BOX_OVERHEAD,
};

extern const char *const dfs_head_paths[DFS_HEAD_COPIES];

struct dfs_head {
    uint64_t generation;
    struct dfs_spot spot;
    struct dfs_hash hash;
};

/* Reads only the box. Returns -ENOENT if that copy is missing, and -EBADMSG if it is not authentic. */
int dfs_head_read(struct dfs_head *head, struct dfs_storage *storage, const struct dfs_identity *identity,
                  unsigned copy);

/* Durably replaces one copy, then the other. `manifest` is NULL, or holds struct dfs_manifest_row. */
int dfs_head_write(struct dfs_storage *storage, const struct dfs_identity *identity,
                   const struct dfs_head *head, const struct dfs_array *manifest);
