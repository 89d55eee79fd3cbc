/* A view is the filesystem at one commit, read-only. Every open volume begins as one: a read-only mount and
 * the checker leave it so, and a writer attaches to it. It opens in two steps, so that the checker can judge
 * the pages before anything relies on them. dfs_volume_abandon() frees it. */
#pragma once

#include "fs/volume/volume.h"

/* Finds the commit and opens its pages. Fails as dfs_pages_open() does. */
int dfs_view_find(struct dfs_volume **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                  struct dfs_engine *engine, struct dfs_pages_options where, struct dfs_error *error);

/* Opens the rest. That includes the store, unless the caller has opened or salvaged one, which the view then
 * owns. Returns -EUCLEAN if the store is damaged. */
int dfs_view_load(struct dfs_volume *volume);
