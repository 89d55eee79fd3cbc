/* From a path and a KEY option to a volume's storage and identity. */
#pragma once

#include "fs/header/copies.h"
#include "fs/log/folder.h"
#include "tools/cli/source.h"

struct dfs_unlocked {
    struct dfs_storage *storage;
    struct dfs_identity identity; /* Locked out of swap where the limit allows, so do not move it. */
    struct dfs_headers headers;   /* For dfs_headers_heal(), once the volume has opened for writing. */
};

/* Opens and locks the folder, reads the header, only then asks for the key, and unlocks. Changes nothing.
 * Returns -EKEYREJECTED for a wrong key and -EBUSY for a volume in use; pass any failure, with `path`, to
 * dfs_cli_fail(). A failure leaves nothing to close. Memory locks do not survive a fork, so fork first. */
DFS_MUST_CHECK int dfs_cli_unlock(struct dfs_unlocked *volume, const char *path,
                                  enum dfs_folder_access access, const struct dfs_key_source *source,
                                  struct dfs_error *error);

/* The two halves of that, for a command that has something to check before it asks, or needs no key. Close
 * the volume whether they fail or not. */
DFS_MUST_CHECK int dfs_cli_open(struct dfs_unlocked *volume, const char *path, enum dfs_folder_access access,
                                struct dfs_error *error);
DFS_MUST_CHECK int dfs_cli_ask_key(struct dfs_unlocked *volume, const struct dfs_key_source *source,
                                   struct dfs_error *error);

/* Wipes the identity and frees the storage, unless that is NULL, which releases the volume's lock. */
void dfs_cli_close(struct dfs_unlocked *volume);
