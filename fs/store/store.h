/* The sidecar store: SQLite on sealed pages. It has no lock.
 *
 * A call that SQLite cannot carry out returns -EIO, and costs no change that came before it. A lost page or a
 * malformed row is reported as DFS_DAMAGED, and an error that may pass is only logged. DFS_FAILED is reported
 * only if changes of operations that had ended are gone, and the store then shows its last commit. Whoever
 * reported that condition, the store takes no more changes. */
#pragma once

#include "fs/base/health.h"
#include "fs/pages/pages.h"

struct dfs_store;

/* Makes the schema if the pages are empty. `health` may be NULL. Returns -EUCLEAN for damage, and any other
 * error may pass. */
int dfs_store_open(struct dfs_store **out, struct dfs_pages *pages, bool writable, struct dfs_health *health);
/* Commits nothing. */
void dfs_store_close(struct dfs_store *store);

/* Has SQLite keep fewer pages in memory than it would. */
void dfs_store_limit_cache(struct dfs_store *store, unsigned kib);

/* Freezes every change so far for dfs_pages_commit(), those of the operation under way too, which can then no
 * longer be undone. If it fails, nothing is frozen and it may be called again. */
int dfs_store_commit(struct dfs_store *store);

/* Call this after each operation, with its result. If that is negative, the operation's changes are undone:
 * its rows, and what it did to the counts of live and released bytes. */
void dfs_store_end_operation(struct dfs_store *store, int err);

enum dfs_store_trouble {
    DFS_STORE_SOUND,
    DFS_STORE_DISTURBED, /* By errors that may pass, and nothing else. */
    DFS_STORE_DAMAGED,
};

/* The worst that any statement has met since it was opened. */
enum dfs_store_trouble dfs_store_worst_trouble(const struct dfs_store *store);

/* After -EIO: was the cause damage, so that trying again is of no use? */
bool dfs_store_met_damage(const struct dfs_store *store);

/* About how many pages have changed since the last commit. The latest statements count as one page each, and
 * the count is made exact after every 64 of them, or after as many as there are dirty pages, up to 512. */
size_t dfs_store_dirty_pages(const struct dfs_store *store);
/* Call it between operations. dfs_store_dirty_pages() guesses a page for each recent statement, which is
 * often too many. If only that guess takes the count over `limit`, this makes the count exact. Otherwise a
 * small disk would see a commit for every few files. */
void dfs_store_recount(struct dfs_store *store, size_t limit);

/* Gives some of SQLite's free pages back, if there are many, or with `all` any. Returns 1 if it did, or else
 * 0 or an error. */
int dfs_store_shrink(struct dfs_store *store, bool all);

struct dfs_counters {
    uint64_t next_ino, next_cookie;
    uint64_t inodes;
};

int dfs_counters_get(struct dfs_counters *counters, struct dfs_store *store);
int dfs_counters_put(struct dfs_store *store, const struct dfs_counters *counters);
