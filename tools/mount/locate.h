/* Which mount a user means. */
#pragma once

#include <limits.h>

#include "fs/base/report.h"

/* Takes a mount point, else the folder or URL of a mounted volume, else a path inside a mount. Any other path
 * is only resolved, for the command to explain. An empty folder that could be another volume's mount point is
 * refused. Pass a failure, with `path`, to dfs_cli_fail(). */
int dfs_locate_mount(char mountpoint[static PATH_MAX], const char *path, struct dfs_error *error);
