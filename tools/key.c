/* dynafs-key: lists, adds, changes and removes the keys of a volume. */
#include <errno.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include "kernels/bytes.h"
#include "tools/cli/cli.h"
#include "tools/cli/kdf.h"
#include "tools/cli/listing.h"
#include "tools/cli/unlock.h"

static const char help[] =
    "Usage: dynafs-key list [--json] VOLUME\n"
    "       dynafs-key add [KEY] [NEW] VOLUME\n"
    "       dynafs-key change [KEY] [NEW] [--slot N] VOLUME\n"
    "       dynafs-key remove [KEY] [--slot N] VOLUME\n"
    "       dynafs-key recovery [KEY] VOLUME\n"
    "Manage the keys of a dynafs volume. All but list need it unmounted.\n\n"
    "  list                 show the cipher, the format and the key slots; needs no key\n"
    "  add                  add a password or a key file\n"
    "  change               replace KEY; given the recovery key, replace a forgotten password\n"
    "  remove               remove KEY, unless it is the last\n"
    "  recovery             print a new recovery key, which replaces any earlier one\n\n" DFS_KEY_HELP
    "\nNEW describes the new key; without a file, the terminal or standard input gives it:\n"
    "  --new-passfile FILE  the new password is the first line of FILE\n"
    "  --new-keyfile FILE   the new key is all the bytes of FILE\n"
    "  --kdf-memory MIB     memory for its Argon2id hash (default: as for the present key)\n"
    "  --kdf-time MS        time to tune that hash to (default 1000)\n\n"
    "  --slot N             act on slot N, as list shows it, instead of the slot of KEY\n"
    "  --json               list as JSON\n"
    "  -h, --help           show this help\n"
    "  -V, --version        show the version\n\n"
    "Exit status: 0 success, 1 failure, 2 wrong usage, 12 wrong key.\n";

enum { TAKES_NEW = 1, TAKES_SLOT = 2, TAKES_JSON = 4 };

struct request {
    const struct command *command;
    const char *path;
    struct dfs_key_source key, new_key;
    struct dfs_kdf_request kdf;
    struct dfs_bucket_settings bucket;
    int slot; /* -1 unless given. */
    bool json;
};

struct command {
    const char *name;
    unsigned takes;
    enum dfs_folder_access access;
    int (*run)(struct dfs_unlocked *volume, const struct request *request, struct dfs_error *error);
};

static const struct dfs_header *header_of(const struct dfs_unlocked *volume)
{
    return dfs_headers_best(&volume->headers);
}

static int run_list(struct dfs_unlocked *volume, const struct request *request, struct dfs_error *error)
{
    if (!request->json)
        dfs_listing_print(stdout, &volume->headers);
    else if (dfs_listing_print_json(stdout, &volume->headers))
        return dfs_fail(error, -ENOMEM, "out of memory");
    return 0;
}

static int store_slot(struct dfs_unlocked *volume, int index, const struct dfs_slot *slot,
                      struct dfs_error *error)
{
    struct dfs_header next = *header_of(volume);
    next.slots[index] = *slot;
    struct dfs_error why;
    int err = dfs_headers_replace(&volume->headers, volume->storage, &next, &volume->identity.master, &why);
    if (!err && !(err = dfs_cli_publish(volume, &why)))
        return 0;
    return dfs_fail(error, err, "%s; the change may or may not hold, so keep both the old key and the new",
                    why.text);
}

static void warn_of_old_headers(void)
{
    dfs_log(LOG_WARNING, "the old key still opens any backup of the header, and through it this volume; if "
                         "that key leaked, copy the files to a new volume");
}

static int find_free_slot(int *index, const struct dfs_header *header, struct dfs_error *error)
{
    *index = dfs_header_find_slot(header, DFS_SECRET_NONE);
    return *index < 0 ? dfs_fail(error, -ENOSPC, "all %d key slots are in use; remove one first", DFS_SLOTS)
                      : 0;
}

static int check_in_use(const struct dfs_header *header, int index, struct dfs_error *error)
{
    if (index >= 0 && header->slots[index].kind == DFS_SECRET_NONE)
        return dfs_fail(error, -ENOENT, "slot %d is empty; 'dynafs-key list' shows those in use", index);
    return 0;
}

/* A key in two slots would go on working after it was changed or removed. */
static int check_unique(const struct dfs_header *header, int target, const struct dfs_secret *secret,
                        struct dfs_error *error)
{
    for (int i = 0; i < DFS_SLOTS; i++) {
        struct dfs_master_key master;
        bool opens = i != target && dfs_slot_open(&master, &header->slots[i], header->id, secret, NULL) == 0;
        OPENSSL_cleanse(&master, sizeof master);
        if (opens)
            return dfs_fail(error, -EEXIST, "the new key already opens slot %d; choose another", i);
    }
    return 0;
}

/* Whoever chose less memory than the default may have a machine that has no more. */
static uint32_t present_memory_mib(const struct dfs_unlocked *volume)
{
    for (int i = 0; i < DFS_SLOTS; i++) {
        const struct dfs_slot *slot = &header_of(volume)->slots[(volume->headers.slot + i) % DFS_SLOTS];
        if (slot->kind == DFS_SECRET_PASSWORD || slot->kind == DFS_SECRET_KEYFILE)
            return slot->cost.memory_mib;
    }
    return DFS_KDF_DEFAULT_MIB;
}

static int put_new_key(struct dfs_unlocked *volume, int index, const struct request *request,
                       struct dfs_error *error)
{
    struct dfs_kdf_request kdf = request->kdf;
    if (!kdf.memory_mib)
        kdf.memory_mib = present_memory_mib(volume);
    bool replaces = header_of(volume)->slots[index].kind != DFS_SECRET_NONE;
    struct dfs_secret secret;
    struct dfs_slot slot;
    int err = dfs_key_source_read_new(&secret, &request->new_key, error);
    if (!err)
        err = check_unique(header_of(volume), index, &secret, error);
    if (!err)
        err = dfs_cli_make_slot(&slot, &volume->identity, &secret, &kdf, error);
    dfs_secret_free(&secret);
    if (!err)
        err = store_slot(volume, index, &slot, error);
    if (err)
        return err;
    printf("Slot %d now holds the new %s.\n", index, dfs_secret_kind_name(slot.kind));
    if (replaces)
        warn_of_old_headers();
    return 0;
}

static int run_add(struct dfs_unlocked *volume, const struct request *request, struct dfs_error *error)
{
    int index;
    int err = find_free_slot(&index, header_of(volume), error);
    return err ? err : put_new_key(volume, index, request, error);
}

/* Someone who gives the recovery key has lost another key, and wants to keep this one. */
static int find_slot_to_change(int *index, const struct dfs_unlocked *volume, const struct request *request,
                               struct dfs_error *error)
{
    const struct dfs_header *header = header_of(volume);
    *index = request->slot >= 0 ? request->slot : volume->headers.slot;
    if (request->slot >= 0 || header->slots[*index].kind != DFS_SECRET_RECOVERY)
        return check_in_use(header, *index, error);
    enum dfs_secret_kind kind =
        request->new_key.option == DFS_OPT_KEYFILE ? DFS_SECRET_KEYFILE : DFS_SECRET_PASSWORD;
    if (dfs_header_count_slots(header, kind) > 1)
        return dfs_fail(error, -EINVAL, "more than one slot holds a %s; say which to replace with --slot",
                        dfs_secret_kind_name(kind));
    *index = dfs_header_find_slot(header, kind);
    return *index < 0 ? find_free_slot(index, header, error) : 0;
}

static int run_change(struct dfs_unlocked *volume, const struct request *request, struct dfs_error *error)
{
    int index;
    int err = find_slot_to_change(&index, volume, request, error);
    return err ? err : put_new_key(volume, index, request, error);
}

static int run_remove(struct dfs_unlocked *volume, const struct request *request, struct dfs_error *error)
{
    int err = check_in_use(header_of(volume), request->slot, error);
    if (err)
        return err;
    if (dfs_header_count_slots(header_of(volume), DFS_SECRET_NONE) == DFS_SLOTS - 1)
        return dfs_fail(error, -EPERM,
                        "this is the last key, and nothing would open the volume without it; "
                        "add another first");
    int index = request->slot >= 0 ? request->slot : volume->headers.slot;
    enum dfs_secret_kind kind = header_of(volume)->slots[index].kind;
    err = store_slot(volume, index, &(struct dfs_slot){0}, error);
    if (err)
        return err;
    printf("Removed the %s in slot %d.\n", dfs_secret_kind_name(kind), index);
    warn_of_old_headers();
    return 0;
}

static int run_recovery(struct dfs_unlocked *volume, const struct request *request, struct dfs_error *error)
{
    (void)request;
    int index = dfs_header_find_slot(header_of(volume), DFS_SECRET_RECOVERY);
    bool replaces = index >= 0;
    char text[DFS_RECOVERY_TEXT_LEN];
    struct dfs_slot slot;
    int err = replaces ? 0 : find_free_slot(&index, header_of(volume), error);
    if (!err)
        err = dfs_cli_make_recovery_slot(&slot, text, &volume->identity, error);
    /* Shown before it is stored: the key that it replaces may be the only one. */
    if (!err && dprintf(STDOUT_FILENO, "%s\n", text) != DFS_RECOVERY_TEXT_LEN)
        err = dfs_fail(error, -EIO, "cannot print the recovery key, so nothing was changed: %s",
                       strerror(errno));
    OPENSSL_cleanse(text, sizeof text);
    if (!err)
        err = store_slot(volume, index, &slot, error);
    if (err)
        return err;
    dfs_log(LOG_NOTICE, "slot %d now holds this recovery key; keep it safe, as it cannot be shown again",
            index);
    if (replaces)
        warn_of_old_headers();
    return 0;
}

static const struct command commands[] = {
    {"list", TAKES_JSON, DFS_FOLDER_PEEK, run_list},
    {"add", TAKES_NEW, DFS_FOLDER_WRITE, run_add},
    {"change", TAKES_NEW | TAKES_SLOT, DFS_FOLDER_WRITE, run_change},
    {"remove", TAKES_SLOT, DFS_FOLDER_WRITE, run_remove},
    {"recovery", 0, DFS_FOLDER_WRITE, run_recovery},
};

enum { OPT_NEW_PASSFILE = 256, OPT_NEW_KEYFILE, OPT_SLOT, OPT_JSON };

static const struct option options[] = {
    DFS_KEY_OPTIONS,
    DFS_KDF_OPTIONS,
    DFS_BUCKET_OPTIONS,
    {"new-passfile", required_argument, NULL, OPT_NEW_PASSFILE},
    {"new-keyfile", required_argument, NULL, OPT_NEW_KEYFILE},
    {"slot", required_argument, NULL, OPT_SLOT},
    {"json", no_argument, NULL, OPT_JSON},
    DFS_LAST_OPTIONS,
};

static int take_option(void *context, int option, const char *argument, struct dfs_error *error)
{
    struct request *request = context;
    uint64_t slot;
    switch (option) {
    case OPT_NEW_PASSFILE:
    case OPT_NEW_KEYFILE:
        if (dfs_key_source_set(&request->new_key,
                               option == OPT_NEW_KEYFILE ? DFS_OPT_KEYFILE : DFS_OPT_PASSFILE, argument,
                               NULL))
            return dfs_fail(error, -EINVAL, "give only one of --new-passfile and --new-keyfile");
        return 0;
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

static int take_operands(struct request *request, int count, char **words, struct dfs_error *error)
{
    static const char names[] = "list, add, change, remove or recovery";
    if (count == 0)
        return dfs_fail(error, -EINVAL, "give a command (%s) and a volume", names);
    for (size_t i = 0; i < DFS_COUNT(commands); i++) {
        if (strcmp(words[0], commands[i].name) == 0)
            request->command = &commands[i];
    }
    if (!request->command)
        return dfs_fail(error, -EINVAL, "unknown command '%s': use %s", words[0], names);
    if (count != 2)
        return dfs_fail(error, -EINVAL, "%s takes exactly one volume", words[0]);
    request->path = words[1];

    unsigned takes = request->command->takes;
    if (!(takes & TAKES_NEW) &&
        (request->new_key.argument || request->kdf.memory_mib || request->kdf.time_ms))
        return dfs_fail(error, -EINVAL, "only add and change take the --new-* and --kdf-* options");
    if (!(takes & TAKES_SLOT) && request->slot >= 0)
        return dfs_fail(error, -EINVAL, "only change and remove take --slot");
    if (!(takes & TAKES_JSON) && request->json)
        return dfs_fail(error, -EINVAL, "only list takes --json");
    /* A password manager prints notes after the password, and one must not become the new password. */
    if ((takes & TAKES_NEW) && !request->key.argument && !request->new_key.argument && !isatty(STDIN_FILENO))
        return dfs_fail(error, -EINVAL,
                        "standard input cannot give both keys; use --passfile or --new-passfile");
    return 0;
}

int main(int argc, char **argv)
{
    dfs_cli_harden();
    struct request request = {.slot = -1};
    struct dfs_error error;
    int status;
    if (!dfs_cli_take_options(&status, &(struct dfs_cli_syntax){help, options, take_option}, &request, argc,
                              argv))
        return dfs_cli_finish(status);
    if (take_operands(&request, argc - optind, argv + optind, &error))
        return dfs_cli_usage("%s", error.text);

    setvbuf(stdout, NULL, _IOLBF, 0);
    struct dfs_unlocked volume;
    enum dfs_folder_access access = request.command->access;
    struct dfs_opening opening = {request.path, access, &request.bucket, DFS_TO_MANAGE};
    int err = access == DFS_FOLDER_PEEK ? dfs_cli_open(&volume, &opening, &error)
                                        : dfs_cli_unlock(&volume, &opening, &request.key, &error);
    if (!err)
        err = request.command->run(&volume, &request, &error);
    err = dfs_cli_close(&volume, err, &error);
    return dfs_cli_finish(err ? dfs_cli_fail(request.path, err, &error) : DFS_EXIT_OK);
}
