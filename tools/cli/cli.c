#include "tools/cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fs/base/identity.h"
#include "fs/base/text.h"

void dfs_cli_harden(void)
{
    /* The limit alone does not stop a dump that is piped to a handler such as systemd-coredump. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        /* Read-only, so that writing to a closed output still fails. */
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
    }
}

/* A secret may have a slash in it, and a path an '@'. No bucket's name has a colon. */
void dfs_cli_hide_credentials(char **argv)
{
    for (; *argv; argv++) {
        if (strncasecmp(*argv, "s3://", strlen("s3://")) != 0)
            continue;
        char *name = *argv + strlen("s3://");
        const char *at = strrchr(name, '@');
        if (at && strcspn(name, ":@") < strcspn(name, "/"))
            memset(name, '*', at - name);
    }
}

void dfs_cli_print_version(void)
{
    printf("%s %s (format %d)\n", program_invocation_short_name, DYNAFS_VERSION, DFS_FORMAT_VERSION);
}

int dfs_cli_fail(const char *object, int err, const struct dfs_error *error)
{
    dfs_log(LOG_ERR, "%s%s%s", object ? object : "", object ? ": " : "", error->text);
    return err == -EKEYREJECTED ? DFS_EXIT_WRONG_KEY : DFS_EXIT_FAILURE;
}

int dfs_cli_usage(const char *format, ...)
{
    struct dfs_error error;
    va_list args;
    va_start(args, format);
    vsnprintf(error.text, sizeof error.text, format, args);
    va_end(args);
    dfs_log(LOG_ERR, "%s; see '%s --help'", error.text, program_invocation_short_name);
    return DFS_EXIT_USAGE;
}

int dfs_cli_bad_option(int option, char *const argv[])
{
    const char *word = argv[optind - 1];
    if (option == ':')
        return dfs_cli_usage("option '%s' needs a value", word);
    if (optopt > 0 && optopt < 256) {
        /* getopt stays on a word such as gocryptfs's -passfile until it has seen all its letters. */
        const char *next = argv[optind];
        bool spelt_out = next && next[0] == '-' && next[1] == optopt && next[2];
        return dfs_cli_usage("unknown option '-%c'%s", optopt,
                             spelt_out ? " (long options take two dashes)" : "");
    }
    /* The value stays unsaid: it may be a password. */
    int name_len = strcspn(word, "=");
    if (optopt >= 256)
        return dfs_cli_usage("option '%.*s' takes no value", name_len, word);
    return dfs_cli_usage("unknown option '%.*s'", name_len, word);
}

bool dfs_cli_take_options(int *status, const struct dfs_cli_syntax *syntax, void *request, int argc,
                          char **argv)
{
    const char *letters = ":hV";
    for (const struct option *row = syntax->options; row->name; row++)
        letters = row->val == 'o' ? ":hVo:" : letters;
    for (int option; (option = getopt_long(argc, argv, letters, syntax->options, NULL)) != -1;) {
        struct dfs_error error;
        *status = DFS_EXIT_OK;
        if (option == 'h')
            fputs(syntax->help, stdout);
        else if (option == 'V')
            dfs_cli_print_version();
        else if (option == '?' || option == ':')
            *status = dfs_cli_bad_option(option, argv);
        else if (syntax->take(request, option, optarg, &error))
            *status = dfs_cli_usage("%s", error.text);
        else
            continue;
        return false;
    }
    return true;
}

const char *dfs_option_value(const char *option, const char *prefix)
{
    return strncmp(option, prefix, strlen(prefix)) == 0 ? option + strlen(prefix) : NULL;
}

void dfs_cli_discard_log(int priority, const char *line)
{
    (void)priority, (void)line;
}

const char *dfs_cli_scratch_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

int dfs_cli_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    dfs_log(LOG_ERR, "cannot write to standard output: %s", strerror(errno));
    return status ? status : DFS_EXIT_FAILURE;
}
