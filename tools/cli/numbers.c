#include "tools/cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "crypto/engine.h"
#include "kernels/bytes.h"

/* Reads the digits at `*text` and moves past them. */
static int take_number(uint64_t *value, const char **text)
{
    if (!isdigit((unsigned char)**text))
        return -EINVAL;
    char *end;
    errno = 0;
    *value = strtoull(*text, &end, 10);
    *text = end;
    return errno ? -ERANGE : 0;
}

int dfs_parse_number(uint64_t *value, const char *text, uint64_t min, uint64_t max)
{
    uint64_t number;
    int err = take_number(&number, &text);
    if (err || *text)
        return err ? err : -EINVAL;
    if (number < min || number > max)
        return -ERANGE;
    *value = number;
    return 0;
}

int dfs_parse_line_id(uint64_t *id, const char *text)
{
    *id = strtoull(text, NULL, 16);
    return strlen(text) == 16 && strspn(text, "0123456789abcdefABCDEF") == 16 && *id ? 0 : -EINVAL;
}

int dfs_parse_size(uint64_t *bytes, const char *text)
{
    static const char prefixes[] = "KMGT";
    uint64_t number;
    int err = take_number(&number, &text);
    if (err)
        return err;
    const char *prefix = *text ? strchr(prefixes, toupper((unsigned char)*text)) : NULL;
    unsigned shift = prefix ? 10 * (prefix - prefixes + 1) : 0;
    const char *unit = prefix ? text + 1 : text;
    if (*unit && strcasecmp(unit, "B") != 0 && !(prefix && strcasecmp(unit, "iB") == 0))
        return -EINVAL;
    if (number > UINT64_MAX >> shift)
        return -ERANGE;
    *bytes = number << shift;
    return 0;
}

int dfs_parse_chunk_size(uint32_t *bytes, const char *text, struct dfs_error *error)
{
    uint64_t size;
    if (dfs_parse_size(&size, text) || !dfs_chunk_size_is_valid(size))
        return dfs_fail(error, -EINVAL, "--chunk-size takes a power of two from 4K to 1M, not '%s'", text);
    *bytes = size;
    return 0;
}

/* Reads the unit at `*text` and moves past it. Returns its length in milliseconds, or 0 if there is none. */
static uint64_t take_time_unit(const char **text)
{
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {{"ms", 1}, {"s", 1000}, {"min", 60000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};
    for (size_t i = 0; i < DFS_COUNT(units); i++) {
        size_t len = strlen(units[i].name);
        if (strncmp(*text, units[i].name, len) == 0) {
            *text += len;
            return units[i].ms;
        }
    }
    return 0;
}

int dfs_parse_duration(uint64_t *ms, const char *text)
{
    uint64_t total = 0;
    for (bool first = true; first || *text; first = false) {
        uint64_t number;
        int err = take_number(&number, &text);
        if (err)
            return err;
        uint64_t unit_ms = first && !*text ? 1000 : take_time_unit(&text);
        if (!unit_ms)
            return -EINVAL;
        if (__builtin_mul_overflow(number, unit_ms, &number) || __builtin_add_overflow(total, number, &total))
            return -ERANGE;
    }
    *ms = total;
    return 0;
}
