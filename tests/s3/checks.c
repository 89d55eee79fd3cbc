#include "tests/s3/checks.h"

struct dfs_error last_error;
char last_text[64];
struct dfs_listed_object last_page[DFS_MAX_PAGE_OBJECTS];
char last_keys[4096];

void check_failure(ssize_t result, int err, const char *words, const char *file, int line)
{
    if (result != err || (words && (!strstr(last_error.text, words) || strchr(last_error.text, '\n'))))
        fail_msg("%s:%d should give %d and \"%s\", but gave %zd and \"%s\"", file, line, err,
                 words ? words : "", result, result < 0 ? last_error.text : "");
}

int put_text(struct dfs_remote *remote, const char *key, const char *text, enum dfs_put_mode mode)
{
    return remote->ops->put(remote, key, text, strlen(text), mode, &last_error);
}

ssize_t get_text(struct dfs_remote *remote, const char *key, uint64_t off, size_t len)
{
    /* Exactly the length that is asked for, so that AddressSanitizer sees an overrun. */
    char *out = malloc(len);
    assert_true(out && len < sizeof last_text);
    ssize_t count = remote->ops->get(remote, out, len, key, off, &last_error);
    *(char *)mempcpy(last_text, out, count > 0 ? count : 0) = '\0';
    free(out);
    return count;
}

int list_page(struct dfs_remote *remote, const char *prefix, const char *after, unsigned limit)
{
    struct dfs_array objects = {0};
    int result =
        remote->ops->list(remote, &objects, &(struct dfs_list_query){prefix, after, limit}, &last_error);
    assert_in_range(objects.count, result == 1, result < 0 ? 0 : limit);
    last_keys[0] = '\0';
    for (size_t i = 0; i < objects.count; i++) {
        size_t len = strlen(last_keys);
        last_page[i] = ((struct dfs_listed_object *)objects.items)[i];
        snprintf(last_keys + len, sizeof last_keys - len, "%s%.*s", i ? " " : "", DFS_MAX_KEY_LEN,
                 last_page[i].key);
    }
    free(objects.items);
    return result;
}

void write_text(const char *path, const char *format, ...)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    assert_int_equal(fclose(file), 0);
}
