/* The cleaner frees the room that dead bytes take in both logs. It works in rounds, each of which follows one
 * plan and ends in a commit. */
#pragma once

#include "fs/upkeep/defrag.h"
#include "fs/upkeep/planner.h"
#include "fs/volume/volume.h"

/* After a failure, some work rests for a number of rounds that doubles each time. */
struct dfs_backoff {
    uint64_t until_round;
    unsigned failures;
};

/* Set `volume`, and zero the rest. It belongs to one thread. */
struct dfs_cleaner {
    struct dfs_volume *volume;
    bool spares_pinned; /* May be set too: it then moves no chunk that a snapshot holds. */
    pthread_t thread;
    uint64_t rounds;
    bool unfinished; /* The last round left something for a later one to try. */

    struct dfs_usage_totals totals; /* As the last round found them. */
    uint64_t credit;
    struct dfs_table excluded;  /* struct dfs_backoff, by the sequence number of a segment. */
    struct dfs_backoff moving;  /* After a move that could not write. */
    struct dfs_backoff healing; /* After a twin could not be replaced. */
    uint64_t least_log_bytes;   /* The smallest that the meta log has been since the store last changed. */
    unsigned fruitless;         /* Rounds since it was that small. */
    bool store_freeing;         /* The last round was cleaning it, and not in vain. */
    uint64_t changes;
    struct dfs_defrag defrag;

    struct dfs_table doomed; /* Sequence numbers. This alone is shared, under the filesystem's lock. */
};

/* One round. With `at_rest` it needs no credit. Returns 1 if another has more to do, or else 0 or an
 * error. */
int dfs_cleaner_round(struct dfs_cleaner *cleaner, enum dfs_effort effort, bool at_rest);

/* For any thread. Has the rounds empty a closed data segment however little of it is dead, until the reprieve
 * of all. */
int dfs_cleaner_doom(struct dfs_cleaner *cleaner, uint64_t seq);
void dfs_cleaner_reprieve(struct dfs_cleaner *cleaner);

/* The thread first deletes the orphans that the last writer left. It then makes rounds as they fall due. */
int dfs_cleaner_start(struct dfs_cleaner *cleaner);
/* It does nothing if the thread is not running. */
void dfs_cleaner_stop(struct dfs_cleaner *cleaner);

void dfs_cleaner_clear(struct dfs_cleaner *cleaner);
