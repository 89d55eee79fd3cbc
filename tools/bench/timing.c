/* Times a trial's callers, all running at once. */
#include "tools/bench/trial.h"

#include <sched.h>
#include <stdatomic.h>

#include "fs/base/clock.h"
#include "kernels/bytes.h"

enum {
    WARM_UP_LEN = 4 << 20, /* A longer request is its own warm-up. */
    BURST_LEN = 64 << 10,  /* Work between looks at the clock, which would show beside one small request. */
    MAX_BURST = 16,
};

struct race {
    const struct dfs_trial *trial;
    bool open;
    uint64_t slice_ns;
    atomic_uint unready;
};

struct runner {
    struct race *race;
    pthread_t thread;
    uint64_t start_ns, end_ns, runs;
    unsigned caller;
    int err;
};

static void *run_slice(void *arg)
{
    struct runner *runner = arg;
    struct race *race = runner->race;
    const struct dfs_trial *trial = race->trial;
    int err = trial->requests->len <= WARM_UP_LEN ? dfs_trial_run(trial, runner->caller, race->open) : 0;
    /* A sleeping barrier would let its threads go too far apart for so short a slice. */
    for (race->unready--; race->unready;)
        sched_yield();
    uint64_t start_ns = dfs_now_ns(), end_ns = start_ns, runs = 0;
    uint64_t burst = dfs_min(dfs_div_up(BURST_LEN, trial->requests->len), MAX_BURST);
    for (; !err && (!runs || end_ns - start_ns < race->slice_ns); runs += burst) {
        for (uint64_t i = 0; !err && i < burst; i++)
            err = dfs_trial_run(trial, runner->caller, race->open);
        end_ns = dfs_now_ns();
    }
    runner->start_ns = start_ns;
    runner->end_ns = end_ns;
    runner->runs = runs;
    runner->err = err;
    return NULL;
}

int dfs_trial_time(const struct dfs_trial *trial, double *rate, bool open, uint64_t slice_ns)
{
    unsigned callers = dfs_trial_callers(trial), started = 1;
    struct race race = {trial, open, slice_ns, callers};
    struct runner runners[DFS_BENCH_MAX_THREADS];
    int err = 0;
    for (; started < callers; started++) {
        runners[started] = (struct runner){.race = &race, .caller = started};
        err = -pthread_create(&runners[started].thread, NULL, run_slice, &runners[started]);
        if (err)
            break;
    }
    race.unready -= callers - started;
    runners[0] = (struct runner){.race = &race};
    run_slice(&runners[0]);

    uint64_t start_ns = UINT64_MAX, end_ns = 0, runs = 0;
    for (unsigned i = 0; i < started; i++) {
        if (i)
            pthread_join(runners[i].thread, NULL);
        start_ns = dfs_min(start_ns, runners[i].start_ns);
        end_ns = dfs_max(end_ns, runners[i].end_ns);
        runs += runners[i].runs;
        err = err ? err : runners[i].err;
    }
    *rate = (double)(runs * trial->requests->len) / (double)dfs_max(end_ns - start_ns, 1);
    return err;
}
