/* dynafs-bench: times the ciphers, redoes the papers' security tables, and writes keystreams. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "crypto/seam.h"
#include "tools/bench/options.h"
#include "tools/bench/stats.h"
#include "tools/cli/cli.h"

static int start_engine(struct dfs_engine **engine, enum dfs_engine_mode mode, struct dfs_error *error)
{
    char why[256];
    int err = dfs_engine_new(engine, why, sizeof why, &(struct dfs_engine_options){mode, .threads = 1});
    if (err)
        dfs_error_set(error, err == -ENODEV ? "no GPU: %s; use --engine cpu" : "cannot start: %s", why);
    return err;
}

/* Unlike a mount's, the benchmark's `auto` times both engines, so a GPU gets all the work meant for it. */
static int start_for_speed(struct dfs_engine **engine, enum dfs_engine_mode mode, struct dfs_error *error)
{
    if (mode == DFS_ENGINE_AUTO && start_engine(engine, DFS_ENGINE_GPU, error) == 0)
        return 0;
    return start_engine(engine, mode, error);
}

static int run_speed(struct dfs_engine **engine, struct dfs_bench_options *options, struct dfs_error *error)
{
    if (!dfs_vector_force(options->vector))
        return dfs_fail(error, -ENOTSUP, "this processor cannot run the %s code",
                        dfs_vector_name(options->vector));
    int err = start_for_speed(engine, options->engine, error);
    if (err)
        return err;
    dfs_speed_plan_complete(&options->plan, &options->threads, options->engine, dfs_engine_gpu(*engine));
    if (isatty(STDERR_FILENO))
        dfs_log(LOG_NOTICE, "measuring; keep the machine otherwise idle");
    struct dfs_speed_results results;
    err = dfs_speed_measure(&results, &options->plan, *engine, error);
    if (!err && !options->json)
        dfs_speed_print(stdout, &results);
    else if (!err && dfs_speed_print_json(stdout, &results))
        err = dfs_fail(error, -ENOMEM, "out of memory");
    free(results.rows);
    return err;
}

static int run_stats(struct dfs_engine **engine, struct dfs_bench_options *options, struct dfs_error *error)
{
    int err = start_engine(engine, DFS_ENGINE_CPU, error);
    if (err)
        return err;
    uint32_t seed = options->seed;
    if (!options->seeded)
        err = dfs_random(&seed, sizeof seed);
    struct dfs_stats stats = {options->papers ? options->papers : UINT32_MAX, options->keys, .seed = seed};
    if (!err)
        err = dfs_stats_run(&stats, *engine);
    if (err)
        dfs_error_set(error, "cannot compute the statistics: %s", strerror(-err));
    else if (!options->json)
        dfs_stats_print(stdout, &stats);
    else if (dfs_stats_print_json(stdout, &stats))
        err = dfs_fail(error, -ENOMEM, "out of memory");
    dfs_stats_free(&stats);
    for (size_t i = 0; !err && i < DFS_FINDINGS; i++) {
        if (stats.findings[i].enveloped)
            err = dfs_fail(
                error, -EBADMSG,
                "an attack succeeded against the AES-256-GCM envelope; do not trust this build with data");
    }
    return err;
}

static int run_keystream(struct dfs_engine **engine, struct dfs_bench_options *options,
                         struct dfs_error *error)
{
    if (isatty(STDOUT_FILENO))
        return dfs_fail(error, -EINVAL, "a keystream is binary; send it to a pipe or a file, not a terminal");
    signal(SIGPIPE, SIG_IGN);
    int err =
        start_engine(engine, options->engine == DFS_ENGINE_GPU ? DFS_ENGINE_GPU : DFS_ENGINE_CPU, error);
    return err ? err : dfs_keystream_write(STDOUT_FILENO, *engine, &options->keystream, error);
}

static int (*const commands[])(struct dfs_engine **, struct dfs_bench_options *, struct dfs_error *) = {
    [DFS_BENCH_SPEED] = run_speed,
    [DFS_BENCH_STATS] = run_stats,
    [DFS_BENCH_KEYSTREAM] = run_keystream,
};

int main(int argc, char **argv)
{
    struct dfs_bench_options options;
    int status;
    if (!dfs_bench_parse(&options, &status, argc, argv))
        return dfs_cli_finish(status);
    struct dfs_engine *engine = NULL;
    struct dfs_error error;
    int err = commands[options.command](&engine, &options, &error);
    dfs_engine_free(engine);
    return dfs_cli_finish(err ? dfs_cli_fail(NULL, err, &error) : DFS_EXIT_OK);
}
