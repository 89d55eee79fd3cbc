#include "fs/fuse/session.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/base/report.h"

static void log_from_libfuse(enum fuse_log_level level, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));

static void log_from_libfuse(enum fuse_log_level level, const char *format, va_list args)
{
    char line[1024];
    vsnprintf(line, sizeof line, format, args);
    line[strcspn(line, "\n")] = '\0';
    dfs_log((int)level, "%s", line);
}

struct fuse_session *dfs_session_new(const struct fuse_lowlevel_ops *ops,
                                     const struct dfs_mount_options *options, const char *source,
                                     void *context)
{
    char *argv[] = {"dynafs", "-o", dfs_mount_options_for_fuse(options, source), NULL};
    struct fuse_args args = FUSE_ARGS_INIT(3, argv);
    fuse_set_log_func(log_from_libfuse);
    struct fuse_session *session = argv[2] ? fuse_session_new(&args, ops, sizeof *ops, context) : NULL;
    fuse_opt_free_args(&args);
    free(argv[2]);
    return session;
}

/* libfuse unmounts by path, unless its device polls as an error. After a detach that path may be another
 * mount's, and after a forced unmount it must stay covered. So a broken pipe is put in the device's place,
 * which ends the connection and keeps libfuse from unmounting. */
void dfs_session_end(struct fuse_session *session, bool leave_path)
{
    int ends[2];
    bool may_unmount = !leave_path;
    if (leave_path && pipe2(ends, O_CLOEXEC) == 0) {
        may_unmount = dup3(ends[1], fuse_session_fd(session), O_CLOEXEC) >= 0;
        close(ends[0]);
        close(ends[1]);
    }
    if (may_unmount)
        fuse_session_unmount(session);
    fuse_session_destroy(session);
}
