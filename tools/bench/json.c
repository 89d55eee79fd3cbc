#include "tools/bench/json.h"

#include <inttypes.h>
#include <math.h>

#include "fs/base/text.h"

/* The document's members and their elements get a line each. */
enum { BROKEN_DEPTH = 2 };

static void begin_value(struct dfs_json *json, const char *key)
{
    if (json->after_value)
        fputc(',', json->out);
    if (json->depth && json->depth <= BROKEN_DEPTH)
        fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
    else if (json->after_value)
        fputc(' ', json->out);
    if (key)
        fprintf(json->out, "\"%s\": ", key);
    json->after_value = true;
}

struct dfs_json dfs_json_begin(FILE *out, const char *command)
{
    struct dfs_json json = {.out = out};
    dfs_json_open(&json, NULL, '{');
    dfs_json_integer(&json, "schema", DFS_JSON_SCHEMA);
    dfs_json_text(&json, "command", command);
    dfs_json_text(&json, "version", DYNAFS_VERSION);
    return json;
}

void dfs_json_open(struct dfs_json *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc(bracket, json->out);
    json->depth++;
    json->after_value = false;
}

void dfs_json_close(struct dfs_json *json, char bracket)
{
    if (--json->depth < BROKEN_DEPTH)
        fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
    fputc(bracket, json->out);
    json->after_value = true;
    if (!json->depth)
        fputc('\n', json->out);
}

void dfs_json_text(struct dfs_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        dfs_text_print_json(json->out, text);
    else
        fputs("null", json->out);
}

void dfs_json_number(struct dfs_json *json, const char *key, double number)
{
    begin_value(json, key);
    if (isfinite(number))
        fprintf(json->out, "%.8g", number);
    else
        fputs("null", json->out);
}

void dfs_json_integer(struct dfs_json *json, const char *key, uint64_t number)
{
    begin_value(json, key);
    fprintf(json->out, "%" PRIu64, number);
}

void dfs_json_bool(struct dfs_json *json, const char *key, bool value)
{
    begin_value(json, key);
    fputs(value ? "true" : "false", json->out);
}
