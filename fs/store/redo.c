#include "fs/store/redo.h"

#include <errno.h>
#include <stdlib.h>

/* Beyond this, an empty list gives its memory back. */
enum { MAX_IDLE_BYTES = 2 << 20 };

struct statement {
    const char *sql;
    size_t first_arg, first_byte;
    int arg_count;
};

int dfs_redo_add(struct dfs_redo *redo, const char *sql, struct dfs_args args)
{
    struct statement statement = {sql, redo->args.count, redo->bytes.count, args.count};
    if (dfs_array_push(&redo->statements, &statement))
        return -ENOMEM;
    int err = dfs_array_append(&redo->args, args.items, args.count, sizeof *args.items);
    for (int i = 0; !err && i < args.count; i++)
        err = args.items[i].bytes
                  ? dfs_array_append(&redo->bytes, args.items[i].bytes, args.items[i].number, 1)
                  : 0;
    if (err)
        dfs_redo_keep(redo, redo->statements.count - 1);
    return err;
}

void dfs_redo_keep(struct dfs_redo *redo, size_t count)
{
    if (count >= redo->statements.count)
        return;
    const struct statement *first_gone = (struct statement *)redo->statements.items + count;
    redo->args.count = first_gone->first_arg;
    redo->bytes.count = first_gone->first_byte;
    redo->statements.count = count;
    if (!count && redo->bytes.capacity + redo->args.capacity * sizeof(struct dfs_arg) > MAX_IDLE_BYTES)
        dfs_redo_free(redo);
}

/* The copies of the blobs move as the list grows, so arguments are pointed at them only when they are
 * needed. */
static struct dfs_args args_of(struct dfs_redo *redo, const struct statement *statement)
{
    if (!statement->arg_count)
        return DFS_NO_ARGS;
    struct dfs_arg *args = (struct dfs_arg *)redo->args.items + statement->first_arg;
    size_t at = statement->first_byte;
    for (struct dfs_arg *arg = args; arg < args + statement->arg_count; arg++) {
        if (!arg->bytes)
            continue;
        *arg = DFS_BLOB((uint8_t *)redo->bytes.items + at, arg->number);
        at += arg->number;
    }
    return (struct dfs_args){args, statement->arg_count};
}

int dfs_redo_each(struct dfs_redo *redo, int (*run)(void *context, const char *sql, struct dfs_args args),
                  void *context)
{
    const struct statement *statements = redo->statements.items;
    int result = 0;
    for (size_t i = 0; !result && i < redo->statements.count; i++)
        result = run(context, statements[i].sql, args_of(redo, &statements[i]));
    return result;
}

void dfs_redo_free(struct dfs_redo *redo)
{
    free(redo->statements.items);
    free(redo->args.items);
    free(redo->bytes.items);
    *redo = (struct dfs_redo){0};
}
