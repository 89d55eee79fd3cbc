/* A check without the key: every checksum, and the files against the heads' manifest. */
#include <errno.h>
#include <stdlib.h>

#include "fs/check/run.h"

struct keyless {
    struct dfs_run *run;
    struct dfs_array files; /* struct dfs_segment_file */

    /* Of the heads that are sound. Only the key tells which is newer, so a segment must be in each. */
    struct dfs_array manifests[DFS_HEAD_COPIES];
    unsigned manifest_count;
    bool has_manifest;
};

static bool heads_differ(struct dfs_storage *storage)
{
    uint8_t boxes[DFS_HEAD_COPIES][DFS_HEAD_BOX_LEN] = {0};
    for (unsigned copy = 0; copy < DFS_HEAD_COPIES; copy++) {
        if (dfs_storage_read_file(storage, boxes[copy], DFS_HEAD_BOX_LEN, dfs_head_paths[copy]) < 0)
            return false;
    }
    return memcmp(boxes[0], boxes[1], DFS_HEAD_BOX_LEN) != 0;
}

static int check_heads(struct keyless *check)
{
    struct dfs_run *run = check->run;
    unsigned filled = 0;
    for (unsigned copy = 0; copy < DFS_HEAD_COPIES; copy++) {
        struct dfs_array *rows = &check->manifests[check->manifest_count];
        int err = dfs_manifest_read(rows, run->storage, copy);
        if (err && !dfs_is_loss(err))
            err = dfs_manifest_read(rows, run->storage, copy);
        if (err && !dfs_is_file_fault(err))
            return err;
        if (err)
            dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_HEAD, .file = dfs_head_paths[copy]},
                           "%s", dfs_checksum_fault(err));
        check->manifest_count += !err;
        filled += rows->count != 0;
    }
    if (check->manifest_count == DFS_HEAD_COPIES && heads_differ(run->storage))
        dfs_run_report(
            run, (struct dfs_problem){.kind = DFS_NOTE_LAGGING, .file = dfs_head_paths[1]},
            "it differs from the file head, and only a check with the key can tell which is older");
    check->has_manifest = filled && filled == check->manifest_count;
    if (!check->has_manifest && check->manifest_count)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_NOTE_NO_MANIFEST},
                       "the volume crashed, or was copied while mounted, so only a check with the key can "
                       "tell whether a segment is missing");
    return 0;
}

static const struct dfs_manifest_row *row_of(const struct keyless *check, struct dfs_segment_id id, bool data)
{
    const struct dfs_manifest_row *row = dfs_manifest_find(&check->manifests[0], id, data);
    return check->manifest_count < 2 || dfs_manifest_find(&check->manifests[1], id, data) ? row : NULL;
}

/* `twin_err` is what the other file of a meta segment gave. */
static void judge_checksum(const struct keyless *check, const struct dfs_segment_file *file, int err,
                           int twin_err)
{
    const struct dfs_manifest_row *row = row_of(check, file->id, file->kind == DFS_DATA);
    struct dfs_path path = dfs_segment_path(file->id, file->kind);
    struct dfs_problem problem = {.kind = file->kind == DFS_DATA ? DFS_BAD_CHECKSUM : DFS_BAD_TWIN,
                                  .file = path.text};
    /* A crash while dead twins are being deleted leaves one of them. */
    if (!err || (err == -ENOENT && check->has_manifest && !row))
        return;
    if (err == -ENODATA && (row ? !row->finished : twin_err)) {
        problem.kind = DFS_NOTE_UNFINISHED;
        dfs_run_report(check->run, problem,
                       "it has no checksum at its end, so only a check with the key can verify it");
    } else {
        dfs_run_report(check->run, problem, "%s", dfs_checksum_fault(err));
    }
}

static int check_data(const struct keyless *check, const struct dfs_segment_file *file)
{
    int err = dfs_segment_verify_patiently(check->run->storage, file);
    if (!dfs_is_file_fault(err))
        return err;
    judge_checksum(check, file, err, -ENOENT);
    return 0;
}

static int check_twins(const struct keyless *check, struct dfs_segment_id id)
{
    const struct dfs_segment_file twins[] = {{id, DFS_TWIN_A}, {id, DFS_TWIN_B}};
    int errs[DFS_COUNT(twins)];
    for (size_t i = 0; i < DFS_COUNT(twins); i++) {
        errs[i] = dfs_segment_verify_patiently(check->run->storage, &twins[i]);
        if (errs[i] && !dfs_is_file_fault(errs[i]))
            return errs[i];
    }
    judge_checksum(check, &twins[0], errs[0], errs[1]);
    judge_checksum(check, &twins[1], errs[1], errs[0]);
    return 0;
}

static int check_checksums(const struct keyless *check)
{
    const struct dfs_segment_file *files = check->files.items;
    int err = 0;
    for (size_t i = 0; !err && i < check->files.count; i++) {
        dfs_run_progress(check->run, "checksums", i, check->files.count);
        if (files[i].kind == DFS_DATA)
            err = check_data(check, &files[i]);
        else if (files[i].kind == DFS_TWIN_A || !dfs_segment_listed(&check->files, files[i].id, DFS_TWIN_A))
            err = check_twins(check, files[i].id);
    }
    return err;
}

static void check_presence(const struct keyless *check)
{
    const struct dfs_manifest_row *rows = check->manifests[0].items;
    for (size_t i = 0; i < check->manifests[0].count; i++) {
        struct dfs_segment_id id = rows[i].id;
        enum dfs_segment_kind kind = rows[i].data ? DFS_DATA : DFS_TWIN_A;
        if (!row_of(check, id, rows[i].data) || dfs_segment_listed(&check->files, id, kind) ||
            (!rows[i].data && dfs_segment_listed(&check->files, id, DFS_TWIN_B)))
            continue;
        struct dfs_path path = dfs_segment_path(id, kind);
        dfs_run_report(check->run, (struct dfs_problem){.kind = DFS_MISSING_SEGMENT, .file = path.text},
                       "it is missing%s; if this is a copy, finish copying it",
                       rows[i].data ? "" : ", and so is its mirror copy");
    }
}

static int check_segments(struct keyless *check)
{
    struct dfs_run *run = check->run;
    int err = dfs_segment_list_meta(&check->files, run->storage);
    if (!err && !check->files.count)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_MISSING_SEGMENT, .file = "meta"},
                       "it contains no segments");
    if (err || (err = dfs_segment_list_data(&check->files, run->storage)))
        return err;
    check_presence(check);
    return check_checksums(check);
}

int dfs_check_without_key(struct dfs_check_result *result, struct dfs_storage *storage,
                          const struct dfs_check_options *options, struct dfs_error *error)
{
    struct dfs_run run = dfs_run_begin(result, storage, NULL, options, error);
    struct keyless check = {.run = &run};
    int err = dfs_pass_names(&run);
    if (!err) {
        dfs_pass_headers(&run);
        err = check_heads(&check);
    }
    if (!err)
        err = check_segments(&check);
    free(check.files.items);
    for (unsigned i = 0; i < DFS_HEAD_COPIES; i++)
        free(check.manifests[i].items);
    return dfs_run_end(&run, err);
}
