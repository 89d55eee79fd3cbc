#include "fs/remote/process.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/base/clock.h"

/* Fills `words` with pointers into `out`. Returns false if a quote is not closed, or there is no word. */
static bool split(char **words, char *out, const char *text)
{
    size_t count = 0;
    while (*(text += strspn(text, " \t"))) {
        words[count++] = out;
        char quote = 0;
        for (; *text && (quote || !strchr(" \t", *text)); text++) {
            if (*text == quote)
                quote = 0;
            else if (!quote && strchr("\"'", *text))
                quote = *text;
            else if (*text == '\\' && text[1] && (!quote || (quote == '"' && strchr("\"\\", text[1]))))
                *out++ = *++text;
            else
                *out++ = *text;
        }
        if (quote)
            return false;
        *out++ = '\0';
    }
    return count > 0;
}

/* The program inherits neither our descriptors nor the signals that this thread blocks or ignores. */
static int spawn(pid_t *pid, char **words, const char *folder, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    bool failed = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
                  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) ||
                  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) ||
                  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1) ||
                  (access(folder, X_OK) == 0 && posix_spawn_file_actions_addchdir_np(&actions, folder));
    int err = failed ? ENOMEM : posix_spawnp(pid, words[0], &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -err;
}

/* Reads until the program has ended. The pipe may stay open for longer, if the program started an agent. */
static ssize_t collect(char *out, size_t capacity, int *status, pid_t pid, int input,
                       const struct dfs_process *process)
{
    uint64_t deadline_ns = dfs_now_ns() + process->limit_s * DFS_SECOND;
    struct pollfd waiting = {.fd = input, .events = POLLIN};
    size_t len = 0;
    for (;;) {
        bool ended = waitpid(pid, status, WNOHANG) != 0;
        ssize_t count = -1;
        while (len < capacity && (count = read(input, out + len, capacity - len)) > 0)
            len += count;
        if (ended)
            return len < capacity ? (ssize_t)len : -E2BIG;
        int err = len == capacity              ? -E2BIG
                  : *process->cancelled        ? -ECANCELED
                  : dfs_now_ns() > deadline_ns ? -ETIMEDOUT
                                               : 0;
        if (err) {
            kill(pid, SIGKILL);
            while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
                continue;
            return err;
        }
        poll(&waiting, count == 0 ? 0 : 1, count == 0 ? 5 : 100);
    }
}

static ssize_t run(char *out, size_t capacity, int *status, char **words, const struct dfs_process *process)
{
    int ends[2];
    pid_t pid;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    int err = fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 ? spawn(&pid, words, process->folder, ends[1]) : -EIO;
    close(ends[1]);
    ssize_t len = err ? err : collect(out, capacity, status, pid, ends[0], process);
    close(ends[0]);
    return len;
}

static ssize_t explain(ssize_t len, int status, const char *program, const struct dfs_process *process,
                       struct dfs_error *error)
{
    if (len == -ECANCELED || len == -ENOMEM)
        return dfs_fail(error, len, "credential_process '%s': %s", program, strerror((int)-len));
    if (len == -ETIMEDOUT)
        return dfs_fail(error, -EAGAIN,
                        "credential_process '%s' did not finish in %u s; run it by hand to see why", program,
                        process->limit_s);
    if (len == -E2BIG)
        return dfs_fail(error, -EACCES, "credential_process '%s' printed too much; it must print only JSON",
                        program);
    if (len < 0)
        return dfs_fail(error, -EACCES,
                        "cannot run credential_process '%s': %s; give the program's full path in the profile",
                        program, strerror((int)-len));
    if (status != 0)
        return dfs_fail(error, -EACCES, "credential_process '%s' ended with %s %d; run it by hand to see why",
                        program, WIFEXITED(status) ? "status" : "signal",
                        WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    return len;
}

ssize_t dfs_process_run(char *out, size_t capacity, const struct dfs_process *process,
                        struct dfs_error *error)
{
    size_t size = strlen(process->command) + 1;
    char *text = malloc(size), **words = calloc(size / 2 + 1, sizeof *words);
    ssize_t len;
    if (!text || !words) {
        len = dfs_fail(error, -ENOMEM, "out of memory");
    } else if (!split(words, text, process->command)) {
        len = dfs_fail(error, -EACCES, "the profile's credential_process has an unclosed quote; correct it");
    } else {
        int status = 0;
        len = run(out, capacity, &status, words, process);
        len = explain(len, status, words[0], process, error);
    }
    if (text)
        OPENSSL_cleanse(text, size);
    free(text);
    free(words);
    return len;
}
