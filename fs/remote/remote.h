/* A store of whole objects that never change, such as a bucket of S3.
 *
 * Keys are relative to the volume's place in the store, and consist of letters, digits, '-' and '/'. Every
 * call is safe from any thread, and makes one attempt: retry.h makes more. On failure it fills `error`, which
 * may be NULL and never gets a secret, and returns one of these, or one that its own comment names:
 *
 *   -EAGAIN     It may work next time: an outage, a timeout, a busy server or a garbled reply. A put or a
 *               removal may have taken effect all the same.
 *   -EACCES     It will not work until somebody mends a credential, a permission, a certificate, the region,
 *               the clock or the bucket's name. `error` says which, and how.
 *   -ECANCELED  The remote has been cancelled.
 *   -ENOMEM */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "fs/base/array.h"
#include "fs/base/report.h"

enum { DFS_MAX_KEY_LEN = 63, DFS_MAX_PAGE_OBJECTS = 1000 };

struct dfs_remote;

struct dfs_listed_object {
    char key[DFS_MAX_KEY_LEN + 1]; /* Somebody else's may be longer, and is then cut short. */
    uint64_t size;
    uint64_t age_ms; /* Since it was put, by the store's own clock. */
};

struct dfs_list_query {
    const char *prefix; /* Perhaps empty. */
    const char *after;  /* Only later keys are wanted. NULL for all. */
    unsigned limit;     /* From 1 to DFS_MAX_PAGE_OBJECTS. */
};

enum dfs_put_mode { DFS_PUT_ANYWAY, DFS_PUT_IF_ABSENT };

struct dfs_remote_ops {
    /* With DFS_PUT_IF_ABSENT, returns -EEXIST if the key is taken, and -ENOTSUP if the store says that it
     * cannot do that. Some stores silently ignore the condition. */
    int (*put)(struct dfs_remote *remote, const char *key, const void *data, size_t len,
               enum dfs_put_mode mode, struct dfs_error *error);
    /* Returns the count read, which is short, or 0, only because the object ends. Returns -ENOENT only if the
     * store itself says that its bucket has no such key. `len` is not 0. */
    ssize_t (*get)(struct dfs_remote *remote, void *out, size_t len, const char *key, uint64_t off,
                   struct dfs_error *error);
    /* Adds a struct dfs_listed_object for each object of one page, in the order of their keys, or on failure
     * none. Returns 1 if more may follow, even after a short page, and 0 if not. A page that returns 1 is not
     * empty. */
    int (*list)(struct dfs_remote *remote, struct dfs_array *objects, const struct dfs_list_query *query,
                struct dfs_error *error);
    /* A key that is not there is no error. */
    int (*remove)(struct dfs_remote *remote, const char *key, struct dfs_error *error);
    /* If calls are under way and nothing has moved for a few seconds, returns for how many milliseconds, and
     * says so in `why`. Otherwise it returns 0. It never waits. */
    uint64_t (*silence)(struct dfs_remote *remote, struct dfs_error *why);
    /* Makes the calls under way return within about a second, and all later ones at once. */
    void (*cancel)(struct dfs_remote *remote);
    void (*free)(struct dfs_remote *remote);
};

struct dfs_remote {
    const struct dfs_remote_ops *ops;
};
