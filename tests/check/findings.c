#include "tests/check/findings.h"

#include <fcntl.h>
#include <unistd.h>

struct findings found;

enum mode { CHECK, REPAIR, WITHOUT_KEY, EXTRACT };

static void keep_problem(void *context, const struct dfs_problem *problem)
{
    struct findings *findings = context;
    if (findings->count == DFS_COUNT(findings->items))
        abort();
    struct finding *item = &findings->items[findings->count++];
    *item = (struct finding){problem->kind, "", "", problem->off, problem->len, problem->line, ""};
    snprintf(item->file, sizeof item->file, "%s", problem->file ? problem->file : "");
    snprintf(item->path, sizeof item->path, "%s", problem->path ? problem->path : "");
    for (size_t i = 0; i < problem->snapshot_count; i++) {
        size_t len = strlen(item->snapshots);
        snprintf(item->snapshots + len, sizeof item->snapshots - len, "%s ", problem->snapshots[i]);
    }
    if (getenv("RIG_LOG"))
        fprintf(stderr, "%s: %s%s %s: %s\n", dfs_problem_types[item->kind].name, item->snapshots, item->path,
                item->file, problem->text);
}

static int unlock(struct dfs_identity *identity, struct dfs_headers *headers, struct dfs_error *error)
{
    struct dfs_secret secret;
    assert_ok(dfs_password_parse(&secret, RIG_PASSWORD, strlen(RIG_PASSWORD), NULL));
    int err = dfs_headers_unlock(identity, headers, &secret, error);
    dfs_secret_free(&secret);
    return err;
}

static int run(struct findings *findings, struct rig *rig, enum mode mode, uint64_t keep, int dir)
{
    assert_null(rig->volume);
    struct dfs_storage *storage = sim_storage(rig->sim);
    struct dfs_headers headers;
    struct dfs_identity identity;
    struct dfs_check_options options = {
        .engine = rig->options.engine,
        .sizes = rig->options.sizes,
        .scratch = {P_tmpdir, 8}, /* Most of a rebuilt store goes to the file. */
        .headers = &headers,
        .keep = keep,
        .report = keep_problem,
        .context = findings};
    struct dfs_check_result *result = &findings->result;
    struct dfs_error *error = &findings->error;
    *result = (struct dfs_check_result){0};
    findings->count = 0;
    uint64_t changes = sim_count(rig->sim, SIM_CHANGES);
    int err = dfs_headers_read(&headers, storage, error);
    if (!err && mode == WITHOUT_KEY)
        err = dfs_check_without_key(result, storage, &options, error);
    else if (!err && !(err = unlock(&identity, &headers, error)))
        err = mode == EXTRACT ? dfs_check_extract(result, dir, storage, &identity, &options, error)
                              : (mode == REPAIR ? dfs_check_repair : dfs_check)(result, storage, &identity,
                                                                                &options, error);
    if (mode != REPAIR || !result->repaired)
        assert_int_equal(sim_count(rig->sim, SIM_CHANGES), changes);
    assert_int_equal(result->notes + result->damage, findings->count);
    assert_true(!err || *error->text);
    if (err && getenv("RIG_LOG"))
        fprintf(stderr, "stopped: %s\n", error->text);
    return findings->err = err;
}

int run_check(struct rig *rig, uint64_t keep)
{
    return run(&found, rig, CHECK, keep, -1);
}

int run_repair(struct rig *rig, uint64_t keep)
{
    return run(&found, rig, REPAIR, keep, -1);
}

int run_without_key(struct rig *rig)
{
    return run(&found, rig, WITHOUT_KEY, 0, -1);
}

int run_extract(struct rig *rig, const char *folder, uint64_t keep)
{
    assert_ok(mkdir(folder, 0700));
    int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    assert_true(dir >= 0);
    int err = run(&found, rig, EXTRACT, keep, dir);
    close(dir);
    return err;
}

const struct finding *find(enum dfs_problem_kind kind, const char *object)
{
    for (const struct finding *item = found.items; item < found.items + found.count; item++) {
        if (item->kind == kind &&
            (!object || strcmp(item->path, object) == 0 || strcmp(item->file, object) == 0))
            return item;
    }
    return NULL;
}

const struct finding *assert_found(enum dfs_problem_kind kind, const char *object)
{
    static const struct finding none;
    const struct finding *item = find(kind, object);
    if (!item)
        fail_msg("no %s of %s among %zu findings; the first damage is \"%s\"", dfs_problem_types[kind].name,
                 object ? object : "anything", found.count, found.result.first.text);
    return item ? item : &none;
}

void assert_lost(const char *path, uint64_t off, uint64_t len)
{
    const struct finding *item = assert_found(DFS_LOST_BYTES, path);
    while (item < found.items + found.count &&
           !(item->kind == DFS_LOST_BYTES && strcmp(item->path, path) == 0 && item->off == off))
        item++;
    assert_true(item < found.items + found.count);
    assert_int_equal(item->len, len);
}

/* A repair begins with all of a check, so one run stands for both. */
void assert_spotless(struct rig *rig)
{
    static struct findings again;
    if (run(&again, rig, REPAIR, 0, -1))
        fail_msg("the check stops: %s", again.error.text);
    if (again.count)
        fail_msg("it still finds %s: %s %s", dfs_problem_types[again.items[0].kind].name, again.items[0].file,
                 again.result.first.text);
    assert_false(again.result.repaired);
}

void assert_repairs(struct rig *rig, uint64_t keep)
{
    if (run_repair(rig, keep))
        fail_msg("the repair stops: %s", found.error.text);
    assert_spotless(rig);
    assert_int_equal(found.result.remaining, 0);
}
