#include "tools/cli/prompt.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

#include "kernels/bytes.h"

/* Linux drops what is typed beyond this, the line feed included, without a word. */
enum { TERMINAL_LINE_LEN = 4096 };

static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};
static volatile sig_atomic_t caught;

struct signal_state {
    sigset_t mask;
    struct sigaction actions[DFS_COUNT(signals)];
};

static void note_signal(int number)
{
    caught = number;
}

/* The signals stay blocked except inside ppoll(), so none can slip in just before the wait. */
static void catch_signals(struct signal_state *saved)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < DFS_COUNT(signals); i++)
        sigaddset(&set, signals[i]);
    sigprocmask(SIG_BLOCK, &set, &saved->mask);
    caught = 0;
    for (size_t i = 0; i < DFS_COUNT(signals); i++) {
        sigaction(signals[i], NULL, &saved->actions[i]);
        if (saved->actions[i].sa_handler != SIG_IGN)
            sigaction(signals[i], &(struct sigaction){.sa_handler = note_signal}, NULL);
    }
}

static void release_signals(const struct signal_state *saved)
{
    for (size_t i = 0; i < DFS_COUNT(signals); i++)
        sigaction(signals[i], &saved->actions[i], NULL);
    if (caught)
        raise(caught);
    sigprocmask(SIG_SETMASK, &saved->mask, NULL);
}

static int read_line(struct dfs_secret *line, const sigset_t *mask)
{
    line->len = 0;
    while (line->len < TERMINAL_LINE_LEN) {
        if (ppoll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, NULL, mask) < 0) {
            if (errno != EINTR || caught)
                return -errno;
            continue;
        }
        ssize_t count = read(STDIN_FILENO, line->bytes + line->len, line->capacity - line->len);
        if (count <= 0)
            return count < 0 ? -errno : -ENODATA;
        line->len += count;
        if (line->len < TERMINAL_LINE_LEN && line->bytes[line->len - 1] == '\n')
            return 0;
    }
    return -EMSGSIZE;
}

static int ask_once(struct dfs_secret *line, const char *question)
{
    /* A background job stops here until it has the terminal, so the modes saved are not the shell's own. */
    tcdrain(STDIN_FILENO);
    struct termios usual;
    if (tcgetattr(STDIN_FILENO, &usual))
        return -errno;
    struct termios quiet = usual;
    quiet.c_lflag = (quiet.c_lflag | ICANON) & ~(ECHO | ECHONL);
    quiet.c_iflag |= ICRNL | IUTF8;

    struct signal_state saved;
    catch_signals(&saved);
    int err = tcsetattr(STDIN_FILENO, TCSANOW, &quiet) ? -errno : 0;
    if (!err) {
        fputs(question, stderr);
        err = read_line(line, &saved.mask);
        /* Half a password must not be left for the shell to read. */
        tcsetattr(STDIN_FILENO, err ? TCSAFLUSH : TCSANOW, &usual);
        fputc('\n', stderr);
    }
    release_signals(&saved);
    return err;
}

int dfs_prompt(struct dfs_secret *line, const char *question, struct dfs_error *error)
{
    int err;
    do
        err = ask_once(line, question);
    while (err == -EINTR && caught == SIGTSTP);
    if (err == -ENODATA)
        return dfs_fail(error, err, "no password was given; type one and press Enter");
    if (err == -EMSGSIZE)
        return dfs_fail(error, err, "the password is too long for a terminal; use --passfile, up to 4 KiB");
    if (err)
        return dfs_fail(error, err, "cannot read the terminal: %s; use --passfile", strerror(-err));
    return 0;
}
