#include "tools/snapshot/actions.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/base/json.h"
#include "fs/base/text.h"
#include "tools/cli/progress.h"

enum { MAX_NAME_TRIES = 1000 };

static struct tm local_time(time_t time)
{
    struct tm local = {0};
    tzset();
    localtime_r(&time, &local);
    return local;
}

struct time_text {
    char text[48];
};

static struct time_text time_for_people(const struct dfs_snapshot *snapshot)
{
    struct time_text result;
    struct tm local = local_time(snapshot->time.tv_sec);
    strftime(result.text, sizeof result.text, "%Y-%m-%d %H:%M:%S", &local);
    return result;
}

static json_t *snapshot_json(const struct dfs_snapshot *snapshot)
{
    struct time_text time;
    struct tm utc = {0};
    gmtime_r(&snapshot->time.tv_sec, &utc);
    strftime(time.text, sizeof time.text, "%Y-%m-%dT%H:%M:%SZ", &utc);
    return DFS_JSON_OBJECT({"name", dfs_json_text(snapshot->name)}, {"time", dfs_json_text(time.text)},
                           {"generation", dfs_json_u64(snapshot->generation)},
                           {"file_bytes", dfs_json_u64(snapshot->file_bytes)},
                           {"exclusive_bytes", dfs_json_u64(snapshot->exclusive_bytes)});
}

static int print_json(json_t *document, struct dfs_error *error)
{
    return dfs_json_print(stdout, document) ? dfs_fail(error, -ENOMEM, "out of memory") : 0;
}

static void print_line(const char *before, const char *name, const char *after)
{
    fputs(before, stdout);
    dfs_text_print(stdout, name);
    puts(after);
}

struct timed_name {
    /* One that is too long is refused later. */
    char text[DFS_MAX_SNAPSHOT_NAME + sizeof(struct time_text) + 16];
};

/* The prefix and the local time. From the second try on, a number follows. */
static struct timed_name name_after_time(const char *prefix, time_t time, unsigned try)
{
    struct timed_name name;
    struct time_text stamp;
    struct tm local = local_time(time);
    strftime(stamp.text, sizeof stamp.text, "%Y-%m-%d_%H%M%S", &local);
    int len = snprintf(name.text, sizeof name.text, "%.*s%s", DFS_MAX_SNAPSHOT_NAME, prefix, stamp.text);
    if (try > 1)
        snprintf(name.text + len, sizeof name.text - len, "-%u", try);
    return name;
}

int dfs_action_create(struct dfs_snapshot_keeper *keeper, const struct dfs_snapshot_request *request,
                      struct dfs_error *error)
{
    struct dfs_snapshot made;
    time_t now = time(NULL);
    int err = request->names[0] ? keeper->ops->create(&made, keeper, request->names[0], error) : -EEXIST;
    for (unsigned try = 1; !request->names[0] && err == -EEXIST && try <= MAX_NAME_TRIES; try++) {
        struct timed_name name = name_after_time(request->prefix, now, try);
        if (!(err = dfs_snapshot_check_name(name.text, error)))
            err = keeper->ops->create(&made, keeper, name.text, error);
    }
    if (err || request->json)
        return err ? err : print_json(snapshot_json(&made), error);
    print_line("", made.name, "");
    return 0;
}

int dfs_action_list(struct dfs_snapshot_keeper *keeper, const struct dfs_snapshot_request *request,
                    struct dfs_error *error)
{
    struct dfs_array array = {0};
    int err = keeper->ops->list(&array, keeper, error);
    const struct dfs_snapshot *snapshots = array.items;
    if (!err && request->json) {
        json_t *list = json_array();
        for (size_t i = 0; i < array.count; i++)
            dfs_json_append(&list, snapshot_json(&snapshots[i]));
        err = print_json(DFS_JSON_OBJECT({"snapshots", list}), error);
    } else if (!err && array.count) {
        printf("%-19s  %10s  %10s  %s\n", "TIME", "FILES", "FREES", "NAME");
        for (size_t i = 0; i < array.count; i++) {
            printf("%-19s  %10s  %10s", time_for_people(&snapshots[i]).text,
                   dfs_text_size(snapshots[i].file_bytes).text,
                   dfs_text_size(snapshots[i].exclusive_bytes).text);
            print_line("  ", snapshots[i].name, "");
        }
    }
    free(array.items);
    return err;
}

int dfs_action_delete(struct dfs_snapshot_keeper *keeper, const struct dfs_snapshot_request *request,
                      struct dfs_error *error)
{
    int err = keeper->ops->remove(keeper, request->names[0], error);
    if (err || !request->json)
        return err;
    return print_json(DFS_JSON_OBJECT({"deleted", dfs_json_text(request->names[0])}), error);
}

static void keep_only_prefix(struct dfs_array *array, const char *prefix)
{
    struct dfs_snapshot *snapshots = array->items;
    size_t kept = 0;
    for (size_t i = 0; i < array->count; i++) {
        if (strncmp(snapshots[i].name, prefix, strlen(prefix)) == 0)
            snapshots[kept++] = snapshots[i];
    }
    array->count = kept;
}

/* Returns each snapshot's reasons to stay, for the caller to free, or NULL. */
static unsigned *find_reasons(const struct dfs_array *array, const struct dfs_policy *policy)
{
    const struct dfs_snapshot *snapshots = array->items;
    struct tm *times = calloc(array->count + 1, sizeof *times);
    unsigned *reasons = times ? calloc(array->count + 1, sizeof *reasons) : NULL;
    for (size_t i = 0; reasons && i < array->count; i++)
        times[i] = local_time(snapshots[i].time.tv_sec);
    if (reasons)
        dfs_policy_apply(reasons, policy, times, array->count);
    free(times);
    return reasons;
}

static json_t *kept_json(const struct dfs_snapshot *snapshot, unsigned reasons)
{
    json_t *rules = json_array();
    for (unsigned rule = 0; rule < DFS_KEEP_RULES; rule++) {
        if (reasons & 1u << rule)
            dfs_json_append(&rules, dfs_json_text(dfs_keep_rule_names[rule]));
    }
    return DFS_JSON_EXTEND(snapshot_json(snapshot), {"reasons", rules});
}

static void print_verdict(const struct dfs_snapshot *snapshot, unsigned reasons, bool dry_run)
{
    printf("%-*s  %s  ", dry_run ? 12 : 7,
           dry_run ? (reasons ? "would keep" : "would delete") : (reasons ? "kept" : "deleted"),
           time_for_people(snapshot).text);
    dfs_text_print(stdout, snapshot->name);
    for (unsigned rule = 0; rule < DFS_KEEP_RULES; rule++) {
        if (reasons & 1u << rule)
            printf("%s%s", reasons & ((1u << rule) - 1) ? ", " : "  (", dfs_keep_rule_names[rule]);
    }
    puts(reasons ? ")" : "");
}

/* What was done is printed even if a deletion fails. The oldest go first. */
static int prune(struct dfs_snapshot_keeper *keeper, const struct dfs_snapshot_request *request,
                 const struct dfs_array *array, const unsigned *reasons, struct dfs_error *error)
{
    const struct dfs_snapshot *snapshots = array->items;
    struct dfs_progress progress = {0};
    size_t done = 0;
    int err = 0;
    for (; done < array->count; done++) {
        if (reasons[done] || request->dry_run)
            continue;
        dfs_progress_show(&progress, "pruning", done, array->count);
        err = keeper->ops->remove(keeper, snapshots[done].name, error);
        if (err == -ENOENT) /* Someone else was quicker. */
            err = 0;
        if (err)
            break;
    }
    dfs_progress_clear(&progress);
    json_t *kept = json_array(), *deleted = json_array();
    for (size_t i = 0; i < done; i++) {
        if (!request->json)
            print_verdict(&snapshots[i], reasons[i], request->dry_run);
        else if (reasons[i])
            dfs_json_append(&kept, kept_json(&snapshots[i], reasons[i]));
        else
            dfs_json_append(&deleted, snapshot_json(&snapshots[i]));
    }
    json_t *document =
        DFS_JSON_OBJECT({"dry_run", json_boolean(request->dry_run)}, {"kept", kept}, {"deleted", deleted});
    if (!request->json)
        json_decref(document);
    else if (print_json(document, error))
        err = -ENOMEM;
    return err;
}

int dfs_action_prune(struct dfs_snapshot_keeper *keeper, const struct dfs_snapshot_request *request,
                     struct dfs_error *error)
{
    struct dfs_array snapshots = {0};
    int err = keeper->ops->list(&snapshots, keeper, error);
    if (!err) {
        keep_only_prefix(&snapshots, request->prefix);
        unsigned *reasons = find_reasons(&snapshots, &request->policy);
        err = reasons ? prune(keeper, request, &snapshots, reasons, error)
                      : dfs_fail(error, -ENOMEM, "out of memory");
        free(reasons);
    }
    free(snapshots.items);
    return err;
}

/* Changes are printed as they come, since there may be millions. */
struct diff_output {
    bool json, on_terminal;
    bool begun; /* Some JSON has been printed. */
    struct dfs_progress progress;
};

#define JSON_BEFORE_CHANGES "{\n  \"changes\": ["

static int print_change(void *context, enum dfs_difference change, const char *path)
{
    struct diff_output *output = context;
    dfs_progress_clear(&output->progress);
    if (!output->json) {
        print_line((char[]){(char)change, ' ', '\0'}, path, "");
        return ferror(stdout) ? -EIO : 0;
    }
    const char *word = change == DFS_ADDED     ? "added"
                       : change == DFS_REMOVED ? "removed"
                       : change == DFS_CHANGED ? "changed"
                                               : "metadata";
    fputs(output->begun ? ",\n    " : JSON_BEFORE_CHANGES "\n    ", stdout);
    output->begun = true;
    return dfs_json_write(stdout,
                          DFS_JSON_OBJECT({"change", dfs_json_text(word)}, {"path", dfs_json_text(path)}), 0);
}

/* A line of JSON stays open until the next, and the bar would be drawn over it. */
static int show_progress(void *context, uint64_t done, uint64_t total)
{
    struct diff_output *output = context;
    if (!output->begun || !output->on_terminal)
        dfs_progress_show(&output->progress, "comparing", done, total);
    return 0;
}

int dfs_action_diff(struct dfs_snapshot_keeper *keeper, const struct dfs_snapshot_request *request,
                    struct dfs_error *error)
{
    struct diff_output output = {.json = request->json, .on_terminal = isatty(STDOUT_FILENO)};
    int err = keeper->ops->diff(keeper, request->names[0], request->names[1],
                                &(struct dfs_diff_visitor){print_change, show_progress, &output}, error);
    dfs_progress_clear(&output.progress);
    if (request->json && (output.begun || !err))
        printf("%s],\n  \"complete\": %s\n}\n", output.begun ? "\n  " : JSON_BEFORE_CHANGES,
               err ? "false" : "true");
    return err;
}

int dfs_action_rollback(struct dfs_snapshot_keeper *keeper, const struct dfs_snapshot_request *request,
                        struct dfs_error *error)
{
    struct dfs_snapshot saved;
    time_t now = time(NULL);
    int err = -EEXIST;
    for (unsigned try = 1; err == -EEXIST && try <= MAX_NAME_TRIES; try++)
        err = keeper->ops->rollback(&saved, keeper, request->names[0],
                                    name_after_time("before-rollback-", now, try).text, error);
    if (err)
        return err;
    if (request->json)
        return print_json(
            DFS_JSON_OBJECT({"restored", dfs_json_text(request->names[0])}, {"saved", snapshot_json(&saved)}),
            error);
    print_line("The files are now as they were in ", request->names[0], ".");
    print_line("Their previous state is in the snapshot ", saved.name, ".");
    return 0;
}
