#include "tools/key/new_key.h"

#include <errno.h>
#include <unistd.h>

int dfs_new_key_set(struct dfs_key_source *new_key, enum dfs_new_key_option option, const char *argument,
                    struct dfs_error *error)
{
    enum dfs_key_option kind = option == DFS_OPT_NEW_KEYFILE ? DFS_OPT_KEYFILE : DFS_OPT_PASSFILE;
    if (dfs_key_source_set(new_key, kind, argument, NULL))
        return dfs_fail(error, -EINVAL, "give only one of --new-passfile and --new-keyfile");
    return 0;
}

int dfs_new_key_check_input(const struct dfs_key_source *key, const struct dfs_key_source *new_key,
                            struct dfs_error *error)
{
    if (!key->argument && !new_key->argument && !isatty(STDIN_FILENO))
        return dfs_fail(error, -EINVAL,
                        "standard input cannot supply both keys; use --passfile or --new-passfile");
    return 0;
}
