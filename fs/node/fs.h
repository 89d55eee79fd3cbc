/* An open filesystem: what its operations share, and the one lock under which each uses the store.
 * Ciphers and the data log's I/O run outside that lock. docs/code.md has the order of all locks. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "crypto/engine.h"
#include "fs/base/health.h"
#include "fs/base/rounds.h"
#include "fs/log/datalog.h"
#include "fs/log/ledger.h"
#include "fs/store/store.h"

struct dfs_node;
struct dfs_files;

/* How operations call on the committer and the cleaner, and when they wait for them. */
struct dfs_pace {
    struct dfs_rounds commits;  /* A round's result is that of its commit. */
    struct dfs_rounds cleaning; /* A round's result is 1 if another may free more. */
    bool dormant;            /* The writer has stored nothing yet, so its opening commit must come first. */
    bool committer_asleep;   /* Everything is committed, so the next change must wake it. */
    bool commit_wanted;      /* Otherwise a round of the committer's may only sync the data log. */
    bool cleaning_owed;      /* A commit has used room that only cleaning can give back. */
    bool refusing;           /* The last time that a user asked for room, there was none. */
    bool room_to_delete;     /* The operation under way has been granted room for a deletion of any size. */
    size_t frozen_pages;     /* Those of the commit under way, which the ledger does not know yet. */
    uint64_t release_limit;  /* Writers wait while more bytes than this have died. */
    uint64_t unsynced_limit; /* And while more than this are not synced. */
    size_t dirty_due;        /* A commit is due once more pages than this are dirty. */
    size_t dirty_limit;      /* Any change waits while more pages than this are dirty. */
    uint64_t closed_limit;   /* Or, unless this is 0, while closed segments of more bytes await a commit. */
};

/* Inodes in memory; see node.h. */
struct dfs_nodes {
    struct dfs_table cache; /* struct dfs_node */
    size_t pinned_at_trim;  /* So many had to stay when the cache was last emptied. */
    struct dfs_node *dirty; /* Those that differ from their rows. */
    size_t dirty_count;
    struct dfs_counters counters, stored_counters;
    struct dfs_table holds;   /* How many references to each inode have been handed out. */
    struct dfs_table changed; /* The inodes that have changed since the last freeze. */
    struct dfs_table frozen;  /* Those that have changed in a commit which is frozen, but not yet durable. */

    bool changing;          /* The operation under way may change nodes, so they are saved first. */
    struct dfs_array saved; /* The nodes that it has fetched, as they were. */
    uint64_t saved_inodes;
};

struct dfs_fs {
    const struct dfs_identity *identity;
    struct dfs_engine *engine;
    struct dfs_pages *pages;
    struct dfs_datalog *log;
    struct dfs_ledger *ledger; /* The checker has none. */
    struct dfs_files *files;
    bool read_only;
    struct dfs_health health;
    atomic_uint waiting;      /* Threads that wait for the lock. */
    atomic_uint failed_syncs; /* Of the data log. It changes only under the lock. */
    atomic_bool orphans_left; /* One that nobody holds could not be deleted, so the cleaner must do it. */

    pthread_mutex_t lock; /* Guards the rest. */
    uint64_t entered_ns;
    struct dfs_store *store;
    struct dfs_nodes nodes;
    uint64_t changes; /* Counts what users have changed. */
    struct dfs_pace pace;
    bool has_snapshots; /* As of the last dfs_fs_account(). */
};

void dfs_fs_init(struct dfs_fs *fs);
void dfs_fs_destroy(struct dfs_fs *fs);

/* The last three may wait for the committer or the cleaner, and begin a change as fs/base/interrupt.h has it.
 * Leaving ends that. */
enum dfs_intent {
    DFS_TO_READ,
    DFS_TO_TIDY,   /* The volume's own change, or the end of one that has been admitted. */
    DFS_TO_FREE,   /* A deletion, or a step of one. A new one must also pass dfs_fs_check_deletion(). */
    DFS_TO_CHANGE, /* Anything else that adds nothing to the store. */
    DFS_TO_GROW,   /* A new name or attribute. */
};

/* Takes the lock, even when it returns an error. Follow it with dfs_fs_leave() either way. */
DFS_MUST_CHECK int dfs_fs_enter(struct dfs_fs *fs, enum dfs_intent intent);

/* Ends an operation and returns its `result`. If that is an error, all that it changed in the store and in
 * nodes is undone. Nodes are not valid after it, unless they are pinned. */
int dfs_fs_leave(struct dfs_fs *fs, int result);

/* Under the lock: may a deletion begin that frees `len` bytes of contents? Committing a small one takes more
 * room than it frees at first, so it gets -ENOSPC if that would take the last of the ballast. */
int dfs_fs_check_deletion(struct dfs_fs *fs, uint64_t len);

/* Under the lock: has this operation had it long enough, or changed enough? Long work goes in steps that end
 * then. */
bool dfs_fs_step_is_over(const struct dfs_fs *fs);

/* Under the lock: how many scattered extents may change between two looks at the dirty pages. Each may dirty
 * three, and a small disk has room only for small commits. */
size_t dfs_fs_batch_limit(const struct dfs_fs *fs);

/* Outside the lock: is so much dirty that a commit is due? The volume's own work has to look, since it never
 * waits for the committer. */
bool dfs_fs_commit_due(struct dfs_fs *fs);

/* Outside the lock: the least room that a class will have once what has changed is committed. */
uint64_t dfs_fs_room_after_commit(struct dfs_fs *fs, enum dfs_class who);

/* Outside the lock: reserves room in the ledger for a user's bytes. It waits for the committer and the
 * cleaner if they are behind, or if they can make the room. */
int dfs_fs_reserve(struct dfs_fs *fs, const struct dfs_claim *claim);

/* Under the lock: tells the ledger what the volume holds now. Leaving a change does so by itself. */
void dfs_fs_account(struct dfs_fs *fs);
