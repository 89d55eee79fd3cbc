/* No C string holds a NUL, so that is the mark. In a Jansson string, NUL and "dcXX" stand for the byte XX,
 * and a string of NUL, '#' and digits stands for that number. Jansson writes a NUL as \u0000, and the marks
 * are exchanged for what they stand for in the text that it has written. */
#include "fs/base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define MARK "\\u0000"
#define NUMBER_MARK "\"" MARK "#"

enum { MARKED_BYTE_LEN = 5, DIGITS = 8 };

json_t *dfs_json_text(const char *text)
{
    if (!text)
        return json_null();
    char *marked = malloc(MARKED_BYTE_LEN * strlen(text) + 1), *end = marked;
    if (!marked)
        return NULL;
    while (*text) {
        int32_t code;
        utf8proc_ssize_t len = utf8proc_iterate((const uint8_t *)text, -1, &code);
        if (len > 0)
            end = mempcpy(end, text, (size_t)len);
        else
            end += sprintf(end, "%cdc%02x", 0, (uint8_t)*text);
        text += len > 0 ? len : 1;
    }
    json_t *value = json_stringn(marked, (size_t)(end - marked));
    free(marked);
    return value;
}

char *dfs_json_bytes(const json_t *value)
{
    const char *text = json_string_value(value);
    size_t len = json_string_length(value), used = 0;
    char *bytes = text ? calloc(1, len + 1) : NULL;
    for (size_t i = 0; bytes && i < len; i++) {
        if (text[i] || len - i < MARKED_BYTE_LEN) {
            bytes[used++] = text[i];
            continue;
        }
        bytes[used++] = (char)strtoul((char[]){text[i + 3], text[i + 4], 0}, NULL, 16);
        i += MARKED_BYTE_LEN - 1;
    }
    return bytes;
}

json_t *dfs_json_u64(uint64_t number)
{
    if (number <= INT64_MAX)
        return json_integer((json_int_t)number);
    char marked[32];
    return json_stringn(marked, (size_t)snprintf(marked, sizeof marked, "%c#%" PRIu64, 0, number));
}

json_t *dfs_json_real(double number)
{
    if (!isfinite(number))
        return json_null();
    /* Jansson would write 3 as 3.0, which some readers give another type. */
    char text[32];
    snprintf(text, sizeof text, "%.*g", DIGITS, number);
    return strpbrk(text, ".e") ? json_real(number) : json_integer(strtoll(text, NULL, 10));
}

json_t *dfs_json_extend(json_t *object, const struct dfs_json_member *members)
{
    bool failed = false;
    for (; members->key; members++)
        failed |= json_object_set_new(object, members->key, members->value) != 0;
    if (!failed)
        return object;
    json_decref(object);
    return NULL;
}

void dfs_json_append(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) == 0)
        return;
    json_decref(*array);
    *array = NULL;
}

static bool begins(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Also escapes the controls U+007F to U+009F, which JSON allows and Jansson leaves as they are. */
static void write_unmarked(FILE *out, const char *text)
{
    while (*text) {
        const uint8_t *bytes = (const uint8_t *)text;
        if (begins(text, NUMBER_MARK)) {
            text += strlen(NUMBER_MARK);
            size_t digits = strspn(text, "0123456789");
            fwrite(text, 1, digits, out);
            text += digits + 1;
        } else if (begins(text, MARK)) {
            fputs("\\u", out);
            text += strlen(MARK);
        } else if (bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0)) {
            text += bytes[0] == 0xc2;
            fprintf(out, "\\u%04x", (uint8_t)*text++);
        } else {
            if (*text == '\\')
                fputc(*text++, out);
            fputc(*text++, out);
        }
    }
}

int dfs_json_write(FILE *out, json_t *value, size_t flags)
{
    char *text = json_dumps(value, flags | JSON_ENCODE_ANY | JSON_REAL_PRECISION(DIGITS));
    json_decref(value);
    if (!text)
        return -ENOMEM;
    write_unmarked(out, text);
    free(text);
    return 0;
}

char *dfs_json_line(json_t *value)
{
    char *text = NULL;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    if (!out) {
        json_decref(value);
        return NULL;
    }
    bool failed = dfs_json_write(out, value, 0) || ferror(out);
    if (fclose(out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}

static int print_elements(FILE *out, const json_t *array)
{
    int err = 0;
    for (size_t i = 0; !err && i < json_array_size(array); i++) {
        fputs(i ? ",\n    " : "[\n    ", out);
        err = dfs_json_write(out, json_incref(json_array_get(array, i)), 0);
    }
    fputs("\n  ]", out);
    return err;
}

int dfs_json_print(FILE *out, json_t *object)
{
    if (!object)
        return -ENOMEM;
    int err = 0;
    fputc('{', out);
    for (void *first = json_object_iter(object), *member = first; member && !err;
         member = json_object_iter_next(object, member)) {
        json_t *value = json_object_iter_value(member);
        fputs(member == first ? "\n  " : ",\n  ", out);
        err = dfs_json_write(out, json_string(json_object_iter_key(member)), 0);
        fputs(": ", out);
        if (!err)
            err = json_array_size(value) ? print_elements(out, value)
                                         : dfs_json_write(out, json_incref(value), 0);
    }
    fputs("\n}\n", out);
    json_decref(object);
    return err;
}

json_t *dfs_json_parse(const char *text, size_t len)
{
    /* At worst the text is all escaped bytes, which grow from six characters to ten. */
    char *marked = malloc(2 * len + 1), *end = marked;
    if (!marked)
        return NULL;
    for (size_t i = 0; i < len; i++) {
        if (len - i >= 6 && begins(text + i, "\\udc")) {
            end = stpcpy(end, MARK);
            i += strlen("\\u");
        } else if (len - i >= 2 && text[i] == '\\') {
            *end++ = text[i++];
        }
        *end++ = text[i];
    }
    json_t *value = json_loadb(marked, (size_t)(end - marked), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    free(marked);
    return value;
}
