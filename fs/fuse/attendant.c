#include "fs/fuse/attendant.h"

#include <stdlib.h>

#include "fs/fuse/publishing.h"
#include "fs/fuse/syncer.h"
#include "fs/fuse/waits.h"

struct dfs_attendant {
    struct dfs_daemon *daemon;
    pthread_t thread;
    bool running;
    bool told_fenced, told_behind;
};

static void tell_news(struct dfs_attendant *attendant, const struct dfs_bucket_status *status)
{
    const struct dfs_mount_request *request = attendant->daemon->request;
    if (status->fenced && !attendant->told_fenced) {
        struct dfs_error why;
        dfs_explain_fenced(&why, status, request->cache);
        dfs_log(LOG_CRIT, "%s: this mount has failed and accepts no more changes: %s", request->source,
                why.text);
        attendant->told_fenced = true;
    }
    if (status->stale_reads && request->options.read_only && !request->options.follow &&
        !attendant->told_behind) {
        dfs_log(
            LOG_ERR,
            "%s: some reads fail, since the writer has deleted data that this mount's commit needs; mount "
            "again, with -o ro,follow to keep up with the writer",
            request->source);
        attendant->told_behind = true;
    }
}

static void *run(void *context)
{
    struct dfs_attendant *attendant = context;
    struct dfs_daemon *daemon = attendant->daemon;
    for (bool open = true; open;) {
        open = dfs_waits_pause(daemon->waits);
        struct dfs_bucket_status status;
        dfs_bucket_status(&status, daemon->request->bucket);
        dfs_waits_review(daemon->waits, &status);
        tell_news(attendant, &status);
    }
    return NULL;
}

int dfs_attendant_start(struct dfs_attendant **out, struct dfs_daemon *daemon)
{
    const struct dfs_mount_request *request = daemon->request;
    *out = NULL;
    if (!request->bucket)
        return 0;
    struct dfs_attendant *attendant = calloc(1, sizeof *attendant);
    if (!attendant)
        return -ENOMEM;
    attendant->daemon = daemon;
    int err = dfs_waits_new(&daemon->waits, fuse_session_fd(daemon->session));
    if (!err && !request->options.read_only)
        err = dfs_syncer_start(&daemon->syncer, &request->upkeep->committer, request->bucket);
    if (!err)
        err = -pthread_create(&attendant->thread, NULL, run, attendant);
    attendant->running = !err;
    if (err)
        dfs_attendant_stop(attendant);
    else
        *out = attendant;
    return err;
}

void dfs_attendant_stop(struct dfs_attendant *attendant)
{
    if (!attendant)
        return;
    struct dfs_daemon *daemon = attendant->daemon;
    dfs_syncer_stop(daemon->syncer);
    if (attendant->running) {
        dfs_waits_close(daemon->waits);
        pthread_join(attendant->thread, NULL);
    }
    dfs_waits_free(daemon->waits);
    daemon->syncer = NULL;
    daemon->waits = NULL;
    free(attendant);
}
