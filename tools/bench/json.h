/* What the two JSON documents of dynafs-bench have in common. */
#pragma once

#include "fs/base/json.h"

/* Rises when a member of either document is removed or changes its meaning. */
enum { DFS_JSON_SCHEMA = 1 };

/* An object of the members that every document begins with. */
static inline json_t *dfs_bench_document(const char *command)
{
    return DFS_JSON_OBJECT({"schema", dfs_json_u64(DFS_JSON_SCHEMA)}, {"command", dfs_json_text(command)},
                           {"version", dfs_json_text(DYNAFS_VERSION)});
}
