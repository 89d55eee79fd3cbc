/* The header of an open volume. Each call reads it afresh, and on a volume that is open for writing they take
 * turns, so that healing one copy never undoes a change of keys. They are safe from any thread. */
#pragma once

#include "fs/header/exchange.h"
#include "fs/volume/volume.h"

/* Reads and authenticates both copies. */
int dfs_volume_read_headers(struct dfs_headers *headers, struct dfs_volume *volume, struct dfs_error *error);

/* These two are only for a volume that is open for writing. */

/* As dfs_headers_heal(). */
int dfs_volume_heal_headers(struct dfs_volume *volume, struct dfs_error *error);

/* As dfs_header_offer_take(). */
int dfs_volume_change_keys(struct dfs_volume *volume, const struct dfs_header_offer *offer,
                           struct dfs_error *error);
