/* Telling whether one folder or URL lies inside another. A place counts as lying inside itself. */
#pragma once

#include <stdbool.h>

/* Goes by the text alone, so both must be absolute paths without symlinks, or canonical URLs. */
bool dfs_path_lies_in(const char *inner, const char *outer);

/* Goes by the folders' identities, so neither a symlink nor a bind mount misleads it. If `inner` is absent or
 * is no folder, its parent is judged instead. */
bool dfs_folder_lies_in(const char *inner, const char *outer);
