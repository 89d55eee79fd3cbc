/* Lets a long wait deep inside a call learn that whoever made the call no longer wants the answer. */
#pragma once

#include <stdbool.h>

struct dfs_interrupt {
    bool (*asked)(void *context); /* It may be called under any lock. */
    void *context;

    /* These two are for a caller who may be sent away while the call is still stuck behind a lock. Such a
     * call must then change nothing. Set both or neither. They too may be called under any lock. */
    bool (*begin_change)(void *context);
    void (*end_change)(void *context, bool made);
};

/* Applies to the calling thread until the next call. NULL, which every thread begins with, means never.
 * Returns the one that applied before. */
const struct dfs_interrupt *dfs_interrupt_set(const struct dfs_interrupt *interrupt);

bool dfs_interrupt_asked(void);

/* Call it just before a change that the caller asked for. Returns false if the caller has been told that the
 * call failed, and the change must then not be made. Otherwise nobody tells it so until the change ends. */
bool dfs_interrupt_begin_change(void);
/* It does nothing unless a change has begun. */
void dfs_interrupt_end_change(bool made);

/* Does the thread's caller heed those two? Then a change should wait for no lock once it has begun. */
bool dfs_interrupt_guards_changes(void);
