/* The record of how far a rotation has come: a small file in the new volume, encrypted under its master key.
 * It is written only once all that it claims is durable. */
#pragma once

#include "fs/base/identity.h"
#include "fs/log/storage.h"
#include "fs/pages/root.h"

#define DFS_ROTATION_FILE "rotation"

/* The copy goes through the trees in order, then through a tree's inodes, and then through a file's
 * windows. */
struct dfs_position {
    uint64_t tree, ino, window;
};

struct dfs_rotation_record {
    uint8_t old_id[DFS_VOLUME_ID_LEN];
    struct dfs_hash old_commit;
    struct dfs_position next; /* All before it has been copied. */
    uint64_t work_done, work_total;
};

bool dfs_position_is_before(struct dfs_position one, struct dfs_position other);

/* Returns -ENOENT if there is none, and -EBADMSG if it is not authentic. */
int dfs_rotation_record_load(struct dfs_rotation_record *record, struct dfs_storage *storage,
                             const struct dfs_identity *identity);
int dfs_rotation_record_save(struct dfs_storage *storage, const struct dfs_identity *identity,
                             const struct dfs_rotation_record *record);
