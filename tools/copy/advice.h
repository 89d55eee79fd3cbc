/* Noticing that SOURCE and DEST, the two operands in `argv`, may have been swapped. */
#pragma once

#include "fs/base/report.h"

/* Returns -EEXIST if DEST is the mount point of the very volume of which SOURCE is a copy. */
int dfs_copy_check_order(char **argv, struct dfs_error *error);

/* After a failure: if only DEST is a volume, puts that in place of the error. */
void dfs_copy_advise(char **argv, struct dfs_error *error);
