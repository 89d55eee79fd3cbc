/* An open filesystem: what its operations share, and the one lock under which each uses the store.
 * Crypto and data I/O run outside that lock.
 *
 * Lock order: the volume's commit lock, a range of a file, this lock, a lane of the chunk log, and then any
 * one of the page store's, the chunk log's, the room's and the prefetcher's. */
#pragma once

#include <pthread.h>

#include "crypto/engine.h"
#include "fs/base/health.h"
#include "fs/log/datalog.h"
#include "fs/log/room.h"
#include "fs/store/store.h"

struct dfs_node;
struct dfs_files;

/* How operations and the volume's janitor thread pace each other. */
struct dfs_pace {
    bool running;             /* Otherwise nobody waits for it. */
    bool wanted;              /* Someone asks for a round now. */
    bool short_of_room;       /* Someone waits for it to free space. */
    uint64_t begun, finished; /* Rounds. */
    bool more_to_free;        /* The last round freed space, or prepared to. */
    uint64_t release_limit;   /* Writers wait while dfs_usage_released() is beyond this. */
    pthread_cond_t wake;      /* For the janitor. */
    pthread_cond_t progress;  /* For those who wait. */
};

struct dfs_fs {
    const struct dfs_identity *identity;
    struct dfs_engine *engine;
    struct dfs_pages *pages;
    struct dfs_datalog *log;
    struct dfs_room *room;
    struct dfs_files *files;
    bool read_only;
    struct dfs_health health;

    pthread_mutex_t lock; /* Guards the rest. */
    struct dfs_store *store;
    struct dfs_counters counters, stored_counters;
    uint64_t changes; /* Counts what users have changed. */
    bool failed;      /* Nothing more will be committed. */
    struct dfs_pace pace;

    struct dfs_table nodes; /* The cache of struct dfs_node. */
    struct dfs_node *dirty; /* Those that differ from their rows. */
    size_t dirty_count;
    struct dfs_table holds; /* How many references to each inode have been handed out. */
    struct dfs_table
        changed[2]; /* The inodes changed since the last freeze, and those of the frozen commit. */
};

void dfs_fs_init(struct dfs_fs *fs);
void dfs_fs_destroy(struct dfs_fs *fs);

enum dfs_intent {
    DFS_TO_READ,
    DFS_TO_CHANGE, /* May wait for a commit, if too much is dirty. */
    DFS_TO_TIDY,   /* A change that is the volume's own, and never waits. */
};

/* Takes the lock, even when it returns an error. Follow it with dfs_fs_leave() either way. */
DFS_MUST_CHECK int dfs_fs_enter(struct dfs_fs *fs, enum dfs_intent intent);

/* Ends an operation and returns its `result`. Nodes are not valid after it. An operation that fails after it
 * has written to the store makes the filesystem fail, so check everything first. */
int dfs_fs_leave(struct dfs_fs *fs, int result);

/* Outside the lock: is so much dirty that a commit is due? The janitor's own work has to look, since it
 * cannot wait for the janitor. */
bool dfs_fs_commit_due(struct dfs_fs *fs);

/* Under the lock: ends all commits, and logs why. */
void dfs_fs_fail(struct dfs_fs *fs, const char *why);

/* Outside the lock: may a user add about `len` bytes? It waits for the janitor if that can help. */
int dfs_fs_admit(struct dfs_fs *fs, uint64_t len);

/* Keeps from users the room that the meta log may yet need. */
void dfs_fs_set_room_aside(struct dfs_fs *fs);
