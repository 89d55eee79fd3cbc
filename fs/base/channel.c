#include "fs/base/channel.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/base/address.h"
#include "fs/base/interrupt.h"

enum { MAX_CALLERS = 32 };

/* While a command runs on its thread, the socket is that thread's, and is not among the channel's events. */
struct caller {
    struct dfs_order order;
    int events;
    const struct dfs_command *command;
    void *context;
    pthread_t thread;
    bool has_thread; /* One that has yet to be joined. */
    atomic_bool finished;
};

struct dfs_channel {
    int listener, events, cancel;
    bool cancelled;
    struct caller *callers[MAX_CALLERS];
    unsigned caller_count;
    char name[DFS_CHANNEL_NAME_MAX];
};

/* FNV-1a. Nothing rests on its strength, since anyone can take any name. */
static uint64_t hash_of(const char *text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
}

int dfs_channel_part(struct dfs_channel_part *part, enum dfs_channel_place place, const char *path)
{
    if (dfs_address_is_url(path)) {
        snprintf(part->text, sizeof part->text, "/%c%016" PRIx64 "/", place, hash_of(path));
        return 0;
    }
    struct stat st;
    if (stat(path, &st))
        return -errno;
    snprintf(part->text, sizeof part->text, "/%c%jx.%jx/", place, (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    return 0;
}

socklen_t dfs_channel_address(struct sockaddr_un *address, const char *name)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t len = strnlen(name, DFS_CHANNEL_NAME_MAX);
    memcpy(address->sun_path + 1, name, len);
    return offsetof(struct sockaddr_un, sun_path) + 1 + len;
}

static int make_name(struct dfs_channel *channel, const char *volume, const char *cache,
                     const char *mountpoint)
{
    struct dfs_channel_part first, second, third = {""};
    struct stat st;
    uint64_t random;
    int err = dfs_channel_part(&first, DFS_CHANNEL_VOLUME, volume);
    if (err || (err = dfs_channel_part(&second, DFS_CHANNEL_MOUNTPOINT, mountpoint)))
        return err;
    if (getrandom(&random, sizeof random, 0) < 0 || (cache && stat(cache, &st)))
        return -errno;
    if (cache)
        snprintf(third.text, sizeof third.text, "%c%jx/", DFS_CHANNEL_CACHE, (uintmax_t)st.st_dev);
    int len = snprintf(channel->name, sizeof channel->name, DFS_CHANNEL_PREFIX "%s%s%s%016" PRIx64,
                       first.text + 1, second.text + 1, third.text, random);
    return len < DFS_CHANNEL_NAME_MAX ? 0 : -ENAMETOOLONG;
}

/* `caller` is NULL for the listening socket. */
static int watch(int events, int fd, struct caller *caller)
{
    return epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.ptr = caller}});
}

static int start_listening(struct dfs_channel *channel)
{
    struct sockaddr_un address;
    socklen_t len = dfs_channel_address(&address, channel->name);
    bool failed =
        (channel->events = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (channel->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
        bind(channel->listener, (struct sockaddr *)&address, len) || listen(channel->listener, MAX_CALLERS) ||
        watch(channel->events, channel->listener, NULL) || (channel->cancel = eventfd(0, EFD_CLOEXEC)) < 0;
    return failed ? -errno : 0;
}

static void release(struct dfs_channel *channel)
{
    if (channel->listener >= 0)
        close(channel->listener);
    if (channel->events >= 0)
        close(channel->events);
    if (channel->cancel >= 0)
        close(channel->cancel);
    free(channel);
}

int dfs_channel_open(struct dfs_channel **out, const char *volume, const char *cache, const char *mountpoint,
                     struct dfs_error *error)
{
    struct dfs_channel *channel = malloc(sizeof *channel);
    if (!channel)
        return dfs_fail(error, -ENOMEM, "out of memory");
    *channel = (struct dfs_channel){.listener = -1, .events = -1, .cancel = -1};
    int err = make_name(channel, volume, cache, mountpoint);
    if (err || (err = start_listening(channel))) {
        release(channel);
        return dfs_fail(error, err, "cannot open the control channel: %s; allow the daemon Unix sockets",
                        strerror(-err));
    }
    *out = channel;
    return 0;
}

const char *dfs_channel_name(const struct dfs_channel *channel)
{
    return channel->name;
}

int dfs_channel_fd(const struct dfs_channel *channel)
{
    return channel->events;
}

static bool enlist(struct dfs_channel *channel, int fd)
{
    struct caller *caller = channel->caller_count < MAX_CALLERS ? calloc(1, sizeof *caller) : NULL;
    if (!caller || watch(channel->events, fd, caller)) {
        free(caller);
        return false;
    }
    caller->order.fd = fd;
    caller->order.cancel_fd = channel->cancel;
    caller->events = channel->events;
    channel->callers[channel->caller_count++] = caller;
    return true;
}

/* Accepts one caller, if it is root or the daemon's own user. Any user can connect to an abstract socket, so
 * this is the only check of who gives commands. Returns false if nobody was waiting. */
static bool admit(struct dfs_channel *channel)
{
    int fd = accept4(channel->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return false;
    struct ucred caller;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){sizeof caller}) ||
        (caller.uid != 0 && caller.uid != getuid()))
        dfs_answer_send(
            fd, DFS_ANSWER_REPLY, -EACCES,
            "only root and the user who mounted the volume may do that; run the command as one of them");
    else if (enlist(channel, fd))
        return true;
    else
        dfs_answer_send(fd, DFS_ANSWER_REPLY, -EAGAIN,
                        "too many commands are talking to the daemon; try again");
    close(fd);
    return true;
}

static void hang_up(struct dfs_channel *channel, struct caller *caller)
{
    for (unsigned i = 0; i < channel->caller_count; i++) {
        if (channel->callers[i] == caller)
            channel->callers[i] = channel->callers[--channel->caller_count];
    }
    epoll_ctl(channel->events, EPOLL_CTL_DEL, caller->order.fd, NULL);
    close(caller->order.fd);
    free(caller);
}

static bool is_cancelled(void *order)
{
    return dfs_order_check(order) != 0;
}

static void *run_command(void *argument)
{
    struct caller *caller = argument;
    struct dfs_error reply = {""};
    struct dfs_interrupt interrupt = {.asked = is_cancelled, .context = &caller->order};
    dfs_interrupt_set(&interrupt);
    int err = caller->command->run(caller->context, &caller->order, &reply);
    dfs_interrupt_set(NULL);
    caller->finished = true;
    dfs_order_finish(&caller->order, err, &reply);
    watch(caller->events, caller->order.fd, caller);
    return NULL;
}

static void join(struct caller *caller)
{
    if (caller->has_thread)
        pthread_join(caller->thread, NULL);
    caller->has_thread = false;
}

static int start_thread(const struct dfs_channel *channel, struct caller *caller, struct dfs_error *reply)
{
    if (channel->cancelled)
        return dfs_fail(reply, -ECANCELED, "the volume is being unmounted; try again afterwards");
    epoll_ctl(channel->events, EPOLL_CTL_DEL, caller->order.fd, NULL);
    caller->finished = false;
    int err = -pthread_create(&caller->thread, NULL, run_command, caller);
    caller->has_thread = !err;
    if (!err)
        return 0;
    watch(channel->events, caller->order.fd, caller);
    return dfs_fail(reply, err, "the daemon cannot start a thread: %s; raise its limit on processes",
                    strerror(-err));
}

static const struct dfs_command *find_command(const struct dfs_command *const commands[],
                                              const struct dfs_order *order)
{
    for (; *commands; commands++) {
        if (strcmp((*commands)->name, order->name) == 0 && order->count >= (*commands)->min_arguments &&
            order->count <= (*commands)->max_arguments)
            return *commands;
    }
    return NULL;
}

static bool runs_at_once(const struct dfs_channel *channel, const struct dfs_command *command, void *context)
{
    return command->immediate &&
           (channel->cancelled || !command->takes_long || !command->takes_long(context));
}

void dfs_channel_serve(struct dfs_channel *channel, const struct dfs_command *const commands[], void *context)
{
    struct epoll_event event;
    if (epoll_wait(channel->events, &event, 1, 0) != 1)
        return;
    struct caller *caller = event.data.ptr;
    if (!caller) {
        admit(channel);
        return;
    }
    join(caller);
    if (dfs_order_receive(&caller->order)) {
        hang_up(channel, caller);
        return;
    }
    caller->command = find_command(commands, &caller->order);
    caller->context = context;
    struct dfs_error reply = {""};
    int err;
    if (!caller->command)
        err = dfs_fail(&reply, -ENOSYS,
                       "the daemon is too old to know that command; unmount the volume, and mount it again");
    else if (runs_at_once(channel, caller->command, context))
        err = caller->command->run(context, &caller->order, &reply);
    else if (!(err = start_thread(channel, caller, &reply)))
        return;
    if (dfs_answer_send(caller->order.fd, DFS_ANSWER_REPLY, err, reply.text))
        hang_up(channel, caller);
}

bool dfs_channel_is_busy(const struct dfs_channel *channel)
{
    for (unsigned i = 0; i < channel->caller_count; i++) {
        if (channel->callers[i]->has_thread && !channel->callers[i]->finished)
            return true;
    }
    return false;
}

void dfs_channel_cancel(struct dfs_channel *channel)
{
    channel->cancelled = true;
    eventfd_write(channel->cancel, 1);
    for (unsigned i = 0; i < channel->caller_count; i++)
        join(channel->callers[i]);
}

void dfs_channel_close(struct dfs_channel *channel, int err, const char *text)
{
    dfs_channel_cancel(channel);
    for (unsigned waiting = 0; waiting <= MAX_CALLERS && admit(channel); waiting++)
        continue;
    while (channel->caller_count) {
        dfs_answer_send(channel->callers[0]->order.fd, DFS_ANSWER_FAREWELL, err, text);
        hang_up(channel, channel->callers[0]);
    }
    release(channel);
}
