/* Answering a mistake on the command line with the command that was probably meant.
 *
 * `argv` is main()'s. Where a call speaks of operands, getopt_long() must have finished, so that they begin
 * at `optind`. A call that makes a suggestion may have rearranged `argv`, so the command must then fail. */
#pragma once

#include <stdbool.h>

#include "fs/base/report.h"
#include "tools/cli/source.h"

/* Appends `lead` and a command, so that a shell reads its words back as they are, or nothing if they do not
 * fit. NULL ends them. An --extpass command is not repeated, since it may hold the password. Print nothing
 * after it on that line. */
void dfs_suggest_append(struct dfs_error *error, const char *lead, char *const words[]);

/* Writes "PROBLEM; did you mean: WORDS" in that way. */
void dfs_suggest(struct dfs_error *error, char *const words[], const char *problem, ...)
    __attribute__((format(printf, 3, 4)));

/* Moves the word at `from` forward to `to`. */
void dfs_words_move(char **argv, int from, int to);

/* The rest return whether they have made a suggestion. */

/* For a first operand that is no subcommand, while a later one is. */
bool dfs_suggest_command_first(struct dfs_error *error, char **argv, bool (*is_command)(const char *word));

/* For an operand that should name a volume and does not, while a later one does. */
bool dfs_suggest_volume_at(struct dfs_error *error, char **argv, int index);

/* The same for the only operand, while the `value` of an option, which points into `argv`, is a volume. */
bool dfs_suggest_volume_last(struct dfs_error *error, char **argv, const char *value);

/* Prints a suggestion, and returns DFS_EXIT_USAGE. */
int dfs_suggest_usage(const struct dfs_error *error);

/* These two are for the next steps that a command suggests on standard output. */

/* Prints a path so that a shell reads it back as it is, and no command takes it for an option. */
void dfs_suggest_print_path(const char *path);

/* Prints an indented line: the command, its KEY option, the volume's path, and `rest`. */
void dfs_suggest_print_command(const char *command, const struct dfs_key_source *key, const char *path,
                               const char *rest);
