/* Files with known contents. These assert that each call succeeds, unless they return a verdict. */
#pragma once

#include "tests/mount/rig.h"

/* Bytes that differ by seed and by position, and are never zero, so that a hole cannot pass for them. */
void fill(uint8_t *bytes, size_t len, uint64_t seed);

/* Opens a file, making it with mode 0644 if `flags` says so. */
int open_file(const char *path, int flags);

void write_at(int fd, const void *data, size_t len, off_t off);
void write_file(const char *path, const void *data, size_t len);

/* Whether the range, or the whole file, holds exactly those bytes. */
bool range_holds(int fd, const void *data, size_t len, off_t off);
bool file_holds(const char *path, const void *data, size_t len);

/* Asserts the file's contents, remounts, and asserts them again. */
void assert_lasting(const char *path, const void *data, size_t len);

/* Does not follow a symlink. */
struct stat stat_of(const char *path);
