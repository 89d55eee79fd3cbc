/* dynafs: mounts a volume, unmounts it, compacts it, or shows how it is doing. */
#include <errno.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/base/mounts.h"
#include "fs/base/text.h"
#include "fs/fuse/mount.h"
#include "fs/fuse/publishing.h"
#include "fs/fuse/relock.h"
#include "fs/log/readers.h"
#include "tools/cli/cli.h"
#include "tools/cli/engine.h"
#include "tools/cli/unlock.h"
#include "tools/mount/background.h"
#include "tools/mount/commands.h"
#include "tools/mount/force.h"
#include "tools/mount/locate.h"
#include "tools/mount/places.h"

struct job {
    const struct dfs_arguments *arguments;
    struct dfs_places places;
    struct dfs_unlocked unlocked;
    struct dfs_signals signals;
    struct dfs_channel *channel;
    struct dfs_volume *volume;
    bool announced;
};

static void announce(void *context)
{
    struct job *job = context;
    struct dfs_pages_status status;
    dfs_pages_status(&status, dfs_volume_fs(job->volume)->pages);
    dfs_log(LOG_INFO, "%s is mounted on %s at generation %" PRIu64 ", root hash %s", job->places.volume,
            job->places.mountpoint, status.contents_generation, dfs_text_hash(status.hash.bytes).text);
    job->announced = true;
    if (!job->arguments->foreground)
        dfs_background_ready();
}

static void heal_header(struct job *job)
{
    struct dfs_error error;
    if (job->arguments->options.read_only || dfs_headers_are_good(&job->unlocked.headers))
        return;
    if (dfs_headers_heal(&job->unlocked.headers, job->unlocked.storage, &error))
        dfs_log(LOG_WARNING, "%s: %s", job->places.volume, error.text);
    else
        dfs_log(LOG_WARNING, "%s: a copy of the header was damaged or out of date, and has been rewritten",
                job->places.volume);
}

/* From here on, a copy into the folder may delete what only other commits need. Of a bucket, the machine
 * remembers that it has seen this commit. */
static void mark_commit(struct job *job)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, dfs_volume_fs(job->volume)->pages);
    if (job->unlocked.bucket)
        dfs_bucket_note_generation(job->unlocked.bucket, status.contents_generation);
    else if (job->arguments->options.read_only)
        dfs_readers_narrow(job->unlocked.storage, status.generation);
}

static uint64_t record_of(struct dfs_bucket *bucket)
{
    return bucket ? dfs_bucket_mark(bucket).record : 0;
}

/* A bucket's writer may delete what a reader is about to open, and the reader then gets a newer record. */
static int open_volume(struct job *job, struct dfs_engine *engine, struct dfs_error *error)
{
    enum { MAX_TRIES = 8 };
    const struct dfs_mount_options *options = &job->arguments->options;
    struct dfs_volume_options volume_options = {
        .engine = engine,
        .read_only = options->read_only,
        .degraded = options->degraded,
        .line = options->line,
        .min_generation = dfs_max(options->min_generation, options->line ? 0 : job->unlocked.min_generation),
        .lazy = true};
    struct dfs_unlocked *unlocked = &job->unlocked;
    for (unsigned tries = 1;; tries++) {
        uint64_t record = record_of(unlocked->bucket);
        int err =
            dfs_volume_open(&job->volume, unlocked->storage, &unlocked->identity, &volume_options, error);
        if (!err || !options->read_only || tries == MAX_TRIES || record == record_of(unlocked->bucket))
            return err;
    }
}

static void restore_lock(const struct dfs_places *places)
{
    if (!dfs_mounts_is_locked(places->mountpoint) && dfs_relock(places->volume, places->mountpoint))
        dfs_log(LOG_WARNING,
                "%s: the mount point is no longer locked, so what is saved there is not encrypted",
                places->mountpoint);
}

static int serve(struct job *job, struct dfs_engine *engine, struct dfs_error *error)
{
    const struct dfs_mount_options *options = &job->arguments->options;
    int err = open_volume(job, engine, error);
    if (err)
        return err;
    mark_commit(job);
    heal_header(job);
    bool was_locked = dfs_mounts_is_locked(job->places.mountpoint);
    struct dfs_upkeep upkeep;
    dfs_upkeep_init(&upkeep, job->volume);
    if ((err = dfs_upkeep_start(&upkeep)))
        dfs_error_set(error,
                      "cannot start the daemon's threads: %s; raise the limits on memory and processes",
                      strerror(-err));
    else if (!(err = dfs_places_uncover(&job->places, !options->nonempty, error)))
        err = dfs_channel_open(&job->channel, job->unlocked.address.text, job->unlocked.cache,
                               job->places.mountpoint, error);
    if (!err)
        err = dfs_mount_serve(&(struct dfs_mount_request){job->volume, &upkeep, job->places.volume,
                                                          job->places.mountpoint, *options, &job->signals,
                                                          job->channel, announce, job, job->unlocked.bucket,
                                                          job->unlocked.cache},
                              error);
    if (was_locked && !job->announced)
        restore_lock(&job->places);
    int close_err = dfs_upkeep_close(&upkeep);
    if (!err && close_err)
        return dfs_fail(error, close_err,
                        "unmounted, but the last changes could not be committed: %s; run dynafs-fsck",
                        strerror(-close_err));
    return err;
}

static int run_engine(struct job *job, struct dfs_error *error)
{
    struct dfs_engine *engine;
    char why[256] = "";
    int err = dfs_engine_new(
        &engine, why, sizeof why,
        &(struct dfs_engine_options){.mode = job->arguments->engine, .warn = dfs_cli_warn_of_gpu});
    if (err == -ENODEV)
        return dfs_fail(error, err, "no usable GPU: %s; use --engine auto or cpu", why);
    if (err)
        return dfs_fail(error, err, "cannot start the cipher engine: %s", strerror(-err));
    err = serve(job, engine, error);
    dfs_engine_free(engine);
    return err;
}

static int run_daemon(struct job *job, struct dfs_error *error)
{
    /* The daemon must not keep its caller's folder from being unmounted. */
    if (chdir("/"))
        return dfs_fail(error, -EIO, "cannot change to /: %s", strerror(errno));
    if (!job->arguments->foreground)
        dfs_background_close_inherited();
    int err = dfs_signals_init(&job->signals);
    if (err)
        return dfs_fail(error, err,
                        "cannot watch for signals: %s; raise the limits on processes and open files",
                        strerror(-err));
    err = run_engine(job, error);
    /* Uploading needs no key. It may have to wait for the network, while the machine goes to sleep. */
    OPENSSL_cleanse(&job->unlocked.identity.master, sizeof job->unlocked.identity.master);
    if (job->channel && job->unlocked.bucket)
        err = dfs_publish_last(job->unlocked.bucket, job->places.volume, job->unlocked.cache, err, error);
    dfs_signals_destroy(&job->signals);
    return err;
}

static int mount_volume(const struct dfs_arguments *arguments)
{
    struct job job = {.arguments = arguments};
    int status = dfs_places_check(&job.places, arguments);
    if (status || (!arguments->foreground && (status = dfs_background_fork()) >= 0))
        return status;
    struct dfs_error error;
    struct dfs_opening opening = {.path = job.places.volume,
                                  .access = arguments->options.read_only ? DFS_FOLDER_READ : DFS_FOLDER_WRITE,
                                  .settings = &arguments->bucket,
                                  .purpose = DFS_TO_MOUNT};
    int err = dfs_cli_unlock(&job.unlocked, &opening, &arguments->key, &error);
    if (!err) {
        err = arguments->options.read_only ? 0 : dfs_cli_probe(&job.unlocked, &error);
        if (!err && job.unlocked.bucket)
            err = dfs_places_check_cache(&job.places, job.unlocked.cache, &error);
        if (!err)
            err = run_daemon(&job, &error);
        /* After a mount that has served, the daemon has given up the claim and explained any failure. */
        err = dfs_cli_close(&job.unlocked, err, err && job.channel ? NULL : &error);
    }
    if (job.announced)
        dfs_log(err ? LOG_ERR : LOG_INFO, "%s: %s", job.places.volume, err ? error.text : "unmounted");
    /* Only now is the volume's lock free, and every file of it closed. */
    if (job.channel)
        dfs_channel_close(job.channel, err, err ? error.text : "");
    if (!job.announced)
        return dfs_cli_fail(arguments->volume, err, &error);
    return err ? DFS_EXIT_FAILURE : DFS_EXIT_OK;
}

static int control_mount(const struct dfs_arguments *arguments)
{
    if (arguments->all)
        return dfs_force_all();
    char mountpoint[PATH_MAX];
    struct dfs_error error;
    int err = dfs_locate_mount(mountpoint, arguments->mountpoint, &error);
    if (err)
        return dfs_cli_fail(arguments->mountpoint, err, &error);
    /* This command must not be what keeps the mount in use. */
    if (chdir("/"))
        return dfs_cli_fail(NULL, -EIO, &(struct dfs_error){"cannot change to /; check its permissions"});
    if (arguments->force)
        err = dfs_command_force(mountpoint, &error);
    else if (arguments->action == DFS_ACTION_UNMOUNT)
        err = dfs_command_unmount(mountpoint, &error);
    else if (arguments->action == DFS_ACTION_COMPACT)
        err = dfs_command_compact(stdout, mountpoint, arguments->form, &error);
    else
        err = dfs_command_status(stdout, mountpoint, arguments->form, &error);
    return err ? dfs_cli_fail(arguments->mountpoint, err, &error) : DFS_EXIT_OK;
}

int main(int argc, char **argv)
{
    dfs_cli_harden();
    dfs_cli_hide_credentials(argv);
    struct dfs_arguments arguments;
    int status = dfs_arguments_parse(&arguments, argc, argv);
    if (!status && arguments.action != DFS_ACTION_NONE)
        status = arguments.action == DFS_ACTION_MOUNT ? mount_volume(&arguments) : control_mount(&arguments);
    free(arguments.key_option);
    return dfs_cli_finish(status);
}
