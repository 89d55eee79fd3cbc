#include "fs/base/order.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/base/clock.h"

enum { PROGRESS_EVERY_MS = 100 };

/* Waits until the caller's socket has one of `events`, the order is cancelled, or the time is up. */
static int await(const struct dfs_order *order, short events, int timeout_ms)
{
    struct pollfd fds[] = {{order->fd, (short)(events | POLLRDHUP), 0}, {order->cancel_fd, POLLIN, 0}};
    TEMP_FAILURE_RETRY(poll(fds, 2, timeout_ms));
    return (fds[0].revents & ~events) || fds[1].revents ? -ECANCELED : 0;
}

int dfs_order_check(const struct dfs_order *order)
{
    return await(order, 0, 0);
}

int dfs_order_sleep(const struct dfs_order *order, int ms)
{
    return await(order, 0, ms);
}

static int send_bytes(int fd, char kind, const void *data, size_t len)
{
    struct iovec parts[] = {{&kind, 1}, {(void *)data, len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    return sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

int dfs_answer_send(int fd, enum dfs_answer_kind kind, int err, const char *text)
{
    char message[sizeof(struct dfs_error) + 16];
    snprintf(message, sizeof message, "%d %s", -err, text);
    return send_bytes(fd, (char)kind, message, strlen(message));
}

int dfs_order_output(struct dfs_order *order, const void *data, size_t len)
{
    for (size_t sent = 0; sent < len;) {
        size_t piece = len - sent < DFS_OUTPUT_MAX ? len - sent : DFS_OUTPUT_MAX;
        int err = await(order, POLLOUT, -1);
        if (!err)
            err = send_bytes(order->fd, DFS_ANSWER_OUTPUT, (const char *)data + sent, piece);
        if (!err)
            sent += piece;
        else if (err != -EAGAIN)
            return -ECANCELED;
    }
    return 0;
}

int dfs_order_progress(struct dfs_order *order, uint64_t done, uint64_t total)
{
    uint64_t now = dfs_now_ns(), figures[] = {done, total};
    if (now >= order->next_progress_ns) {
        order->next_progress_ns = now + PROGRESS_EVERY_MS * DFS_MS;
        send_bytes(order->fd, DFS_ANSWER_PROGRESS, figures, sizeof figures);
    }
    return dfs_order_check(order);
}

/* A caller that is slow to read may have let the socket fill up with output. It must still get the reply, so
 * we wait for room. */
static void reply_when_possible(const struct dfs_order *order, int err, const char *text)
{
    while (dfs_answer_send(order->fd, DFS_ANSWER_REPLY, err, text) == -EAGAIN && !await(order, POLLOUT, -1))
        continue;
}

int dfs_order_linger(struct dfs_order *order)
{
    reply_when_possible(order, 0, "");
    return await(order, 0, -1);
}

void dfs_order_finish(struct dfs_order *order, int err, const struct dfs_error *reply)
{
    const char *text = err && !*reply->text ? strerror(-err) : reply->text;
    if (err == -ECANCELED)
        text = "the volume was unmounted meanwhile; run the command again";
    reply_when_possible(order, err, text);
}

int dfs_order_send(int fd, const char *name, const struct dfs_argument *arguments, size_t count)
{
    char message[DFS_MESSAGE_MAX];
    size_t len = strlen(name) + 1;
    if (count > DFS_ARGUMENTS_MAX || len > sizeof message)
        return -E2BIG;
    memcpy(message, name, len);
    for (size_t i = 0; i < count; i++) {
        uint32_t size = (uint32_t)arguments[i].len;
        if (arguments[i].len > sizeof message || len + sizeof size + size + 1 > sizeof message)
            return -E2BIG;
        memcpy(message + len, &size, sizeof size);
        len += sizeof size;
        if (size)
            memcpy(message + len, arguments[i].data, size);
        len += size;
        message[len++] = '\0';
    }
    return send(fd, message, len, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET ? -errno : 0;
}

int dfs_order_receive(struct dfs_order *order)
{
    ssize_t received = recv(order->fd, order->message, DFS_MESSAGE_MAX, MSG_TRUNC);
    if (received <= 0 || received > DFS_MESSAGE_MAX)
        return -EPIPE;
    size_t len = received;
    order->message[len] = '\0';
    order->name = order->message;
    order->count = 0;
    for (size_t at = strlen(order->name) + 1; at < len;) {
        uint32_t size;
        if (order->count == DFS_ARGUMENTS_MAX || len - at < sizeof size)
            return -EPROTO;
        memcpy(&size, order->message + at, sizeof size);
        at += sizeof size;
        if (size >= len - at || order->message[at + size])
            return -EPROTO;
        order->arguments[order->count++] = (struct dfs_argument){order->message + at, size};
        at += size + 1;
    }
    return 0;
}
