/* A check of a mount runs in its daemon, and its caller prints the report. These are the messages between
 * them: each is one JSON object, in one piece of an order's output. */
#pragma once

#include "fs/base/json.h"
#include "fs/check/check.h"

/* Its arguments are "check" or "repair", and the limit in bytes a second, in decimal, or "0". */
#define DFS_COMMAND_CHECK "check"

/* Each returns NULL if memory ran out. The snapshots that a problem is about may be many, so each is a
 * message of its own before it. */
json_t *dfs_relay_snapshot(const char *name);
json_t *dfs_relay_problem(const struct dfs_problem *problem);
json_t *dfs_relay_progress(const char *pass, uint64_t done, uint64_t total);
json_t *dfs_relay_result(const struct dfs_check_result *result);

struct dfs_relay_receiver {
    struct dfs_check_result *result;
    struct dfs_check_options options;
    struct dfs_array snapshots; /* char *: those of the next problem. */
};

/* Passes a problem or progress to the callbacks of `options`, and counts the problem in `result`. Takes a
 * result into `result`. Returns -EPROTO for anything else, such as a kind of problem that it does not
 * know. */
int dfs_relay_receive(struct dfs_relay_receiver *receiver, const void *message, size_t len);
void dfs_relay_clear(struct dfs_relay_receiver *receiver);
