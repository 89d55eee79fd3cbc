/* The KEY options: where a secret comes from, and reading it. */
#pragma once

#include <getopt.h>
#include <stdbool.h>

#include "fs/header/secret.h"

/* Above any character, and clear of a command's own options if those count up from 256. */
enum dfs_key_option { DFS_OPT_PASSFILE = 1024, DFS_OPT_KEYFILE, DFS_OPT_EXTPASS };

/* clang-format off */
/* Rows for a getopt_long() table. */
#define DFS_KEY_OPTIONS \
    {"passfile", required_argument, NULL, DFS_OPT_PASSFILE}, \
    {"keyfile", required_argument, NULL, DFS_OPT_KEYFILE}, \
    {"extpass", required_argument, NULL, DFS_OPT_EXTPASS}

#define DFS_KEY_HELP \
    "KEY is one of these. Without one, a password is read from the terminal or standard input:\n" \
    "  --passfile FILE      the password is the first line of FILE\n" \
    "  --keyfile FILE       the key is all the bytes of FILE\n" \
    "  --extpass COMMAND    the password is the first line that COMMAND prints\n"
/* clang-format on */

/* All zero stands for standard input, with a prompt if that is a terminal. */
struct dfs_key_source {
    enum dfs_key_option option;
    const char *argument; /* Borrowed. */
};

/* Records a KEY option. Returns -EINVAL, which is wrong usage, if there is one already. */
DFS_MUST_CHECK int dfs_key_source_set(struct dfs_key_source *source, enum dfs_key_option option,
                                      const char *argument, struct dfs_error *error);

/* The same for one mount option, such as "passfile=FILE". Returns 1 if it was a KEY option, 0 if not. */
DFS_MUST_CHECK int dfs_key_source_set_mount_option(struct dfs_key_source *source, const char *option,
                                                   struct dfs_error *error);

/* Will a person be asked? */
bool dfs_key_source_is_terminal(const struct dfs_key_source *source);

/* Reads a secret, for the caller to free. It returns -EKEYREJECTED only for a typed line that cannot be a
 * password. At a prompt, a signal takes its usual course once the terminal is restored, so call these before
 * setsid() and before any thread starts. */
DFS_MUST_CHECK int dfs_key_source_read(struct dfs_secret *secret, const struct dfs_key_source *source,
                                       struct dfs_error *error);

/* The same for a secret that is being chosen: a terminal is asked twice, and a password file with a second
 * line of text is refused, since its first may be a comment. */
DFS_MUST_CHECK int dfs_key_source_read_new(struct dfs_secret *secret, const struct dfs_key_source *source,
                                           struct dfs_error *error);
