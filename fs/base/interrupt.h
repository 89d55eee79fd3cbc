/* Lets a long wait deep inside a call learn that whoever made the call no longer wants the answer. */
#pragma once

#include <stdbool.h>

struct dfs_interrupt {
    bool (*asked)(void *context); /* It may be called under any lock. */
    void *context;
};

/* Applies to the calling thread until the next call. NULL, which every thread begins with, means never. */
void dfs_interrupt_set(const struct dfs_interrupt *interrupt);

bool dfs_interrupt_asked(void);
