/* What a mount says of itself through attributes of its root. The daemon writes what `dynafs --status`
 * prints, so that a command of any version shows all it has. */
#include "fs/fuse/status.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/fuse/control.h"
#include "fs/fuse/daemon.h"
#include "fs/fuse/publishing.h"
#include "fs/tree/paths.h"

/* An attribute holds 64 KiB, and escaping can make a path six times as long. */
enum { MAX_PATHS_LEN = 8192 };

static int find_paths(struct dfs_status *status, struct dfs_fs *fs)
{
    const struct dfs_affected *affected = &status->health.affected;
    /* The search could wait for the bucket, and the status must not. */
    if (status->bucket.failing_ms || status->volume.held_up || !affected->count) {
        status->more_paths = affected->count || affected->more;
        return 0;
    }
    char *paths[DFS_MAX_AFFECTED];
    int err = dfs_paths_find(paths, fs, affected->inos, affected->count);
    size_t len = 0;
    status->more_paths = affected->more;
    for (size_t i = 0; i < affected->count; i++) {
        len += paths[i] ? strlen(paths[i]) : 0;
        status->more_paths |= len > MAX_PATHS_LEN;
        if (paths[i] && len <= MAX_PATHS_LEN)
            status->paths[status->path_count++] = paths[i];
        else
            free(paths[i]);
    }
    return err;
}

/* A writer that has been fenced still commits to its cache, so the volume's own health knows nothing of
 * it. */
static void gather_bucket(struct dfs_status *status)
{
    dfs_bucket_status(&status->bucket, status->request->bucket);
    status->trouble = status->bucket.trouble;
    if (!status->bucket.fenced)
        return;
    dfs_explain_fenced(&status->trouble, &status->bucket, status->request->cache);
    status->state = dfs_condition_name(DFS_FAILED);
    status->health.grade = DFS_GRADE_FAILED;
    struct dfs_diagnosis *diagnosis = &status->health.diagnosis;
    snprintf(diagnosis->cause, sizeof diagnosis->cause, "%.*s", (int)sizeof diagnosis->cause - 1,
             status->bucket.trouble.text);
}

static int gather(struct dfs_status *status, const struct dfs_daemon *daemon, bool with_paths)
{
    struct dfs_volume *volume = daemon->request->volume;
    *status = (struct dfs_status){
        .request = daemon->request, .identity = daemon->fs->identity, .with_paths = with_paths};
    int err = dfs_volume_status(&status->volume, volume);
    if (err)
        return err;
    dfs_engine_status(&status->engine, daemon->fs->engine);
    dfs_health_summarize(&status->health, &daemon->fs->health, dfs_volume_is_full(volume));
    status->state = status->volume.read_only ? "read-only" : "read-write";
    if (status->volume.health.condition > DFS_DAMAGED)
        status->state = dfs_condition_name(status->volume.health.condition);
    if (daemon->request->bucket)
        gather_bucket(status);
    return with_paths ? find_paths(status, daemon->fs) : 0;
}

static const struct form {
    const char *attribute;
    int (*print)(FILE *out, const struct dfs_status *status);
    bool has_paths;
} forms[] = {
    {DFS_STATUS_XATTR, dfs_status_print, true},
    {DFS_STATUS_JSON_XATTR, dfs_status_print_json, true},
    {DFS_STATUS_PROMETHEUS_XATTR, dfs_status_print_prometheus, false},
};

/* Returns the text for the caller to free, or NULL. */
static char *render(const struct dfs_daemon *daemon, const struct form *form, bool for_owner)
{
    char *text = NULL;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    if (!out)
        return NULL;
    struct dfs_status status;
    int err = gather(&status, daemon, for_owner && form->has_paths);
    if (!err)
        err = form->print(out, &status);
    for (size_t i = 0; i < status.path_count; i++)
        free(status.paths[i]);
    if (fclose(out) == 0 && !err)
        return text;
    free(text);
    return NULL;
}

static void reply_text(fuse_req_t req, const char *text, size_t capacity)
{
    dfs_reply_sized(req, text, text ? (ssize_t)strlen(text) : -EIO, capacity);
}

static void reply_mapped(fuse_req_t req, size_t capacity)
{
    const struct dfs_daemon *daemon = dfs_daemon_of(req);
    uint64_t answered = daemon->mapped_answered;
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, answered);
    if (answered == daemon->mapped_received)
        reply_text(req, text, capacity);
    else
        dfs_reply_err(req, EAGAIN);
}

/* The kernel lets anyone ask for a system attribute, even a user who may not enter the mount. */
void dfs_reply_status(fuse_req_t req, const char *name, size_t capacity)
{
    const struct dfs_daemon *daemon = dfs_daemon_of(req);
    uid_t caller = fuse_req_ctx(req)->uid;
    bool owner = caller == 0 || caller == getuid();
    const struct form *form = NULL;
    for (size_t i = 0; i < DFS_COUNT(forms); i++)
        form = strcmp(name, forms[i].attribute) == 0 ? &forms[i] : form;
    if (!owner && !(form && daemon->request->options.allow_other)) {
        dfs_reply_err(req, EACCES);
    } else if (form) {
        char *text = render(daemon, form, owner);
        reply_text(req, text, capacity);
        free(text);
    } else if (strcmp(name, DFS_CHANNEL_XATTR) == 0) {
        reply_text(req, dfs_channel_name(daemon->request->channel), capacity);
    } else if (strcmp(name, DFS_MAPPED_XATTR) == 0) {
        reply_mapped(req, capacity);
    } else {
        dfs_reply_err(req, ENODATA);
    }
}
