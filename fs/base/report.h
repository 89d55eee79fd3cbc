/* How the core speaks to people: an error for whoever asked, or a log line when nobody did. */
#pragma once

#include <stdio.h>
#include <syslog.h>

/* One line that names the cause and the remedy. It may hold a user's text as it came: print it escaped. */
struct dfs_error {
    char text[1024];
};

/* Fills `error`, which may be NULL. */
void dfs_error_set(struct dfs_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same as an expression whose value is `err`. */
#define dfs_fail(error, err, ...) (dfs_error_set(error, __VA_ARGS__), (err))

/* Sends one escaped line to the sink, which is standard error at first. Priorities are syslog's. */
void dfs_log(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Call it before any thread starts. NULL restores standard error. */
void dfs_log_set_sink(void (*sink)(int priority, const char *line));
