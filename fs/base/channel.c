#include "fs/base/channel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_CALLERS = 32 };

struct dfs_channel {
    int listener, events;
    int callers[MAX_CALLERS];
    unsigned caller_count;
    char name[DFS_CHANNEL_NAME_MAX];
};

int dfs_channel_part(struct dfs_channel_part *part, enum dfs_channel_place place, const char *path)
{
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

static int make_name(struct dfs_channel *channel, const char *volume, const char *mountpoint)
{
    struct dfs_channel_part first, second;
    uint64_t random;
    int err = dfs_channel_part(&first, DFS_CHANNEL_VOLUME, volume);
    if (err || (err = dfs_channel_part(&second, DFS_CHANNEL_MOUNTPOINT, mountpoint)))
        return err;
    if (getrandom(&random, sizeof random, 0) < 0)
        return -errno;
    int len = snprintf(channel->name, sizeof channel->name, DFS_CHANNEL_PREFIX "%s%s%016" PRIx64,
                       first.text + 1, second.text + 1, random);
    return len < DFS_CHANNEL_NAME_MAX ? 0 : -ENAMETOOLONG;
}

static int watch(const struct dfs_channel *channel, int fd)
{
    return epoll_ctl(channel->events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

static int start_listening(struct dfs_channel *channel)
{
    struct sockaddr_un address;
    socklen_t len = dfs_channel_address(&address, channel->name);
    bool failed =
        (channel->events = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (channel->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
        bind(channel->listener, (struct sockaddr *)&address, len) || listen(channel->listener, MAX_CALLERS) ||
        watch(channel, channel->listener);
    return failed ? -errno : 0;
}

static void release(struct dfs_channel *channel)
{
    if (channel->listener >= 0)
        close(channel->listener);
    if (channel->events >= 0)
        close(channel->events);
    free(channel);
}

int dfs_channel_open(struct dfs_channel **out, const char *volume, const char *mountpoint,
                     struct dfs_error *error)
{
    struct dfs_channel *channel = malloc(sizeof *channel);
    if (!channel)
        return dfs_fail(error, -ENOMEM, "out of memory");
    *channel = (struct dfs_channel){.listener = -1, .events = -1};
    int err = make_name(channel, volume, mountpoint);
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

static bool answer(int fd, enum dfs_answer_kind kind, int err, const char *text)
{
    char message[DFS_MESSAGE_MAX];
    snprintf(message, sizeof message, "%c%d %s", kind, -err, text);
    return send(fd, message, strlen(message), MSG_NOSIGNAL) >= 0;
}

/* Any user can connect to an abstract socket, so this is the only check. Returns false if nobody was there.
 */
static bool admit(struct dfs_channel *channel)
{
    int fd = accept4(channel->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return false;
    struct ucred caller;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){sizeof caller}) ||
        (caller.uid != 0 && caller.uid != getuid())) {
        answer(fd, DFS_ANSWER_REPLY, -EACCES,
               "only root and the user who mounted it may do that; ask as one of them");
    } else if (channel->caller_count == MAX_CALLERS || watch(channel, fd)) {
        answer(fd, DFS_ANSWER_REPLY, -EAGAIN, "too many commands are talking to the daemon; try again");
    } else {
        channel->callers[channel->caller_count++] = fd;
        return true;
    }
    close(fd);
    return true;
}

static void hang_up(struct dfs_channel *channel, int fd)
{
    for (unsigned i = 0; i < channel->caller_count; i++) {
        if (channel->callers[i] == fd)
            channel->callers[i] = channel->callers[--channel->caller_count];
    }
    epoll_ctl(channel->events, EPOLL_CTL_DEL, fd, NULL);
    close(fd);
}

void dfs_channel_serve(struct dfs_channel *channel, dfs_command_fn *obey, void *context)
{
    struct epoll_event event;
    if (epoll_wait(channel->events, &event, 1, 0) != 1)
        return;
    int fd = event.data.fd;
    if (fd == channel->listener) {
        admit(channel);
        return;
    }
    char command[DFS_MESSAGE_MAX] = "";
    struct dfs_error reply = {""};
    if (recv(fd, command, sizeof command - 1, 0) <= 0 ||
        !answer(fd, DFS_ANSWER_REPLY, obey(context, command, &reply), reply.text))
        hang_up(channel, fd);
}

void dfs_channel_close(struct dfs_channel *channel, int err, const char *text)
{
    for (unsigned waiting = 0; waiting <= MAX_CALLERS && admit(channel); waiting++)
        continue;
    for (unsigned i = 0; i < channel->caller_count; i++) {
        answer(channel->callers[i], DFS_ANSWER_FAREWELL, err, text);
        close(channel->callers[i]);
    }
    release(channel);
}
