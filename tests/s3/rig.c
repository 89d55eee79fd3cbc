#include "tests/s3/rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "fs/remote/s3.h"

enum { NOT_INSTALLED = 77 };

static pid_t spawn_script(int output, const char *command, const char *folder, const char *argument)
{
    char *words[] = {DYNAFS_S3_SERVER, (char *)command, (char *)folder, (char *)argument, NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    assert_int_equal(posix_spawn(&pid, words[0], &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

/* Returns the exit status. */
static int run_script(char *out, size_t capacity, const char *command, const char *folder,
                      const char *argument)
{
    int ends[2], status;
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t pid = spawn_script(ends[1], command, folder, argument);
    close(ends[1]);
    size_t len = 0;
    for (ssize_t count; (count = read(ends[0], out + len, capacity - 1 - len)) > 0;)
        len += count;
    out[len] = '\0';
    close(ends[0]);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void set_variables(const char *lines)
{
    char *copy = strdup(lines), *rest = copy;
    assert_non_null(copy);
    while (rest && *rest) {
        char *value = strsep(&rest, "\n"), *name = strsep(&value, "=");
        assert_int_equal(setenv(name, value, 1), 0);
    }
    free(copy);
}

void s3_clear_environment(void)
{
    for (size_t i = 0; environ[i];) {
        char name[256];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(environ[i], "="), environ[i]);
        const char *last_word = strrchr(name, '_');
        bool unwanted = strncmp(name, "AWS_", 4) == 0 || (last_word && strcasecmp(last_word, "_proxy") == 0);
        if (unwanted && getenv(name))
            unsetenv(name);
        else
            i++;
    }
}

void s3_use_full_access(const struct s3_server *server)
{
    s3_clear_environment();
    set_variables(server->variables);
}

void s3_use_read_only(const struct s3_server *server)
{
    char lines[8192];
    assert_int_equal(run_script(lines, sizeof lines, "read-only", server->folder, NULL), 0);
    s3_use_full_access(server);
    set_variables(lines);
}

void s3_restart(struct s3_server *server)
{
    char pid[16], output[16];
    assert_int_equal(server->pid, 0);
    server->pid = spawn_script(STDERR_FILENO, "serve", server->folder, NULL);
    snprintf(pid, sizeof pid, "%d", server->pid);
    assert_int_equal(run_script(output, sizeof output, "await", server->folder, pid), 0);
}

void s3_need(struct s3_server *server, const char *kind)
{
    if (!server->folder[0]) {
        snprintf(server->folder, sizeof server->folder, "/tmp/dynafs-s3-XXXXXX");
        assert_non_null(mkdtemp(server->folder));
        int status = run_script(server->variables, sizeof server->variables, "prepare", server->folder, kind);
        if (status != 0)
            s3_stop(server);
        if (status == NOT_INSTALLED)
            skip();
        assert_int_equal(status, 0);
    }
    if (server->pid)
        s3_resume(server);
    else
        s3_restart(server);
    s3_use_full_access(server);
}

void s3_pause(const struct s3_server *server)
{
    assert_true(server->pid > 0);
    assert_int_equal(kill(server->pid, SIGSTOP), 0);
    assert_int_equal(waitpid(server->pid, NULL, WUNTRACED), server->pid);
}

void s3_resume(const struct s3_server *server)
{
    assert_true(server->pid > 0);
    assert_int_equal(kill(server->pid, SIGCONT), 0);
}

void s3_kill(struct s3_server *server)
{
    if (server->pid > 0 && kill(server->pid, SIGKILL) == 0) {
        waitpid(server->pid, NULL, 0);
        waitpid(spawn_script(STDERR_FILENO, "tidy", server->folder, NULL), NULL, 0);
    }
    server->pid = 0;
}

static int remove_one(const char *path, const struct stat *attributes, int type, struct FTW *place)
{
    (void)attributes, (void)type, (void)place;
    return remove(path);
}

void s3_stop(struct s3_server *server)
{
    s3_kill(server);
    if (server->folder[0])
        nftw(server->folder, remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    *server = (struct s3_server){0};
}

struct dfs_remote *s3_open(const char *url)
{
    struct dfs_s3_url parsed;
    struct dfs_remote *remote = NULL;
    struct dfs_error error;
    /* Without an endpoint the requests would go to AWS. */
    const char *endpoint = getenv("AWS_ENDPOINT_URL");
    assert_true(endpoint && strstr(endpoint, "://127.0.0.1:"));
    if (dfs_s3_url_parse(&parsed, url, &error) || dfs_s3_open(&remote, &parsed, &error))
        fail_msg("%s", error.text);
    return remote;
}
