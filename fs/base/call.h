/* A command's end of the control channel: finding a daemon, and talking to it. */
#pragma once

#include <stdbool.h>

#include "fs/base/array.h"
#include "fs/base/channel.h"

struct dfs_call {
    int fd;
    pid_t pid; /* The daemon's, or 0 if it is outside this PID namespace. */
    uid_t uid;
};

struct dfs_answer {
    enum dfs_answer_kind kind;
    int err;
    struct dfs_error said;
};

int dfs_call_open(struct dfs_call *call, const char *name);

/* Calls the daemon of the dynafs mount there, and makes sure that it is that mount's. Returns -ECONNREFUSED
 * if it is out of reach, as in another network namespace. */
int dfs_call_open_mount(struct dfs_call *call, const char *mountpoint, struct dfs_error *error);

void dfs_call_close(struct dfs_call *call);

/* Waits for the next answer, for ever if `timeout_ms` is -1. Returns -ETIMEDOUT, or -EPIPE if the daemon has
 * gone without one. */
int dfs_call_listen(struct dfs_answer *answer, const struct dfs_call *call, int timeout_ms);

/* Sends a command, and then does the same. */
int dfs_call_ask(struct dfs_answer *answer, const struct dfs_call *call, const char *command, int timeout_ms);

/* Takes what a command sends before its reply. Either function may be NULL. A failure of `output` ends the
 * call with that error. */
struct dfs_call_sink {
    int (*output)(void *context, const void *data, size_t len);
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
};

/* Sends a command with arguments, and waits for its end. Returns the command's result, with its reply in
 * `said` either way. `sink` may be NULL. After a failure, close the call, which cancels the command. */
int dfs_call_run(struct dfs_error *said, const struct dfs_call *call, const char *command,
                 const struct dfs_argument *arguments, size_t count, const struct dfs_call_sink *sink);

/* For a command that lingers: whether it still does. It does not wait. */
bool dfs_call_lingers(const struct dfs_call *call);

/* Writes `before`, what the daemon said, and which process it is. */
void dfs_call_quote(struct dfs_error *error, const struct dfs_call *call, const char *before,
                    const char *said);

struct dfs_call_name {
    char text[DFS_CHANNEL_NAME_MAX];
};

/* Adds a struct dfs_call_name for each channel in this network namespace. Anyone can pose as a daemon. */
int dfs_call_list(struct dfs_array *names);

/* If a daemon that this user may talk to has that volume, or was mounted on that folder, writes what it is
 * doing. Anyone can pose as a daemon, so use this only to explain a refusal. */
bool dfs_call_describe(struct dfs_error *error, enum dfs_channel_place place, const char *path);
