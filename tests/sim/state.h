/* What the parts of the simulator share. All is guarded by the lock of the sim that it belongs to, except
 * blobs, which sims share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tests/sim/sim.h"

enum { SIM_CALL_KINDS = 12 };

/* Bytes that never change once written. A file is a prefix of one; whoever owns the end may extend it. */
struct sim_blob {
    atomic_uint refs;
    atomic_size_t used;
    size_t capacity;
    uint8_t bytes[];
};

struct sim_range {
    size_t start, end;
};

struct sim_node {
    unsigned refs;
    unsigned holders; /* Live names and open handles: while there are any, it takes up space. */
    bool is_dir;
    struct sim_blob *blob;
    size_t len;
    size_t synced_len;
    size_t settled_len;     /* How far a sync has been tried, with success or not. */
    struct sim_range *lost; /* What failed syncs covered. */
    size_t lost_count;
    struct sim_range unreadable;
    struct sim_node *twin; /* While cloning: this node in the clone. */
};

struct sim_entry {
    char path[SIM_PATH_LEN];
    struct sim_node *node;
};

struct sim_names {
    struct sim_entry *entries;
    size_t count, capacity;
};

/* A create or mkdir has only `to`, an unlink only `from`, and a rename both. */
struct sim_change {
    char from[SIM_PATH_LEN], to[SIM_PATH_LEN];
    struct sim_node *node;
};

struct sim {
    struct dfs_storage storage;
    pthread_mutex_t lock;
    struct sim_names live, durable;
    struct sim_change *pending; /* In order, they lead from `durable` to `live`. */
    size_t pending_count;
    unsigned open_files;
    uint64_t capacity, others, reserve, used;

    uint64_t counts[SIM_CALL_KINDS];
    sim_hook_fn *hook;
    void *hook_context;
    struct sim_fault fault;
    uint64_t fault_seen, fault_hits;
    bool read_only;
    uint64_t refused;
};

extern const struct dfs_storage_ops sim_ops;

/* realloc() that aborts when memory runs out. */
void *sim_resize(void *memory, size_t len);

/* A new node has one reference, the caller's. */
struct sim_node *sim_node_new(bool is_dir);
struct sim_node *sim_node_share(const struct sim_node *model, size_t len);
void sim_node_put(struct sim_node *node);
void sim_node_append(struct sim_node *node, const void *data, size_t len);
void sim_node_hold(struct sim *sim, struct sim_node *node);
void sim_node_release(struct sim *sim, struct sim_node *node);

struct sim_node *sim_names_find(const struct sim_names *names, const char *path);
void sim_names_add(struct sim_names *names, const char *path, struct sim_node *node);

/* Gives the name to `node`, or with NULL removes it. */
void sim_names_set(struct sim_names *names, const char *path, struct sim_node *node);
void sim_names_apply(struct sim_names *names, const struct sim_change *change);
void sim_names_free(struct sim_names *names);

void sim_parent(char parent[static SIM_PATH_LEN], const char *path);
bool sim_is_in(const char *path, const char *dir);

/* Changes the live names, and leaves the change pending. Either path may be "". */
void sim_change_name(struct sim *sim, const char *from, const char *to, struct sim_node *node);

/* Adds to a choice of pending changes the earlier ones that they build on. */
void sim_choose_causes(const struct sim *sim, bool *chosen);

/* Makes durable the pending changes to names that `matches` accepts. */
void sim_settle(struct sim *sim, bool (*matches)(const char *path, const char *what), const char *what);
