/* The ledger: the one place that decides whether there is room on the backing disk, and for whom.
 *
 * A log needs new room even to overwrite or to delete, so it asks two questions. Is there free room now,
 * above what is kept for the more important classes? The cleaner can turn a "no" to that into a "yes". And
 * would everything fit for good, with the slack that cleaning needs? Only growth must pass that one.
 *
 * Every call is safe from any thread. Only those under "The disk" do I/O. */
#pragma once

#include "fs/log/storage.h"

/* The most that one commit changes of the store. */
#define DFS_MAX_COMMIT_LEN (UINT64_C(12) << 20)

/* From the first to be refused to the last. Each leaves room for those that follow it. The shares are of the
 * fixed ballast. Extra ballast only keeps free room from other programs, and any class may use it. */
enum dfs_class {
    DFS_FOR_USERS,    /* Writes, new names and new attributes, which can still be refused. */
    DFS_FOR_MAPPED,   /* Stores through a memory mapping, which arrive when their program has gone on. */
    DFS_FOR_CLEANER,  /* Moving what is live, in order to free more. */
    DFS_FOR_URGENT,   /* The same when users wait, and changes that grow nothing: half the ballast. */
    DFS_FOR_DELETING, /* Deletions whose commit may take more than they free: three quarters of it. */
    DFS_FOR_COMMIT,   /* Whatever has been accepted, and large deletions: all of it. */
    DFS_CLASSES
};

struct dfs_claim {
    enum dfs_class who;
    uint64_t len;    /* Bytes that are about to be appended. */
    uint64_t growth; /* Bytes that files are about to gain. */
};

/* What the volume stores, in bytes. */
struct dfs_holdings {
    uint64_t live, data;  /* What files hold, and what their segments take. */
    uint64_t store, meta; /* The store's pages, and both twins of their segments. */
    uint64_t pinned;      /* The dead bytes of both logs in segments that snapshots hold. */
    uint64_t inodes;
};

/* Each is chosen by the size of the disk when it is 0. */
struct dfs_sizes {
    uint64_t data_segment, meta_segment, ballast_piece;
};

struct dfs_room {
    uint64_t total;            /* The disk's size. */
    uint64_t now[DFS_CLASSES]; /* What each class may append. */
    uint64_t growth;           /* What files may gain. */
    uint64_t
        offer; /* For statfs: a little less, so that a file of that size fits although the figures waver. */
    uint64_t buffer;  /* How much may be accepted before it is appended, since ballast covers it. */
    uint64_t ballast; /* What is on the disk now. */
    uint64_t commit;  /* How much of the store may change before a commit is made. */
    uint64_t early;   /* A commit begins at this much already, so that changes need not wait for it. */
    uint64_t closed;  /* How much may lie in closed segments before a commit is made, or 0 for any amount. */
    uint64_t large;   /* A deletion of this many bytes goes ahead without room for DFS_FOR_DELETING. */
    bool tight;       /* Users have room for less than a segment, or than one write. */
};

struct dfs_ledger;

/* Fills in `sizes`, and changes nothing. */
int dfs_ledger_new(struct dfs_ledger **out, struct dfs_sizes *sizes, struct dfs_storage *storage);
void dfs_ledger_free(struct dfs_ledger *ledger);

void dfs_ledger_update(struct dfs_ledger *ledger, const struct dfs_holdings *holdings);
struct dfs_room dfs_ledger_room(struct dfs_ledger *ledger);

/* Returns 0 or -ENOSPC; or -EAGAIN, if dfs_ledger_look() must come first. Release the claim, in parts or
 * whole, once the holdings show what it was for. A claim of nothing only asks whether its class has room. */
int dfs_ledger_reserve(struct dfs_ledger *ledger, const struct dfs_claim *claim);
/* The same without the question, for a plan that was made to fit the room. */
void dfs_ledger_take(struct dfs_ledger *ledger, const struct dfs_claim *claim);
void dfs_ledger_release(struct dfs_ledger *ledger, const struct dfs_claim *claim);

/* The disk */

/* Asks how much is free, since other programs may have taken or given some. */
int dfs_ledger_look(struct dfs_ledger *ledger);

/* Gives up the ballast that a class may use, until `len` bytes are free. */
void dfs_ledger_make_room(struct dfs_ledger *ledger, enum dfs_class who, uint64_t len);

/* The disk has refused `len` bytes, perhaps for a quota that its figures do not show. The volume then counts
 * as unable to grow until its ballast is whole again. Gives up that much of the ballast, as far as the class
 * may use it, and returns whether there was any. */
bool dfs_ledger_overflow(struct dfs_ledger *ledger, enum dfs_class who, uint64_t len);

/* Writes the missing ballast, if there is room, and removes extra pieces that are no longer needed. It writes
 * only so much at a time, and returns whether another call would write more. */
bool dfs_ledger_refill(struct dfs_ledger *ledger);
