/* dynafs-copy: backs up, restores or moves a volume, without its key. */
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "fs/base/json.h"
#include "tools/cli/cli.h"
#include "tools/cli/progress.h"
#include "tools/copy/advice.h"
#include "tools/copy/destination.h"

/* While one thread waits for a sync, others read and write. */
enum { THREADS = 4 };

static const char help[] =
    "Usage: dynafs-copy [OPTIONS] SOURCE DEST\n"
    "Back up, restore or move a volume, without its key. SOURCE is a mount point or a\n"
    "volume's folder. DEST is a new or empty folder, or an older copy. Either may be\n"
    "s3://BUCKET/PATH.\n\n"
    "  --verify             also read the files that both sides have, and replace any that\n"
    "                       are damaged in DEST\n"
    "  --json               print the result as JSON\n" DFS_BUCKET_HELP
    "  -h, --help           show this help\n"
    "  -V, --version        show the version\n\n"
    "Exit status: 0 DEST is up to date and durable, 1 failure, 2 wrong usage, 3 refused,\n"
    "4 SOURCE is damaged, 5 in use.\n";

struct request {
    const char *source, *dest;
    bool verify, json;
    struct dfs_bucket_settings bucket;
    struct dfs_progress progress;
    struct dfs_copy_result result;
    uint64_t generation;
};

static const struct {
    const char *name;
    int status;
} outcomes[] = {
    [DFS_OUTCOME_FAILED] = {"failed", DFS_EXIT_FAILURE},
    [DFS_OUTCOME_COPIED] = {"copied", DFS_EXIT_OK},
    [DFS_OUTCOME_UNCHANGED] = {"unchanged", DFS_EXIT_OK},
    [DFS_OUTCOME_DAMAGED] = {"damaged", DFS_COPY_EXIT_DAMAGED},
    [DFS_OUTCOME_BUSY] = {"busy", DFS_COPY_EXIT_BUSY},
    [DFS_OUTCOME_NEWER] = {"newer", DFS_COPY_EXIT_REFUSED},
    [DFS_OUTCOME_DIVERGED] = {"diverged", DFS_COPY_EXIT_REFUSED},
    [DFS_OUTCOME_FOREIGN] = {"foreign", DFS_COPY_EXIT_REFUSED},
    [DFS_OUTCOME_UNSETTLED] = {"unsettled", DFS_COPY_EXIT_REFUSED},
    [DFS_OUTCOME_GONE_BACK] = {"gone_back", DFS_COPY_EXIT_REFUSED},
};

static void show_progress(void *context, const char *step, uint64_t done, uint64_t total)
{
    dfs_progress_show(&((struct request *)context)->progress, step, done, total);
}

static void warn(void *context, const char *text)
{
    dfs_progress_clear(&((struct request *)context)->progress);
    dfs_log(LOG_WARNING, "%s", text);
}

static int name_culprit(const char *path, int err, struct dfs_error *error)
{
    struct dfs_error why = *error;
    return dfs_fail(error, err, "%s: %s", path, why.text);
}

/* For a failure before the copy proper. */
static int not_begun(struct request *request, const char *path, int err, struct dfs_error *error)
{
    request->result.outcome = err == -EBUSY                                ? DFS_OUTCOME_BUSY
                              : err == -EEXIST                             ? DFS_OUTCOME_FOREIGN
                              : err == -ESTALE && dfs_address_is_url(path) ? DFS_OUTCOME_GONE_BACK
                                                                           : DFS_OUTCOME_FAILED;
    return name_culprit(path, err, error);
}

/* Where both sides are buckets, they cannot share a cache, and only DEST is written. */
static struct dfs_bucket_settings source_settings(const struct request *request,
                                                  const struct dfs_origin *origin)
{
    struct dfs_bucket_settings settings = request->bucket;
    if (dfs_address_is_url(request->dest)) {
        *settings.cache = '\0';
        settings.given &= dfs_address_is_url(origin->target.volume);
    }
    return settings;
}

/* A bucket has the copy only once it has been released. */
static int close_dest(struct request *request, struct dfs_destination *destination, int err,
                      struct dfs_error *error)
{
    int close_err = dfs_destination_close(destination, err, error);
    if (err || !close_err)
        return err;
    request->result.outcome = DFS_OUTCOME_FAILED;
    request->result.current = false;
    return name_culprit(request->dest, close_err, error);
}

static int copy_from(struct request *request, const struct dfs_origin *origin, struct dfs_error *error)
{
    struct dfs_destination destination;
    struct dfs_copy_options options = {request->verify, THREADS, show_progress, warn, request};
    request->generation = origin->edition.manifest.contents_generation;
    int err = dfs_destination_open(&destination, request->dest,
                                   dfs_address_is_url(request->dest) ? &request->bucket : NULL, error);
    err = err ? not_begun(request, request->dest, err, error)
              : dfs_copy(&request->result, &origin->source, &destination.dest, &options, error);
    dfs_progress_clear(&request->progress);
    if (err && request->result.current && dfs_cli_publish(&destination.volume, NULL))
        request->result.current = false;
    err = close_dest(request, &destination, err, error);
    if (request->result.outcome != DFS_OUTCOME_DAMAGED || !dfs_origin_is_lost(origin))
        return err;
    request->result.outcome = DFS_OUTCOME_FAILED;
    return dfs_fail(
        error, err,
        "%s: it was unmounted during the copy, so its old segments may have been deleted; run the copy again",
        request->source);
}

static int copy(struct request *request, struct dfs_error *error)
{
    struct dfs_origin origin;
    int err = dfs_origin_find(&origin, request->source, error);
    if (err)
        return not_begun(request, request->source, err, error);
    if ((err = dfs_destination_check(request->dest, &origin, error)))
        return not_begun(request, request->dest, err, error);
    struct dfs_bucket_settings settings = source_settings(request, &origin);
    err = dfs_origin_open(&origin, &settings, error);
    err = err ? not_begun(request, request->source, err, error) : copy_from(request, &origin, error);
    return dfs_origin_close(&origin, err, error);
}

static int print_json(const struct request *request, const char *failure)
{
    const struct dfs_copy_result *result = &request->result;
    return dfs_json_print(
        stdout,
        DFS_JSON_OBJECT({"source", dfs_json_text(request->source)}, {"dest", dfs_json_text(request->dest)},
                        {"outcome", dfs_json_text(outcomes[result->outcome].name)},
                        {"error", dfs_json_text(failure)},
                        {"generation", request->generation ? dfs_json_u64(request->generation) : json_null()},
                        {"current", json_boolean(result->current)},
                        {"source_damaged", json_boolean(result->source_damaged)},
                        {"keys_copied", json_boolean(result->keys_copied)},
                        {"sent_files", dfs_json_u64(result->sent_files)},
                        {"sent_bytes", dfs_json_u64(result->sent_bytes)},
                        {"unverified_files", dfs_json_u64(result->unverified_files)},
                        {"deleted_files", dfs_json_u64(result->deleted_files)},
                        {"kept_files", dfs_json_u64(result->kept_files)}));
}

static void print_summary(const struct request *request)
{
    const struct dfs_copy_result *result = &request->result;
    printf("%s", result->outcome == DFS_OUTCOME_UNCHANGED ? "Already up to date" : "Up to date");
    if (request->generation)
        printf(" at generation %" PRIu64, request->generation);
    printf(": %" PRIu64 " files sent (%.1f MiB), %" PRIu64 " deleted", result->sent_files,
           (double)result->sent_bytes / DFS_MIB, result->deleted_files);
    if (result->kept_files)
        printf(", %" PRIu64 " old ones kept %s", result->kept_files,
               result->source_damaged ? "because of damage" : "for readers");
    puts(".");
    if (result->unverified_files)
        printf("%" PRIu64 " of the files that were sent have no checksum, as happens after a crash; "
               "dynafs-fsck can verify them.\n",
               result->unverified_files);
}

enum { OPT_VERIFY = 256, OPT_JSON };

static const struct option options[] = {
    {"verify", no_argument, NULL, OPT_VERIFY},
    {"json", no_argument, NULL, OPT_JSON},
    DFS_BUCKET_OPTIONS,
    DFS_LAST_OPTIONS,
};

static int take_option(void *context, int option, const char *argument, struct dfs_error *error)
{
    struct request *request = context;
    if (option == 'o')
        return dfs_bucket_settings_parse(&request->bucket, argument, error);
    *(option == OPT_JSON ? &request->json : &request->verify) = true;
    return 0;
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    int status;
    if (!dfs_cli_take_options(&status, &(struct dfs_cli_syntax){help, options, take_option}, &request, argc,
                              argv))
        return status;
    if (argc - optind != 2 || !*argv[optind] || !*argv[optind + 1])
        return dfs_cli_usage("give a SOURCE and a DEST");
    request.source = argv[optind];
    request.dest = argv[optind + 1];
    struct dfs_error error;
    int err = dfs_copy_check_order(argv, &error);
    if (err)
        request.result.outcome = DFS_OUTCOME_FOREIGN;
    else if ((err = copy(&request, &error)) == -ENOENT)
        dfs_copy_advise(argv, &error);
    if (err)
        dfs_log(LOG_ERR, "%s", error.text);
    status = outcomes[request.result.outcome].status;
    if (request.json && print_json(&request, err ? error.text : NULL))
        return dfs_cli_fail(NULL, -ENOMEM, &(struct dfs_error){"out of memory"});
    if (!request.json && request.result.keys_replaced)
        puts("The keys had changed. The copy now has the new keys, and no longer opens with one that was "
             "removed.");
    if (!request.json && !err)
        print_summary(&request);
    return status;
}

int main(int argc, char **argv)
{
    dfs_cli_harden();
    dfs_cli_hide_credentials(argv);
    /* A limit on the size of files then gives an error that can be explained. */
    signal(SIGXFSZ, SIG_IGN);
    return dfs_cli_finish(run(argc, argv));
}
