#include "crypto/gpu_keeper.h"

#include "crypto/gpu_choice.h"
#include "crypto/gpu_trial.h"
#include "kernels/bytes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* The keeper holds the lock, except in the driver and in trials. */

static bool find_wanted(struct dfs_gpu *gpu, struct dfs_gpu_trial *trial)
{
    for (unsigned suite = 1; suite <= DFS_SUITE_COUNT; suite++) {
        for (uint32_t size = DFS_MIN_CHUNK_SIZE; size <= DFS_MAX_CHUNK_SIZE; size *= 2) {
            const struct dfs_gpu_record *record = dfs_gpu_record_for(gpu, suite, size);
            *trial = (struct dfs_gpu_trial){gpu, suite, size, {NULL}, NULL};
            if (record->wanted && !record->passed)
                return true;
        }
    }
    return false;
}

static const char *run_trial(struct dfs_gpu_trial *trial, struct dfs_gpu_terms terms[2])
{
    const char *failure = trial->room ? NULL : "out of memory";
    for (uint8_t i = 0; !failure && i < 2; i++)
        if (dfs_file_keys_new(&trial->keys[i], &(struct dfs_master_key){{1}}, &(struct dfs_file_nonce){{i}}))
            failure = "out of memory";
    if (!failure)
        failure = dfs_gpu_examine(trial);
    if (!failure && trial->gpu->mode == DFS_ENGINE_AUTO)
        dfs_gpu_time(terms, trial);
    dfs_file_keys_free(trial->keys[0]);
    dfs_file_keys_free(trial->keys[1]);
    return failure;
}

static void put_on_trial(struct dfs_gpu *gpu, struct dfs_gpu_trial *trial)
{
    const size_t room_len = DFS_GPU_TRIAL_ROOM * gpu->device->trial_len;
    pthread_mutex_unlock(&gpu->lock);
    trial->room = dfs_gpu_alloc(gpu, room_len);
    pthread_mutex_lock(&gpu->lock);
    while (!gpu->retired && dfs_gpu_tend_memory(gpu))
        continue;
    pthread_mutex_unlock(&gpu->lock);
    struct dfs_gpu_terms terms[2] = {{0}};
    const char *failure = run_trial(trial, terms);
    if (trial->room)
        dfs_gpu_release(gpu, trial->room, room_len);
    pthread_mutex_lock(&gpu->lock);

    if (failure)
        dfs_gpu_retire_as(gpu, DFS_GPU_FAILED, failure);
    if (gpu->retired)
        return;
    struct dfs_gpu_record *record = dfs_gpu_record_for(gpu, trial->suite, trial->chunk_size);
    memcpy(record->terms, terms, sizeof terms);
    record->passed = true;
    size_t least_len = dfs_max(terms[0].least_job_len, terms[1].least_job_len);
    if (least_len)
        gpu->job_len = dfs_max(gpu->job_len, dfs_max(DFS_GPU_JOB_LEN, least_len / 3 * 4));
    pthread_cond_broadcast(&gpu->for_callers);
}

static void run_errand(struct dfs_gpu *gpu)
{
    void (*errand)(struct dfs_device *, void *) = gpu->errand;
    void *arg = gpu->errand_arg;
    dfs_gpu_enter_driver(gpu, DFS_GPU_KEEPER, DFS_GPU_OPEN_LIMIT_MS);
    errand(gpu->device, arg);
    dfs_gpu_leave_driver(gpu, DFS_GPU_KEEPER);
    gpu->errand = NULL;
    pthread_cond_broadcast(&gpu->for_callers);
}

static bool is_idle(struct dfs_gpu *gpu)
{
    return gpu->mode == DFS_ENGINE_AUTO && !gpu->users &&
           dfs_gpu_now(gpu) >= gpu->last_used_ns + dfs_gpu_ms_to_ns(DFS_GPU_IDLE_MS);
}

static void serve(struct dfs_gpu *gpu)
{
    while (!gpu->retired) {
        struct dfs_gpu_trial trial;
        if (dfs_gpu_tend_memory(gpu))
            continue;
        if (find_wanted(gpu, &trial))
            put_on_trial(gpu, &trial);
        else if (gpu->errand)
            run_errand(gpu);
        else if (is_idle(gpu))
            return;
        else if (gpu->mode == DFS_ENGINE_AUTO)
            dfs_gpu_wait(gpu, &gpu->for_keeper);
        else
            pthread_cond_wait(&gpu->for_keeper, &gpu->lock);
    }
}

/* Before the device is opened again, the machine may be suspended or its driver changed. So the GPU must pass
 * its exams again each time. */
static void forget_records(struct dfs_gpu *gpu)
{
    for (size_t suite = 0; suite < DFS_SUITE_COUNT; suite++) {
        for (size_t size = 0; size < DFS_GPU_CHUNK_SIZES; size++) {
            struct dfs_gpu_record *record = &gpu->records[suite][size];
            record->wanted = record->passed = false;
            record->compared_len[0] = record->compared_len[1] = 0;
        }
    }
    /* Opening the device again and again for work that it never gets would only cost time. */
    if (!gpu->served)
        gpu->rests_until_ns = dfs_gpu_now(gpu) + dfs_gpu_ms_to_ns(DFS_GPU_REST_MS);
    gpu->served = false;
    gpu->job_len = 0;
    gpu->lost_ns = 0;
}

static void open_serve_and_close(struct dfs_gpu *gpu)
{
    struct dfs_device *device = gpu->device;
    dfs_gpu_enter_driver(gpu, DFS_GPU_KEEPER, DFS_GPU_OPEN_LIMIT_MS);
    const char *failure = device->ops->open(device);
    dfs_gpu_leave_driver(gpu, DFS_GPU_KEEPER);
    if (failure) {
        dfs_gpu_retire_as(gpu, "the GPU cannot be used: ", failure);
        return;
    }
    if (!gpu->retired)
        dfs_gpu_feeders_start(gpu);
    serve(gpu);

    forget_records(gpu);
    dfs_gpu_feeders_stop(gpu);
    dfs_gpu_unpin_all(gpu);
    dfs_gpu_enter_driver(gpu, DFS_GPU_KEEPER, DFS_GPU_OPEN_LIMIT_MS);
    device->ops->close(device);
    dfs_gpu_leave_driver(gpu, DFS_GPU_KEEPER);
}

static void destroy(struct dfs_gpu *gpu)
{
    gpu->device->ops->destroy(gpu->device);
    pthread_cond_destroy(&gpu->for_callers);
    pthread_cond_destroy(&gpu->for_feeders);
    pthread_cond_destroy(&gpu->for_keeper);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu->errand_arg);
    free(gpu);
}

static void *keeper_main(void *arg)
{
    struct dfs_gpu *gpu = arg;
    pthread_mutex_lock(&gpu->lock);
    while (!gpu->retired) {
        struct dfs_gpu_trial trial;
        if (find_wanted(gpu, &trial))
            open_serve_and_close(gpu);
        else
            pthread_cond_wait(&gpu->for_keeper, &gpu->lock);
    }
    gpu->keeper_ended = true;
    bool abandoned = gpu->abandoned;
    pthread_cond_broadcast(&gpu->for_callers);
    pthread_mutex_unlock(&gpu->lock);
    if (abandoned)
        destroy(gpu);
    return NULL;
}

static void init_locks(struct dfs_gpu *gpu)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&gpu->for_callers, &attributes);
    pthread_cond_init(&gpu->for_feeders, &attributes);
    pthread_cond_init(&gpu->for_keeper, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&gpu->lock, NULL);
}

int dfs_gpu_new(struct dfs_gpu **gpu, char *why, size_t why_len, struct dfs_device *device,
                const struct dfs_engine_options *options)
{
    struct dfs_gpu *made = calloc(1, sizeof *made);
    if (!made) {
        device->ops->destroy(device);
        return -ENOMEM;
    }
    made->device = device;
    made->mode = options->mode;
    made->cpu_threads = options->threads;
    made->confirm_all = options->confirm_all;
    made->job_len = options->mode == DFS_ENGINE_GPU ? DFS_GPU_JOB_LEN : 0;
    TAILQ_INIT(&made->queue);
    init_locks(made);
    int err = dfs_gpu_start_thread(&made->keeper, keeper_main, made);
    if (err) {
        destroy(made);
        return err;
    }

    pthread_mutex_lock(&made->lock);
    if (options->mode == DFS_ENGINE_GPU &&
        !dfs_gpu_await_exam(made, dfs_gpu_record_for(made, DFS_SUITE_MEAA_GCM, DFS_MIN_CHUNK_SIZE))) {
        snprintf(why, why_len, "%s", made->failure);
        err = -ENODEV;
    }
    made->warn = options->warn;
    pthread_mutex_unlock(&made->lock);
    if (err)
        dfs_gpu_free(made);
    else
        *gpu = made;
    return err;
}

void dfs_gpu_free(struct dfs_gpu *gpu)
{
    if (!gpu)
        return;
    pthread_mutex_lock(&gpu->lock);
    gpu->warn = NULL;
    gpu->stopping = true;
    dfs_gpu_retire_as(gpu, "", "the engine has stopped");
    bool stuck = false;
    while (!gpu->keeper_ended && !stuck)
        stuck = dfs_gpu_wait(gpu, &gpu->for_callers);
    pthread_t keeper = gpu->keeper;
    gpu->abandoned = stuck;
    if (stuck)
        gpu->device->ops->abandon(gpu->device);
    pthread_mutex_unlock(&gpu->lock);
    if (stuck) {
        pthread_detach(keeper);
    } else {
        pthread_join(keeper, NULL);
        destroy(gpu);
    }
}

bool dfs_gpu_describe(struct dfs_gpu *gpu, char *text, size_t text_len)
{
    struct dfs_gpu_trial trial;
    pthread_mutex_lock(&gpu->lock);
    dfs_gpu_watch(gpu);
    bool in_use = gpu->job_len;
    const char *state = "it is off until there is bulk work";
    if (gpu->retired)
        state = gpu->failure;
    else if (in_use)
        state = gpu->device->name;
    else if (find_wanted(gpu, &trial))
        state = "it is being tested against the CPU";
    else if (gpu->feeders || dfs_gpu_now(gpu) < gpu->rests_until_ns)
        state = "the CPU is faster at this work; the GPU will be timed again later";
    snprintf(text, text_len, "%s", state);
    pthread_mutex_unlock(&gpu->lock);
    return in_use;
}

bool dfs_gpu_run_errand(struct dfs_gpu *gpu, void (*errand)(struct dfs_device *device, void *arg), void *arg)
{
    pthread_mutex_lock(&gpu->lock);
    bool done = false;
    if (gpu->retired) {
        free(arg);
    } else {
        gpu->errand = errand;
        gpu->errand_arg = arg;
        pthread_cond_signal(&gpu->for_keeper);
        while (gpu->errand && !gpu->retired)
            dfs_gpu_wait(gpu, &gpu->for_callers);
        done = !gpu->errand;
        if (done)
            gpu->errand_arg = NULL;
    }
    pthread_mutex_unlock(&gpu->lock);
    return done;
}
