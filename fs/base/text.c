#include "fs/base/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <utf8proc.h>

/* Reads one character and returns its length. An invalid byte is one long and gives a negative `code`. */
static size_t next_character(int32_t *code, const char *text)
{
    utf8proc_ssize_t len = utf8proc_iterate((const uint8_t *)text, -1, code);
    return len > 0 ? (size_t)len : 1;
}

static bool is_control(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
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

void dfs_text_print_json(FILE *out, const char *text)
{
    fputc('"', out);
    while (*text) {
        int32_t code;
        size_t len = next_character(&code, text);
        if (code < 0)
            fprintf(out, "\\udc%02x", (uint8_t)*text);
        else if (is_control(code))
            fprintf(out, "\\u%04x", (unsigned)code);
        else if (code == '"' || code == '\\')
            fprintf(out, "\\%c", *text);
        else
            fwrite(text, 1, len, out);
        text += len;
    }
    fputc('"', out);
}
