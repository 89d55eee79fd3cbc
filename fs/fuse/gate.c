/* Under -o follow, every request passes here. It keeps the mount at one commit while the request is handled,
 * and turns those for inodes that the commit lacks to an earlier one, or away. If a bucket's writer has
 * deleted what a request needs, the request is handled again after the next move. */
#include <errno.h>
#include <linux/fuse.h>

#include "fs/fuse/poller.h"
#include "fs/fuse/request.h"
#include "fs/fuse/snapdir.h"
#include "fs/volume/follower.h"

_Thread_local struct dfs_fs *dfs_gate_fs;

static _Thread_local struct {
    struct dfs_bucket *bucket; /* NULL unless a failure may be withheld. */
    uint64_t stale_reads;      /* The bucket's count when the request began. */
    bool withheld;
} attempt;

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

/* A failure is withheld if any read has found its object deleted since the request began. That may have been
 * another request's read, in which case this one only fails a little later. */
bool dfs_gate_withholds_failure(void)
{
    attempt.withheld = attempt.bucket && dfs_bucket_stale_reads(attempt.bucket) != attempt.stale_reads;
    return attempt.withheld;
}

/* Inside the gate. Returns false if the request has no answer yet, since the current commit is too old. */
static bool try_request(struct dfs_daemon *daemon, const struct fuse_buf *buffer, struct dfs_bucket *bucket)
{
    const struct fuse_in_header *request = buffer->mem;
    attempt.bucket = bucket;
    attempt.stale_reads = bucket ? dfs_bucket_stale_reads(bucket) : 0;
    attempt.withheld = false;
    dfs_gate_fs =
        reads_live_inode(request) ? dfs_follower_find(daemon->follower, request->nodeid) : daemon->fs;
    /* A lookup takes a hold, and only the current commit counts those. */
    bool gone = !dfs_gate_fs || (request->opcode == FUSE_LOOKUP && dfs_gate_fs != daemon->fs);
    if (!gone)
        fuse_session_process_buf(daemon->session, buffer);
    attempt.bucket = NULL;
    /* If a path led to the inode, ESTALE makes the kernel look the path up afresh. */
    gone |= attempt.withheld && dfs_gate_fs != daemon->fs;
    if (gone)
        dfs_request_refuse(fuse_session_fd(daemon->session), request->unique, ESTALE);
    return gone || !attempt.withheld;
}

void dfs_gate_process(struct dfs_daemon *daemon, const struct fuse_buf *buffer)
{
    for (struct dfs_bucket *bucket = daemon->request->bucket;;) {
        dfs_follower_enter(daemon->follower);
        uint64_t moves = bucket ? dfs_poller_moves(daemon->poller) : 0;
        bool answered = try_request(daemon, buffer, bucket);
        dfs_follower_leave(daemon->follower);
        if (answered)
            return;
        if (!dfs_poller_await_move(daemon->poller, moves))
            bucket = NULL;
    }
}
