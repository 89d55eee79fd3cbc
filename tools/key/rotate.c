#include "tools/key/rotate.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fs/bucket/bucket.h"
#include "tools/cli/cli.h"
#include "tools/cli/engine.h"
#include "tools/cli/progress.h"
#include "tools/cli/target.h"
#include "tools/key/rotate_report.h"
#include "tools/key/rotate_target.h"

struct run {
    struct dfs_rotate_request request;
    struct dfs_unlocked old;
    struct dfs_rotate_target new;
    struct dfs_rotate_report report;
    uint64_t old_record; /* The newest of the old volume's bucket at the start, if it has one. */
    const char *blamed;  /* The path that an error is about, or NULL if its text says which volume. */
};

static void show_progress(void *progress, const char *step, uint64_t done, uint64_t total)
{
    dfs_progress_show(progress, step, done, total);
}

static int copy_and_verify(struct run *run, struct dfs_error *error)
{
    struct dfs_progress progress = {0};
    struct dfs_rotation rotation = {.old = {run->old.storage, &run->old.identity},
                                    .new = {run->new.volume.storage, &run->new.volume.identity},
                                    .old_headers = &run->old.headers,
                                    .new_header = &run->new.header,
                                    .scratch_folder = dfs_cli_scratch_folder(),
                                    .progress = show_progress,
                                    .context = &progress};
    struct dfs_engine_options engine = {.mode = run->request.engine, .warn = dfs_cli_warn_of_gpu};
    int err = dfs_cli_start_engine(&rotation.engine, &engine, error);
    if (err)
        return err;
    /* Checking and comparing bring threads of their own. */
    struct dfs_engine_options check_engine = {.mode = DFS_ENGINE_CPU, .threads = 1};
    if (!(err = dfs_cli_start_engine(&rotation.check_engine, &check_engine, error))) {
        err = run->new.pending.state == DFS_PENDING_PUBLISHED
                  ? dfs_rotate_recall(&run->report.result, &rotation, error)
                  : dfs_rotate(&run->report.result, &rotation, error);
        dfs_engine_free(rotation.check_engine);
    }
    dfs_engine_free(rotation.engine);
    dfs_progress_clear(&progress);
    return err;
}

/* The key is shown before it is stored, so no kill leaves a volume with a recovery key that nobody has
 * seen. */
static int renew_recovery_key(struct run *run, struct dfs_error *error)
{
    struct dfs_slot *slot = &run->new.header.slots[1];
    *slot = (struct dfs_slot){0};
    if (!dfs_rotate_report_has_terminal(&run->request))
        return 0;
    char text[DFS_RECOVERY_TEXT_LEN];
    mlock(text, sizeof text);
    int err = dfs_cli_make_recovery_slot(slot, text, &run->new.volume.identity, error);
    if (!err)
        err = dfs_rotate_report_recovery(&run->report, text, error);
    OPENSSL_cleanse(text, sizeof text);
    return err;
}

/* The record goes last, so that a run which is killed before it has reported can be repeated. */
static int finish(struct run *run, struct dfs_error *error)
{
    struct dfs_unlocked *new = &run->new.volume;
    int err = 0;
    if (run->new.pending.state != DFS_PENDING_PUBLISHED && !(err = renew_recovery_key(run, error)))
        err = dfs_pending_publish(new->storage, &run->new.header, &new->identity.master, error);
    if (!err)
        err = dfs_cli_publish(new, error);
    if (!err)
        err = dfs_rotate_report_print(&run->report, error);
    return err ? err : dfs_pending_end(new->storage, &new->identity.master, error);
}

/* The old volume's bucket, if another machine could write to it meanwhile. A cache that was given as the
 * volume is locked, and so has no writer. */
static struct dfs_bucket *shared_bucket(const struct run *run)
{
    return dfs_address_is_url(run->request.old_path) ? run->old.bucket : NULL;
}

/* A reader of a bucket keeps no writer out, and sees nothing of one until it looks. */
static int check_old_bucket_again(struct run *run, struct dfs_error *error)
{
    struct dfs_bucket *bucket = shared_bucket(run);
    int result = bucket ? dfs_bucket_refresh(bucket, error) : 0;
    if (result < 0 || !bucket || dfs_bucket_mark(bucket).record == run->old_record)
        return result < 0 ? result : 0;
    return dfs_fail(error, -ESTALE,
                    "it was opened for writing during the rotation; unmount it and run the same command "
                    "again, which resumes if nothing has changed");
}

static int open_old(struct run *run, struct dfs_error *error)
{
    const char *path = run->request.old_path;
    struct dfs_target target;
    if (dfs_target_find(&target, path, NULL) == 0 && target.named_mount)
        return dfs_fail(error, -EINVAL, "this is a mount point; unmount it, and give its volume, which is %s",
                        target.volume);
    struct dfs_opening opening = {path, DFS_FOLDER_READ, dfs_rotate_request_settings(&run->request, path),
                                  DFS_TO_SWEEP};
    return dfs_cli_open(&run->old, &opening, error);
}

static int unlock_old(struct run *run, struct dfs_error *error)
{
    int err = dfs_cli_ask_key(&run->old, &run->request.key, error);
    if (!err)
        err = dfs_cli_admit(&run->old, error);
    if (!err && shared_bucket(run)) {
        run->old_record = dfs_bucket_mark(run->old.bucket).record;
        err = dfs_bucket_check_unclaimed(run->old.bucket, &run->old.identity, error);
    }
    /* What such a feature stores would be left out of the new volume. */
    return err ? err : dfs_header_check_writable(dfs_headers_best(&run->old.headers), error);
}

static int rotate(struct run *run, struct dfs_error *error)
{
    const struct dfs_rotate_request *request = &run->request;
    run->blamed = request->old_path;
    int err = open_old(run, error);
    if (err)
        return err;
    run->blamed = request->new_path;
    if ((err = dfs_rotate_target_inspect(&run->new, request, error)))
        return err;
    run->blamed = request->old_path;
    if ((err = unlock_old(run, error)))
        return err;
    run->blamed = request->new_path;
    if ((err = dfs_rotate_target_unlock(&run->new, request, &run->old, error)))
        return err;
    run->blamed = NULL;
    run->report = (struct dfs_rotate_report){
        .request = request, .old = dfs_headers_best(&run->old.headers), .new = &run->new.header};
    if ((err = copy_and_verify(run, error)))
        return err;
    run->blamed = request->old_path;
    if ((err = check_old_bucket_again(run, error)))
        return err;
    run->blamed = request->new_path;
    return finish(run, error);
}

bool dfs_rotate_is_asked(int argc, char **argv)
{
    const char *action = dfs_rotate_request_action(argc, argv);
    return action && strcmp(action, "rotate") == 0;
}

int dfs_rotate_main(int argc, char **argv, const char *help)
{
    struct run run = {0};
    struct dfs_error error;
    int status;
    if (!dfs_rotate_request_parse(&status, &run.request, argc, argv, help))
        return dfs_cli_finish(status);
    int err = rotate(&run, &error);
    err = dfs_rotate_target_close(&run.new, &run.request, err, &error);
    err = dfs_cli_close(&run.old, err, &error);
    return err ? dfs_cli_fail(run.blamed, err, &error) : DFS_EXIT_OK;
}
