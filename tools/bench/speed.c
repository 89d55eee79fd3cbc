#include "tools/bench/speed.h"

#include <errno.h>
#include <math.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>

#include "crypto/aead.h"
#include "crypto/resident.h"
#include "fs/base/identity.h"
#include "kernels/bytes.h"
#include "tools/bench/trial.h"

enum { SMALL_ROUNDS = 11, LARGE_ROUNDS = 3, MAX_RESIDENT_RUNS = 500 };

/* A GPU's large requests and resident runs get longer turns, or starting and stopping would count for too
 * much. */
enum { LONG_TURN_SLICES = 25 };

/* A rate for each round. */
struct series {
    double rates[DFS_SPEED_MAX_ROUNDS];
};

struct entry {
    struct dfs_trial trial;
    struct series series[2]; /* Sealing and opening. */
};

/* All that is timed at one size. The first entry is the reference. */
struct heat {
    size_t len, count;
    unsigned rounds, callers;
    struct entry *entries;
    struct dfs_trial_request requests[DFS_BENCH_MAX_THREADS];
};

static const struct dfs_speed_figures no_figures = {NAN, NAN, NAN, NAN};

static int compare_numbers(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median of the rates, or of their ratios to those of `base`. */
static double median(const struct series *series, const struct series *base, unsigned rounds)
{
    double values[DFS_SPEED_MAX_ROUNDS] = {0};
    for (unsigned round = 0; round < rounds; round++)
        values[round] = series->rates[round] / (base ? base->rates[round] : 1);
    qsort(values, rounds, sizeof *values, compare_numbers);
    return (values[(rounds - 1) / 2] + values[rounds / 2]) / 2;
}

static unsigned rounds_at(const struct dfs_speed_plan *plan, size_t len)
{
    if (plan->rounds)
        return plan->rounds;
    return len <= DFS_SPEED_BATCH_LEN ? SMALL_ROUNDS : LARGE_ROUNDS;
}

static int add_row(struct dfs_speed_results *results, const struct dfs_speed_row *row,
                   struct dfs_error *error)
{
    struct dfs_speed_row *rows = reallocarray(results->rows, results->count + 1, sizeof *rows);
    if (!rows)
        return dfs_fail(error, -ENOMEM, "out of memory");
    rows[results->count++] = *row;
    results->rows = rows;
    return 0;
}

static void enter(struct heat *heat, const struct dfs_subject *subject, struct dfs_engine *gpu,
                  unsigned threads)
{
    struct dfs_trial trial = {*subject, gpu, threads, .shared = !gpu && heat->len >= DFS_SPEED_BATCH_LEN,
                              .requests = heat->requests};
    if (heat->entries)
        heat->entries[heat->count].trial = trial;
    heat->count++;
    heat->callers = dfs_max(heat->callers, dfs_trial_callers(&trial));
}

/* Only counts them while there is no room for entries. */
static void enter_all(struct heat *heat, const struct dfs_speed_plan *plan, struct dfs_engine *engine)
{
    /* Each caller pins twice its request's size, so the largest requests get only one. */
    size_t gpu_count = dfs_min(plan->gpu_threads.count, heat->len > DFS_SPEED_JOBS_LEN ? 1 : SIZE_MAX);
    struct dfs_subject subject;
    heat->count = 0;
    for (size_t i = 0; dfs_subject_at(&subject, i); i++) {
        bool chosen = plan->subjects >> i & 1;
        if (i == DFS_SUBJECT_REFERENCE && !(chosen && plan->cpu_threads.count))
            enter(heat, &subject, NULL, 1);
        for (size_t k = 0; chosen && k < plan->cpu_threads.count; k++)
            enter(heat, &subject, NULL, plan->cpu_threads.values[k]);
        for (size_t k = 0; chosen && subject.on_gpu && k < gpu_count; k++)
            enter(heat, &subject, engine, plan->gpu_threads.values[k]);
    }
}

static int blame(const struct dfs_trial *trial, int err, struct dfs_error *error)
{
    return dfs_fail(error, err, "%s on the %s at %zu bytes: %s", trial->subject.name,
                    trial->gpu ? "GPU" : "CPU", trial->requests->len,
                    err == -EBADMSG ? "its result is wrong" : strerror(-err));
}

static int run_heat(struct heat *heat, uint64_t slice_ns, struct dfs_error *error)
{
    for (size_t i = 0; i < heat->count; i++) {
        struct dfs_trial *trial = &heat->entries[i].trial;
        int err = dfs_trial_begin(trial);
        if (!err)
            err = dfs_trial_check(trial);
        if (err)
            return blame(trial, err, error);
    }
    for (unsigned round = 0; round < heat->rounds; round++) {
        for (struct entry *entry = heat->entries; entry < heat->entries + heat->count; entry++) {
            uint64_t turn_ns =
                slice_ns * (entry->trial.gpu && heat->len > DFS_SPEED_BATCH_LEN ? LONG_TURN_SLICES : 1);
            for (int open = 0; open <= 1; open++) {
                int err = dfs_trial_time(&entry->trial, &entry->series[open].rates[round], open, turn_ns);
                if (err)
                    return blame(&entry->trial, err, error);
            }
        }
    }
    return 0;
}

static int record_heat(struct dfs_speed_results *results, const struct heat *heat, double link_rate,
                       struct dfs_error *error)
{
    const struct entry *one_thread = heat->entries;
    int err = 0;
    for (const struct entry *entry = heat->entries; !err && entry < heat->entries + heat->count; entry++) {
        const struct dfs_trial *trial = &entry->trial;
        if (trial->threads == 1)
            one_thread = entry;
        struct dfs_speed_row row = {
            .place = trial->gpu ? DFS_HOST_TO_HOST : DFS_ON_CPU,
            .name = trial->subject.name,
            .kind = dfs_subject_kind_name(trial->subject.kind),
            .len = heat->len,
            .threads = trial->threads,
            .rounds = heat->rounds,
            .shared = trial->shared,
        };
        for (int open = 0; open <= 1; open++) {
            const struct series *series = &entry->series[open];
            struct dfs_speed_figures *figures = open ? &row.open : &row.seal;
            figures->rate = median(series, NULL, heat->rounds);
            figures->vs_openssl = median(series, &heat->entries->series[open], heat->rounds);
            figures->speedup = median(series, &one_thread->series[open], heat->rounds);
            figures->vs_ceiling = trial->gpu ? figures->rate / link_rate : NAN;
        }
        err = add_row(results, &row, error);
    }
    return err;
}

static int measure_size(struct dfs_speed_results *results, const struct dfs_speed_plan *plan,
                        struct dfs_engine *engine, size_t len, double link_rate, struct dfs_error *error)
{
    struct heat heat = {.len = len, .rounds = rounds_at(plan, len)};
    enter_all(&heat, plan, engine);
    heat.entries = calloc(dfs_max(heat.count, 1), sizeof *heat.entries);
    if (!heat.entries)
        return dfs_fail(error, -ENOMEM, "out of memory");
    enter_all(&heat, plan, engine);

    int err = 0;
    for (unsigned i = 0; !err && i < heat.callers; i++)
        err = dfs_trial_request_init(&heat.requests[i], engine, len, results->chunk_size);
    if (err)
        dfs_error_set(error, "no memory for requests of %zu bytes; choose smaller --sizes", len);
    if (!err)
        err = run_heat(&heat, plan->slice_ns, error);
    if (!err)
        err = record_heat(results, &heat, link_rate, error);

    for (size_t i = 0; i < heat.count; i++)
        dfs_trial_end(&heat.entries[i].trial);
    for (unsigned i = 0; i < heat.callers; i++)
        dfs_trial_request_free(&heat.requests[i], engine);
    free(heat.entries);
    return err;
}

/* The kind of the chosen subject that the work stands for, or NULL if it was not chosen. */
static const char *resident_kind(const struct dfs_speed_plan *plan, enum dfs_resident_work work)
{
    if (work == DFS_RESIDENT_COPY || work == DFS_RESIDENT_LINK)
        return "ceiling";
    struct dfs_subject subject;
    for (size_t i = 0; dfs_subject_at(&subject, i); i++) {
        if (plan->subjects >> i & 1 && strcmp(subject.name, dfs_resident_name(work)) == 0)
            return dfs_subject_kind_name(subject.kind);
    }
    return NULL;
}

static unsigned runs_in_a_turn(const struct dfs_speed_plan *plan, double seconds_each)
{
    return (unsigned)fmin(1 + (double)(LONG_TURN_SLICES * plan->slice_ns) / 1e9 / seconds_each,
                          MAX_RESIDENT_RUNS);
}

/* Every call pins its memory anew, which takes far longer than its runs. Hence few rounds of many runs. */
static int measure_resident(struct dfs_speed_results *results, const struct dfs_speed_plan *plan,
                            struct dfs_engine *engine, size_t len, double *link_rate, struct dfs_error *error)
{
    struct series series[DFS_RESIDENT_COUNT] = {0};
    unsigned rounds = plan->rounds ? plan->rounds : LARGE_ROUNDS;
    unsigned runs[DFS_RESIDENT_COUNT] = {0};
    for (unsigned round = 0; round < rounds; round++) {
        for (enum dfs_resident_work work = 0; work < DFS_RESIDENT_COUNT; work++) {
            double seconds = NAN;
            int err = 0;
            if (resident_kind(plan, work) && !runs[work]) {
                err = dfs_resident_time(engine, &seconds, work, len, results->chunk_size, 1);
                runs[work] = err ? 0 : runs_in_a_turn(plan, seconds);
            }
            if (runs[work])
                err = dfs_resident_time(engine, &seconds, work, len, results->chunk_size, runs[work]);
            if (err)
                return dfs_fail(error, err, "resident %s at %zu bytes: %s", dfs_resident_name(work), len,
                                strerror(-err));
            series[work].rates[round] = (double)len / seconds / 1e9;
        }
    }
    *link_rate = median(&series[DFS_RESIDENT_LINK], NULL, rounds);
    int err = 0;
    for (enum dfs_resident_work work = 0; !err && work < DFS_RESIDENT_COUNT; work++) {
        struct dfs_speed_row row = {
            .place = DFS_RESIDENT,
            .name = dfs_resident_name(work),
            .kind = resident_kind(plan, work),
            .len = len,
            .threads = 1,
            .rounds = rounds,
            .seal = no_figures,
            .open = no_figures,
        };
        if (!row.kind)
            continue;
        row.seal.rate = median(&series[work], NULL, rounds);
        if (work != DFS_RESIDENT_LINK)
            row.seal.vs_ceiling = median(&series[work], &series[DFS_RESIDENT_COPY], rounds);
        err = add_row(results, &row, error);
    }
    return err;
}

/* The kernel would grant the memory, and then kill some process to find it. */
static int check_memory(const struct dfs_speed_list *sizes, struct dfs_error *error)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), most = memory / 3;
    if (sizes->count && sizes->values[sizes->count - 1] > most)
        return dfs_fail(error, -ENOMEM,
                        "a request may be a third of this machine's memory; choose --sizes up to %lluM",
                        (unsigned long long)most >> 20);
    return 0;
}

int dfs_speed_measure(struct dfs_speed_results *results, const struct dfs_speed_plan *plan,
                      struct dfs_engine *engine, struct dfs_error *error)
{
    *results = (struct dfs_speed_results){.chunk_size =
                                              plan->chunk_size ? plan->chunk_size : DFS_DEFAULT_CHUNK_SIZE};
    results->vaes_beside_old_openssl = dfs_aead_available(DFS_AEAD_IPSEC_AVX512) &&
                                       OPENSSL_version_major() == 3 && OPENSSL_version_minor() == 0;
    double link_rate = NAN;
    int err = check_memory(&plan->sizes, error);
    for (size_t i = 0; !err && i < plan->resident_sizes.count; i++)
        err = measure_resident(results, plan, engine, plan->resident_sizes.values[i], &link_rate, error);
    for (size_t i = 0; !err && i < plan->sizes.count; i++)
        err = measure_size(results, plan, engine, plan->sizes.values[i], link_rate, error);

    /* The engine hides a failing GPU behind the CPU, whose figures must not pass for the GPU's. A wrong
     * result also takes the GPU out of use, but is reported as what it is. */
    const struct dfs_engine_status *status = &results->engine;
    dfs_engine_status(&results->engine, engine);
    if (err != -EBADMSG && plan->gpu_threads.count && !status->gpu_active)
        return dfs_fail(error, -EIO, "%s", status->gpu);
    if (!err && (status->cpu_sealed || status->cpu_opened))
        return dfs_fail(error, -EIO,
                        "the CPU did some of the GPU's work, so the GPU's figures would be false");
    return err;
}
