/* A connection to the kernel, as libfuse keeps it. */
#pragma once

#include <fuse_lowlevel.h>
#include <stdbool.h>

#include "fs/fuse/options.h"

/* Returns a session that is not mounted yet, or NULL. The handlers get `context` as their user data. */
struct fuse_session *dfs_session_new(const struct fuse_lowlevel_ops *ops,
                                     const struct dfs_mount_options *options, const char *source,
                                     void *context);

/* Ends the connection and frees the session. With `leave_path`, what is mounted on its path stays there. */
void dfs_session_end(struct fuse_session *session, bool leave_path);
