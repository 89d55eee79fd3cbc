#include "tools/mount/advice.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/address.h"
#include "kernels/bytes.h"
#include "tools/cli/recognise.h"
#include "tools/cli/suggest.h"

/* What a word that is taken for a subcommand stands for: an option, another program, or nothing. */
static const struct meaning {
    const char *word, *option, *program;
} meanings[] = {
    {"status", "--status", NULL},   {"unmount", "--unmount", NULL},  {"umount", "--unmount", NULL},
    {"compact", "--compact", NULL}, {"help", "--help", NULL},        {"version", "--version", NULL},
    {"mkfs", NULL, "dynafs-mkfs"},  {"init", NULL, "dynafs-mkfs"},   {"fsck", NULL, "dynafs-fsck"},
    {"check", NULL, "dynafs-fsck"}, {"copy", NULL, "dynafs-copy"},   {"snapshot", NULL, "dynafs-snapshot"},
    {"key", NULL, "dynafs-key"},    {"bench", NULL, "dynafs-bench"}, {"mount", NULL, NULL},
};

static const struct meaning *meaning_of(const char *word)
{
    for (size_t i = 0; word && i < DFS_COUNT(meanings); i++) {
        if (strcmp(word, meanings[i].word) == 0)
            return &meanings[i];
    }
    return NULL;
}

static int advise_on_word(char **argv, int index)
{
    const struct meaning *meaning = meaning_of(argv[index]);
    if (!meaning || !dfs_is_no_volume(argv[index]))
        return 0;
    /* The other programs lie beside this one, wherever that is. */
    char program[PATH_MAX], *given = argv[0];
    const char *slash = strrchr(given, '/');
    snprintf(program, sizeof program, "%.*s%s", slash ? (int)(slash + 1 - given) : 0, given,
             meaning->program ? meaning->program : "dynafs");
    dfs_words_move(argv, index, 1);
    argv[1] = meaning->option ? (char *)meaning->option : program;
    struct dfs_error error;
    dfs_suggest(&error, meaning->option ? argv : argv + 1,
                "'%s' is not a volume, and dynafs has no subcommands", meaning->word);
    argv[1] = (char *)meaning->word;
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
