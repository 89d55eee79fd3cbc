/* A read-only volume that is opened a layer at a time, so that the checker can judge each layer before the
 * next one relies on it. The calls of fs/tree and fs/file do not work on it. dfs_volume_abandon() frees it.
 */
#pragma once

#include "fs/volume/volume.h"

/* Opens only the page store, as `rescue` and `line` say. Fails as dfs_pages_open() does. */
int dfs_inspect_pages(struct dfs_volume **out, struct dfs_storage *storage,
                      const struct dfs_identity *identity, const struct dfs_volume_options *options,
                      struct dfs_error *error);

/* Opens the chunk log. The store in between is the caller's to open or salvage, and the volume's to close. */
int dfs_inspect_log(struct dfs_volume *volume);
