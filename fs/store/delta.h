/* Auditing a store by how it differs from one that has passed the audit, in time that grows with the
 * difference and not with the store. */
#pragma once

#include "fs/store/extents.h"

/* Holds the rows that differ against each other: links, stored and live bytes, targets' lengths, the count of
 * inodes, and every index. Returns -EUCLEAN if they disagree, and -E2BIG if the stores share so little that
 * the calls of audit.h cost about the same. Cycles and overlaps are left to those.
 *
 * It visits at least each extent that `base` lacks. Both must be views without a writer or a lost page. */
int dfs_delta_audit(struct dfs_pages *pages, struct dfs_pages *base, dfs_extent_fn *visit, void *context);
