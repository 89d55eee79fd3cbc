/* dynafs-fsck: checks, repairs or extracts a volume, or has the daemon of a mount check it. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/base/mounts.h"
#include "tools/cli/cli.h"
#include "tools/cli/engine.h"
#include "tools/cli/suggest.h"
#include "tools/cli/unlock.h"
#include "tools/fsck/extraction.h"
#include "tools/fsck/mounted.h"

static const char help[] =
    "Usage: dynafs-fsck [KEY] [--repair | --no-key | --extract DIR] [OPTION]... VOLUME\n"
    "       dynafs-fsck [--repair] [--limit RATE] [--json] MOUNTPOINT\n"
    "Verify every stored byte of a volume. A mounted volume needs no key, and stays in use.\n"
    "VOLUME is a folder, s3://BUCKET/PATH, or a bucket's cache, which also has the changes\n"
    "that were never uploaded.\n\n" DFS_KEY_HELP "\n"
    "  --repair             repair what is found; lost data is listed, and becomes holes;\n"
    "                       on a mount, only restore a damaged copy from its mirror\n"
    "  --limit RATE         on a mount, read at most RATE bytes a second, such as 20M\n"
    "  --no-key             verify only checksums, without asking for a key\n"
    "  --extract DIR        copy all that is readable into DIR, which must be empty or absent\n"
    "  --snapshot NAME      with --extract, copy from this snapshot, not the current files\n"
    "  --path PATH          with --extract, copy only this file, symlink or folder, to DIR/PATH\n"
    "  --keep ID            after a fork, use this branch of history\n"
    "  --engine NAME        where to decrypt: auto, gpu or cpu (default auto)\n"
    "  --json               print one JSON object\n" DFS_BUCKET_HELP "  -h, --help           show this help\n"
    "  -V, --version        show the version\n\n"
    "Exit status: 0 clean, 1 repaired, 4 damage remains, 8 could not run (or wrong key),\n"
    "16 wrong usage.\n";

struct request {
    struct dfs_output output; /* First, since it and the request share the callbacks' context. */
    struct dfs_key_source key;
    struct dfs_bucket_settings bucket;
    enum dfs_engine_mode engine;
    const char *target, *snapshot, *path;
    uint64_t keep, rate;

    const struct dfs_unlocked *volume;
    const struct dfs_check_result *result;
};

/* The log is discarded during a check, so this goes past it. */
static void warn_of_gpu(const char *line)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

static int run_with_key(struct dfs_check_result *result, const struct request *request,
                        struct dfs_unlocked *volume, struct dfs_check_options options,
                        struct dfs_error *error)
{
    enum dfs_fsck_mode mode = request->output.mode;
    int err = dfs_cli_ask_key(volume, &request->key, error);
    if (!err)
        err = dfs_cli_admit(volume, error);
    if (!err && mode == DFS_FSCK_REPAIR)
        err = dfs_cli_probe(volume, error);
    if (err)
        return err;
    /* The check has a thread for each core, and each keeps its batches to itself. A GPU would repeat in
     * opening a mistake that it made in sealing, so the CPU confirms all that it opens. */
    struct dfs_engine_options engine = {request->engine, mode == DFS_FSCK_EXTRACT ? 0 : 1, warn_of_gpu,
                                        .confirm_all = true};
    if ((err = dfs_cli_start_engine(&options.engine, &engine, error)))
        return err;
    /* The log speaks to the owner of a mounted volume, and mostly says to run this command. */
    dfs_log_set_sink(dfs_cli_discard_log);
    if (mode == DFS_FSCK_EXTRACT)
        err = dfs_extraction_run(result, request->target, volume, &options, error);
    else if (mode == DFS_FSCK_REPAIR)
        err = dfs_check_repair(result, volume->storage, &volume->identity, &options, error);
    else
        err = dfs_check(result, volume->storage, &volume->identity, &options, error);
    dfs_engine_free(options.engine);
    dfs_log_set_sink(NULL);
    return err;
}

/* Damage can hide a volume's generation until the check has found it. A repair would then make the older
 * state pass for a sound one. */
static int check_generation(const struct request *request, struct dfs_error *error)
{
    if (request->result->generation >= request->volume->min_generation)
        return 0;
    return dfs_fail(error, -ESTALE,
                    "the volume can be read only up to generation %" PRIu64
                    ", and this machine has seen generation %" PRIu64
                    ", so nothing was changed; to discard the later commits, add -o accept_older",
                    request->result->generation, request->volume->min_generation);
}

static int approve(void *request, struct dfs_error *error)
{
    int err = check_generation(request, error);
    return err ? err : dfs_output_flush(request, error);
}

static int run_unmounted(struct dfs_check_result *result, struct request *request, struct dfs_error *error)
{
    struct dfs_output *output = &request->output;
    struct dfs_unlocked volume;
    /* An extraction writes nothing outside its folder. */
    const char *scratch = request->target ? request->target : dfs_cli_scratch_folder();
    struct dfs_check_options options = {.headers = &volume.headers,
                                        .scratch.folder = scratch,
                                        .keep = request->keep,
                                        .snapshot = request->snapshot,
                                        .path = request->path,
                                        .report = dfs_output_problem,
                                        .progress = dfs_output_progress,
                                        .approve = approve,
                                        .context = request};
    request->volume = &volume;
    request->result = result;
    struct dfs_opening opening = {output->volume,
                                  output->mode == DFS_FSCK_REPAIR ? DFS_FOLDER_WRITE : DFS_FOLDER_READ,
                                  &request->bucket, DFS_TO_SWEEP};
    int err = dfs_cli_open(&volume, &opening, error);
    if (!err && request->target)
        err = dfs_extraction_check_folder(request->target, output->volume, error);
    if (!err && output->mode == DFS_FSCK_NO_KEY)
        err = dfs_check_without_key(result, volume.storage, &options, error);
    else if (!err)
        err = run_with_key(result, request, &volume, options, error);
    if (!err && !result->damage && !request->keep)
        err = check_generation(request, error);
    request->volume = NULL;
    return dfs_cli_close(&volume, err, error);
}

/* A mount point, or the URL of a volume that is mounted for writing on this machine. */
static bool is_mount(const char *path)
{
    struct dfs_target target;
    return dfs_target_find(&target, path, NULL) == 0 &&
           (target.named_mount || (*target.mountpoint && dfs_address_is_url(path)));
}

/* A mount's root can be another volume's folder. These options only make sense for that, or for reading
 * the bucket of a mounted volume directly. */
static bool asks_for_folder(const struct request *request)
{
    enum dfs_fsck_mode mode = request->output.mode;
    return request->key.argument || request->keep || (mode != DFS_FSCK_CHECK && mode != DFS_FSCK_REPAIR);
}

static int run(struct dfs_check_result *result, struct request *request, bool mount_point,
               struct dfs_error *error)
{
    if (!mount_point || asks_for_folder(request)) {
        int err = run_unmounted(result, request, error);
        if (err == -ENOENT && mount_point && !dfs_address_is_url(request->output.volume))
            dfs_error_set(error,
                          "it is a mount point, which takes only --repair, --limit and --json, and no key");
        return err;
    }
    struct dfs_target target;
    int err = dfs_target_open(&target, request->output.volume, error);
    if (err)
        return err;
    err = dfs_fsck_mounted(result, &target, &request->output, request->rate, error);
    dfs_target_close(&target);
    return err;
}

enum {
    OPT_REPAIR = 256,
    OPT_LIMIT,
    OPT_NO_KEY,
    OPT_EXTRACT,
    OPT_SNAPSHOT,
    OPT_PATH,
    OPT_KEEP,
    OPT_ENGINE,
    OPT_JSON
};

static const struct option options[] = {
    DFS_KEY_OPTIONS,
    DFS_BUCKET_OPTIONS,
    {"repair", no_argument, NULL, OPT_REPAIR},
    {"limit", required_argument, NULL, OPT_LIMIT},
    {"no-key", no_argument, NULL, OPT_NO_KEY},
    {"extract", required_argument, NULL, OPT_EXTRACT},
    {"snapshot", required_argument, NULL, OPT_SNAPSHOT},
    {"path", required_argument, NULL, OPT_PATH},
    {"keep", required_argument, NULL, OPT_KEEP},
    {"engine", required_argument, NULL, OPT_ENGINE},
    {"json", no_argument, NULL, OPT_JSON},
    DFS_LAST_OPTIONS,
};

static int set_mode(struct request *request, enum dfs_fsck_mode mode, struct dfs_error *error)
{
    if (request->output.mode != DFS_FSCK_CHECK)
        return dfs_fail(error, -EINVAL, "give only one of --repair, --no-key and --extract");
    request->output.mode = mode;
    return 0;
}

static int set_once(const char **value, const char *argument, const char *option, struct dfs_error *error)
{
    if (*value || !*argument)
        return dfs_fail(error, -EINVAL, "give %s only once, with a value that is not empty", option);
    *value = argument;
    return 0;
}

static int take_option(void *context, int option, const char *argument, struct dfs_error *error)
{
    struct request *request = context;
    switch (option) {
    case OPT_REPAIR:
        return set_mode(request, DFS_FSCK_REPAIR, error);
    case OPT_LIMIT:
        if (dfs_parse_size(&request->rate, argument) || !request->rate)
            return dfs_fail(error, -EINVAL, "--limit takes bytes a second, such as 500K or 20M, not '%s'",
                            argument);
        return 0;
    case OPT_NO_KEY:
        return set_mode(request, DFS_FSCK_NO_KEY, error);
    case OPT_EXTRACT:
        request->target = argument;
        return *argument ? set_mode(request, DFS_FSCK_EXTRACT, error)
                         : dfs_fail(error, -EINVAL, "--extract takes a folder");
    case OPT_SNAPSHOT:
        return set_once(&request->snapshot, argument, "--snapshot", error);
    case OPT_PATH:
        return set_once(&request->path, argument, "--path", error);
    case OPT_KEEP:
        if (dfs_parse_line_id(&request->keep, argument))
            return dfs_fail(error, -EINVAL, "--keep takes the 16 hex digits of a branch's id, not '%s'",
                            argument);
        return 0;
    case OPT_ENGINE:
        return dfs_cli_parse_engine(&request->engine, argument, error);
    case 'o':
        return dfs_bucket_settings_parse(&request->bucket, argument, error);
    case OPT_JSON:
        request->output.json = true;
        return 0;
    default:
        return dfs_key_source_set(&request->key, option, argument, error);
    }
}

static int usage(const char *text)
{
    dfs_cli_usage("%s", text);
    return DFS_FSCK_USAGE;
}

static int finish(int status)
{
    return dfs_cli_finish(0) ? status | DFS_FSCK_FAILED : status;
}

int main(int argc, char **argv)
{
    dfs_cli_harden();
    dfs_cli_hide_credentials(argv);
    signal(SIGXFSZ, SIG_IGN); /* One file that is too large must not cost the others. */
    struct request request = {0};
    struct dfs_error error;
    int status;
    if (!dfs_cli_take_options(&status, &(struct dfs_cli_syntax){help, options, take_option}, &request, argc,
                              argv))
        return status == DFS_EXIT_OK ? finish(DFS_FSCK_CLEAN) : DFS_FSCK_USAGE;
    if (argc - optind != 1 || !*argv[optind])
        return usage("give exactly one volume");
    if (request.output.mode == DFS_FSCK_NO_KEY && (request.key.argument || request.keep))
        return usage("--no-key takes neither a key nor --keep");
    if ((request.snapshot || request.path) && request.output.mode != DFS_FSCK_EXTRACT)
        return usage("--snapshot and --path go with --extract; a check always covers every snapshot");
    if (request.target && dfs_suggest_volume_last(&error, argv, request.target)) {
        dfs_suggest_usage(&error);
        return DFS_FSCK_USAGE;
    }
    request.output.volume = argv[optind];
    bool mount_point = is_mount(request.output.volume);
    if (request.rate && (!mount_point || asks_for_folder(&request)))
        return usage("--limit is for checking a mount point, without a key");

    struct dfs_check_result result = {0};
    dfs_output_begin(&request.output);
    int err = run(&result, &request, mount_point, &error);
    status = (err ? DFS_FSCK_FAILED : 0) | (result.remaining ? DFS_FSCK_DAMAGED : 0) |
             (result.repaired && result.remaining < result.damage ? DFS_FSCK_REPAIRED : 0);
    dfs_output_end(&request.output, &result, status, err ? &error : NULL);
    if (err) {
        fflush(stdout);
        dfs_cli_fail(request.output.volume, err, &error);
    }
    return finish(request.output.incomplete ? status | DFS_FSCK_FAILED : status);
}
