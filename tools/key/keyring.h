/* The key slots of a volume, whether it is mounted or not. A daemon that writes to the volume is asked for
 * the header, and stores the next one. Otherwise this process does both, beside any that only read. */
#pragma once

#include "tools/cli/target.h"
#include "tools/cli/unlock.h"
#include "tools/key/request.h"

struct dfs_keyring {
    struct dfs_target target;   /* `mounted` says whether a daemon is asked. */
    struct dfs_unlocked volume; /* If so, it has no storage. */
};

/* Reads the header. With `to_change`, it also asks for a current key. Close the keyring even after a
 * failure. */
int dfs_keyring_open(struct dfs_keyring *keyring, const struct dfs_key_request *request, bool to_change,
                     struct dfs_error *error);

/* Durably puts `slot` at `index`, with the results of dfs_header_offer_take(). */
int dfs_keyring_store(struct dfs_keyring *keyring, int index, const struct dfs_slot *slot,
                      struct dfs_error *error);

/* Reads the header again. Returns -EKEYREJECTED if the key that the user gave is no longer in it. */
int dfs_keyring_reload(struct dfs_keyring *keyring, struct dfs_error *error);

/* As dfs_cli_close(). */
int dfs_keyring_close(struct dfs_keyring *keyring, int err, struct dfs_error *error);

static inline const struct dfs_header *dfs_keyring_header(const struct dfs_keyring *keyring)
{
    return dfs_headers_best(&keyring->volume.headers);
}
