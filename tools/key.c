/* dynafs-key: lists, adds, changes and removes the keys of a volume. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "fs/header/header.h"
#include "kernels/bytes.h"
#include "tools/cli/cli.h"
#include "tools/cli/suggest.h"
#include "tools/key/new_key.h"
#include "tools/key/rotate.h"
#include "tools/key/slots.h"

static const char help[] =
    "Usage: dynafs-key list [--json] VOLUME\n"
    "       dynafs-key add [KEY] [NEW] VOLUME\n"
    "       dynafs-key change [KEY] [NEW] [--slot N] VOLUME\n"
    "       dynafs-key remove [KEY] [--slot N] VOLUME\n"
    "       dynafs-key recovery [KEY] VOLUME\n"
    "       dynafs-key rotate [KEY] [NEW] [OPTION]... VOLUME NEW_VOLUME\n"
    "Manage the keys of a dynafs volume. Except for rotate, the volume may be mounted, and\n"
    "VOLUME may be its mount point.\n\n"
    "  list                 show the cipher, the format and the key slots; needs no key\n"
    "  add                  add a password or a key file\n"
    "  change               replace KEY, or with the recovery key, a forgotten password\n"
    "  remove               remove KEY, unless it is the last\n"
    "  recovery             print a new recovery key, which replaces any earlier one\n"
    "  rotate               after a leak, copy all files and snapshots under a new master "
    "key\n\n" DFS_KEY_HELP "\n"
    "NEW is the new key. Without a file, it is read from the terminal or standard input:\n"
    "  --new-passfile FILE  the new password is in FILE, which has only that line\n"
    "  --new-keyfile FILE   the new key is all the bytes of FILE\n"
    "  --kdf-memory MIB     memory for its Argon2id hash (default: as for the current key)\n"
    "  --kdf-time MS        how long that hash should take (default 1000)\n\n" DFS_ROTATE_HELP "\n"
    "  --slot N             act on slot N, as list shows it, instead of the slot of KEY\n"
    "  --json               print the result of list or rotate as JSON\n" DFS_BUCKET_HELP
    "  -h, --help           show this help\n"
    "  -V, --version        show the version\n\n"
    "Exit status: 0 success, 1 failure, 2 wrong usage, 12 wrong key.\n";

enum { TAKES_NEW = 1, TAKES_SLOT = 2, TAKES_JSON = 4 };

struct command {
    const char *name;
    unsigned takes;
    int (*run)(const struct dfs_key_request *request, struct dfs_error *error);
};

static const struct command commands[] = {
    {"list", TAKES_JSON, dfs_keys_list},
    {"add", TAKES_NEW, dfs_keys_add},
    {"change", TAKES_NEW | TAKES_SLOT, dfs_keys_change},
    {"remove", TAKES_SLOT, dfs_keys_remove},
    {"recovery", 0, dfs_keys_recovery},
};

enum { OPT_SLOT = 256, OPT_JSON };

static const struct option options[] = {
    DFS_KEY_OPTIONS,
    DFS_KDF_OPTIONS,
    DFS_BUCKET_OPTIONS,
    DFS_NEW_KEY_OPTIONS,
    {"slot", required_argument, NULL, OPT_SLOT},
    {"json", no_argument, NULL, OPT_JSON},
    DFS_LAST_OPTIONS,
};

static int take_option(void *context, int option, const char *argument, struct dfs_error *error)
{
    struct dfs_key_request *request = context;
    uint64_t slot;
    switch (option) {
    case DFS_OPT_NEW_PASSFILE:
    case DFS_OPT_NEW_KEYFILE:
        return dfs_new_key_set(&request->new_key, option, argument, error);
    case OPT_SLOT:
        if (dfs_parse_number(&slot, argument, 0, DFS_SLOTS - 1))
            return dfs_fail(error, -EINVAL, "--slot takes a number from 0 to %d, not '%s'", DFS_SLOTS - 1,
                            argument);
        request->slot = slot;
        return 0;
    case 'o':
        return dfs_bucket_settings_parse(&request->bucket, argument, error);
    case OPT_JSON:
        request->json = true;
        return 0;
    case DFS_OPT_KDF_MEMORY:
    case DFS_OPT_KDF_TIME:
        return dfs_kdf_request_set(&request->kdf, option, argument, error);
    default:
        return dfs_key_source_set(&request->key, option, argument, error);
    }
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < DFS_COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    }
    return NULL;
}

static bool is_command(const char *word)
{
    return find_command(word) || strcmp(word, "rotate") == 0;
}

static int take_operands(const struct command **command, struct dfs_key_request *request, int count,
                         char **words, struct dfs_error *error)
{
    static const char names[] = "list, add, change, remove, recovery or rotate";
    if (count == 0)
        return dfs_fail(error, -EINVAL, "give a command (%s) and a volume", names);
    *command = find_command(words[0]);
    if (!*command)
        return dfs_fail(error, -EINVAL, "unknown command '%s': use %s", words[0], names);
    if (count != 2)
        return dfs_fail(error, -EINVAL, "%s takes exactly one volume", words[0]);
    request->path = words[1];

    unsigned takes = (*command)->takes;
    if (!(takes & TAKES_NEW) &&
        (request->new_key.argument || request->kdf.memory_mib || request->kdf.time_ms))
        return dfs_fail(error, -EINVAL, "only add and change take the --new-* and --kdf-* options");
    if (!(takes & TAKES_SLOT) && request->slot >= 0)
        return dfs_fail(error, -EINVAL, "only change and remove take --slot");
    if (!(takes & TAKES_JSON) && request->json)
        return dfs_fail(error, -EINVAL, "only list and rotate take --json");
    return takes & TAKES_NEW ? dfs_new_key_check_input(&request->key, &request->new_key, error) : 0;
}

int main(int argc, char **argv)
{
    dfs_cli_harden();
    dfs_cli_hide_credentials(argv);
    if (dfs_rotate_is_asked(argc, argv))
        return dfs_rotate_main(argc, argv, help);
    struct dfs_key_request request = {.slot = -1};
    const struct command *command = NULL;
    struct dfs_error error;
    int status;
    if (!dfs_cli_take_options(&status, &(struct dfs_cli_syntax){help, options, take_option}, &request, argc,
                              argv))
        return dfs_cli_finish(status);
    if (dfs_suggest_command_first(&error, argv, is_command))
        return dfs_suggest_usage(&error);
    if (take_operands(&command, &request, argc - optind, argv + optind, &error))
        return dfs_cli_usage("%s", error.text);

    setvbuf(stdout, NULL, _IOLBF, 0);
    int err = command->run(&request, &error);
    return dfs_cli_finish(err ? dfs_cli_fail(request.path, err, &error) : DFS_EXIT_OK);
}
