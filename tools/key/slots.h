/* The commands that show or change one key slot. Each prints its result. */
#pragma once

#include "tools/key/request.h"

int dfs_keys_list(const struct dfs_key_request *request, struct dfs_error *error);
int dfs_keys_add(const struct dfs_key_request *request, struct dfs_error *error);
int dfs_keys_change(const struct dfs_key_request *request, struct dfs_error *error);
int dfs_keys_remove(const struct dfs_key_request *request, struct dfs_error *error);
int dfs_keys_recovery(const struct dfs_key_request *request, struct dfs_error *error);
