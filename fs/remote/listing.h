/* One page of the objects at a place in a bucket. */
#pragma once

#include "fs/remote/client.h"

/* As `list` in remote.h. */
int dfs_s3_list(struct dfs_s3_client *client, struct dfs_array *objects, const struct dfs_list_query *query,
                struct dfs_error *error);
