/* Requests to a remote that are tried again until they work, with counts of them and a log of outages. Every
 * call is safe from any thread. The calls return what those of remote.h do. */
#pragma once

#include <pthread.h>

#include "fs/remote/remote.h"

enum dfs_request_kind {
    DFS_REQUEST_PUT,
    DFS_REQUEST_GET,
    DFS_REQUEST_LIST,
    DFS_REQUEST_DELETE,
    DFS_REQUESTS
};

struct dfs_traffic {
    uint64_t requests[DFS_REQUESTS], failed_requests; /* Every attempt counts. */
    uint64_t sent_bytes, received_bytes;
    uint64_t failing_ms;      /* For how long requests have been failing, or 0. */
    struct dfs_error trouble; /* Why. Empty if they work. */
};

enum dfs_patience {
    DFS_TRY_ONCE,
    DFS_TRY_BRIEFLY, /* For a few seconds, and not again after -EACCES. Somebody is waiting to hear why. */
    DFS_TRY_FOR_EVER /* Also after -EACCES, since a credential can be renewed and a clock set. */
};

struct dfs_retrier {
    struct dfs_remote *remote;
    const char *name;
    uint64_t first_pause_ms;

    pthread_mutex_t lock; /* Guards the rest. No other lock is taken under it. */
    pthread_cond_t wake;
    bool cancelled, outage_logged;
    struct dfs_traffic traffic;
    uint64_t failing_since_ns[DFS_REQUESTS], failed_last_ns[DFS_REQUESTS];
    bool refused[DFS_REQUESTS]; /* The last failure of that kind was -EACCES. */
};

/* Takes over `remote`. `name` is for the log, and must outlive it. A pause of 0 stands for the default. */
void dfs_retrier_init(struct dfs_retrier *retrier, struct dfs_remote *remote, const char *name,
                      uint64_t first_pause_ms);
void dfs_retrier_destroy(struct dfs_retrier *retrier);

/* Ends every call, now and later, with -ECANCELED. */
void dfs_retrier_cancel(struct dfs_retrier *retrier);

/* For a caller with a loop of its own: waits as is fit after so many failures. Returns 0 or -ECANCELED. */
int dfs_retrier_pause(struct dfs_retrier *retrier, unsigned failures);

void dfs_retrier_traffic(struct dfs_traffic *traffic, struct dfs_retrier *retrier);

/* How one caller makes its requests. */
struct dfs_requester {
    struct dfs_retrier *retrier;
    enum dfs_patience patience;
    struct dfs_error *error; /* May be NULL. */
};

int dfs_remote_put(struct dfs_requester by, const char *key, const void *data, size_t len,
                   enum dfs_put_mode mode);
ssize_t dfs_remote_get(struct dfs_requester by, void *out, size_t len, const char *key, uint64_t off);
int dfs_remote_remove(struct dfs_requester by, const char *key);

/* Puts an object that no one else would put with the same bytes, unless its key is taken. Returns -EEXIST
 * only if other bytes have taken it: after a lost reply, it may be taken by an earlier attempt of this
 * call. */
int dfs_remote_create(struct dfs_requester by, const char *key, const void *data, size_t len);

/* Returns 0 if the object holds just these bytes, and -EEXIST if it holds others or is gone. */
int dfs_remote_compare(struct dfs_requester by, const char *key, const void *data, size_t len);

/* Visits every object with that prefix in the order of the keys, in pages that begin with `first_page`
 * objects. `visit` returns 0 to go on. Any other value ends the walk and becomes its result. */
int dfs_remote_walk(struct dfs_requester by, const char *prefix, unsigned first_page,
                    int (*visit)(void *context, const struct dfs_listed_object *object), void *context);
