#include "fs/check/relay.h"

#include <stdlib.h>

#include "fs/base/text.h"

/* A path may be longer than a message, even before it is escaped. */
enum { MAX_PATH_LEN = 4096 };

/* Jansson reads only signed numbers, so each is sent as the signed number with the same bits. */
static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static uint64_t number_in(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

json_t *dfs_relay_snapshot(const char *name)
{
    return DFS_JSON_OBJECT({"snapshot", dfs_json_text(name)});
}

static int receive_snapshot(struct dfs_relay_receiver *receiver, const json_t *message)
{
    char *name = dfs_json_bytes(json_object_get(message, "snapshot"));
    int err = name ? dfs_array_append(&receiver->snapshots, &name, 1, sizeof(char *)) : -EPROTO;
    if (err)
        free(name);
    return err;
}

void dfs_relay_clear(struct dfs_relay_receiver *receiver)
{
    for (size_t i = 0; i < receiver->snapshots.count; i++)
        free(((char **)receiver->snapshots.items)[i]);
    free(receiver->snapshots.items);
    receiver->snapshots = (struct dfs_array){0};
}

json_t *dfs_relay_problem(const struct dfs_problem *problem)
{
    char shortened[MAX_PATH_LEN];
    const char *path = problem->path;
    if (path && strlen(path) >= sizeof shortened) {
        snprintf(shortened, sizeof shortened, "...%s",
                 path + strlen(path) - (sizeof shortened - sizeof "..."));
        path = shortened;
    }
    return DFS_JSON_OBJECT({"kind", dfs_json_text(dfs_problem_types[problem->kind].name)},
                           {"text", dfs_json_text(problem->text)}, {"file", dfs_json_text(problem->file)},
                           {"path", dfs_json_text(path)}, {"off", number(problem->off)},
                           {"len", number(problem->len)}, {"line", number(problem->line)});
}

static int receive_problem(struct dfs_relay_receiver *receiver, const json_t *message, const char *kind)
{
    struct dfs_check_result *result = receiver->result;
    char *text = dfs_json_bytes(json_object_get(message, "text"));
    char *file = dfs_json_bytes(json_object_get(message, "file"));
    char *path = dfs_json_bytes(json_object_get(message, "path"));
    struct dfs_problem problem = {.text = text,
                                  .file = file,
                                  .path = path,
                                  .off = number_in(message, "off"),
                                  .len = number_in(message, "len"),
                                  .line = number_in(message, "line"),
                                  .snapshots = receiver->snapshots.items,
                                  .snapshot_count = receiver->snapshots.count};
    while (problem.kind < DFS_PROBLEM_KINDS && strcmp(dfs_problem_types[problem.kind].name, kind) != 0)
        problem.kind++;
    bool known = text && problem.kind < DFS_PROBLEM_KINDS;
    if (known) {
        result->counts[problem.kind]++;
        result->notes += !dfs_problem_types[problem.kind].damage;
        result->damage += dfs_problem_types[problem.kind].damage;
        result->remaining = result->damage;
        result->remaining_in_snapshots = result->counts[DFS_DAMAGED_SNAPSHOT];
        receiver->options.report(receiver->options.context, &problem);
    }
    dfs_relay_clear(receiver);
    free(text);
    free(file);
    free(path);
    return known ? 0 : -EPROTO;
}

json_t *dfs_relay_progress(const char *pass, uint64_t done, uint64_t total)
{
    return DFS_JSON_OBJECT({"pass", dfs_json_text(pass)}, {"done", number(done)}, {"total", number(total)});
}

json_t *dfs_relay_result(const struct dfs_check_result *result)
{
    return DFS_JSON_OBJECT(
        {"hash", dfs_json_text(dfs_text_hash(result->hash.bytes).text)},
        {"generation", number(result->generation)}, {"line", number(result->line)},
        {"inodes", number(result->inodes)}, {"verified_bytes", number(result->verified_bytes)},
        {"repaired", json_boolean(result->repaired)}, {"healed", number(result->damage - result->remaining)});
}

static int receive_result(struct dfs_check_result *result, const json_t *message, const char *hash)
{
    if (strlen(hash) != 2 * sizeof result->hash.bytes)
        return -EPROTO;
    for (size_t i = 0; i < sizeof result->hash.bytes; i++)
        result->hash.bytes[i] = (uint8_t)strtoul((char[]){hash[2 * i], hash[2 * i + 1], 0}, NULL, 16);
    result->generation = number_in(message, "generation");
    result->line = number_in(message, "line");
    result->inodes = number_in(message, "inodes");
    result->verified_bytes = number_in(message, "verified_bytes");
    result->repaired = json_is_true(json_object_get(message, "repaired"));
    result->remaining = result->damage - number_in(message, "healed");
    return 0;
}

int dfs_relay_receive(struct dfs_relay_receiver *receiver, const void *message, size_t len)
{
    json_t *object = dfs_json_parse(message, len);
    const char *kind = json_string_value(json_object_get(object, "kind"));
    const char *hash = json_string_value(json_object_get(object, "hash"));
    const char *pass = json_string_value(json_object_get(object, "pass"));
    int err = 0;
    if (kind)
        err = receive_problem(receiver, object, kind);
    else if (hash)
        err = receive_result(receiver->result, object, hash);
    else if (pass)
        receiver->options.progress(receiver->options.context, pass, number_in(object, "done"),
                                   number_in(object, "total"));
    else
        err = receive_snapshot(receiver, object);
    json_decref(object);
    return err;
}
