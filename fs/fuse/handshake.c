/* What the daemon asks of the kernel at INIT. */
#include <errno.h>
#include <linux/fuse.h>
#include <unistd.h>

#include "fs/file/file.h"
#include "fs/fuse/daemon.h"

/* Everything else stays off. Under WRITEBACK_CACHE we would never see write(2), and could not refuse one that
 * finds no room. With ATOMIC_O_TRUNC, OPEN would have to truncate as SETATTR does, and AUTO_INVAL_DATA
 * costs a GETATTR for each read. */
static const unsigned wanted = FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_READDIRPLUS |
                               FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK | FUSE_CAP_CACHE_SYMLINKS |
                               FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_EXPORT_SUPPORT
#ifdef FUSE_CAP_HANDLE_KILLPRIV_V2
                               | FUSE_CAP_HANDLE_KILLPRIV_V2
#endif
    ;

static void op_init(void *context, struct fuse_conn_info *connection)
{
    struct dfs_daemon *daemon = context;
    connection->want = wanted & connection->capable;
    connection->max_write = dfs_min(connection->max_write, DFS_WINDOW);
    connection->max_background = 64;
    connection->congestion_threshold = 48;
    connection->time_gran = 1;
    /* A mount that watches for idleness needs to hear of listings that the kernel's cache could serve alone.
     */
    bool watching = daemon->request->options.idle_ms != 0;
    daemon->skip_opendir = !watching && (connection->capable & FUSE_CAP_NO_OPENDIR_SUPPORT);
}

void dfs_add_init_handler(struct fuse_lowlevel_ops *ops)
{
    ops->init = op_init;
}

#ifdef FUSE_CAP_HANDLE_KILLPRIV_V2

int dfs_handshake_prepare(struct fuse_session *session)
{
    (void)session;
    return 0;
}

#else

/* Without HANDLE_KILLPRIV_V2, every write(2) costs a GETXATTR round trip.
 * Before 3.17 libfuse sends neither that flag nor PARALLEL_DIROPS, so they are added to its reply on the way
 * out. */
static ssize_t send_reply(int fd, struct iovec *parts, int count, void *context)
{
    struct dfs_daemon *daemon = context;
    if (!daemon->greeted && count == 2 && parts[1].iov_len >= FUSE_COMPAT_22_INIT_OUT_SIZE) {
        const struct fuse_init_in *offer = dfs_raw_argument();
        ((struct fuse_init_out *)parts[1].iov_base)->flags |=
            offer->flags & (FUSE_HANDLE_KILLPRIV_V2 | FUSE_PARALLEL_DIROPS);
        daemon->greeted = true;
    }
    return writev(fd, parts, count);
}

static ssize_t receive(int fd, void *buffer, size_t len, void *context)
{
    (void)context;
    return read(fd, buffer, len);
}

int dfs_handshake_prepare(struct fuse_session *session)
{
    return fuse_session_custom_io(session, &(struct fuse_custom_io){.writev = send_reply, .read = receive},
                                  fuse_session_fd(session));
}

#endif
