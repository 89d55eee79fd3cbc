#include "fs/base/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "fs/base/text.h"

static void (*log_sink)(int priority, const char *line);

void dfs_error_set(struct dfs_error *error, const char *format, ...)
{
    if (!error)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
}

void dfs_log(int priority, const char *format, ...)
{
    char raw[8192];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);

    char *line = dfs_text_escape(raw);
    if (!line)
        return;
    if (log_sink)
        log_sink(priority, line);
    else
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
    free(line);
}

void dfs_log_set_sink(void (*sink)(int priority, const char *line))
{
    log_sink = sink;
}
