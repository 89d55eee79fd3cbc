/* An order is one use of a command of the control channel: its arguments, and its line to the caller.
 *
 * An order is one message: the command's name and a zero byte, and then for each argument its length in four
 * bytes, its bytes and a zero byte. An answer is one message that starts with a letter for its kind. Both
 * ends are on one machine, so numbers are in its byte order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "fs/base/report.h"

enum dfs_answer_kind {
    DFS_ANSWER_OUTPUT = 'O',   /* Any bytes. */
    DFS_ANSWER_PROGRESS = 'P', /* Two numbers of eight bytes: how much is done, and of how much. */
    /* These two go on with an errno in decimal, a space, and text. */
    DFS_ANSWER_REPLY = 'R',
    DFS_ANSWER_FAREWELL = 'F', /* The daemon has let go of the volume. Every caller gets it, unasked. */
};

enum { DFS_MESSAGE_MAX = 32768, DFS_OUTPUT_MAX = DFS_MESSAGE_MAX - 1, DFS_ARGUMENTS_MAX = 16 };

/* Any bytes, not aligned. In the daemon a zero byte follows them, so text can be used as it is. */
struct dfs_argument {
    const void *data;
    size_t len;
};

static inline struct dfs_argument dfs_argument_text(const char *text)
{
    return (struct dfs_argument){text, strlen(text)};
}

struct dfs_order {
    const char *name;
    struct dfs_argument arguments[DFS_ARGUMENTS_MAX];
    size_t count;

    /* The rest is the channel's. */
    int fd, cancel_fd;
    uint64_t next_progress_ns;
    char message[DFS_MESSAGE_MAX + 1];
};

/* For a command on its own thread. Each returns -ECANCELED once the caller has gone or the volume is being
 * unmounted. The command then need only return that: the caller is told why. */

/* Costs one system call. */
int dfs_order_check(const struct dfs_order *order);

/* Waits as long as that, unless the order is cancelled first. */
int dfs_order_sleep(const struct dfs_order *order, int ms);

/* The caller gets up to DFS_OUTPUT_MAX bytes in one piece, and more in several. This waits for as long as the
 * caller does not read, so hold no lock. */
int dfs_order_output(struct dfs_order *order, const void *data, size_t len);

/* Call it as often as is handy. It never waits, and passes on ten a second. A `total` of 0 is unknown. */
int dfs_order_progress(struct dfs_order *order, uint64_t done, uint64_t total);

/* Replies with success now, and returns only when the order is cancelled. That lets a command keep something
 * for as long as the caller's connection lasts. */
int dfs_order_linger(struct dfs_order *order);

/* For the two ends of the channel. */

/* Returns -E2BIG for what does not fit in a message. A daemon that has hung up is no error, since it may have
 * left an answer first. */
int dfs_order_send(int fd, const char *name, const struct dfs_argument *arguments, size_t count);
/* Fails if the caller has gone, or has sent something that is no order. */
int dfs_order_receive(struct dfs_order *order);
/* Sends the reply of a command that had a thread. */
void dfs_order_finish(struct dfs_order *order, int err, const struct dfs_error *reply);
/* Sends a reply or a farewell, without waiting. */
int dfs_answer_send(int fd, enum dfs_answer_kind kind, int err, const char *text);
