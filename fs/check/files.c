/* The stored files' names, and the header's copies. Neither needs a key. */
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
        } else if (copy->state == DFS_COPY_UNREADABLE) {
            problem.kind = DFS_UNREADABLE;
            dfs_run_report(run, problem, "it %s; if the error persists, move the file away and run a repair",
                           copy->why.text);
        } else if (copy->err) {
            dfs_run_report(run, problem, "it %s", copy->why.text);
        } else if (copy->state != DFS_COPY_GOOD) {
            dfs_run_report(run, problem, "%s",
                           copy->state == DFS_COPY_FOREIGN ? "it belongs to another volume"
                                                           : "it fails authentication");
        }
    }
}

#define HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define SEGMENT_NAME HEX4 HEX4 HEX4 HEX4 "-" HEX4 HEX4 HEX4 HEX4

static const char *const folders[] = {"meta", "data", "data/[0-9a-f][0-9a-f]"};
static const char *const vital_files[] = {
    "meta/" SEGMENT_NAME ".[ab]", "data/*/" SEGMENT_NAME, "header", "header.bak", "head", "head.bak",
};
/* The last two are drafts, which their next use removes. */
static const char *const other_files[] = {
    "lock",      "volume-*",       "ballast",          "incoming",  "incoming.*", "lost+found",
    "*.aside-*", "meta/*.aside-*", "data/*/*.aside-*", "head*.new", "probe.new",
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

/* Stops the check at a file that this user may not open, since every later pass would take it for a damaged
 * one. */
static int check_access(struct dfs_run *run, const char *path)
{
    struct dfs_handle *file;
    int err = run->storage->ops->open(run->storage, &file, path);
    if (!err)
        run->storage->ops->close(run->storage, file);
    if (err == -ELOOP)
        return dfs_fail(run->error, err,
                        "%s is a symbolic link, and dynafs follows no links inside a volume; replace it with "
                        "its target, or remove it",
                        path);
    if (err != -EACCES && err != -EPERM)
        return 0;
    return dfs_fail(run->error, err, "cannot read %s: %s; correct its owner or mode, or run as its owner",
                    path, strerror(-err));
}

/* Copying and sync programs keep a file's name within that of a draft, a placeholder or a conflict copy. */
static int note_namesake(struct dfs_run *run, const char *path)
{
    for (const char *at = path; *at; at++) {
        if (fnmatch(SEGMENT_NAME "*", at, 0) != 0)
            continue;
        char seq[17] = "", mount[17] = "";
        memcpy(seq, at, 16);
        memcpy(mount, at + 17, 16);
        struct dfs_namesake namesake = {.id = {strtoull(seq, NULL, 16), strtoull(mount, NULL, 16)}};
        snprintf(namesake.path, sizeof namesake.path, "%s", path);
        return dfs_array_push(&run->namesakes, &namesake);
    }
    return 0;
}

static int judge_name(void *context, const char *name)
{
    const struct folder *folder = context;
    struct dfs_run *run = folder->run;
    char path[DFS_STORED_PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", folder->path ? folder->path : "", folder->path ? "/" : "", name);
    int err = -ENOTDIR;
    if (matches(path, folders, DFS_COUNT(folders)))
        err = run->storage->ops->list(run->storage, path, judge_name, &(struct folder){run, path});
    if (err != -ENOTDIR)
        return err;
    if (matches(path, vital_files, DFS_COUNT(vital_files)))
        return check_access(run, path);
    if (matches(path, other_files, DFS_COUNT(other_files)))
        return 0;
    if (fnmatch("meta/" SEGMENT_NAME ".[ab].healed", path, FNM_PATHNAME) == 0) {
        dfs_run_report(run, (struct dfs_problem){.kind = DFS_NOTE_LEFTOVER, .file = path},
                       "it is left over from an interrupted repair of a mirror copy");
        return dfs_array_append(&run->drafts, path, 1, sizeof path);
    }
    dfs_run_report(run, (struct dfs_problem){.kind = DFS_NOTE_UNKNOWN_FILE, .file = path},
                   "dynafs does not use it");
    return note_namesake(run, path);
}

int dfs_pass_names(struct dfs_run *run)
{
    return run->storage->ops->list(run->storage, ".", judge_name, &(struct folder){run, NULL});
}
