/* From a VOLUME argument and a KEY option to a volume's storage and identity. */
#pragma once

#include "fs/base/address.h"
#include "fs/header/copies.h"
#include "tools/cli/opening.h"
#include "tools/cli/source.h"

struct dfs_unlocked {
    struct dfs_storage *storage;
    struct dfs_identity identity; /* Locked out of swap where the limit allows, so do not move it. */
    struct dfs_headers headers;   /* For dfs_headers_heal(), once the volume has opened for writing. */
    enum dfs_folder_access access;

    /* What to give dfs_channel_open() as the volume. It tells one URL at two endpoints apart. */
    struct dfs_address address;
    /* These are NULL for a volume in a folder, and only that takes the calls of fs/log/readers.h. */
    struct dfs_bucket *bucket;
    const char *cache; /* The absolute path of the bucket's cache. */
    struct dfs_bucket_use *use;
    /* The generation that this machine has seen, or 0. Admitting checks it, but a bucket may change after
     * that, so pass it on to dfs_volume_open() too. */
    uint64_t min_generation;
};

/* Opens and locks the folder, or the bucket and its cache, reads the header, only then asks for the key,
 * unlocks, and admits. Returns -EKEYREJECTED for a wrong key, at a terminal after three tries, and -EBUSY for
 * a volume in use; pass any failure, with the path, to dfs_cli_fail(). A failure leaves nothing to close.
 *
 * The folder of a cache opens only to read, and shows what its last writer had not published too. Fork first,
 * since memory locks and a bucket's threads do not survive that, and change the directory only afterwards.
 * Those threads take no signals. A bucket's connections are descriptors that may lack FD_CLOEXEC. */
DFS_MUST_CHECK int dfs_cli_unlock(struct dfs_unlocked *volume, const struct dfs_opening *opening,
                                  const struct dfs_key_source *source, struct dfs_error *error);

/* The three steps of that, for a command that has something to check before it asks, or needs no key. Close
 * the volume whether they fail or not. With DFS_TO_CREATE or DFS_FOLDER_RECEIVE, there need be no header. */
DFS_MUST_CHECK int dfs_cli_open(struct dfs_unlocked *volume, const struct dfs_opening *opening,
                                struct dfs_error *error);
DFS_MUST_CHECK int dfs_cli_ask_key(struct dfs_unlocked *volume, const struct dfs_key_source *source,
                                   struct dfs_error *error);
/* Refuses a bucket whose volume is older than this machine has seen it, with -ESTALE. For a writer it also
 * refuses a volume that only a newer dynafs may change, and claims the bucket. */
DFS_MUST_CHECK int dfs_cli_admit(struct dfs_unlocked *volume, struct dfs_error *error);

/* Before writing segments: dfs_folder_probe() for a folder. A bucket's cache has been probed already. */
DFS_MUST_CHECK int dfs_cli_probe(struct dfs_unlocked *volume, struct dfs_error *error);

/* Before telling the user of a change: waits until the bucket, if there is one, has all that is synced. */
DFS_MUST_CHECK int dfs_cli_publish(struct dfs_unlocked *volume, struct dfs_error *error);

/* Publishes the rest and gives up the claim, if there is one, wipes the identity, and frees the storage,
 * which releases the lock. `err` is the command's result so far. It returns that, or else the failure to
 * publish. Where the bucket is to blame for `err`, it adds the cause to `error`. A second call only returns
 * `err`, as does one for a zeroed volume. */
DFS_MUST_CHECK int dfs_cli_close(struct dfs_unlocked *volume, int err, struct dfs_error *error);
