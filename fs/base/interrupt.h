/* Lets a long wait deep inside a call learn that whoever made the call no longer wants the answer. */
#pragma once

#include <stdbool.h>

struct dfs_interrupt {
    bool (*asked)(void *context); /* It may be called under any lock. */
    void *context;

    /* A request may be answered with an error while its call is still stuck behind a lock, and the call must
     * then change nothing. These two let the call and whoever answers agree on which comes first. Set both or
     * neither. They too may be called under any lock. */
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

/* Does the calling thread's interrupt have `begin_change` and `end_change`? If so, a change that has begun
 * should not wait for a lock, since the request cannot be interrupted until the change ends. */
bool dfs_interrupt_guards_changes(void);
