/* Assertions that the tests of the S3 client share. */
#pragma once

#include "fs/remote/s3.h"
#include "tests/cli/shell.h"
#include "tests/s3/rig.h"

/* Where the calls below, and a test's own, put their error. */
extern struct dfs_error last_error;

/* Asserts a call's result, and that `last_error` is one line which holds `words`. */
#define assert_fails(call, err, words) check_failure(call, err, words, __FILE__, __LINE__)
void check_failure(ssize_t result, int err, const char *words, const char *file, int line);

/* Asserts a result that is no failure, and shows the error if there is one. */
#define assert_gives(call, expected) check_failure(call, expected, NULL, __FILE__, __LINE__)

int put_text(struct dfs_remote *remote, const char *key, const char *text, enum dfs_put_mode mode);

/* Reads at most 63 bytes into `last_text`, and ends them with a terminator. */
extern char last_text[64];
ssize_t get_text(struct dfs_remote *remote, const char *key, uint64_t off, size_t len);

/* Lists one page into `last_page`, with its keys joined by spaces in `last_keys`. */
extern struct dfs_listed_object last_page[DFS_MAX_PAGE_OBJECTS];
extern char last_keys[4096];
int list_page(struct dfs_remote *remote, const char *prefix, const char *after, unsigned limit);

void write_text(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));
