/* It makes a mount that is in the last stage of a forced unmount from the start. */
#include "fs/fuse/relock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "fs/base/locked.h"
#include "fs/fuse/control.h"
#include "fs/fuse/cutoff.h"
#include "fs/fuse/session.h"

enum { POLL_MS = 10 };

struct server {
    struct fuse_session *session;
    struct dfs_cutoff cutoff;
    atomic_bool done;
};

static void answer(struct server *server, const struct fuse_buf *buffer)
{
    const struct fuse_in_header *request = buffer->mem;
    if (request->opcode == FUSE_INIT || dfs_cutoff_enter(&server->cutoff, request, false))
        fuse_session_process_buf(server->session, buffer);
    else
        dfs_cutoff_refuse(&server->cutoff, fuse_session_fd(server->session), request);
}

static void *serve(void *context)
{
    struct server *server = context;
    struct fuse_buf buffer = {0};
    struct pollfd device = {fuse_session_fd(server->session), POLLIN, 0};
    while (!server->done) {
        if (poll(&device, 1, POLL_MS) > 0 && fuse_session_receive_buf(server->session, &buffer) > 0)
            answer(server, &buffer);
    }
    free(buffer.mem);
    return NULL;
}

int dfs_relock(const char *source, const char *mountpoint)
{
    struct server server = {.session = dfs_session_new(&(struct fuse_lowlevel_ops){0},
                                                       &(struct dfs_mount_options){0}, source, NULL),
                            .cutoff = DFS_CUTOFF_INIT};
    if (!server.session)
        return -ENOMEM;
    server.cutoff.stage = DFS_CUTOFF_FINAL;
    pthread_t thread;
    int err = fuse_session_mount(server.session, mountpoint) ? -EPERM
                                                             : -pthread_create(&thread, NULL, serve, &server);
    if (!err) {
        err = dfs_control_in_child(dfs_locked_fetch_mark, mountpoint);
        server.done = true;
        pthread_join(thread, NULL);
    }
    dfs_session_end(server.session, !err);
    dfs_cutoff_destroy(&server.cutoff);
    return err;
}
