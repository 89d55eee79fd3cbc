/* Names are any bytes. These keep them from acting as anything but text in a terminal, a log or a shell. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Returns a copy, for the caller to free, with `\xNN` for each byte of a control character or of invalid
 * UTF-8. NULL if memory ran out. */
char *dfs_text_escape(const char *text);

/* Is there nothing to escape? */
bool dfs_text_is_plain(const char *text);

/* Writes that same escaped text. */
void dfs_text_print(FILE *out, const char *text);

/* Prints a word so that a shell reads it back unchanged, whatever its bytes. */
void dfs_text_print_quoted(FILE *out, const char *word);

struct dfs_size_text {
    char text[16];
};

/* A count of bytes for people, such as "12 B" or "1.5 GiB". */
struct dfs_size_text dfs_text_size(uint64_t bytes);

/* Writes two lower-case digits for each of `len` bytes, at least one, and a terminator. */
void dfs_text_hex(char *text, const uint8_t *bytes, size_t len);

struct dfs_hash_text {
    char text[65];
};

struct dfs_hash_text dfs_text_hash(const uint8_t hash[static 32]);
