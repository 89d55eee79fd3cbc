/* What a request thread does with one request before and after its handler. */
#include "fs/fuse/daemon.h"
#include "fs/fuse/request.h"
#include "fs/fuse/waits.h"

static _Thread_local const struct fuse_in_header *current_request;

const void *dfs_raw_argument(void)
{
    return current_request + 1;
}

/* Holds a change back while the bucket is too far behind. A store through a mapping has already succeeded as
 * far as its program knows, so it waits through any outage, and is never refused here. */
static int admit(const struct dfs_daemon *daemon, const struct fuse_in_header *request)
{
    if (!daemon->syncer || !dfs_request_changes(request))
        return 0;
    bool mapped = dfs_request_is_mapped(request);
    int err;
    do
        err = dfs_bucket_admit(daemon->request->bucket);
    while (mapped && err == -ETIMEDOUT);
    return mapped ? 0 : err;
}

static void process(struct dfs_daemon *daemon, struct fuse_in_header *request)
{
    struct fuse_buf buffer = {.size = request->len, .mem = request};
    int device = fuse_session_fd(daemon->session);
    if (admit(daemon, request)) {
        dfs_request_refuse(device, request->unique, dfs_wait_was_interrupted() ? EINTR : EIO);
        return;
    }
    if (!dfs_cutoff_enter(&daemon->cutoff, request, dfs_request_is_mapped(request))) {
        dfs_cutoff_refuse(&daemon->cutoff, device, request);
        return;
    }
    if (daemon->follower)
        dfs_gate_process(daemon, &buffer);
    else
        fuse_session_process_buf(daemon->session, &buffer);
    dfs_cutoff_leave(&daemon->cutoff);
}

void dfs_dispatch(struct dfs_daemon *daemon, struct fuse_in_header *request, struct dfs_wait *wait)
{
    current_request = request;
    if (dfs_wait_enter(wait))
        process(daemon, request);
    dfs_wait_enter(NULL);
    dfs_wait_drop(wait);
    if (dfs_request_is_mapped(request))
        daemon->mapped_answered++;
}
