/* What upkeep does next. Everything here is pure: the same facts give the same plan. The committer and the
 * cleaner gather the facts, and carry the plans out. */
#pragma once

#include "fs/base/clock.h"
#include "fs/log/ledger.h"
#include "fs/store/segments.h"

/* Commits */

struct dfs_commit_facts {
    uint64_t now_ns;
    bool commit_asked, sync_asked; /* Someone waits for a commit; or for the data log to be synced. */
    bool uncommitted;
    uint64_t oldest_ns, newest_ns; /* When the changes that are not committed were made. */
    bool failing;
    uint64_t tried_ns; /* When the last commit ended. */
};

enum dfs_commit_action { DFS_SLEEP, DFS_WATCH, DFS_SYNC_DATA, DFS_COMMIT };

/* DFS_SLEEP lasts until the next change. DFS_WATCH looks again after this long. */
#define DFS_WATCH_NS (20 * DFS_MS)

enum dfs_commit_action dfs_plan_commit(const struct dfs_commit_facts *facts);

/* How much of the data log may be unsynced, given that syncing `len` bytes has just taken so long. */
#define DFS_FIRST_UNSYNCED_LIMIT (8 * DFS_MIB)
uint64_t dfs_plan_unsynced_limit(uint64_t limit, uint64_t len, uint64_t took_ns);

/* Cleaning */

enum dfs_effort {
    DFS_TIDY_CLOSING, /* The volume is about to close: only keep its bounds. */
    DFS_TIDY_BUSY,    /* Users are writing: move only what the bound on dead bytes needs. */
    DFS_TIDY_IDLE,    /* Get close to the live size, as far as the credit goes, and move the heads. */
    DFS_TIDY_URGENT,  /* The disk is full: free whatever can be freed. */
};

#define DFS_ANY_CREDIT UINT64_MAX

enum dfs_effort dfs_plan_effort(uint64_t quiet_ns, const struct dfs_room *room);

/* What cleaning at leisure may rewrite, after so many more bytes have died and the live ones have changed. */
uint64_t dfs_plan_credit(uint64_t credit, uint64_t released, uint64_t live_before, uint64_t live_now);

/* Has the volume been quiet for so long that cleaning needs no credit? */
bool dfs_plan_is_at_rest(uint64_t quiet_ns);

struct dfs_candidate {
    struct dfs_usage usage;
    bool open;       /* It is being written. */
    bool excluded;   /* It is damaged, or could not be read lately. */
    bool doomed;     /* A compaction wants it gone, whatever that gains. */
    uint64_t pinned; /* The most that any snapshot uses of it, or 0 if none holds it. */
};

struct dfs_cleaning_facts {
    enum dfs_effort effort;
    const struct dfs_candidate *segments; /* In the order of dfs_plan_emptiest_first(). */
    size_t count;
    uint64_t segment_len;
    uint64_t credit;
    uint64_t meta_to_gain; /* What cleaning the meta log can be expected to free. */
    struct dfs_room room;
};

enum { DFS_MAX_VICTIMS = 64, DFS_MAX_FINISHED = 8 };

struct dfs_cleaning_plan {
    struct dfs_place victims[DFS_MAX_VICTIMS]; /* The data segments to empty. */
    size_t victim_count;
    bool put_off;    /* There are none only because the meta log comes first. */
    uint64_t moving; /* What is live in them. */
    enum dfs_class who;
    uint64_t finish[DFS_MAX_FINISHED]; /* Open ones, which a later round can empty or delete. */
    size_t finish_count;
    uint64_t allowance;         /* How much more may die before writers have to wait. */
    unsigned meta_live_percent; /* A meta segment is emptied if less of it is live. */
};

int dfs_plan_emptiest_first(const void *a, const void *b);

struct dfs_cleaning_plan dfs_plan_cleaning(const struct dfs_cleaning_facts *facts);

struct dfs_store_plan {
    bool shrink;               /* Give back SQLite's free pages. */
    size_t max_pages;          /* To move out of meta segments. */
    unsigned max_live_percent; /* Emptying a fuller segment with so few pages would gain nothing. */
    bool leave_pinned;         /* There is room to move them out of segments that snapshots hold, too. */
};

/* This is planned once the data has been moved, by the room that is left then. */
struct dfs_store_plan dfs_plan_store(const struct dfs_room *room, enum dfs_effort effort, uint64_t store_len);
