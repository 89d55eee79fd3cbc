#include "fs/fuse/follow.h"

#include <errno.h>
#include <linux/fuse.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "fs/base/clock.h"
#include "fs/file/file.h"
#include "fs/fuse/snapdir.h"
#include "fs/fuse/snapviews.h"
#include "fs/log/readers.h"
#include "fs/volume/follower.h"

#define POLL_NS DFS_SECOND

/* No request is under way, and no command. */
static void take_volume(void *context, struct dfs_volume *volume)
{
    struct dfs_follow *follow = context;
    struct dfs_daemon *daemon = follow->daemon;
    daemon->request->volume = volume;
    daemon->fs = dfs_volume_fs(volume);
    dfs_upkeep_init(daemon->request->upkeep, volume);
    dfs_upkeep_start(daemon->request->upkeep); /* Without its threads, a view is only slower. */
    dfs_snapviews_close_idle(daemon->snapviews);
    dfs_snapviews_refresh(daemon->snapviews, volume);
    follow->moved = true;
}

/* The kernel drops the inode's ACLs along with its attributes. If it does not know an inode that is held, the
 * answer to a lookup may still be on its way into the cache, so it is told once more at the next look. */
static void drop_inode(void *context, uint64_t ino, bool contents)
{
    struct dfs_follow *follow = context;
    if (fuse_lowlevel_notify_inval_inode(follow->daemon->session, ino, contents ? 0 : -1, 0) == -ENOENT)
        dfs_array_push(&follow->missed, &ino);
}

static void drop_missed(struct dfs_follow *follow)
{
    for (size_t i = 0; i < follow->missed.count; i++)
        fuse_lowlevel_notify_inval_inode(follow->daemon->session, ((uint64_t *)follow->missed.items)[i], -1,
                                         0);
    free(follow->missed.items);
    follow->missed = (struct dfs_array){0};
}

/* Someone may have entered a new directory since the move, and dropping its name would make getcwd(3) fail
 * there. So a new name only expires. Before Linux 6.2 the flag for that is padding, and the name is dropped.
 * The message is made here since libfuse's call for it differs from version to version. */
static void drop_name(void *context, uint64_t parent, const char *name, bool is_new)
{
    enum { EXPIRE_ONLY = 1 };
    const struct dfs_follow *follow = context;
    struct {
        struct fuse_out_header header;
        uint64_t parent;
        uint32_t name_len, flags;
    } notice = {.parent = parent, .name_len = strlen(name), .flags = is_new ? EXPIRE_ONLY : 0};
    notice.header.error = FUSE_NOTIFY_INVAL_ENTRY;
    notice.header.len = sizeof notice + notice.name_len + 1;
    struct iovec parts[] = {{&notice, sizeof notice}, {(char *)name, notice.name_len + 1}};
    /* It fails if the kernel has not cached the name. Should it fail otherwise, the name soon times out. */
    if (writev(fuse_session_fd(follow->daemon->session), parts, DFS_COUNT(parts)) < 0)
        return;
}

int dfs_follow_begin(struct dfs_follow *follow)
{
    const struct dfs_mount_request *request = follow->daemon->request;
    if (!request->options.follow)
        return 0;
    return dfs_follower_new(&follow->daemon->follower, request->volume,
                            &(struct dfs_follower_options){.mark = dfs_readers_mark,
                                                           .unmark = dfs_readers_unmark,
                                                           .moved = take_volume,
                                                           .listener = {follow, drop_inode, drop_name},
                                                           .name = request->source});
}

void dfs_follow_end(struct dfs_follow *follow)
{
    dfs_follower_free(follow->daemon->follower);
    follow->daemon->follower = NULL;
    free(follow->missed.items);
}

static void step(struct dfs_follow *follow)
{
    struct dfs_daemon *daemon = follow->daemon;
    if (!follow->telling)
        drop_missed(follow);
    /* A command uses the volume from a thread of its own. Only this thread starts those. */
    if (follow->telling || !dfs_channel_is_busy(daemon->request->channel))
        follow->telling = dfs_follower_step(daemon->follower);
    if (follow->moved)
        dfs_snapdir_refresh(daemon);
    follow->moved = false;
}

int dfs_follow_attend(struct dfs_follow *follow)
{
    if (!follow->daemon->follower)
        return -1;
    if (dfs_now_ns() >= follow->due_ns) {
        step(follow);
        follow->due_ns = follow->telling ? 0 : dfs_now_ns() + POLL_NS;
    }
    uint64_t now_ns = dfs_now_ns();
    return follow->due_ns > now_ns ? (int)dfs_div_up(follow->due_ns - now_ns, DFS_MS) : 0;
}
