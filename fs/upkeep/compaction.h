/* Compacting: freeing all that is dead now, so that nothing which was deleted before can be recovered with
 * the key. It dooms every data segment with a dead byte, wipes the store, and then dooms every meta segment.
 * The cleaner empties them in its ordinary rounds, within the room that the planner allows, while users go
 * on. */
#pragma once

#include "fs/upkeep/cleaner.h"
#include "fs/volume/strays.h"

/* Why something old is still there. Compacting waits for none of these. */
enum dfs_keeper {
    DFS_KEPT_BY_SNAPSHOT,
    DFS_KEPT_BY_COPY,      /* Or by a check: by any hold. */
    DFS_KEPT_BY_READER,    /* Of a deleted snapshot too. */
    DFS_KEPT_BY_OPEN_FILE, /* It was deleted, but is still in use. This one counts files and not segments. */
    /* With these three, compacting has failed. */
    DFS_KEPT_BY_DAMAGE,  /* Something live in it cannot be read. */
    DFS_KEPT_BY_NO_ROOM, /* There is none to move what is live to. */
    DFS_KEPT_BY_DISK,    /* Its file cannot be deleted. */
    DFS_KEEPERS
};

struct dfs_compacted {
    uint64_t bytes_before, bytes_after; /* In both logs. */
    struct {
        uint64_t count, bytes;
    } kept[DFS_KEEPERS];
    struct dfs_strays strays;
};

/* An error from it ends the work, and becomes the result. */
typedef int dfs_compaction_progress_fn(void *context, uint64_t done, uint64_t total);

/* Returns 0 if it ran to the end, whatever is kept; -EBUSY if another is under way; and -EROFS. If the
 * cleaner's thread is not running, the caller makes the rounds. It may be cut off anywhere. */
int dfs_compact(struct dfs_compacted *result, struct dfs_cleaner *cleaner,
                dfs_compaction_progress_fn *progress, void *context, struct dfs_error *error);
