/* All of the project's JSON is built as Jansson's values and written here.
 *
 * Jansson holds only valid UTF-8 and signed integers, whereas names are any bytes and counters have 64 bits.
 * So make values with dfs_json_text() and dfs_json_u64(), which mark what Jansson cannot hold, and write and
 * read them only with the calls below, which know the marks. For example:
 *
 *     json_t *file = DFS_JSON_OBJECT({"name", dfs_json_text(name)}, {"size", dfs_json_u64(size)});
 *     int err = dfs_json_print(stdout, file);
 *
 * As in Jansson, a call that makes a value returns NULL if memory ran out, and one that takes a value passes
 * that on. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* A string of any bytes, or null for NULL. A byte that is not UTF-8 is written as U+DC00 plus its value, as
 * in PEP 383. */
json_t *dfs_json_text(const char *text);

/* The bytes of a string, for the caller to free. NULL if `value` is no string, or if memory ran out. */
char *dfs_json_bytes(const json_t *value);

json_t *dfs_json_u64(uint64_t number);

/* Eight significant digits, or null for a number that is not finite. */
json_t *dfs_json_real(double number);

struct dfs_json_member {
    const char *key;
    json_t *value;
};

/* Moves `members`, which end with a NULL key, to the end of `object` and returns that. If any of them is
 * NULL, it releases them all and returns NULL. */
json_t *dfs_json_extend(json_t *object, const struct dfs_json_member *members);

#define DFS_JSON_EXTEND(object, ...)                                                                         \
    dfs_json_extend(object, (const struct dfs_json_member[]){__VA_ARGS__, {0}})
#define DFS_JSON_OBJECT(...) DFS_JSON_EXTEND(json_object(), __VA_ARGS__)

/* Moves `value` to the end of `*array`. If either is NULL, or memory runs out, it releases both and leaves
 * NULL. */
void dfs_json_append(json_t **array, json_t *value);

/* The writers release `value`, and return 0 or -ENOMEM, which is also the answer to NULL. An error in writing
 * stays in the stream. No control character is written as it is, so none can act on a terminal. */

/* Writes an object as a document: a line for each member, and for each element of a member that is an
 * array. */
int dfs_json_print(FILE *out, json_t *object);

/* Writes any value on one line, with no newline. `flags` is 0, or JSON_EMBED to leave out the outer
 * brackets. */
int dfs_json_write(FILE *out, json_t *value, size_t flags);

/* Returns that line, for the caller to free, or NULL. It too releases `value`. */
char *dfs_json_line(json_t *value);

/* Reads what the writers wrote, except for integers of 2^63 and above. NULL if it is not JSON. */
json_t *dfs_json_parse(const char *text, size_t len);
