#include "tests/cli/shell.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

#include "tools/cli/unlock.h"

__attribute__((constructor)) static void put_commands_on_path(void)
{
    char *path;
    const char *usual = getenv("PATH");
    if (asprintf(&path, "%s:%s", DYNAFS_BIN, usual ? usual : "/bin") < 0 || setenv("PATH", path, 1))
        abort();
    free(path);
}

/* This runs after a fork, and must not allocate. Another thread may have been inside AddressSanitizer's
 * allocator at the fork, and its lock then stays taken in the child for good. */
static _Noreturn void become_shell(const char *command)
{
    signal(SIGINT, SIG_DFL); /* Ignored if the tests run in the background. */
    execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(127);
}

static int wait_for(pid_t pid)
{
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Returns the number of lines printed. */
static unsigned run(int status, const char *words, const char *command)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        become_shell(command);
    }
    close(ends[1]);
    char output[16384];
    size_t len = 0;
    for (ssize_t count; (count = read(ends[0], output + len, sizeof output - 1 - len)) > 0;)
        len += count;
    output[len] = '\0';
    close(ends[0]);
    int actual = wait_for(pid);
    if (actual != status || !strstr(output, words))
        fail_msg("%s\nshould give %d and \"%s\", but gave %d and:\n%s", command, status, words, actual,
                 output);
    unsigned lines = 0;
    for (size_t i = 0; i < len; i++)
        lines += output[i] == '\n';
    return lines;
}

void expect(int status, const char *words, const char *command)
{
    run(status, words, command);
}

void expect_line(int status, const char *words, const char *command)
{
    assert_int_equal(run(status, words, command), 1);
}

int scratch_enter(void **state)
{
    char folder[] = "/tmp/dynafs-cli-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder))
        return -1;
    return asprintf((char **)state, "rm -r %s", folder) < 0;
}

int scratch_leave(void **state)
{
    int failed = chdir("/");
    expect(0, "", *state);
    free(*state);
    return failed;
}

void make_header(const char *password)
{
    struct dfs_identity identity;
    struct dfs_header header;
    struct dfs_secret secret;
    struct dfs_storage *storage;
    assert_int_equal(dfs_identity_generate(&identity, dfs_cipher_by_id(DFS_CIPHER_GCM), 4096), 0);
    dfs_header_init(&header, &identity);
    assert_int_equal(dfs_password_parse(&secret, password, strlen(password), NULL), 0);
    assert_int_equal(dfs_slot_seal(&header.slots[0], &identity, &secret, &DFS_KDF_LEAST, NULL), 0);
    dfs_secret_free(&secret);
    assert_int_equal(mkdir("vol", 0700), 0);
    assert_int_equal(dfs_folder_open(&storage, "vol", DFS_FOLDER_WRITE, NULL), 0);
    assert_int_equal(dfs_headers_create(storage, &header, &identity.master, NULL), 0);
    storage->ops->free(storage);
}

int try_passfile(const char *path)
{
    struct dfs_unlocked volume;
    int err = dfs_cli_unlock(&volume, &(struct dfs_opening){.path = "vol", .access = DFS_FOLDER_READ},
                             &(struct dfs_key_source){DFS_OPT_PASSFILE, path}, NULL);
    if (!err)
        err = dfs_cli_close(&volume, 0, NULL);
    return err;
}

void terminal_start(struct terminal *terminal, const char *command)
{
    *terminal = (struct terminal){0};
    assert_int_equal(openpty(&terminal->master, &terminal->slave, NULL, NULL, NULL), 0);
    terminal->pid = fork();
    assert_true(terminal->pid >= 0);
    if (terminal->pid == 0) {
        close(terminal->master);
        login_tty(terminal->slave);
        become_shell(command);
    }
}

static bool read_screen(struct terminal *terminal)
{
    ssize_t count =
        read(terminal->master, terminal->screen + terminal->len, sizeof terminal->screen - 1 - terminal->len);
    terminal->len += count > 0 ? count : 0;
    return count > 0;
}

void terminal_answer(struct terminal *terminal, const char *prompt, const char *keys)
{
    enum { GIVE_UP_MS = 120000 };
    const char *found;
    while (!(found = strstr(terminal->screen + terminal->seen, prompt))) {
        if (poll(&(struct pollfd){.fd = terminal->master, .events = POLLIN}, 1, GIVE_UP_MS) != 1 ||
            !read_screen(terminal))
            fail_msg("\"%s\" never appeared in:\n%s", prompt, terminal->screen);
    }
    terminal->seen = found - terminal->screen + strlen(prompt);
    assert_int_equal(write(terminal->master, keys, strlen(keys)), strlen(keys));
}

int terminal_finish(struct terminal *terminal)
{
    int status = wait_for(terminal->pid);
    struct termios modes;
    assert_int_equal(tcgetattr(terminal->slave, &modes), 0);
    assert_int_equal(modes.c_lflag & (ECHO | ICANON), ECHO | ICANON);
    /* Half a line shows only outside canonical mode. */
    modes.c_lflag &= ~ICANON;
    assert_int_equal(tcsetattr(terminal->slave, TCSANOW, &modes), 0);
    assert_int_equal(poll(&(struct pollfd){.fd = terminal->slave, .events = POLLIN}, 1, 0), 0);
    close(terminal->slave);
    while (read_screen(terminal))
        continue;
    close(terminal->master);
    return status;
}
