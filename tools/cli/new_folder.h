/* Making the folder for a new volume. */
#pragma once

#include <stdbool.h>

#include "fs/base/report.h"

/* For a folder that is absent: could it be made? That spares the user from typing passwords in vain. */
int dfs_new_folder_check_parent(const char *path, struct dfs_error *error);

/* Makes it durably, unless it exists. `*made` is set even after an error. */
int dfs_new_folder_make(bool *made, const char *path, struct dfs_error *error);
