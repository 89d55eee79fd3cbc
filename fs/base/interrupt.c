#include "fs/base/interrupt.h"

static _Thread_local const struct dfs_interrupt *current;

const struct dfs_interrupt *dfs_interrupt_set(const struct dfs_interrupt *interrupt)
{
    const struct dfs_interrupt *before = current;
    current = interrupt;
    return before;
}

bool dfs_interrupt_asked(void)
{
    return current && current->asked(current->context);
}

bool dfs_interrupt_guards_changes(void)
{
    return current && current->begin_change;
}

bool dfs_interrupt_begin_change(void)
{
    return !dfs_interrupt_guards_changes() || current->begin_change(current->context);
}

void dfs_interrupt_end_change(bool made)
{
    if (dfs_interrupt_guards_changes())
        current->end_change(current->context, made);
}
