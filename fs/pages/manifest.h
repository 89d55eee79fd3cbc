/* The part of a head that is in the clear: a checksum, and after an unmount or a hold, the segments that the
 * commit needs and its line of descent. It lets a check or a copy without the key see rot and loss, and tell
 * which of two commits is the older. Reading a volume does not rely on it, and it is not authenticated. */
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

/* The last generation of an ancestor that ended cleanly, so that the line has all of its commits. */
#define DFS_ALL_GENERATIONS ((UINT64_C(1) << 56) - 1)

/* An earlier writer of the line, and the last commit that the line took from it. */
struct dfs_ancestor {
    uint64_t id, last_generation;
};

/* A zeroed one is empty. */
struct dfs_manifest {
    struct dfs_array rows; /* struct dfs_manifest_row. Reading sorts them, and drops repeats. */

    /* The line of descent. Version 0.1.0 wrote none, and then the generations are 0. */
    uint64_t generation, contents_generation;
    struct dfs_array ancestors; /* struct dfs_ancestor */
};

void dfs_manifest_free(struct dfs_manifest *manifest);

/* Appends the manifest, which may be NULL, and the checksum to the bytes of a head's box. */
int dfs_manifest_append(struct dfs_array *head, const struct dfs_manifest *manifest);

/* Fills an empty manifest from any bytes, taken as a whole head. Returns -EBADMSG if they fail their checksum
 * or are malformed. Free it either way. */
int dfs_manifest_parse(struct dfs_manifest *manifest, const uint8_t *head, size_t len);

/* Fills an empty array with the bytes of a file that holds a head. Returns -EBADMSG if none is that long. */
int dfs_manifest_load(struct dfs_array *head, struct dfs_storage *storage, const char *path);

/* Fills an empty array with the rows of that copy of the head. Fails as the two calls above do. */
int dfs_manifest_read(struct dfs_array *rows, struct dfs_storage *storage, unsigned copy);

/* In rows that have been read. NULL if there is none for that file. */
const struct dfs_manifest_row *dfs_manifest_find(const struct dfs_array *rows, struct dfs_segment_id id,
                                                 bool data);

/* The last meta segment, which ends in the commit's root. NULL if there is none. */
const struct dfs_manifest_row *dfs_manifest_tip(const struct dfs_manifest *manifest);
