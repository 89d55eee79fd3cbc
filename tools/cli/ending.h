/* What a command must still do when a signal ends it, such as giving up its claim on a bucket. The work runs
 * on a thread of its own, wherever the others are, and the process then dies of the signal. It dies sooner of
 * a second Ctrl-C, or if the work takes half a minute. */
#pragma once

struct dfs_ending {
    void (*run)(void *context);
    void *context;
    struct dfs_ending *next;
};

/* Between these two, no such work begins. If a signal has come, the second does not return. Call them from
 * the main thread. The first returns an error if it cannot start the thread, and then needs no second. */
int dfs_ending_hold(void);
void dfs_ending_allow(void);

/* Call these between those. Removing one that was never added does nothing. */
void dfs_ending_add(struct dfs_ending *ending);
void dfs_ending_remove(const struct dfs_ending *ending);
