#include "tools/cli/suggest.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/text.h"
#include "tools/cli/exit.h"
#include "tools/cli/recognise.h"

/* getopt_long() takes any abbreviation that fits only one option. */
static bool is_extpass(const char *word, size_t len)
{
    return len >= strlen("--ex") && strncmp(word, "--extpass", len) == 0;
}

/* In a list of mount options, the command ends at a comma that no backslash protects. */
static void print_mount_options(FILE *out, const char *word)
{
    for (const char *found; (found = strstr(word, "extpass="));) {
        char *before = strndup(word, found - word);
        if (before && *before)
            dfs_text_print_quoted(out, before);
        free(before);
        fputs("extpass=COMMAND", out);
        for (word = found; *word && *word != ','; word++)
            word += *word == '\\' && word[1];
        if (!*word)
            return;
    }
    dfs_text_print_quoted(out, word);
}

static void print_words(FILE *out, char *const words[])
{
    for (size_t i = 0; words[i]; i++) {
        fputc(' ', out);
        size_t name_len = strcspn(words[i], "=");
        if (is_extpass(words[i], name_len)) {
            fputs("--extpass COMMAND", out);
            i += !words[i][name_len] && words[i + 1];
        } else {
            print_mount_options(out, words[i]);
        }
    }
}

void dfs_suggest_append(struct dfs_error *error, const char *lead, char *const words[])
{
    char *text = NULL;
    size_t len, used = strlen(error->text);
    FILE *out = open_memstream(&text, &len);
    if (!out)
        return;
    fputs(lead, out);
    print_words(out, words);
    /* A command that was cut short could do something else. */
    if (fclose(out) == 0 && used + len < sizeof error->text)
        memcpy(error->text + used, text, len + 1);
    free(text);
}

void dfs_suggest(struct dfs_error *error, char *const words[], const char *problem, ...)
{
    va_list args;
    va_start(args, problem);
    vsnprintf(error->text, sizeof error->text, problem, args);
    va_end(args);
    dfs_suggest_append(error, "; did you mean:", words);
}

void dfs_words_move(char **argv, int from, int to)
{
    char *word = argv[from];
    memmove(argv + to + 1, argv + to, (from - to) * sizeof *argv);
    argv[to] = word;
}

bool dfs_suggest_command_first(struct dfs_error *error, char **argv, bool (*is_command)(const char *word))
{
    int found = optind;
    while (argv[found] && !is_command(argv[found]))
        found++;
    if (found == optind || !argv[found])
        return false;
    dfs_words_move(argv, found, optind);
    dfs_suggest(error, argv, "the command '%s' comes first", argv[optind]);
    return true;
}

bool dfs_suggest_volume_at(struct dfs_error *error, char **argv, int index)
{
    const char *wrong = argv[index];
    if (!dfs_is_no_volume(wrong))
        return false;
    for (int i = index + 1; argv[i]; i++) {
        if (dfs_names_volume(argv[i])) {
            dfs_words_move(argv, i, index);
            dfs_suggest(error, argv, "'%s' is not a volume or a mount point, but '%s' is", wrong,
                        argv[index]);
            return true;
        }
    }
    return false;
}

bool dfs_suggest_volume_last(struct dfs_error *error, char **argv, const char *value)
{
    const char *wrong = argv[optind];
    if (!dfs_is_no_volume(wrong) || !dfs_names_volume(value))
        return false;
    for (int i = 1; i < optind; i++) {
        /* The value is a word of its own, or the end of "--option=VALUE". */
        char *given = argv[i], *equals = strchr(given, '='), word[PATH_MAX + NAME_MAX];
        if (given != value && !(equals && equals + 1 == value))
            continue;
        snprintf(word, sizeof word, "%.*s%s", (int)(value - given), given, wrong);
        argv[i] = word;
        argv[optind] = (char *)value;
        dfs_suggest(error, argv, "'%s' is not a volume, but '%s' is", wrong, value);
        argv[i] = given;
        return true;
    }
    return false;
}

int dfs_suggest_usage(const struct dfs_error *error)
{
    dfs_log(LOG_ERR, "%s", error->text);
    return DFS_EXIT_USAGE;
}

void dfs_suggest_print_path(const char *path)
{
    if (path[0] == '-')
        printf("./");
    dfs_text_print_quoted(stdout, path);
}

void dfs_suggest_print_command(const char *command, const struct dfs_key_source *key, const char *path,
                               const char *rest)
{
    printf("    %s ", command);
    if (key->option == DFS_OPT_EXTPASS) {
        printf("--extpass COMMAND ");
    } else if (key->argument) {
        printf("%s ", key->option == DFS_OPT_KEYFILE ? "--keyfile" : "--passfile");
        dfs_text_print_quoted(stdout, key->argument);
        putchar(' ');
    }
    dfs_suggest_print_path(path);
    printf("%s\n", rest);
}
