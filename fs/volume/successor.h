/* Finding the commit that a read-only volume may move on to, while someone else updates its folder. */
#pragma once

#include "fs/volume/volume.h"

/* Reads the higher of the two heads, which is all that it takes to notice a new commit. */
int dfs_successor_peek(struct dfs_head *head, struct dfs_volume *volume, struct dfs_error *error);

/* Opens the commit that the heads lead to, as a read-only volume on the same storage. Every segment that it
 * needs and `volume` does not must be there at its length, and the new meta segments must pass their
 * checksums, unless the storage is a bucket. These errors last as long as the heads or the record stay the
 * same, and any other may pass:
 *   -ESTALE    it is no newer;
 *   -EALREADY  in a bucket, it is the same commit;
 *   -ENOTUNIQ  it has diverged;
 *   -ENOTSUP   it needs a newer dynafs. */
int dfs_successor_open(struct dfs_volume **out, struct dfs_volume *volume, struct dfs_error *error);
