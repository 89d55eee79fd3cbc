#include "tools/mount/advice.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/address.h"
#include "kernels/bytes.h"
#include "tools/cli/recognise.h"
#include "tools/cli/suggest.h"

/* What a word that is taken for a subcommand stands for: a program, and its first arguments. */
static const struct meaning {
    const char *word, *program;
    char *arguments[2];
} meanings[] = {
    {"mount", "dynafs", {NULL}},
    {"status", "dynafs", {"--status"}},
    {"unmount", "dynafs", {"--unmount"}},
    {"umount", "dynafs", {"--unmount"}},
    {"lock", "dynafs", {"--unmount", "--force"}},
    {"unlock", "dynafs", {NULL}},
    {"compact", "dynafs", {"--compact"}},
    {"help", "dynafs", {"--help"}},
    {"version", "dynafs", {"--version"}},
    {"mkfs", "dynafs-mkfs", {NULL}},
    {"init", "dynafs-mkfs", {NULL}},
    {"fsck", "dynafs-fsck", {NULL}},
    {"check", "dynafs-fsck", {NULL}},
    {"copy", "dynafs-copy", {NULL}},
    {"snapshot", "dynafs-snapshot", {NULL}},
    {"key", "dynafs-key", {NULL}},
    {"passwd", "dynafs-key", {"change"}},
    {"rotate", "dynafs-key", {"rotate"}},
    {"bench", "dynafs-bench", {NULL}},
};

static const struct meaning *meaning_of(const char *word)
{
    for (size_t i = 0; word && i < DFS_COUNT(meanings); i++) {
        if (strcmp(word, meanings[i].word) == 0)
            return &meanings[i];
    }
    return NULL;
}

/* A longer command would not fit in the message, and so is left out of it. */
enum { MAX_WORDS = sizeof(struct dfs_error) / 2 };

static int advise_on_word(char **argv, int index)
{
    const struct meaning *meaning = meaning_of(argv[index]);
    if (!meaning || !dfs_is_no_volume(argv[index]))
        return 0;
    /* The other programs lie beside this one, wherever that is. */
    char program[PATH_MAX], *words[MAX_WORDS + 1] = {program};
    const char *slash = strrchr(argv[0], '/');
    snprintf(program, sizeof program, "%.*s%s", slash ? (int)(slash + 1 - argv[0]) : 0, argv[0],
             meaning->program);
    size_t count = 1;
    for (size_t i = 0; i < DFS_COUNT(meaning->arguments) && meaning->arguments[i]; i++)
        words[count++] = meaning->arguments[i];
    for (int i = 1; argv[i] && count < MAX_WORDS; i++) {
        if (i != index)
            words[count++] = argv[i];
    }
    struct dfs_error error;
    dfs_suggest(&error, words, "'%s' is not a volume, and dynafs has no subcommands", meaning->word);
    return dfs_suggest_usage(&error);
}

/* A folder of such a name is more likely to be meant as a folder, so it is judged with the other operand. */
int dfs_advise_on_first_word(char **argv)
{
    struct stat st;
    return !meaning_of(argv[1]) || (stat(argv[1], &st) == 0 && S_ISDIR(st.st_mode)) ? 0
                                                                                    : advise_on_word(argv, 1);
}

static bool is_volume(const char *path)
{
    return dfs_address_is_url(path) || dfs_is_volume_folder(path);
}

int dfs_advise_on_operands(int argc, char **argv)
{
    char **operands = argv + optind;
    bool swapped = argc - optind == 2 && is_volume(operands[1]) && !is_volume(operands[0]) &&
                   (dfs_is_no_volume(operands[0]) || dfs_is_mount_point(operands[0]));
    if (!swapped)
        return advise_on_word(argv, optind);
    struct dfs_error error;
    dfs_words_move(argv, optind + 1, optind);
    dfs_suggest(&error, argv, "'%s' is not a volume, but '%s' is, and the volume comes first", operands[1],
                operands[0]);
    return dfs_suggest_usage(&error);
}
