/* The control channel: a socket on which a daemon takes commands from its owner and root, and from nobody
 * else. It does not go through the mount, so it still works when the mount is gone and the daemon is not.
 *
 * The socket is abstract, so it needs no folder and leaves nothing behind, but reaches only as far as its
 * network namespace. This is the daemon's end, for one thread. order.h has the messages and what a command
 * can do while it runs, and call.h has the caller's end. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "fs/base/order.h"

/* Answers with one line on what the daemon is doing, and how to end that. The error is 0 if it only reads,
 * -EBUSY if it serves a writable mount, and otherwise the reason why its last commit has to wait. */
#define DFS_COMMAND_STATE "state"
/* Commits, and publishes. Fails only if changes are left that a later try may yet store. */
#define DFS_COMMAND_COMMIT "commit"
/* Takes a hold, as in fs/volume/hold.h, and lingers with it. Its output is this preface and the hold's
 * head. */
#define DFS_COMMAND_HOLD "hold"
/* Its output is a struct dfs_header_report, as in fs/header/exchange.h. */
#define DFS_COMMAND_HEADER "header"
/* Changes the keys. Its argument is a struct dfs_header_offer. */
#define DFS_COMMAND_KEYS "keys"

struct dfs_hold_preface {
    uint8_t volume_id[16];
    uint8_t damaged; /* 1 if the daemon has met damage. */
};

enum { DFS_CHANNEL_NAME_MAX = 100 };

/* A channel's name is "dynafs/vVOLUME/mMOUNTPOINT/RANDOM". The random part keeps others from taking it. For a
 * bucket, "cDEVICE/" comes before that, with the device that holds its cache. */
#define DFS_CHANNEL_PREFIX "dynafs/"
enum dfs_channel_place { DFS_CHANNEL_VOLUME = 'v', DFS_CHANNEL_MOUNTPOINT = 'm', DFS_CHANNEL_CACHE = 'c' };

struct dfs_channel_part {
    char text[40];
};

/* The part of a name that stands for a folder, whatever path leads to it, or for a bucket's address. */
int dfs_channel_part(struct dfs_channel_part *part, enum dfs_channel_place place, const char *path);

/* Returns the length of the address. */
socklen_t dfs_channel_address(struct sockaddr_un *address, const char *name);

struct dfs_channel;

/* Call it before mounting, while the mount point is still the bare folder. `volume` is an address, as in
 * address.h. `cache` is a bucket's, or NULL. */
int dfs_channel_open(struct dfs_channel **out, const char *volume, const char *cache, const char *mountpoint,
                     struct dfs_error *error);

const char *dfs_channel_name(const struct dfs_channel *channel);

/* Becomes readable when dfs_channel_serve() has work. */
int dfs_channel_fd(const struct dfs_channel *channel);

struct dfs_command {
    const char *name;
    size_t min_arguments, max_arguments;
    /* Its result and `reply` go to the caller. Unless the command is `immediate`, it runs on a thread of its
     * own, beside others of its kind, and must return soon once dfs_order_check() fails, which also
     * interrupts that thread as in interrupt.h. */
    int (*run)(void *context, struct dfs_order *order, struct dfs_error *reply);
    bool immediate; /* It runs inside dfs_channel_serve(), even after dfs_channel_cancel(). */
    /* May be NULL. If it returns true, this use of an immediate command runs on a thread after all, unless
     * dfs_channel_cancel() has been called. */
    bool (*takes_long)(void *context);
};

/* Handles at most one event, and never waits for a caller. NULL ends `commands`. */
void dfs_channel_serve(struct dfs_channel *channel, const struct dfs_command *const commands[],
                       void *context);

/* Is any command running on its thread, or lingering? */
bool dfs_channel_is_busy(const struct dfs_channel *channel);

/* Cancels the commands that have threads, waits for them, and refuses any more of them. Call it before their
 * context goes. */
void dfs_channel_cancel(struct dfs_channel *channel);

/* Tells every caller how the daemon ended, and frees the channel. */
void dfs_channel_close(struct dfs_channel *channel, int err, const char *text);
