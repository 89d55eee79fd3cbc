#include "fs/fuse/notices.h"

#include <errno.h>
#include <linux/fuse.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "fs/base/array.h"
#include "fs/base/clock.h"
#include "kernels/bytes.h"

#define REPEAT_NS DFS_SECOND

struct notice {
    uint64_t ino;
    char *name; /* Then the inode is its parent. NULL for a notice about the inode itself. */
    bool contents, is_new;
};

struct dfs_notices {
    struct fuse_session *session;
    pthread_t thread;
    atomic_bool stopping;
    /* The thread's own: held inodes that the kernel did not know when it was told of them, as uint64_t. */
    struct dfs_array missed;
    uint64_t repeat_ns;

    pthread_mutex_t lock; /* Guards the queue. */
    pthread_cond_t wake;
    struct dfs_array queue;
};

/* The kernel drops the inode's ACLs along with its attributes. */
static int send_inode(const struct dfs_notices *notices, uint64_t ino, bool contents)
{
    return fuse_lowlevel_notify_inval_inode(notices->session, ino, contents ? 0 : -1, 0);
}

/* Someone may have entered a new directory since the move, and dropping its name would make getcwd(3) fail
 * there. So a new name only expires. Before Linux 6.2 the flag for that is padding, and the name is dropped.
 * The message is made here since libfuse's call for it differs from version to version. */
static void send_name(const struct dfs_notices *notices, uint64_t parent, const char *name, bool is_new)
{
    enum { EXPIRE_ONLY = 1 };
    struct {
        struct fuse_out_header header;
        uint64_t parent;
        uint32_t name_len, flags;
    } notice = {.parent = parent, .name_len = strlen(name), .flags = is_new ? EXPIRE_ONLY : 0};
    notice.header.error = FUSE_NOTIFY_INVAL_ENTRY;
    notice.header.len = sizeof notice + notice.name_len + 1;
    struct iovec parts[] = {{&notice, sizeof notice}, {(char *)name, notice.name_len + 1}};
    /* It fails if the kernel has not cached the name. Should it fail otherwise, the name soon times out. */
    if (writev(fuse_session_fd(notices->session), parts, DFS_COUNT(parts)) < 0)
        return;
}

/* If the kernel does not know an inode that is held, the answer to a lookup may still be on its way into the
 * cache, so it is told once more a little later. */
static void send_notice(struct dfs_notices *notices, const struct notice *notice)
{
    if (notice->name) {
        send_name(notices, notice->ino, notice->name, notice->is_new);
    } else if (send_inode(notices, notice->ino, notice->contents) == -ENOENT) {
        dfs_array_push(&notices->missed, &notice->ino);
        notices->repeat_ns = dfs_now_ns() + REPEAT_NS;
    }
}

static void send_and_free(struct dfs_notices *notices, struct dfs_array batch)
{
    for (size_t i = 0; i < batch.count; i++) {
        const struct notice *notice = (struct notice *)batch.items + i;
        if (!notices->stopping)
            send_notice(notices, notice);
        free(notice->name);
    }
    free(batch.items);
}

static void repeat_missed(struct dfs_notices *notices)
{
    for (; notices->missed.count; notices->missed.count--)
        send_inode(notices, ((uint64_t *)notices->missed.items)[notices->missed.count - 1], false);
}

static void *run(void *context)
{
    struct dfs_notices *notices = context;
    while (!notices->stopping) {
        pthread_mutex_lock(&notices->lock);
        if (!notices->queue.count && !notices->stopping && notices->missed.count)
            dfs_cond_wait_until(&notices->wake, &notices->lock, notices->repeat_ns);
        else if (!notices->queue.count && !notices->stopping)
            pthread_cond_wait(&notices->wake, &notices->lock);
        struct dfs_array batch = notices->queue;
        notices->queue = (struct dfs_array){0};
        pthread_mutex_unlock(&notices->lock);
        if (dfs_now_ns() >= notices->repeat_ns)
            repeat_missed(notices);
        send_and_free(notices, batch);
    }
    return NULL;
}

static void release(struct dfs_notices *notices)
{
    send_and_free(notices, notices->queue);
    free(notices->missed.items);
    pthread_cond_destroy(&notices->wake);
    pthread_mutex_destroy(&notices->lock);
    free(notices);
}

int dfs_notices_start(struct dfs_notices **out, struct fuse_session *session)
{
    struct dfs_notices *notices = calloc(1, sizeof *notices);
    if (!notices)
        return -ENOMEM;
    notices->session = session;
    pthread_mutex_init(&notices->lock, NULL);
    dfs_cond_init(&notices->wake);
    int err = -pthread_create(&notices->thread, NULL, run, notices);
    if (err)
        release(notices);
    else
        *out = notices;
    return err;
}

void dfs_notices_stop(struct dfs_notices *notices)
{
    if (!notices)
        return;
    pthread_mutex_lock(&notices->lock);
    notices->stopping = true;
    pthread_cond_signal(&notices->wake);
    pthread_mutex_unlock(&notices->lock);
    pthread_join(notices->thread, NULL);
    release(notices);
}

static int enqueue(struct dfs_notices *notices, const struct notice *notice)
{
    pthread_mutex_lock(&notices->lock);
    int err = dfs_array_push(&notices->queue, notice);
    pthread_cond_signal(&notices->wake);
    pthread_mutex_unlock(&notices->lock);
    return err;
}

void dfs_notices_drop_inode(struct dfs_notices *notices, uint64_t ino, bool contents)
{
    if (enqueue(notices, &(struct notice){.ino = ino, .contents = contents}))
        send_inode(notices, ino, contents);
}

void dfs_notices_drop_name(struct dfs_notices *notices, uint64_t parent, const char *name, bool is_new)
{
    char *copy = strdup(name);
    if (copy && enqueue(notices, &(struct notice){.ino = parent, .name = copy, .is_new = is_new}) == 0)
        return;
    free(copy);
    send_name(notices, parent, name, is_new);
}
