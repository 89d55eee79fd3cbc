#include "fs/base/interrupt.h"

static _Thread_local const struct dfs_interrupt *current;

void dfs_interrupt_set(const struct dfs_interrupt *interrupt)
{
    current = interrupt;
}

bool dfs_interrupt_asked(void)
{
    return current && current->asked(current->context);
}
