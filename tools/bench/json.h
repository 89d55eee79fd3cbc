/* Writes one JSON document as it goes, with the commas in their places. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Rises when a member of either document is removed or changes its meaning. */
enum { DFS_JSON_SCHEMA = 1 };

struct dfs_json {
    FILE *out;
    unsigned depth;
    bool after_value;
};

/* Opens the outermost object with the members that every document has. */
struct dfs_json dfs_json_begin(FILE *out, const char *command);

/* `key` is NULL inside an array. `bracket` is one of "{[", and then one of "}]". */
void dfs_json_open(struct dfs_json *json, const char *key, char bracket);
void dfs_json_close(struct dfs_json *json, char bracket);

/* NULL, and a number that is not finite, become null. */
void dfs_json_text(struct dfs_json *json, const char *key, const char *text);
void dfs_json_number(struct dfs_json *json, const char *key, double number);
void dfs_json_integer(struct dfs_json *json, const char *key, uint64_t number);
void dfs_json_bool(struct dfs_json *json, const char *key, bool value);
