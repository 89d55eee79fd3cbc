/* What can be said of the stored files without a key. */
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "fs/check/run.h"

void dfs_pass_headers(struct dfs_run *run)
{
    for (unsigned i = 0; run->options->headers && i < DFS_HEADER_COPIES; i++) {
        const struct dfs_header_copy *copy = &run->options->headers->copies[i];
        struct dfs_problem problem = {.kind = DFS_BAD_HEADER, .file = copy->name};
        if (copy->state == DFS_COPY_STALE) {
            problem.kind = DFS_NOTE_LAGGING;
            dfs_run_report(run, problem, "it is older than the other copy");
        } else if (copy->err) {
            dfs_run_report(run, problem, "it %s", copy->why.text);
        } else if (copy->state != DFS_COPY_GOOD) {
            dfs_run_report(run, problem, "%s",
                           copy->state == DFS_COPY_FOREIGN ? "it is another volume's"
                                                           : "it is not authentic");
        }
    }
}

#define HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define SEGMENT_NAME HEX4 HEX4 HEX4 HEX4 "-" HEX4 HEX4 HEX4 HEX4

static const char *const folders[] = {"meta", "data", "data/[0-9a-f][0-9a-f]"};
static const char *const vital_files[] = {
    "meta/" SEGMENT_NAME ".[ab]", "data/*/" SEGMENT_NAME, "header", "header.bak", "head", "head.bak",
};
static const char *const other_files[] = {
    "lock",      "volume-*",       "ballast",          "lost+found",
    "*.aside-*", "meta/*.aside-*", "data/*/*.aside-*", "head*.new", /* The next replacement removes it. */
};

static bool matches(const char *path, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], path, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

struct folder {
    struct dfs_run *run;
    const char *path; /* NULL for the volume's own. */
};

/* A file that is only closed to this user would pass for a damaged one in every later pass. */
static int check_access(struct dfs_run *run, const char *path)
{
    struct dfs_handle *file;
    int err = run->storage->ops->open(run->storage, &file, path);
    if (!err)
        run->storage->ops->close(run->storage, file);
    if (err != -EACCES && err != -EPERM)
        return 0;
    return dfs_fail(run->error, err, "cannot read %s: %s; correct its owner or mode, or run as its owner",
                    path, strerror(-err));
}

static int judge_name(void *context, const char *name)
{
    const struct folder *folder = context;
    struct dfs_run *run = folder->run;
    char path[512];
    snprintf(path, sizeof path, "%s%s%s", folder->path ? folder->path : "", folder->path ? "/" : "", name);
    int err = -ENOTDIR;
    if (matches(path, folders, DFS_COUNT(folders)))
        err = run->storage->ops->list(run->storage, path, judge_name, &(struct folder){run, path});
    if (err != -ENOTDIR)
        return err;
    if (matches(path, vital_files, DFS_COUNT(vital_files)))
        return check_access(run, path);
    if (!matches(path, other_files, DFS_COUNT(other_files)))
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_NOTE_UNKNOWN_FILE, .file = path},
                       "dynafs does not use it");
    return 0;
}

int dfs_pass_names(struct dfs_run *run)
{
    return run->storage->ops->list(run->storage, ".", judge_name, &(struct folder){run, NULL});
}

enum { HEAD_LEN = sizeof(uint64_t) + DFS_SPOT_LEN + DFS_HASH_LEN + DFS_BOX_OVERHEAD };

/* A head has no checksum, but its copies are the same bytes unless one lags, and then they are sealed apart.
 * The odds that two sealings agree in 16 bytes are below 2^-64, so copies that do were once the same. */
static bool were_alike(const uint8_t a[HEAD_LEN], const uint8_t b[HEAD_LEN])
{
    unsigned same = 0;
    for (size_t i = 0; i < HEAD_LEN; i++)
        same += a[i] == b[i];
    return same >= 16;
}

static void check_heads(struct dfs_run *run)
{
    uint8_t bytes[DFS_HEAD_COPIES][HEAD_LEN + 1];
    bool both = true;
    for (unsigned copy = 0; copy < DFS_HEAD_COPIES; copy++) {
        ssize_t len = dfs_storage_read_file(run->storage, bytes[copy], HEAD_LEN + 1, dfs_head_paths[copy]);
        const char *fault = len == -ENOENT    ? "it is missing"
                            : len < 0         ? strerror(-len)
                            : len != HEAD_LEN ? "it has the wrong length"
                            : memcmp(bytes[copy], bytes[copy] + 1, HEAD_LEN - 1) == 0 ? "it is blank"
                                                                                      : NULL;
        both &= !fault;
        if (fault)
            dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_HEAD, .file = dfs_head_paths[copy]},
                           "%s", fault);
    }
    if (!both || memcmp(bytes[0], bytes[1], HEAD_LEN) == 0)
        return;
    if (were_alike(bytes[0], bytes[1]))
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_HEAD},
                       "head or head.bak is damaged; only the key can tell which");
    else
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_NOTE_LAGGING, .file = dfs_head_paths[1]},
                       "the heads differ; only the key can tell whether one lags or is damaged");
}

/* `twin_err` is what the other file of a meta segment gave. */
static void judge_checksum(struct dfs_run *run, const struct dfs_segment_file *file, int err, int twin_err)
{
    struct dfs_path path = dfs_segment_path(file->id, file->kind);
    struct dfs_problem problem = {.kind = file->kind == DFS_DATA ? DFS_BAD_CHECKSUM : DFS_BAD_TWIN,
                                  .file = path.text};
    if (err == -ENODATA && twin_err) {
        problem.kind = DFS_NOTE_UNFINISHED;
        dfs_run_report(
            run, problem,
            "it ends in no checksum; only the key can tell whether a crash left it so or it was cut");
    } else if (err) {
        dfs_run_report(run, problem, "%s",
                       err == -EBADMSG   ? "it fails its checksum"
                       : err == -ENODATA ? "it ends in no checksum, though its twin does"
                       : err == -ENOENT  ? "it is missing"
                                         : strerror(-err));
    }
}

static int check_segments(struct dfs_run *run)
{
    struct dfs_array all = {0};
    int err = dfs_segment_list_meta(&all, run->storage);
    if (!err && !all.count)
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_MISSING_SEGMENT, .file = "meta"},
                       "it holds no segment");
    if (!err)
        err = dfs_segment_list_data(&all, run->storage);
    const struct dfs_segment_file *files = all.items;
    for (size_t i = 0; !err && i < all.count; i++) {
        dfs_run_progress(run, "checksums", i, all.count);
        struct dfs_segment_file a = {files[i].id, DFS_TWIN_A}, b = {files[i].id, DFS_TWIN_B};
        if (files[i].kind == DFS_DATA) {
            judge_checksum(run, &files[i], dfs_segment_verify(run->storage, &files[i]), -ENOENT);
        } else if (files[i].kind == DFS_TWIN_A || !dfs_segment_listed(&all, a.id, a.kind)) {
            int a_err = dfs_segment_verify(run->storage, &a), b_err = dfs_segment_verify(run->storage, &b);
            judge_checksum(run, &a, a_err, b_err);
            judge_checksum(run, &b, b_err, a_err);
        }
    }
    free(all.items);
    return err;
}

int dfs_check_without_key(struct dfs_check_result *result, struct dfs_storage *storage,
                          const struct dfs_check_options *options, struct dfs_error *error)
{
    struct dfs_run run = dfs_run_begin(result, storage, NULL, options, error);
    int err = dfs_pass_names(&run);
    if (err)
        return dfs_run_end(&run, err);
    dfs_pass_headers(&run);
    check_heads(&run);
    return dfs_run_end(&run, check_segments(&run));
}
