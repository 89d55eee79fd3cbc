/* What every command does alike: start safely, read numbers, and report in one escaped line. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>

#include "fs/base/report.h"
#include "tools/cli/exit.h"

/* Call it first. Forbids core dumps and tracing, which a fork inherits, and fills any closed standard
 * descriptor so that no file of a volume can take its number. */
void dfs_cli_harden(void);

/* Call it next. Overwrites the credentials in each s3://KEY:SECRET@BUCKET with stars, so that neither a
 * message nor the list of processes shows them. Such a URL is still refused. */
void dfs_cli_hide_credentials(char **argv);

/* Prints "COMMAND VERSION (format N)". */
void dfs_cli_print_version(void);

/* Prints "COMMAND: OBJECT: TEXT", or "COMMAND: TEXT" if `object` is NULL. Returns the exit code for `err`. */
int dfs_cli_fail(const char *object, int err, const struct dfs_error *error);

/* Prints "COMMAND: MESSAGE; see 'COMMAND --help'" and returns DFS_EXIT_USAGE. */
int dfs_cli_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same for the '?' or ':' that getopt_long() has just returned. Begin its short options with ':'. */
int dfs_cli_bad_option(int option, char *const argv[]);

/* clang-format off */
/* The last rows of a getopt_long() table. */
#define DFS_LAST_OPTIONS \
    {"help", no_argument, NULL, 'h'}, \
    {"version", no_argument, NULL, 'V'}, \
    {0}
/* clang-format on */

/* A command whose only short options are -h, -V, and -o if a long one stands for that. */
struct dfs_cli_syntax {
    const char *help;
    const struct option *options;
    int (*take)(void *request, int option, const char *argument, struct dfs_error *error);
};

/* Passes each option to `take`, and leaves `optind` at the operands. Returns false, with the exit code in
 * `status`, once it has printed the help, the version or a complaint. */
bool dfs_cli_take_options(int *status, const struct dfs_cli_syntax *syntax, void *request, int argc,
                          char **argv);

/* If `option` begins with `prefix`, such as "cache=", returns what follows that, and otherwise NULL. */
const char *dfs_option_value(const char *option, const char *prefix);

/* A sink for dfs_log_set_sink(). */
void dfs_cli_discard_log(int priority, const char *line);

/* Where large temporary files go: TMPDIR, or else /var/tmp, since /tmp is often memory. */
const char *dfs_cli_scratch_folder(void);

/* Flushes standard output. Returns `status`, or DFS_EXIT_FAILURE with a message if output was lost. */
int dfs_cli_finish(int status);

/* The parsers take no sign, fraction or space. They return -EINVAL, or -ERANGE for a value out of range. */

int dfs_parse_number(uint64_t *value, const char *text, uint64_t min, uint64_t max);

/* "4096", "16k", "16K", "16KB" or "16KiB"; also M, G and T. All are powers of 1024. */
int dfs_parse_size(uint64_t *bytes, const char *text);

/* The id of a line of commits: 16 hex digits, not all zeros. */
int dfs_parse_line_id(uint64_t *id, const char *text);

/* The value of --chunk-size. Returns only -EINVAL, and says what the option takes. */
int dfs_parse_chunk_size(uint32_t *bytes, const char *text, struct dfs_error *error);

/* "90" in seconds, or with units: "500ms", "90s", "10m" or "10min", "1h30m", "2d". */
int dfs_parse_duration(uint64_t *ms, const char *text);
