/* The roster: what a line of commits knows of each of its meta segments. A checkpoint stores it as the table
 * of meta segments. It is an array of struct dfs_meta_segment in order, and has no lock. */
#pragma once

#include "fs/pages/ref.h"

enum { DFS_ROSTER_ROW_LEN = DFS_ADDR_LEN + 8 };

struct dfs_meta_segment {
    struct dfs_segment_id id;
    uint32_t blocks; /* Written, not counting the trailer. */
    uint32_t live;   /* References into it from the last checkpoint's map, and from the changes since. */
    bool finished;   /* Both twins were given their checksum and synced. */

    /* These are not stored. */
    bool open;          /* The writer is appending to it. */
    bool damaged;       /* A twin was found wanting since the volume was opened. */
    bool doomed;        /* It is to be closed and emptied, however much of it is live. */
    bool needed;        /* Set only in a listing. If false, its files may be unlinked. */
    uint64_t last_used; /* The generation of the last root that led into it, or 0 if none did. */
    uint32_t pinned;    /* About how many of its blocks snapshots use. It is 0 only if none holds it. */
    uint32_t shelved;   /* Its blocks that hold the catalog of snapshots. */
};

/* Does the last commit lead to it: by its map, by its catalog, or by a snapshot's map? */
static inline bool dfs_meta_segment_in_use(const struct dfs_meta_segment *segment)
{
    return segment->live || segment->pinned || segment->shelved;
}

/* The blocks that the last commit's own map does not refer to. */
static inline uint32_t dfs_meta_segment_dead(const struct dfs_meta_segment *segment)
{
    return segment->blocks - dfs_min(segment->blocks, segment->live);
}

/* Should the next commit close it, if it is open? */
static inline bool dfs_meta_segment_is_unwanted(const struct dfs_meta_segment *segment)
{
    return segment->damaged || segment->doomed;
}

/* Should the next checkpoint move the catalog's pages out of this segment? It should if a twin may lack them,
 * or if they are all that keeps a mostly dead segment from being deleted. */
static inline bool dfs_meta_segment_sheds_catalog(const struct dfs_meta_segment *segment)
{
    return segment->shelved && !segment->open &&
           (dfs_meta_segment_is_unwanted(segment) || !segment->finished ||
            (!segment->live && !segment->pinned && segment->shelved < segment->blocks / 2));
}

static inline struct dfs_meta_segment *dfs_roster_at(const struct dfs_array *roster, size_t index)
{
    return (struct dfs_meta_segment *)roster->items + index;
}

/* NULL if the line does not know it. A row's address holds until the roster next gains or loses one. */
struct dfs_meta_segment *dfs_roster_find(const struct dfs_array *roster, struct dfs_segment_id id);
/* Finds it or adds it. NULL if memory ran out. */
struct dfs_meta_segment *dfs_roster_add(struct dfs_array *roster, struct dfs_segment_id id);
void dfs_roster_remove(struct dfs_array *roster, struct dfs_meta_segment *segment);

/* Counts one reference more or less into that segment, if the line knows it. */
void dfs_roster_refer(struct dfs_array *roster, struct dfs_segment_id id, int change);

/* Appends the table to an array of bytes. */
int dfs_roster_encode(struct dfs_array *bytes, const struct dfs_array *roster);
/* Replaces the roster. Returns -EPROTO if the table is malformed. */
int dfs_roster_decode(struct dfs_array *roster, const uint8_t *in, size_t len);
