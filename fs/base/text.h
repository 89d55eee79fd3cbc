/* Names are any bytes. These keep them from acting as anything but text in a terminal, a log or JSON. */
#pragma once

#include <stdio.h>

/* Returns a copy, for the caller to free, with `\xNN` for each byte of a control character or of invalid
 * UTF-8. NULL if memory ran out. */
char *dfs_text_escape(const char *text);

/* Writes that same escaped text. */
void dfs_text_print(FILE *out, const char *text);

/* Writes a quoted JSON string. A byte that is not UTF-8 becomes U+DC00 plus its value, as in PEP 383. */
void dfs_text_print_json(FILE *out, const char *text);
