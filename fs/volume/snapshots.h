/* Snapshots: checkpoints that are pinned under a name. Every call but dfs_snapshot_rollback() is safe from
 * any thread, and none may be made under the filesystem's lock. `error` may be NULL. */
#pragma once

#include "fs/volume/volume.h"

/* DFS_MAX_SNAPSHOTS and DFS_MAX_SNAPSHOT_NAME are the limits. */
struct dfs_snapshot {
    uint64_t id; /* Never 0 and never used again. A later snapshot's is higher, often by thousands. */
    char name[DFS_MAX_SNAPSHOT_NAME + 1];
    struct timespec time;
    uint64_t generation;      /* As users see it. */
    uint64_t file_bytes;      /* What its files hold. */
    uint64_t exclusive_bytes; /* What deleting it, and no other, would free now. */
};

/* Returns -EINVAL for a name that no snapshot can have, and -ENAMETOOLONG. */
int dfs_snapshot_check_name(const char *name, struct dfs_error *error);

/* Adds a struct dfs_snapshot for each, the oldest first. It does no I/O. */
int dfs_snapshot_list(struct dfs_array *snapshots, struct dfs_volume *volume);

/* Returns -ENOENT if there is none of that name. It does no I/O. */
int dfs_snapshot_find(struct dfs_snapshot *snapshot, struct dfs_volume *volume, const char *name,
                      struct dfs_error *error);

/* Takes constant time. */
size_t dfs_snapshot_count(struct dfs_volume *volume);

/* When it returns 0, the snapshot is durable, and holds every change that was answered before the call.
 * `made` may be NULL. Besides those of the name, the errors are -EEXIST, -EROFS, -EMLINK at a limit, -ENOSPC
 * and -EIO. */
int dfs_snapshot_create(struct dfs_snapshot *made, struct dfs_volume *volume, const char *name,
                        struct dfs_error *error);

/* The same for the copy of another volume's snapshot, which keeps its time. */
int dfs_snapshot_create_dated(struct dfs_snapshot *made, struct dfs_volume *volume, const char *name,
                              struct timespec time, struct dfs_error *error);

/* A full disk does not refuse it. Views of the snapshot go on working, and its room comes back when the last
 * is closed. */
int dfs_snapshot_delete(struct dfs_volume *volume, const char *name, struct dfs_error *error);

/* Opens a read-only view of a snapshot, whose dfs_volume_fs() serves the calls of fs/tree and fs/file. It has
 * a health of its own, whose damage and errors count for `volume` too, and no thread unless the caller uses
 * dfs_files_start(). Close it before `volume`, which need not be past dfs_view_find(). Returns -ENOENT if no
 * snapshot has that id, and -EUCLEAN if its store is damaged. */
int dfs_snapshot_open(struct dfs_volume **out, struct dfs_volume *volume, uint64_t id,
                      struct dfs_error *error);

/* The first half of that, as dfs_view_find() is: it opens only the pages, and dfs_view_load() does the
 * rest. */
int dfs_snapshot_open_pages(struct dfs_volume **out, struct dfs_volume *volume, uint64_t id,
                            struct dfs_error *error);

/* The same as dfs_volume_abandon(). Accepts NULL. */
void dfs_snapshot_close(struct dfs_volume *view);

/* Saves the present as a snapshot named `saved_name`, and then makes the files what they were in the snapshot
 * `name`. Every snapshot stays. A crash leaves the old files or the new. The volume must be writable, with no
 * other call under way, no upkeep running and no inode held. Close it afterwards, even after an error.
 * `saved` may be NULL. */
int dfs_snapshot_rollback(struct dfs_snapshot *saved, struct dfs_volume *volume, const char *name,
                          const char *saved_name, struct dfs_error *error);
