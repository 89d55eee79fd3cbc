/* A follower moves a read-only volume on to each newer commit of its line that appears in its folder or
 * bucket.
 *
 * Each commit is a volume of its own. One thread steps the follower, and any number of others read between
 * dfs_follower_enter() and dfs_follower_leave(). The holds on inodes pass from each volume to the next, and
 * say what the readers may have cached: after a move, the listener hears what is out of date in that. */
#pragma once

#include "fs/tree/changes.h"
#include "fs/volume/volume.h"

/* So many earlier commits stay open for held files that a later one lacks. Beyond that the oldest goes. A
 * bucket's commits come more often, and keeping one does not keep its files from being deleted. */
enum { DFS_MAX_KEPT_COMMITS = 4, DFS_MAX_KEPT_IN_BUCKET = 32 };

struct dfs_follower_options {
    /* As in fs/log/readers.h. The volume that is given must have its own generation marked. For a
     * bucket they are NULL. */
    int (*mark)(struct dfs_storage *storage, uint64_t generation);
    void (*unmark)(struct dfs_storage *storage, uint64_t generation);

    /* Runs while nobody is inside. The new volume is the caller's to close, and has no thread yet. The one
     * before it becomes the follower's, so every other use of that must end here. */
    void (*moved)(void *context, struct dfs_volume *volume);
    struct dfs_change_listener listener; /* Its context is that of `moved` too. */
    const char *name;                    /* For the log. */
};

struct dfs_follower;

int dfs_follower_new(struct dfs_follower **out, struct dfs_volume *volume,
                     const struct dfs_follower_options *options);
/* Closes every volume but the current one. Accepts NULL. */
void dfs_follower_free(struct dfs_follower *follower);

/* Looks at the heads, and moves if it can. Call it about once a second. Returns true while the listener has
 * more to hear of a move; then call it again at once. Whatever keeps it from moving is logged once, and tried
 * again at least every fourth call if it may pass. */
bool dfs_follower_step(struct dfs_follower *follower);

/* In a bucket, the follower goes by the record that the storage is at, which someone else must refresh. This
 * is the last record that it has moved to, or has found to bring nothing that it could move to. */
uint64_t dfs_follower_settled_record(const struct dfs_follower *follower);

/* A move waits for those who are inside, and those who come meanwhile wait for it. Do not enter twice. */
void dfs_follower_enter(struct dfs_follower *follower);
void dfs_follower_leave(struct dfs_follower *follower);

/* Inside: the filesystem to read an inode from. That is the current one, or for a file that it lacks, the
 * last one that had it. NULL if that one has been closed, or the inode was a directory. */
struct dfs_fs *dfs_follower_find(struct dfs_follower *follower, uint64_t ino);
