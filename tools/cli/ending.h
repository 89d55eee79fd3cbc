/* What a command must still do when a signal ends it, such as giving up its claim on a bucket. The work runs
 * on a thread of its own, wherever the others are, and the process then dies of the signal. It dies sooner of
 * a second Ctrl-C, or if the work takes half a minute. */
#pragma once

struct dfs_ending {
    void (*run)(void *context);
    void *context;
    struct dfs_ending *next;
};

/* Call all of these from the main thread. */

/* The first call starts the thread, which may fail, and catches the signals from then on. */
int dfs_ending_add(struct dfs_ending *ending);

/* Between these two, no such work begins. If a signal has come, one of them does not return. */
void dfs_ending_hold(void);
void dfs_ending_allow(void);

/* Call it between those. Removing one that was never added does nothing. */
void dfs_ending_remove(const struct dfs_ending *ending);
