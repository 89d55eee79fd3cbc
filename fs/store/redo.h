/* A list of statements with copies of their arguments, so that they can be run again. A zeroed list is
 * empty. */
#pragma once

#include "fs/base/array.h"
#include "fs/store/args.h"

struct dfs_redo {
    struct dfs_array statements, args, bytes;
};

static inline size_t dfs_redo_count(const struct dfs_redo *redo)
{
    return redo->statements.count;
}

/* `sql` must outlive the list. Returns 0 or -ENOMEM. */
int dfs_redo_add(struct dfs_redo *redo, const char *sql, struct dfs_args args);

/* Forgets all but the first `count` statements. */
void dfs_redo_keep(struct dfs_redo *redo, size_t count);

/* Passes each statement to `run`, in order. A nonzero answer ends that and becomes the result. */
int dfs_redo_each(struct dfs_redo *redo, int (*run)(void *context, const char *sql, struct dfs_args args),
                  void *context);

void dfs_redo_free(struct dfs_redo *redo);
