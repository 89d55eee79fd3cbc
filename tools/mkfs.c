/* dynafs-mkfs: makes a new volume. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/volume/volume.h"
#include "tools/cli/cli.h"
#include "tools/cli/kdf.h"
#include "tools/cli/new_folder.h"
#include "tools/cli/recognise.h"
#include "tools/cli/suggest.h"
#include "tools/cli/unlock.h"

static const char help[] =
    "Usage: dynafs-mkfs [KEY] [OPTION]... VOLUME\n"
    "Make an encrypted volume in VOLUME: a folder that is empty or absent, or\n"
    "s3://BUCKET/PATH, where the bucket exists and has nothing under PATH.\n\n" DFS_KEY_HELP "\n"
    "  --cipher NAME        cipher for file contents (default meaa); 'help' lists them\n"
    "  --allow-weak-cipher  accept a cipher that keeps contents neither secret nor authentic\n"
    "  --chunk-size SIZE    unit of encryption: a power of two from 4K to 1M (default 4K)\n"
    "  --kdf-memory MIB     memory for the key's Argon2id hash (default 256)\n"
    "  --kdf-time MS        how long that hash should take (default 1000)\n" DFS_BUCKET_HELP
    "  -h, --help           show this help\n"
    "  -V, --version        show the version\n\n"
    "The papers' ciphers are weak by themselves, so meaa runs inside AES-256-GCM, and its\n"
    "safety rests on that envelope alone.\n\n"
    "Exit status: 0 success, 1 failure, 2 wrong usage.\n";

struct request {
    const char *path;
    struct dfs_key_source key;
    struct dfs_kdf_request kdf;
    struct dfs_bucket_settings bucket;
    const struct dfs_cipher *cipher; /* NULL after `--cipher help`. */
    uint32_t chunk_size;
    bool allow_weak;
};

/* All that is secret in a new volume. */
struct keys {
    struct dfs_identity identity;
    char recovery[DFS_RECOVERY_TEXT_LEN]; /* Empty if there is no terminal to show it on. */
};

static void print_ciphers(void)
{
    printf("%-16s %-9s %s\n", "CIPHER", "RUNS ON", "WHAT PROTECTS THE DATA");
    for (size_t i = 0; dfs_cipher_at(i); i++) {
        const struct dfs_cipher *cipher = dfs_cipher_at(i);
        printf("%-16s %-9s %s%s%s\n", cipher->name, cipher->gpu_suite ? "GPU, CPU" : "CPU",
               cipher->protection, cipher->id == DFS_CIPHER_MEAA ? " (default)" : "",
               cipher->weak ? " *" : "");
    }
    printf("\n* Needs --allow-weak-cipher: do not trust it to keep contents secret or authentic.\n");
    printf("\n"
           "The papers' one-round ciphers leak plaintext and accept forgeries. Where one runs inside\n"
           "AES-256-GCM, safety rests on that envelope alone.\n"
           "A CPU can decrypt whatever a GPU encrypted.\n");
}

static int refuse_entry(void *error, const char *name)
{
    if (strcmp(name, DFS_LOST_AND_FOUND) == 0)
        return 0;
    return dfs_fail(error, -ENOTEMPTY,
                    "the folder is not empty (it contains '%s'); choose an empty or new one", name);
}

static int refuse_any(void *error, const char *name)
{
    (void)name;
    return dfs_fail(error, -ENOTEMPTY,
                    "it contains part of a volume; choose a new path, or delete the objects under this one");
}

static int check_empty(const struct dfs_unlocked *volume, struct dfs_error *error)
{
    struct dfs_storage *storage = volume->storage;
    struct dfs_headers headers;
    bool has_header = dfs_headers_read(&headers, storage, NULL) == 0;
    if (volume->bucket && has_header)
        return dfs_fail(error, -ENOTEMPTY,
                        "it is already a volume; mount it with dynafs, or choose a new path");
    if (has_header)
        return dfs_fail(
            error, -ENOTEMPTY,
            "the folder is not empty: it is already a volume; mount it with dynafs, or choose a new folder");
    int err = storage->ops->list(storage, ".", volume->bucket ? refuse_any : refuse_entry, error);
    if (err && err != -ENOTEMPTY)
        dfs_error_set(error, "cannot list the folder: %s; check its permissions", strerror(-err));
    return err;
}

/* Spares the user from typing a password twice for a folder that will not do. */
static int check_place(const struct dfs_opening *opening, struct dfs_error *error)
{
    const char *path = opening->path;
    struct dfs_opening peek = *opening;
    peek.access = DFS_FOLDER_PEEK;
    struct dfs_unlocked volume;
    int err = dfs_cli_open(&volume, &peek, error);
    err = dfs_cli_close(&volume, err ? err : check_empty(&volume, error), error);
    if (err == -ENOENT)
        return dfs_new_folder_check_parent(path, error);
    if (!err && access(path, W_OK))
        err = dfs_fail(error, -EACCES, "cannot write in the folder: %s; choose another", strerror(errno));
    return err;
}

static int make_keys(struct keys *keys, struct dfs_header *header, const struct request *request,
                     struct dfs_error *error)
{
    if (dfs_identity_generate(&keys->identity, request->cipher, request->chunk_size))
        return dfs_fail(error, -EIO, "the random generator failed");
    dfs_header_init(header, &keys->identity);
    struct dfs_secret secret;
    int err = dfs_key_source_read_new(&secret, &request->key, error);
    if (!err)
        err = dfs_cli_make_slot(&header->slots[0], &keys->identity, &secret, &request->kdf, error);
    dfs_secret_free(&secret);
    /* Anywhere else, the recovery key would be likely to end up in a log. */
    if (!err && isatty(STDOUT_FILENO))
        err = dfs_cli_make_recovery_slot(&header->slots[1], keys->recovery, &keys->identity, error);
    return err;
}

/* The header comes last, so that a crash never leaves what passes for a volume and is not one. */
static int fill(struct dfs_unlocked *volume, const struct dfs_header *header, struct dfs_error *error)
{
    struct dfs_storage *storage = volume->storage;
    /* Again, now under the lock or the claim: all that is there afterwards is ours to remove. */
    int err = check_empty(volume, error);
    if (err || (err = dfs_cli_probe(volume, error)))
        return err;
    /* The log speaks to the owner of a mounted volume, and its advice does not fit one that is being
     * undone. */
    dfs_log_set_sink(dfs_cli_discard_log);
    err = dfs_volume_format(storage, &volume->identity, error);
    dfs_log_set_sink(NULL);
    if (!err)
        err = dfs_headers_create(storage, header, &volume->identity.master, error);
    if (err)
        dfs_storage_empty_folder(storage, ".");
    return err;
}

/* Before the first change, a signal leaves nothing behind. Making the volume takes only a moment, so signals
 * are blocked until it is finished or undone. */
static void block_signals(sigset_t *usual)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, usual);
}

static void adopt(struct dfs_unlocked *volume, const struct keys *keys)
{
    mlock(&volume->identity, sizeof volume->identity);
    volume->identity = keys->identity;
}

static int make_in_folder(struct keys *keys, const struct dfs_opening *opening, const struct request *request,
                          struct dfs_error *error)
{
    struct dfs_header header;
    int err = check_place(opening, error);
    if (err || (err = make_keys(keys, &header, request, error)))
        return err;
    block_signals(NULL);
    bool made;
    struct dfs_unlocked volume = {0};
    if (!(err = dfs_new_folder_make(&made, opening->path, error)) &&
        !(err = dfs_cli_open(&volume, opening, error))) {
        adopt(&volume, keys);
        err = fill(&volume, &header, error);
    }
    err = dfs_cli_close(&volume, err, error);
    if (err && made)
        rmdir(opening->path);
    return err;
}

/* Signals stay blocked only while the cache is written, as the bucket may keep the command waiting. */
static int make_in_bucket(struct keys *keys, const struct dfs_opening *opening, const struct request *request,
                          struct dfs_error *error)
{
    struct dfs_header header;
    struct dfs_unlocked volume;
    int err = dfs_cli_open(&volume, opening, error);
    if (err || (err = check_empty(&volume, error)) || (err = make_keys(keys, &header, request, error)))
        return dfs_cli_close(&volume, err, error);
    adopt(&volume, keys);
    if (!(err = dfs_cli_admit(&volume, error))) {
        sigset_t usual;
        block_signals(&usual);
        err = fill(&volume, &header, error);
        pthread_sigmask(SIG_SETMASK, &usual, NULL);
    }
    return dfs_cli_close(&volume, err, error);
}

static void print_outcome(const struct request *request, const struct keys *keys)
{
    printf("Made a volume with cipher %s (%s).\n\n", request->cipher->name, request->cipher->protection);
    if (keys->recovery[0]) {
        printf("This recovery key opens it wherever a password is asked for. Write it down and keep\n"
               "it safe: it is shown only once.\n");
        fflush(stdout);
        dprintf(STDOUT_FILENO, "    %s\n", keys->recovery); /* Past the buffer, which is never wiped. */
    } else {
        printf("It has no recovery key. To make one:\n");
        dfs_suggest_print_command("dynafs-key recovery", &request->key, request->path, "");
    }
    printf("\nTo mount it on an empty folder:\n");
    dfs_suggest_print_command("dynafs", &request->key, request->path, " MOUNTPOINT");
    if (request->cipher->weak)
        dfs_log(LOG_WARNING, "under %s, file contents are neither secret nor authentic",
                request->cipher->name);
}

static int make_volume(const struct request *request, struct dfs_error *error)
{
    struct keys keys = {0};
    mlock(&keys, sizeof keys);
    struct dfs_opening opening = {request->path, DFS_FOLDER_WRITE, &request->bucket, DFS_TO_CREATE};
    int err = (dfs_address_is_url(request->path) ? make_in_bucket : make_in_folder)(&keys, &opening, request,
                                                                                    error);
    if (!err)
        print_outcome(request, &keys);
    OPENSSL_cleanse(&keys, sizeof keys);
    return err;
}

enum { OPT_CIPHER = 256, OPT_CHUNK_SIZE, OPT_ALLOW_WEAK };

static const struct option options[] = {
    DFS_KEY_OPTIONS,
    DFS_KDF_OPTIONS,
    DFS_BUCKET_OPTIONS,
    {"cipher", required_argument, NULL, OPT_CIPHER},
    {"chunk-size", required_argument, NULL, OPT_CHUNK_SIZE},
    {"allow-weak-cipher", no_argument, NULL, OPT_ALLOW_WEAK},
    DFS_LAST_OPTIONS,
};

static int take_option(void *context, int option, const char *argument, struct dfs_error *error)
{
    struct request *request = context;
    switch (option) {
    case OPT_CIPHER:
        request->cipher = dfs_cipher_by_name(argument);
        if (!request->cipher && strcmp(argument, "help") != 0)
            return dfs_fail(error, -EINVAL, "unknown cipher '%s' ('--cipher help' lists them)", argument);
        return 0;
    case OPT_CHUNK_SIZE:
        return dfs_parse_chunk_size(&request->chunk_size, argument, error);
    case 'o':
        return dfs_bucket_settings_parse(&request->bucket, argument, error);
    case OPT_ALLOW_WEAK:
        request->allow_weak = true;
        return 0;
    case DFS_OPT_KDF_MEMORY:
    case DFS_OPT_KDF_TIME:
        return dfs_kdf_request_set(&request->kdf, option, argument, error);
    default:
        return dfs_key_source_set(&request->key, option, argument, error);
    }
}

int main(int argc, char **argv)
{
    dfs_cli_harden();
    dfs_cli_hide_credentials(argv);
    struct request request = {.cipher = dfs_cipher_by_id(DFS_CIPHER_MEAA),
                              .chunk_size = DFS_DEFAULT_CHUNK_SIZE};
    struct dfs_error error;
    int status;
    if (!dfs_cli_take_options(&status, &(struct dfs_cli_syntax){help, options, take_option}, &request, argc,
                              argv))
        return dfs_cli_finish(status);
    if (!request.cipher) {
        print_ciphers();
        return dfs_cli_finish(DFS_EXIT_OK);
    }
    if (argc - optind != 1 || !*argv[optind])
        return dfs_cli_usage("give exactly one folder or URL for the volume");
    if (request.cipher->weak && !request.allow_weak)
        return dfs_cli_usage("%s needs --allow-weak-cipher, because the data is protected by %s",
                             request.cipher->name, request.cipher->protection);
    request.path = argv[optind];
    if (dfs_is_mount_point(request.path))
        return dfs_cli_fail(request.path, -EEXIST,
                            &(struct dfs_error){"a volume is already mounted here, so what you save here is "
                                                "encrypted; for another volume, choose a new folder"});
    int err = make_volume(&request, &error);
    return dfs_cli_finish(err ? dfs_cli_fail(request.path, err, &error) : DFS_EXIT_OK);
}
