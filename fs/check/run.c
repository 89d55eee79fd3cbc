#include "fs/check/run.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

struct dfs_run dfs_run_begin(struct dfs_check_result *result, struct dfs_storage *storage,
                             const struct dfs_identity *identity, const struct dfs_check_options *options,
                             struct dfs_error *error)
{
    *result = (struct dfs_check_result){0};
    if (error)
        error->text[0] = '\0';
    return (struct dfs_run){
        .result = result, .storage = storage, .identity = identity, .options = options, .error = error};
}

int dfs_run_end(struct dfs_run *run, int err)
{
    dfs_volume_abandon(run->volume);
    dfs_scratch_free(run->salvaged);
    dfs_inventory_free(&run->inventory);
    dfs_page_findings_free(&run->pages);
    free(run->namesakes.items);
    free(run->drafts.items);
    free(run->distrusted.items);
    free(run->unsummed.items);
    free(run->losses.items);
    dfs_coverage_clear(&run->coverage);
    for (size_t i = 0; i < run->hurt_paths.count; i++)
        free(((char **)run->hurt_paths.items)[i]);
    free(run->hurt_paths.items);
    run->result->remaining = run->result->damage;
    run->result->remaining_in_snapshots = run->result->counts[DFS_DAMAGED_SNAPSHOT];
    if (!err || !run->error || run->error->text[0])
        return err;
    if (err == -ENOMEM)
        return dfs_fail(run->error, err, "out of memory; free some memory, or use a machine with more");
    return dfs_fail(run->error, err, "cannot read the volume: %s; check the disk and the permissions",
                    strerror(-err));
}

/* A file's problems follow each other. A lack of memory costs only the search for a sound version. */
static void note_hurt_path(struct dfs_run *run, const char *path)
{
    struct dfs_array *paths = &run->hurt_paths;
    if (paths->count && strcmp(((char **)paths->items)[paths->count - 1], path) == 0)
        return;
    char *copy = strdup(path);
    if (copy && dfs_array_append(paths, &copy, 1, sizeof(char *)))
        free(copy);
}

void dfs_run_report(struct dfs_run *run, struct dfs_problem problem, const char *format, ...)
{
    struct dfs_error words;
    va_list args;
    va_start(args, format);
    vsnprintf(words.text, sizeof words.text, format, args);
    va_end(args);
    problem.text = words.text;
    if (run->snapshot) {
        problem.snapshots = &run->snapshot;
        problem.snapshot_count = 1;
    }

    struct dfs_check_result *result = run->result;
    const struct dfs_problem_type *type = &dfs_problem_types[problem.kind];
    const char *object = problem.path ? problem.path : problem.file;
    if (type->damage && !result->damage)
        dfs_error_set(&result->first, "%s: %s%s%s", type->name, object ? object : "", object ? ": " : "",
                      problem.text);
    if (run->has_snapshots && type->damage && problem.kind != DFS_BAD_COUNT && problem.path &&
        !problem.snapshot_count)
        note_hurt_path(run, problem.path);
    result->counts[problem.kind]++;
    result->damage += type->damage;
    result->notes += !type->damage;
    if (run->options->report)
        run->options->report(run->options->context, &problem);
}

void dfs_run_progress(struct dfs_run *run, const char *pass, uint64_t done, uint64_t total)
{
    if (run->options->progress)
        run->options->progress(run->options->context, pass, done, total);
}

const char *dfs_checksum_fault(int err)
{
    return err == -EBADMSG   ? "it fails its checksum"
           : err == -ENODATA ? "it is truncated, or has lost its checksum"
           : err == -ENOENT  ? "it is missing"
                             : strerror(-err);
}

bool dfs_loss_join(struct dfs_loss *loss, const struct dfs_loss *next)
{
    bool follows = loss->ino == next->ino && loss->off + loss->len == next->off && loss->err == next->err &&
                   dfs_segment_same(loss->segment, next->segment);
    loss->len += follows ? next->len : 0;
    return follows;
}

struct dfs_error dfs_loss_explain(const struct dfs_loss *loss)
{
    struct dfs_error why;
    if (dfs_is_loss(loss->err))
        dfs_error_set(&why, "%s",
                      loss->err == -EBADMSG  ? "they fail authentication"
                      : loss->err == -ENOENT ? "their segment is missing"
                                             : "their segment is truncated");
    else
        dfs_error_set(&why, "the disk cannot read them: %s", strerror(-loss->err));
    return why;
}

void dfs_run_report_loss(struct dfs_run *run, const struct dfs_loss *loss, const char *path)
{
    struct dfs_path file = dfs_segment_path(loss->segment, DFS_DATA);
    struct dfs_problem problem = {.kind = dfs_is_loss(loss->err) ? DFS_LOST_BYTES : DFS_UNREADABLE,
                                  .file = file.text,
                                  .path = path,
                                  .off = loss->off,
                                  .len = loss->len,
                                  .ino = dfs_is_loss(loss->err) ? loss->ino : 0};
    dfs_run_report(run, problem, "%s", dfs_loss_explain(loss).text);
}

int dfs_run_cover_loss(struct dfs_run *run, const struct dfs_loss *loss)
{
    return dfs_coverage_fail(&run->coverage, loss->ino, loss->off, loss->len,
                             (struct dfs_place){loss->segment, loss->segment_off}, loss->err);
}

void dfs_run_spare(struct dfs_run *run, struct dfs_segment_id id, bool data)
{
    run->recount = true;
    struct dfs_array *lists[] = {&run->inventory.unknown, &run->inventory.leftovers};
    for (size_t list = 0; list < DFS_COUNT(lists); list++) {
        struct dfs_segment_file *files = lists[list]->items;
        size_t kept = 0;
        for (size_t i = 0; i < lists[list]->count; i++) {
            if (!dfs_segment_same(files[i].id, id) || (files[i].kind == DFS_DATA) != data)
                files[kept++] = files[i];
        }
        lists[list]->count = kept;
    }
}
