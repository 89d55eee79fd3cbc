/* Under -o follow, every request passes here. It keeps the mount at one commit while the request is handled,
 * and turns those for inodes that the commit lacks to an earlier one, or away. */
#include <errno.h>
#include <linux/fuse.h>
#include <unistd.h>

#include "fs/fuse/snapdir.h"
#include "fs/volume/follower.h"

_Thread_local struct dfs_fs *dfs_gate_fs;

static bool reads_live_inode(const struct fuse_in_header *request)
{
    switch (request->opcode) {
    case FUSE_LOOKUP:
    case FUSE_GETATTR:
    case FUSE_READLINK:
    case FUSE_GETXATTR:
    case FUSE_LISTXATTR:
    case FUSE_READ:
    case FUSE_LSEEK:
    case FUSE_READDIRPLUS:
        return request->nodeid != DFS_ROOT_INO && !dfs_in_snapdir(request->nodeid);
    default:
        return false;
    }
}

/* If a path led to the inode, ESTALE makes the kernel look the path up afresh. */
static void reply_stale(const struct dfs_daemon *daemon, const struct fuse_in_header *request)
{
    struct fuse_out_header reply = {.len = sizeof reply, .error = -ESTALE, .unique = request->unique};
    if (write(fuse_session_fd(daemon->session), &reply, sizeof reply) < 0 && errno != ENOENT &&
        errno != ENODEV)
        dfs_log(LOG_ERR, "cannot write to /dev/fuse: %s", strerror(errno));
}

void dfs_gate_process(struct dfs_daemon *daemon, const struct fuse_buf *buffer)
{
    const struct fuse_in_header *request = buffer->mem;
    dfs_follower_enter(daemon->follower);
    dfs_gate_fs =
        reads_live_inode(request) ? dfs_follower_find(daemon->follower, request->nodeid) : daemon->fs;
    /* A lookup takes a hold, and only the current commit counts those. */
    if (!dfs_gate_fs || (request->opcode == FUSE_LOOKUP && dfs_gate_fs != daemon->fs))
        reply_stale(daemon, request);
    else
        fuse_session_process_buf(daemon->session, buffer);
    dfs_follower_leave(daemon->follower);
}
