#include "fs/fuse/follow.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "fs/base/clock.h"
#include "fs/base/interrupt.h"
#include "fs/file/file.h"
#include "fs/fuse/notices.h"
#include "fs/fuse/poller.h"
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
    if (daemon->poller)
        dfs_poller_moved(daemon->poller);
}

static void drop_inode(void *context, uint64_t ino, bool contents)
{
    const struct dfs_follow *follow = context;
    dfs_notices_drop_inode(follow->notices, ino, contents);
}

static void drop_name(void *context, uint64_t parent, const char *name, bool is_new)
{
    const struct dfs_follow *follow = context;
    dfs_notices_drop_name(follow->notices, parent, name, is_new);
}

int dfs_follow_begin(struct dfs_follow *follow)
{
    struct dfs_daemon *daemon = follow->daemon;
    const struct dfs_mount_request *request = daemon->request;
    if (!request->options.follow)
        return 0;
    struct dfs_follower_options options = {
        .moved = take_volume, .listener = {follow, drop_inode, drop_name}, .name = request->source};
    if (!request->bucket) {
        options.mark = dfs_readers_mark;
        options.unmark = dfs_readers_unmark;
    }
    int err = dfs_notices_start(&follow->notices, daemon->session);
    if (!err && request->bucket)
        err = dfs_poller_start(&daemon->poller, request->bucket, request->source);
    return err ? err : dfs_follower_new(&daemon->follower, request->volume, &options);
}

void dfs_follow_stop(struct dfs_follow *follow)
{
    if (follow->daemon->poller)
        dfs_poller_close(follow->daemon->poller);
    dfs_notices_stop(follow->notices);
    follow->notices = NULL;
}

void dfs_follow_end(struct dfs_follow *follow)
{
    struct dfs_daemon *daemon = follow->daemon;
    dfs_poller_free(daemon->poller);
    dfs_follower_free(daemon->follower);
    daemon->poller = NULL;
    daemon->follower = NULL;
}

int dfs_follow_fd(const struct dfs_follow *follow)
{
    return follow->daemon->poller ? dfs_poller_fd(follow->daemon->poller) : -1;
}

/* A step that waits for the bucket gives way to signals and commands. */
static bool main_thread_is_wanted(void *context)
{
    const struct dfs_mount_request *request = context;
    struct pollfd fds[] = {{request->signals->fd, POLLIN, 0}, {dfs_channel_fd(request->channel), POLLIN, 0}};
    return poll(fds, DFS_COUNT(fds), 0) > 0;
}

static void step(struct dfs_follow *follow)
{
    struct dfs_daemon *daemon = follow->daemon;
    struct dfs_interrupt interrupt = {.asked = main_thread_is_wanted, .context = daemon->request};
    dfs_interrupt_set(daemon->poller ? &interrupt : NULL);
    /* A command uses the volume from a thread of its own. Only this thread starts those. */
    if (follow->telling || !dfs_channel_is_busy(daemon->request->channel))
        follow->telling = dfs_follower_step(daemon->follower);
    dfs_interrupt_set(NULL);
    if (follow->moved)
        dfs_snapdir_refresh(daemon);
    follow->moved = false;
    if (daemon->poller)
        dfs_poller_settled(daemon->poller, dfs_follower_settled_record(daemon->follower));
}

int dfs_follow_attend(struct dfs_follow *follow)
{
    if (!follow->daemon->follower)
        return -1;
    bool woken = follow->daemon->poller && eventfd_read(dfs_follow_fd(follow), &(eventfd_t){0}) == 0;
    if (woken || dfs_now_ns() >= follow->due_ns) {
        /* A step that is still telling the kernel of a move looks for no newer record. The poller may have
         * found one meanwhile, so another step follows at once. */
        bool was_telling = follow->telling && follow->daemon->poller;
        step(follow);
        follow->due_ns = follow->telling || was_telling ? 0 : dfs_now_ns() + POLL_NS;
    }
    uint64_t now_ns = dfs_now_ns();
    return follow->due_ns > now_ns ? (int)dfs_div_up(follow->due_ns - now_ns, DFS_MS) : 0;
}
