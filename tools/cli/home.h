/* The user's folders for state and for caches, and the small files that the commands keep in them. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "fs/base/json.h"
#include "fs/base/report.h"

enum dfs_home { DFS_HOME_STATE, DFS_HOME_CACHE };

/* Writes the path of dynafs/FOLDER/NAME under $XDG_STATE_HOME or $XDG_CACHE_HOME, and makes the folders that
 * lead to it, durably. Without that variable it goes by HOME, and without HOME by the user database. */
int dfs_home_path(char path[static PATH_MAX], enum dfs_home home, const char *folder, const char *name,
                  struct dfs_error *error);

/* Makes a private folder, durably, unless it exists. */
int dfs_home_make_folder(const char *path);

/* Makes the file if need be, and locks it. Returns the descriptor, or -EBUSY after `wait_ms`. */
int dfs_home_lock(const char *path, unsigned wait_ms);

/* Returns -ENOENT if there is no such file, and -EBADMSG if it holds no JSON. */
int dfs_home_load(json_t **out, const char *path);

/* Durably replaces the file, by way of PATH.new, and releases `value`. The caller keeps other writers out. */
int dfs_home_store(const char *path, json_t *value);

/* Copies a member that is a string. Returns false if there is none, or if it is too long. */
bool dfs_home_get_text(char *out, size_t capacity, const json_t *object, const char *key);
