/* The part of a head that is in the clear: a checksum, and after an unmount the segments that the volume
 * needs. It lets a check without the key see rot and loss. Nothing else relies on it, so it is not
 * authenticated. */
#pragma once

#include "fs/pages/root.h"

enum {
    DFS_HEAD_COPIES = 2,
    DFS_HEAD_BOX_LEN = sizeof(uint64_t) + DFS_ADDR_LEN + DFS_HASH_LEN + DFS_BOX_OVERHEAD,
};

extern const char *const dfs_head_paths[DFS_HEAD_COPIES];

struct dfs_manifest_row {
    struct dfs_segment_id id;
    bool data;     /* Otherwise it stands for both twins of a meta segment. */
    bool finished; /* It must end in its checksum. */
};

/* Appends the rows, which may be NULL, and the checksum to the bytes of a head's box. */
int dfs_manifest_append(struct dfs_array *head, const struct dfs_array *rows);

/* Fills an empty array from that copy of the head. Returns -EBADMSG if the file fails its checksum. */
int dfs_manifest_read(struct dfs_array *rows, struct dfs_storage *storage, unsigned copy);

/* In rows that dfs_manifest_read() gave. NULL if there is none for that file. */
const struct dfs_manifest_row *dfs_manifest_find(const struct dfs_array *rows, struct dfs_segment_id id,
                                                 bool data);
