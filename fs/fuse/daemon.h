/* What the handlers and the loop share. */
#pragma once

#include <fuse_lowlevel.h>
#include <stdatomic.h>

#include "fs/fuse/cutoff.h"
#include "fs/fuse/mount.h"
#include "fs/tree/tree.h"

/* A ring of the last times that root removed a file's capabilities. Only privilege.c uses it. */
struct dfs_removals {
    atomic_uint count;
    atomic_uint_fast64_t marks[64];
};

struct dfs_daemon {
    /* Under -o follow, the main thread changes `fs` and the request's volume, while no request is being
     * handled and no command runs. Keep neither pointer beyond one of those. */
    struct dfs_mount_request *request;
    struct dfs_fs *fs;
    struct dfs_follower *follower; /* NULL without that option. */
    /* These are NULL for a folder. A mount of a bucket has a syncer if it writes, and a poller if it
     * follows. */
    struct dfs_waits *waits;
    struct dfs_syncer *syncer;
    struct dfs_poller *poller;
    struct fuse_session *session;
    struct dfs_snapviews *snapviews;
    dev_t device; /* The mount's. Set before any command is taken. */
    /* Only the main thread uses these two. */
    unsigned signal_count;         /* How often it has been asked to end. */
    int last_commit_err;           /* Why the last commit waits, once nothing is served any more. */
    bool greeted, skip_opendir;    /* Set at INIT, before any other request. */
    atomic_uint_fast64_t activity; /* Counts the requests that show the mount to be in use. */
    /* Count the WRITEs that bring stores through memory mappings, as they are received and answered. */
    atomic_uint_fast64_t mapped_received, mapped_answered;
    struct dfs_removals capability_removals;
    struct dfs_cutoff cutoff;
};

static inline struct dfs_daemon *dfs_daemon_of(fuse_req_t req)
{
    return fuse_req_userdata(req);
}

/* gate.c. Under -o follow it handles each request, and chooses the filesystem that serves it. */
void dfs_gate_process(struct dfs_daemon *daemon, const struct fuse_buf *buffer);
extern _Thread_local struct dfs_fs *dfs_gate_fs;
/* In a handler that is about to fail: should it give no answer, so that it can run again at a newer
 * commit? */
bool dfs_gate_withholds_failure(void);

static inline struct dfs_fs *dfs_fs_of(fuse_req_t req)
{
    return dfs_daemon_of(req)->follower ? dfs_gate_fs : dfs_daemon_of(req)->fs;
}

static inline const struct dfs_mount_options *dfs_options_of(fuse_req_t req)
{
    return &dfs_daemon_of(req)->request->options;
}

/* reply.c */
/* How long the kernel may keep a name, in seconds. */
double dfs_entry_timeout(fuse_req_t req);
/* Handlers call this in the place of fuse_reply_err(). */
void dfs_reply_err(fuse_req_t req, int code);
/* Waits until what the request has changed is as durable as an fsync would make it. */
int dfs_sync_change(fuse_req_t req);
/* Passes on a change's result, after committing it under -o sync: the kernel asks only after writes. */
int dfs_settle(fuse_req_t req, int err);
void dfs_entry_from_inode(struct fuse_entry_param *entry, fuse_req_t req, const struct dfs_inode *inode);
/* Answers with the inode, which is held, or with `err`. With `file`, as for CREATE. */
void dfs_reply_entry(fuse_req_t req, int err, const struct dfs_inode *inode, struct fuse_file_info *file);
void dfs_reply_attr(fuse_req_t req, int err, const struct dfs_inode *inode);
/* As GETXATTR and LISTXATTR want it: `len` alone if `capacity` is 0. */
void dfs_reply_sized(fuse_req_t req, const void *data, ssize_t len, size_t capacity);

/* owners.c */
uid_t dfs_shown_uid(fuse_req_t req, const struct dfs_inode *inode);
gid_t dfs_shown_gid(fuse_req_t req, const struct dfs_inode *inode);
/* Sets the owners to store for what this caller makes, and may narrow its mode. */
int dfs_choose_owners(struct dfs_new_inode *what, fuse_req_t req);
/* Takes out of `which` a change to the owners that are shown anyway, and refuses one that could not show. */
int dfs_filter_chown(unsigned *which, fuse_req_t req, const struct dfs_inode *wanted);

/* privilege.c */
/* Clears setuid and setgid as a local filesystem would when this caller changes the file. */
int dfs_drop_privilege(fuse_req_t req, fuse_ino_t ino);
/* The same, if the request calls for it. */
int dfs_drop_privilege_for_setattr(fuse_req_t req, fuse_ino_t ino, unsigned which);
int dfs_drop_privilege_for_fallocate(fuse_req_t req, fuse_ino_t ino);
void dfs_remember_capability_removal(fuse_req_t req, fuse_ino_t ino);
/* Only root and the file's group may. */
bool dfs_may_keep_setgid(fuse_req_t req, const struct dfs_inode *inode);

/* Each of these sets its own handlers. */
void dfs_add_name_handlers(struct fuse_lowlevel_ops *ops);
void dfs_add_data_handlers(struct fuse_lowlevel_ops *ops);
void dfs_add_attr_handlers(struct fuse_lowlevel_ops *ops);

/* routes.c. Call it last: it puts itself before those handlers, to turn off to the snapshot directory's. */
void dfs_add_routes(struct fuse_lowlevel_ops *ops);

/* handshake.c */
void dfs_add_init_handler(struct fuse_lowlevel_ops *ops);
/* After mounting, and before the first request. */
int dfs_handshake_prepare(struct fuse_session *session);

/* dispatch.c. It drops the wait, which may be NULL. */
struct dfs_wait;
void dfs_dispatch(struct dfs_daemon *daemon, struct fuse_in_header *request, struct dfs_wait *wait);
/* In a handler: the request's own structure from <linux/fuse.h>, for the flags that libfuse keeps to
 * itself. */
const void *dfs_raw_argument(void);

/* loop.c */
struct dfs_loop;

int dfs_loop_start(struct dfs_loop **out, struct dfs_daemon *daemon);
/* Becomes readable when the kernel has ended the connection. */
int dfs_loop_ended_fd(const struct dfs_loop *loop);
/* Lets the requests under way finish, and frees the loop. */
void dfs_loop_stop(struct dfs_loop *loop);

/* status.c. Answers a GETXATTR of one of the attributes in control.h. */
void dfs_reply_status(fuse_req_t req, const char *name, size_t capacity);
