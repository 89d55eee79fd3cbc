/* The folder of a volume that a rotation is writing. Its header lies under another name, which no other
 * command opens, and one rename finishes the volume. */
#pragma once

#include "fs/header/copies.h"

enum dfs_pending_state {
    DFS_PENDING_EMPTY,
    DFS_PENDING_UNFINISHED,
    DFS_PENDING_PUBLISHED, /* The volume is finished, but the run was cut off before dfs_pending_end(). */
};

struct dfs_pending {
    enum dfs_pending_state state;
    struct dfs_headers headers; /* Unless it is empty. */
};

/* Returns -ENOTEMPTY if the folder holds anything but an interrupted rotation. Changes nothing. */
int dfs_pending_inspect(struct dfs_pending *pending, struct dfs_storage *storage, struct dfs_error *error);

/* Returns -EKEYREJECTED unless the secret is the interrupted rotation's new key. */
int dfs_pending_unlock(struct dfs_identity *identity, struct dfs_pending *pending,
                       const struct dfs_secret *secret, struct dfs_error *error);

/* Leaves an empty volume with that header in a folder that is empty or unfinished. */
int dfs_pending_begin(struct dfs_storage *storage, const struct dfs_header *header,
                      const struct dfs_identity *identity, struct dfs_error *error);

/* Once the volume has been verified: makes it one that every command opens. `header` may have gained
 * slots. */
int dfs_pending_publish(struct dfs_storage *storage, const struct dfs_header *header,
                        const struct dfs_master_key *master, struct dfs_error *error);

/* For a published one: writes the header's second copy if that is still to do, and removes the record. */
int dfs_pending_end(struct dfs_storage *storage, const struct dfs_master_key *master,
                    struct dfs_error *error);
