/* The arguments of a statement. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "kernels/bytes.h"

/* A number, or a blob of that length if `bytes` is set. */
struct dfs_arg {
    int64_t number;
    const void *bytes;
};

struct dfs_args {
    const struct dfs_arg *items;
    int count;
};

#define DFS_INT(value) ((struct dfs_arg){(int64_t)(value), NULL})
#define DFS_BLOB(bytes, len) ((struct dfs_arg){(int64_t)(len), (len) ? (const void *)(bytes) : ""})
#define DFS_NAME(name) ((struct dfs_arg){(int64_t)strlen(name), name})
#define DFS_ARGS(...)                                                                                        \
    ((struct dfs_args){(const struct dfs_arg[]){__VA_ARGS__},                                                \
                       DFS_COUNT(((const struct dfs_arg[]){__VA_ARGS__}))})
#define DFS_NO_ARGS ((struct dfs_args){0})
