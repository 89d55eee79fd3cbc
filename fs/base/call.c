#include "fs/base/call.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/base/mounts.h"

enum { PATIENCE_S = 3 };

int dfs_call_open(struct dfs_call *call, const char *name)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    struct sockaddr_un address;
    socklen_t len = dfs_channel_address(&address, name);
    struct ucred daemon;
    /* This timeout also limits the wait for a place in the daemon's queue. */
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){PATIENCE_S, 0}, sizeof(struct timeval)) ||
        connect(fd, (struct sockaddr *)&address, len) ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){sizeof daemon})) {
        int err = -errno;
        close(fd);
        return err;
    }
    *call = (struct dfs_call){fd, daemon.pid, daemon.uid};
    return 0;
}

/* We learn the channel's name from the mount. But a mount can give the name of another's channel, and in
 * another network namespace anyone can take that name. So we compare the user who made the mount with the
 * user who listens, since the kernel reports both and neither can be forged. */
int dfs_call_open_mount(struct dfs_call *call, const char *mountpoint, struct dfs_error *error)
{
    char name[DFS_CHANNEL_NAME_MAX] = "";
    if (getxattr(mountpoint, DFS_CHANNEL_XATTR, name, sizeof name - 1) < 0) {
        int err = -errno;
        return dfs_fail(error, err, "cannot reach the daemon: %s; %s", strerror(-err),
                        err == -ENODATA || err == -ERANGE
                            ? "give the mount point itself, or mount it again with this version of dynafs"
                            : "run the command as root or as the user who mounted it");
    }
    int err = dfs_call_open(call, name);
    if (err)
        return dfs_fail(error, err,
                        "cannot reach the daemon: %s; run the command in the daemon's network namespace",
                        strerror(-err));
    if (call->uid == dfs_mounts_owner(mountpoint))
        return 0;
    dfs_call_close(call);
    return dfs_fail(
        error, -ECONNREFUSED,
        "another user's process answered instead of the daemon; run the command in the daemon's namespaces");
}

void dfs_call_close(struct dfs_call *call)
{
    close(call->fd);
    call->fd = -1;
}

/* Returns the message's length, and puts a terminator behind it. */
static ssize_t receive(char message[static DFS_MESSAGE_MAX + 1], const struct dfs_call *call)
{
    ssize_t len;
    /* A daemon that closes with a command unread causes one reset, and its last answer lies behind that. */
    while ((len = recv(call->fd, message, DFS_MESSAGE_MAX, 0)) < 0 && (errno == ECONNRESET || errno == EINTR))
        continue;
    if (len <= 0)
        return -EPIPE;
    message[len] = '\0';
    return len;
}

static int parse_answer(struct dfs_answer *answer, const char *message)
{
    char *text;
    long number = strtol(message + 1, &text, 10);
    if (*text != ' ' || number < 0 || number > EHWPOISON)
        return -EPROTO;
    *answer = (struct dfs_answer){.kind = (unsigned char)message[0], .err = (int)-number};
    dfs_error_set(&answer->said, "%s", text + 1);
    return 0;
}

int dfs_call_listen(struct dfs_answer *answer, const struct dfs_call *call, int timeout_ms)
{
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){call->fd, POLLIN, 0}, 1, timeout_ms)) == 0)
        return -ETIMEDOUT;
    char message[DFS_MESSAGE_MAX + 1];
    ssize_t len = receive(message, call);
    return len < 0 ? (int)len : parse_answer(answer, message);
}

int dfs_call_ask(struct dfs_answer *answer, const struct dfs_call *call, const char *command, int timeout_ms)
{
    int err = dfs_order_send(call->fd, command, NULL, 0);
    return err ? err : dfs_call_listen(answer, call, timeout_ms);
}

static int pass_to_sink(const struct dfs_call_sink *sink, const char *message, size_t len)
{
    uint64_t figures[2];
    if (*message == DFS_ANSWER_OUTPUT)
        return sink && sink->output ? sink->output(sink->context, message + 1, len - 1) : 0;
    if (len != 1 + sizeof figures)
        return -EPROTO;
    memcpy(figures, message + 1, sizeof figures);
    if (sink && sink->progress)
        sink->progress(sink->context, figures[0], figures[1]);
    return 0;
}

int dfs_call_run(struct dfs_error *said, const struct dfs_call *call, const char *command,
                 const struct dfs_argument *arguments, size_t count, const struct dfs_call_sink *sink)
{
    int err = dfs_order_send(call->fd, command, arguments, count);
    if (err)
        return dfs_fail(said, err, "cannot send the command to the daemon: %s", strerror(-err));
    char message[DFS_MESSAGE_MAX + 1];
    ssize_t len;
    while ((len = receive(message, call)) > 0 &&
           (*message == DFS_ANSWER_OUTPUT || *message == DFS_ANSWER_PROGRESS)) {
        if ((err = pass_to_sink(sink, message, len)))
            return dfs_fail(said, err, "cannot read the daemon's answer: %s", strerror(-err));
    }
    struct dfs_answer answer;
    if (len < 0 || parse_answer(&answer, message) || answer.kind != DFS_ANSWER_REPLY)
        return dfs_fail(said, -EPIPE,
                        "the daemon ended before the command finished; see the log, and try again");
    return dfs_fail(said, answer.err, "%s", answer.said.text);
}

bool dfs_call_lingers(const struct dfs_call *call)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){call->fd, POLLIN, 0}, 1, 0)) == 0;
}

void dfs_call_quote(struct dfs_error *error, const struct dfs_call *call, const char *before,
                    const char *said)
{
    if (call->pid)
        dfs_error_set(error, "%s%s (the daemon is process %d)", before, said, call->pid);
    else
        dfs_error_set(error, "%s%s (the daemon is in another PID namespace)", before, said);
}

static bool describe(struct dfs_error *error, const char *name)
{
    struct dfs_call call = {0};
    if (dfs_call_open(&call, name))
        return false;
    struct dfs_answer answer = {.said = {"the volume's daemon is busy with its disk; wait, and try again"}};
    bool ours = geteuid() == 0 || call.uid == geteuid();
    int err = ours ? dfs_call_ask(&answer, &call, DFS_COMMAND_STATE, PATIENCE_S * 1000) : -EACCES;
    bool present = err == -ETIMEDOUT || (!err && answer.kind == DFS_ANSWER_REPLY);
    if (present)
        dfs_call_quote(error, &call, "", answer.said.text);
    dfs_call_close(&call);
    return present;
}

int dfs_call_list(struct dfs_array *names)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    if (!sockets)
        return -errno;
    int err = 0;
    for (char line[512]; !err && fgets(line, sizeof line, sockets);) {
        /* Sockets that a daemon has accepted bear its name too. Only the listener has these flags. */
        const char *found = strstr(line, " 00010000 ") ? strstr(line, " @" DFS_CHANNEL_PREFIX) : NULL;
        if (!found)
            continue;
        struct dfs_call_name name;
        found += strlen(" @");
        snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(found, "\n"), found);
        err = dfs_array_push(names, &name);
    }
    fclose(sockets);
    return err;
}

bool dfs_call_describe(struct dfs_error *error, enum dfs_channel_place place, const char *path)
{
    struct dfs_channel_part part;
    struct dfs_array list = {0};
    if (dfs_channel_part(&part, place, path) == 0)
        dfs_call_list(&list);
    const struct dfs_call_name *names = list.items;
    bool found = false;
    for (size_t i = 0; !found && i < list.count; i++)
        found = strstr(names[i].text, part.text) && describe(error, names[i].text);
    free(list.items);
    return found;
}
