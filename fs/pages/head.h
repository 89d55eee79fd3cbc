/* The two heads name a recent checkpoint. Mounting starts there, and never accepts anything older. */
#pragma once

#include "fs/pages/root.h"

enum { DFS_HEAD_COPIES = 2 };

extern const char *const dfs_head_paths[DFS_HEAD_COPIES];

struct dfs_head {
    uint64_t generation;
    struct dfs_spot spot;
    struct dfs_hash hash;
};

/* Returns -ENOENT if that copy is missing, and -EBADMSG if it is not authentic. */
int dfs_head_read(struct dfs_head *head, struct dfs_storage *storage, const struct dfs_identity *identity,
                  unsigned copy);

/* Durably replaces one copy, then the other. */
int dfs_head_write(struct dfs_storage *storage, const struct dfs_identity *identity,
                   const struct dfs_head *head);
