#include "tools/cli/source.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernels/bytes.h"
#include "tools/cli/prompt.h"

int dfs_key_source_set(struct dfs_key_source *source, enum dfs_key_option option, const char *argument,
                       struct dfs_error *error)
{
    if (source->argument)
        return dfs_fail(error, -EINVAL, "give only one of --passfile, --keyfile and --extpass");
    *source = (struct dfs_key_source){option, argument};
    return 0;
}

int dfs_key_source_set_mount_option(struct dfs_key_source *source, const char *option,
                                    struct dfs_error *error)
{
    static const struct option known[] = {DFS_KEY_OPTIONS};
    for (size_t i = 0; i < DFS_COUNT(known); i++) {
        size_t len = strlen(known[i].name);
        if (strncmp(option, known[i].name, len) == 0 && option[len] == '=') {
            int err = dfs_key_source_set(source, known[i].val, option + len + 1, error);
            return err ? err : 1;
        }
    }
    return 0;
}

/* Reads straight into the secret, as stdio would keep a copy. `line_is_enough` spares the wait for a writer
 * that keeps its pipe open. */
static int fill(struct dfs_secret *secret, int fd, bool line_is_enough)
{
    while (secret->len < secret->capacity) {
        ssize_t count =
            TEMP_FAILURE_RETRY(read(fd, secret->bytes + secret->len, secret->capacity - secret->len));
        if (count <= 0)
            return count < 0 ? -errno : 0;
        secret->len += count;
        if (line_is_enough && memchr(secret->bytes, '\n', secret->len))
            break;
    }
    return 0;
}

static int cannot_read(const char *what, const char *path, int err, struct dfs_error *error)
{
    return dfs_fail(error, err == -EKEYREJECTED ? -EIO : err,
                    "cannot read the %s '%s': %s; check its path and permissions", what, path,
                    strerror(-err));
}

static int read_keyfile(struct dfs_secret *key, const char *path, struct dfs_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return cannot_read("key file", path, -errno, error);
    /* No more room than it needs, so that it fits under the limit on locked memory. */
    struct stat st;
    bool sized = fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_size > 0;
    size_t most = sized ? dfs_min(st.st_size, DFS_MAX_KEYFILE_LEN) : DFS_MAX_KEYFILE_LEN;
    int err = dfs_secret_new(key, DFS_SECRET_KEYFILE, most + 1);
    if (!err)
        err = fill(key, fd, false);
    close(fd);
    if (err)
        return cannot_read("key file", path, err, error);
    if (key->len > DFS_MAX_KEYFILE_LEN)
        return dfs_fail(error, -EFBIG, "the key file '%s' is larger than 8 MiB; 32 random bytes are enough",
                        path);
    if (key->len > most)
        return dfs_fail(error, -EAGAIN, "the key file '%s' grew while it was read; try again", path);
    if (!key->len)
        return dfs_fail(error, -EINVAL, "the key file '%s' is empty; 32 random bytes make a good one", path);
    return 0;
}

static bool is_regular(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 && S_ISREG(st.st_mode);
}

static bool has_text(const uint8_t *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        if (!isspace(bytes[i]))
            return true;
    }
    return false;
}

/* `text` is what fill() has read from `fd`. A pipe is not waited for, so only what has arrived counts. */
static bool has_second_line(const struct dfs_secret *text, int fd)
{
    const uint8_t *feed = memchr(text->bytes, '\n', text->len);
    if (!feed)
        return false;
    uint8_t more[256];
    bool found = has_text(feed, text->bytes + text->len - feed), regular = is_regular(fd);
    for (ssize_t count; regular && !found && (count = read(fd, more, sizeof more)) > 0;)
        found = has_text(more, count);
    explicit_bzero(more, sizeof more);
    return found;
}

static int read_passfile(struct dfs_secret *text, bool *second_line, const char *path,
                         struct dfs_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return cannot_read("password file", path, -errno, error);
    int err = fill(text, fd, true);
    if (!err && second_line)
        *second_line = has_second_line(text, fd);
    close(fd);
    return err ? cannot_read("password file", path, err, error) : 0;
}

/* No message repeats the command, which may hold the password. */
static int read_command(struct dfs_secret *text, const char *command, struct dfs_error *error)
{
    FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c): the user asked for this shell command. */
    if (!output)
        return dfs_fail(error, -ECHILD, "cannot run the --extpass command: %s", strerror(errno));
    int err = fill(text, fileno(output), false);
    int status = pclose(output);
    if (err || status < 0)
        return dfs_fail(error, -EIO, "cannot read the output of the --extpass command: %s",
                        strerror(err ? -err : errno));
    /* One that had more to say than we listened to has died of that. */
    if (status == 0 || text->len == text->capacity)
        return 0;
    return dfs_fail(error, -ECHILD, "the --extpass command %s %d; run it by itself to see why",
                    WIFEXITED(status) ? "exited with status" : "was killed by signal",
                    WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

/* A pipe may come from a password manager, which prints notes after the password. */
static int read_input(struct dfs_secret *text, bool *second_line, struct dfs_error *error)
{
    int err = fill(text, STDIN_FILENO, true);
    if (!err && second_line)
        *second_line = is_regular(STDIN_FILENO) && has_second_line(text, STDIN_FILENO);
    if (!err && text->len)
        return 0;
    return dfs_fail(error, -ENODATA,
                    "no password was given: there is no terminal to ask at, and standard input is %s; use "
                    "--passfile, --keyfile or --extpass",
                    err ? "unreadable" : "empty");
}

bool dfs_key_source_is_terminal(const struct dfs_key_source *source)
{
    return !source->argument && isatty(STDIN_FILENO);
}

static int parse_password(struct dfs_secret *password, const struct dfs_secret *text,
                          const struct dfs_key_source *source, struct dfs_error *error)
{
    struct dfs_error why;
    int err = dfs_password_parse(password, text->bytes, text->len, &why);
    if (!err)
        return 0;
    if (source->option == DFS_OPT_PASSFILE)
        return dfs_fail(error, err, "in '%s', %s", source->argument, why.text);
    if (source->option == DFS_OPT_EXTPASS)
        return dfs_fail(error, err, "from the --extpass command, %s", why.text);
    return dfs_fail(error, err, "%s", why.text);
}

/* Unless `second_line` is NULL, it learns whether a password file has text after its first line. */
static int read_secret(struct dfs_secret *secret, bool *second_line, const struct dfs_key_source *source,
                       const char *question, struct dfs_error *error)
{
    *secret = (struct dfs_secret){0};
    if (source->option == DFS_OPT_KEYFILE) {
        int err = read_keyfile(secret, source->argument, error);
        if (err)
            dfs_secret_free(secret);
        return err;
    }
    struct dfs_secret text;
    int err = dfs_secret_new(&text, DFS_SECRET_PASSWORD, DFS_MAX_PASSWORD_SOURCE_LEN);
    if (err)
        return dfs_fail(error, err, "out of memory");
    if (source->option == DFS_OPT_PASSFILE)
        err = read_passfile(&text, second_line, source->argument, error);
    else if (source->option == DFS_OPT_EXTPASS)
        err = read_command(&text, source->argument, error);
    else
        err = dfs_key_source_is_terminal(source) ? dfs_prompt(&text, question, error)
                                                 : read_input(&text, second_line, error);
    if (!err)
        err = parse_password(secret, &text, source, error);
    dfs_secret_free(&text);
    return err;
}

int dfs_key_source_read(struct dfs_secret *secret, const struct dfs_key_source *source,
                        struct dfs_error *error)
{
    int err = read_secret(secret, NULL, source, "Password: ", error);
    if (err != -EINVAL || !dfs_key_source_is_terminal(source))
        return err;
    return dfs_fail(error, -EKEYREJECTED,
                    "wrong password: it is empty, or has something other than text in it, as from an arrow "
                    "key; try again");
}

int dfs_key_source_read_new(struct dfs_secret *secret, const struct dfs_key_source *source,
                            struct dfs_error *error)
{
    bool second_line = false;
    int err = read_secret(secret, &second_line, source, "New password: ", error);
    if (!err && second_line) {
        dfs_secret_free(secret);
        return dfs_fail(
            error, -EINVAL,
            "the password file '%s' has a second line of text, but only its first line would be the "
            "password; leave nothing but the password in it, or use it as a key file",
            source->argument ? source->argument : "/dev/stdin");
    }
    if (err || !dfs_key_source_is_terminal(source))
        return err;
    struct dfs_secret again;
    err = read_secret(&again, NULL, source, "Repeat it: ", error);
    if (!err && (again.len != secret->len || !dfs_secrets_equal(again.bytes, secret->bytes, again.len)))
        err = dfs_fail(error, -EINVAL, "the two passwords differ, so nothing was changed; try again");
    dfs_secret_free(&again);
    if (err)
        dfs_secret_free(secret);
    return err;
}
