#include "fs/base/call.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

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

void dfs_call_close(struct dfs_call *call)
{
    close(call->fd);
    call->fd = -1;
}

int dfs_call_listen(struct dfs_answer *answer, const struct dfs_call *call, int timeout_ms)
{
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){call->fd, POLLIN, 0}, 1, timeout_ms)) == 0)
        return -ETIMEDOUT;
    char message[DFS_MESSAGE_MAX] = "", *text;
    ssize_t len;
    /* A daemon that closes with a command unread causes one reset, and its last answer lies behind that. */
    while ((len = recv(call->fd, message, sizeof message - 1, 0)) < 0 &&
           (errno == ECONNRESET || errno == EINTR))
        continue;
    if (len <= 0)
        return -EPIPE;
    long number = strtol(message + 1, &text, 10);
    if (*text != ' ' || number < 0 || number > EHWPOISON)
        return -EPROTO;
    *answer = (struct dfs_answer){.kind = (unsigned char)message[0], .err = (int)-number};
    dfs_error_set(&answer->said, "%s", text + 1);
    return 0;
}

int dfs_call_ask(struct dfs_answer *answer, const struct dfs_call *call, const char *command, int timeout_ms)
{
    /* A daemon that has hung up may have left an answer first. */
    if (send(call->fd, command, strlen(command), MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET)
        return -errno;
    return dfs_call_listen(answer, call, timeout_ms);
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
    struct dfs_call call;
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

bool dfs_call_describe(struct dfs_error *error, enum dfs_channel_place place, const char *path)
{
    struct dfs_channel_part part;
    FILE *sockets = dfs_channel_part(&part, place, path) ? NULL : fopen("/proc/net/unix", "re");
    if (!sockets)
        return false;
    bool found = false;
    for (char line[512]; !found && fgets(line, sizeof line, sockets);) {
        /* Sockets that a daemon has accepted bear its name too. Only the listener has these flags. */
        const char *name = strstr(line, " 00010000 ") ? strstr(line, " @" DFS_CHANNEL_PREFIX) : NULL;
        line[strcspn(line, "\n")] = '\0';
        found = name && strstr(name, part.text) && describe(error, name + strlen(" @"));
    }
    fclose(sockets);
    return found;
}
