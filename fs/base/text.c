#include "fs/base/text.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* Reads one character and returns its length. An invalid byte is one long and gives a negative `code`. */
static size_t next_character(int32_t *code, const char *text)
{
    utf8proc_ssize_t len = utf8proc_iterate((const uint8_t *)text, -1, code);
    return len > 0 ? (size_t)len : 1;
}

/* The embeddings, overrides and isolates of bidirectional text would reorder the rest of a line. */
static bool is_control(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_CC || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

bool dfs_text_is_plain(const char *text)
{
    while (*text) {
        int32_t code;
        text += next_character(&code, text);
        if (code < 0 || is_control(code))
            return false;
    }
    return true;
}

void dfs_text_print(FILE *out, const char *text)
{
    while (*text) {
        int32_t code;
        for (size_t len = next_character(&code, text); len; len--, text++) {
            if (code < 0 || is_control(code))
                fprintf(out, "\\x%02x", (uint8_t)*text);
            else
                fputc(*text, out);
        }
    }
}

char *dfs_text_escape(const char *text)
{
    char *escaped = NULL;
    size_t len;
    FILE *out = open_memstream(&escaped, &len);
    if (!out)
        return NULL;
    dfs_text_print(out, text);
    fclose(out);
    return escaped;
}

struct dfs_size_text dfs_text_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    unsigned unit = bytes ? (63 - __builtin_clzll(bytes)) / 10 : 0;
    struct dfs_size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit != 0,
             (double)bytes / (double)(UINT64_C(1) << 10 * unit), units[unit]);
    return size;
}

/* The $'...' form, which reads the \xNN escapes of dfs_text_print(). */
static void print_dollar_quoted(FILE *out, const char *word)
{
    fputs("$'", out);
    while (*word) {
        size_t len = strcspn(word, "'\\");
        char *run = strndup(word, len);
        if (run)
            dfs_text_print(out, run);
        free(run);
        word += len;
        if (*word)
            fprintf(out, "\\%c", *word++);
    }
    fputc('\'', out);
}

void dfs_text_print_quoted(FILE *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@%";
    char *escaped = dfs_text_escape(word);
    if (*word && !word[strspn(word, plain)]) {
        fputs(word, out);
    } else if (escaped && strcmp(escaped, word) == 0) {
        fputc('\'', out);
        for (; *word; word++) {
            if (*word == '\'')
                fputs("'\\''", out);
            else
                fputc(*word, out);
        }
        fputc('\'', out);
    } else {
        print_dollar_quoted(out, word);
    }
    free(escaped);
}

void dfs_text_hex(char *text, const uint8_t *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

struct dfs_hash_text dfs_text_hash(const uint8_t hash[static 32])
{
    struct dfs_hash_text hex;
    dfs_text_hex(hex.text, hash, sizeof hex.text / 2);
    return hex;
}
