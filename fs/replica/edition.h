/* An edition is what can be known of a volume without its key: its header, its commit, the files of that
 * commit, and where it descends from. Anyone can forge all of it. */
#pragma once

#include "fs/header/copies.h"
#include "fs/pages/manifest.h"

/* A zeroed one stands for a folder that holds no volume yet. */
struct dfs_edition {
    struct dfs_headers headers;
    /* The bytes of the newer head. Empty if only the key can tell what the commit is. */
    struct dfs_array head;
    struct dfs_manifest manifest;
    unsigned sound_heads;   /* How many copies of the head pass their checksum. */
    unsigned current_heads; /* How many of those name the commit. */
};

/* Forgets the commit. The headers stay, and the edition can be used again. */
void dfs_edition_free(struct dfs_edition *edition);

/* Finds the commit of a folder that has no writer. It succeeds, and leaves `head` empty, if the volume
 * crashed or both heads are damaged. The caller reads the headers. */
int dfs_edition_read_commit(struct dfs_edition *edition, struct dfs_storage *storage);

/* Takes the commit from the bytes of a hold's head instead. */
int dfs_edition_take_commit(struct dfs_edition *edition, const void *head, size_t len);

/* How the commit of a copy's destination stands to that of its source. */
enum dfs_kinship {
    DFS_KIN_SAME,
    DFS_KIN_OLDER, /* The source descends from it. */
    DFS_KIN_NEWER,
    DFS_KIN_DIVERGED,
    DFS_KIN_NOT_OLDER, /* It is newer or has diverged, but lacks the line of descent to tell which. */
    DFS_KIN_UNKNOWN,   /* The source lacks the line of descent that would tell. */
};

/* Both manifests must have a meta segment. */
enum dfs_kinship dfs_kinship_of(const struct dfs_manifest *dest, const struct dfs_manifest *source);

/* Did that writer make any of the commits that led to this one? Without a line of descent, any may have. */
bool dfs_descent_has(const struct dfs_manifest *manifest, uint64_t writer_id);
