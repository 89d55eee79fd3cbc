#include "fs/rotate/pump.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/file/load.h"

/* Beside the jobs that threads have, one is being filled and one delivered. */
enum { MAX_THREADS = 8, SPARE_JOBS = 2, MAX_JOB_RANGES = 2048 };

/* A job's share of one filesystem. */
struct side {
    struct dfs_fetch fetch;
    struct dfs_engine *engine;
    uint8_t *plain, *sealed; /* `sealed` is NULL unless a GPU opens it, which cannot do so in place. */
    size_t capacity;
    int err;
};

struct placed_range {
    struct dfs_pump_range range;
    size_t at;
};

struct job {
    struct side sides[DFS_PUMP_SIDES];
    struct dfs_array ranges; /* struct placed_range */
    size_t len;
    bool opened; /* Under the lock. */
};

struct dfs_pump {
    unsigned sides;
    dfs_deliver_fn *deliver;
    void *context;
    int failed_side;
    pthread_t threads[MAX_THREADS];
    unsigned thread_count;
    struct job jobs[MAX_THREADS + SPARE_JOBS]; /* A ring, which the three counts below go round. */
    uint64_t delivered;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    uint64_t filled, taken;
    bool stopping;
};

static struct job *job_at(struct dfs_pump *pump, uint64_t count)
{
    return &pump->jobs[count % (pump->thread_count + SPARE_JOBS)];
}

static void *run_thread(void *context)
{
    struct dfs_pump *pump = context;
    pthread_mutex_lock(&pump->lock);
    while (!pump->stopping) {
        if (pump->taken == pump->filled) {
            pthread_cond_wait(&pump->changed, &pump->lock);
            continue;
        }
        struct job *job = job_at(pump, pump->taken++);
        pthread_mutex_unlock(&pump->lock);
        for (unsigned i = 0; i < pump->sides; i++) {
            job->sides[i].err = dfs_fetch_run(&job->sides[i].fetch);
            dfs_fetch_clear(&job->sides[i].fetch);
        }
        pthread_mutex_lock(&pump->lock);
        job->opened = true;
        pthread_cond_broadcast(&pump->changed);
    }
    pthread_mutex_unlock(&pump->lock);
    return NULL;
}

int dfs_pump_new(struct dfs_pump **out, unsigned sides, dfs_deliver_fn *deliver, void *context)
{
    struct dfs_pump *pump = calloc(1, sizeof *pump);
    if (!pump)
        return -ENOMEM;
    pump->sides = sides;
    pump->deliver = deliver;
    pump->context = context;
    pump->failed_side = -1;
    pthread_mutex_init(&pump->lock, NULL);
    pthread_cond_init(&pump->changed, NULL);
    /* A thread sleeps while a GPU has its job. So even with few cores, there are enough threads to keep a GPU
     * busy. */
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    unsigned wanted = cores < DFS_GPU_JOBS ? DFS_GPU_JOBS : dfs_min(cores, MAX_THREADS);
    int err = 0;
    while (!err && pump->thread_count < wanted) {
        err = -pthread_create(&pump->threads[pump->thread_count], NULL, run_thread, pump);
        pump->thread_count += !err;
    }
    if (err)
        dfs_pump_free(pump);
    else
        *out = pump;
    return err;
}

static void release_memory(struct side *side)
{
    if (side->plain)
        dfs_engine_release(side->engine, side->plain, side->capacity);
    if (side->sealed)
        dfs_engine_release(side->engine, side->sealed, side->capacity);
    side->plain = side->sealed = NULL;
}

void dfs_pump_free(struct dfs_pump *pump)
{
    if (!pump)
        return;
    pthread_mutex_lock(&pump->lock);
    pump->stopping = true;
    pthread_cond_broadcast(&pump->changed);
    pthread_mutex_unlock(&pump->lock);
    for (unsigned i = 0; i < pump->thread_count; i++)
        pthread_join(pump->threads[i], NULL);
    for (struct job *job = pump->jobs; job < pump->jobs + DFS_COUNT(pump->jobs); job++) {
        for (unsigned i = 0; i < pump->sides; i++) {
            dfs_fetch_clear(&job->sides[i].fetch);
            release_memory(&job->sides[i]);
        }
        free(job->ranges.items);
    }
    pthread_cond_destroy(&pump->changed);
    pthread_mutex_destroy(&pump->lock);
    free(pump);
}

static int deliver_oldest(struct dfs_pump *pump)
{
    struct job *job = job_at(pump, pump->delivered++);
    pthread_mutex_lock(&pump->lock);
    while (!job->opened)
        pthread_cond_wait(&pump->changed, &pump->lock);
    job->opened = false;
    pthread_mutex_unlock(&pump->lock);
    for (unsigned i = 0; i < pump->sides; i++) {
        if (job->sides[i].err) {
            pump->failed_side = (int)i;
            return job->sides[i].err;
        }
    }
    int err = 0;
    for (size_t k = 0; !err && k < job->ranges.count; k++) {
        const struct placed_range *placed = (struct placed_range *)job->ranges.items + k;
        uint8_t *bytes[DFS_PUMP_SIDES];
        for (unsigned i = 0; i < pump->sides; i++)
            bytes[i] = job->sides[i].plain + placed->at;
        err = pump->deliver(pump->context, &placed->range, bytes);
    }
    job->ranges.count = job->len = 0;
    return err;
}

/* Hands the job that is being filled to the threads, and sees to it that the next one is free. */
static int submit(struct dfs_pump *pump)
{
    pthread_mutex_lock(&pump->lock);
    pump->filled++;
    pthread_cond_broadcast(&pump->changed);
    pthread_mutex_unlock(&pump->lock);
    return job_at(pump, pump->filled) == job_at(pump, pump->delivered) ? deliver_oldest(pump) : 0;
}

/* Gives a side its memory. The engine's preferred length of a job, and whether it needs a second buffer,
 * change as a GPU comes and goes. */
static int prepare(struct side *side, struct dfs_fs *fs, size_t capacity)
{
    bool apart = dfs_engine_has_gpu(fs->engine);
    side->fetch.fs = fs;
    if (side->plain && side->capacity == capacity && apart == (side->sealed != NULL))
        return 0;
    release_memory(side);
    side->engine = fs->engine;
    side->capacity = capacity;
    side->plain = dfs_engine_alloc(fs->engine, capacity);
    side->sealed = apart ? dfs_engine_alloc(fs->engine, capacity) : NULL;
    return side->plain && (side->sealed || !apart) ? 0 : -ENOMEM;
}

/* Small files stay packed, so that neighbours on the disk are read in one piece. Otherwise a range begins on
 * a page, since a GPU writes only whole pages itself. */
static size_t place_for(const struct job *job, size_t len)
{
    size_t unit = len && (job->sides[0].sealed || len % DFS_MIN_CHUNK_SIZE == 0) ? DFS_MIN_CHUNK_SIZE : 1;
    return dfs_div_up(job->len, unit) * unit;
}

static bool has_room(const struct job *job, size_t len)
{
    return job->ranges.count < MAX_JOB_RANGES && place_for(job, len) + len <= job->sides[0].capacity;
}

int dfs_pump_add(struct dfs_pump *pump, struct dfs_fs *const sides[], const struct dfs_pump_range *range)
{
    struct job *job = job_at(pump, pump->filled);
    int err = job->ranges.count && !has_room(job, range->len) ? submit(pump) : 0;
    if (err)
        return err;
    job = job_at(pump, pump->filled);
    size_t capacity = job->ranges.count ? 0 : dfs_engine_job_len(sides[0]->engine);
    for (unsigned i = 0; !err && capacity && i < pump->sides; i++)
        err = prepare(&job->sides[i], sides[i], capacity);
    struct placed_range placed = {*range, place_for(job, range->len)};
    for (unsigned i = 0; !err && range->len && i < pump->sides; i++) {
        struct side *side = &job->sides[i];
        err = dfs_load_plan(&side->fetch,
                            &(struct dfs_load){.ino = range->inode.ino,
                                               .off = range->off,
                                               .len = range->len,
                                               .bytes = side->plain + placed.at,
                                               .sealed = side->sealed ? side->sealed + placed.at : NULL});
    }
    job->len = placed.at + range->len;
    return err ? err : dfs_array_push(&job->ranges, &placed);
}

int dfs_pump_flush(struct dfs_pump *pump)
{
    int err = job_at(pump, pump->filled)->ranges.count ? submit(pump) : 0;
    while (!err && pump->delivered < pump->filled)
        err = deliver_oldest(pump);
    return err;
}

int dfs_pump_failed_side(const struct dfs_pump *pump)
{
    return pump->failed_side;
}
