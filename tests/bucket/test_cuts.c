/* The power fails at every request, and at calls of the cache's disk, while a volume is in use. */
#include <inttypes.h>
#include <stdatomic.h>

#include "fs/header/copies.h"
#include "tests/bucket/machine.h"
#include "tests/core/workload.h"

enum { MAX_STEPS = 128 };

/* What is left at one instant. */
struct cut {
    struct cloud *cloud;
    struct sim *cache;
    uint64_t seed;
    size_t published, synced, step;
    char where[192];
};

struct sweep {
    enum workload_kind kind;
    bool local_fsync;
    unsigned request_stride, call_stride; /* It cuts at one in so many, or with 0 at none. */
    struct client_faults faults;

    struct workload workload;
    struct workload history[MAX_STEPS + 1]; /* As it was before each step. */
    struct machine machine;
    /* The steps before these are in the bucket, and have had their fsync answered. */
    atomic_size_t published, synced, step;
    atomic_uint requests, calls;
    struct dfs_array cuts;
};

static struct cut *last_cut(struct sweep *sweep)
{
    return (struct cut *)sweep->cuts.items + sweep->cuts.count - 1;
}

/* Kills take turns with cuts that lose all that was not synced, and with those that lose some of it. */
static void cut_cache(void *context)
{
    struct sweep *sweep = context;
    struct cut *cut = last_cut(sweep);
    struct sim *cache = sweep->machine.cache;
    size_t turn = sweep->cuts.count % 3;
    cut->seed = turn == 2 ? sweep->cuts.count : turn;
    cut->cache = cut->seed == SIM_KEEP_ALL ? sim_clone(cache) : sim_power_cut(cache, cut->seed);
    cut->step = sweep->step;
}

/* It runs on the bucket's threads, where CMocka cannot fail a test, so the cuts are examined afterwards. */
static void cut_here(struct sweep *sweep, const char *what, unsigned call, const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    struct cut cut = {.published = sweep->published, .synced = sweep->synced};
    snprintf(cut.where, sizeof cut.where, "%s %u on %s", what, call, name);
    if (dfs_array_push(&sweep->cuts, &cut))
        abort();
    last_cut(sweep)->cloud = cloud_clone(sweep->machine.cloud, cut_cache, sweep);
    pthread_mutex_unlock(&lock);
}

static void at_request(void *context, enum cloud_call call, const char *key)
{
    struct sweep *sweep = context;
    if (sweep->request_stride && sweep->requests++ % sweep->request_stride == 0)
        cut_here(sweep, "request", call, key);
}

static void at_call(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)sim;
    struct sweep *sweep = context;
    if (sweep->call_stride && sweep->calls++ % sweep->call_stride == 0)
        cut_here(sweep, "call", call, path);
}

static void start_machine(struct sweep *sweep)
{
    struct machine *machine = &sweep->machine;
    sweep->faults.seed++;
    client_set_faults(machine->client, sweep->faults);
    client_set_hook(machine->client, at_request, sweep);
    machine_claim(machine);
    sweep->workload.rig.storage = machine->storage;
}

static int lose_first_twin(void *storage, const char *name)
{
    char path[SIM_PATH_LEN];
    snprintf(path, sizeof path, "meta/%s", name);
    if (strstr(name, ".a"))
        file_delete(storage, path);
    return 0;
}

static bool is_step(const struct workload *workload, const char *name)
{
    return strcmp(workload_step_name(workload), name) == 0;
}

static void take_step(struct sweep *sweep)
{
    struct machine *machine = &sweep->machine;
    struct workload *workload = &sweep->workload;
    const struct workload *before = &sweep->history[workload->next];
    if (is_step(before, "lose copies")) {
        assert_ok(machine->storage->ops->list(machine->storage, "meta", lose_first_twin, machine->storage));
        file_delete(machine->storage, "head");
    }
    if (workload_step(workload))
        fail_msg("step %zu (%s) fails: %s", before->next, workload_step_name(before),
                 workload->rig.error.text);
    sweep->history[workload->next] = *workload;
    sweep->step = workload->next;

    assert_ok(bucket_fsync(machine->bucket));
    sweep->synced = workload->next;
    if (is_step(before, "kill")) {
        machine_kill(machine);
        start_machine(sweep);
    } else if (is_step(before, "close")) {
        machine_close(machine);
        sweep->published = workload->next;
        start_machine(sweep);
    } else if (!sweep->local_fsync || workload->next % 11 == 0) {
        assert_ok(dfs_bucket_publish(machine->bucket));
        sweep->published = workload->next;
    } else if (workload->next % 11 == 4) {
        dfs_bucket_ask(machine->bucket);
    }
}

static void require(const struct sweep *sweep, const struct cut *cut, bool holds, const char *what,
                    const struct machine *machine)
{
    if (!holds)
        fail_msg("step %zu (%s), seed %" PRIu64 " before %s: %s (%s)", cut->step,
                 workload_step_name(&sweep->history[cut->step]), cut->seed, cut->where, what,
                 machine->rig.error.text);
}

/* Claims the bucket, and returns the tree that a mount then finds, which may be no older than step `since`.
 */
static uint64_t examine(const struct sweep *sweep, const struct cut *cut, struct machine *machine,
                        size_t since)
{
    struct rig *rig = &machine->rig;
    struct dfs_headers headers;
    require(sweep, cut, machine_try_claim(machine) == 0, "the claim fails", machine);
    require(sweep, cut, dfs_headers_read(&headers, machine->storage, &rig->error) == 0, "no header", machine);
    bool damaged = false, due = false;
    for (size_t step = since; step <= cut->step; step++)
        damaged |=
            workload_is_damaged(&sweep->history[step]) || is_step(&sweep->history[step], "lose copies");
    require(sweep, cut, !damaged || rig_try_repair(rig) == 0, "the repair fails", machine);
    require(sweep, cut, rig_checks_clean(rig), "it does not check clean", machine);

    uint64_t digest;
    require(sweep, cut, rig_try_open(rig) == 0, "it does not mount", machine);
    require(sweep, cut, workload_try_digest(&digest, rig) == 0, "the tree cannot be read", machine);
    for (size_t step = since; step <= cut->step; step++)
        due |= workload_may_leave(&sweep->history[step], digest);
    require(sweep, cut, due, "the tree is not that of a due commit", machine);
    return rig_digest(rig);
}

static void take_over(const struct sweep *sweep, const struct cut *cut)
{
    struct machine other;
    struct cloud *cloud = cloud_clone(cut->cloud, NULL, NULL);
    machine_new(&other, cloud, &sweep->workload.rig);
    other.options.takeover = true;
    examine(sweep, cut, &other, cut->published);
    machine_free(&other);
    cloud_free(cloud);
}

static void resume(const struct sweep *sweep, const struct cut *cut)
{
    struct machine same;
    machine_with(&same, cut->cloud, &sweep->workload.rig, cut->cache);
    same.options.local_fsync = sweep->local_fsync;
    same.options.grace_ms = 1;
    uint64_t digest = examine(sweep, cut, &same, cut->synced);
    require(sweep, cut, machine_try_close(&same) == 0, "it does not unmount", &same);
    cloud_land(cut->cloud);
    require(sweep, cut, published_digest(cut->cloud, &same.rig) == digest, "it published another tree",
            &same);
    require(sweep, cut, cloud_overwrites(cut->cloud) == 0, "an object was overwritten", &same);
    machine_free(&same);
    cloud_free(cut->cloud);
}

static void run(struct sweep *sweep)
{
    struct workload *workload = &sweep->workload;
    struct machine *machine = &sweep->machine;
    struct cloud *cloud = cloud_new();
    workload_new(workload, sweep->kind, dfs_cipher_by_id(DFS_CIPHER_GCM));
    upload_volume(cloud, &workload->rig);
    sweep->history[0] = *workload;
    machine_new(machine, cloud, &workload->rig);
    machine->options.local_fsync = sweep->local_fsync;
    machine->options.grace_ms = 1;
    sim_set_hook(machine->cache, at_call, sweep);
    start_machine(sweep);
    while (!workload_done(workload))
        take_step(sweep);
    machine_free(machine);
    assert_int_equal(cloud_overwrites(cloud), 0);
    cloud_free(cloud);

    print_message("%zu cuts, of %u requests and %u calls\n", sweep->cuts.count, sweep->requests,
                  sweep->calls);
    assert_true(sweep->cuts.count >= 10);
    for (size_t i = 0; i < sweep->cuts.count; i++) {
        const struct cut *cut = (struct cut *)sweep->cuts.items + i;
        if (sweep->request_stride)
            take_over(sweep, cut);
        resume(sweep, cut);
    }
    free(sweep->cuts.items);
    workload_free(workload);
}

static void a_cut_at_any_request_keeps_all_that_was_synced(void **state)
{
    (void)state;
    run(&(struct sweep){WORKLOAD_PLAIN, .request_stride = RIG_STRIDE});
}

static void with_local_fsync_the_cache_keeps_it(void **state)
{
    (void)state;
    run(&(struct sweep){WORKLOAD_PLAIN, .local_fsync = true, .request_stride = RIG_STRIDE});
}

static void a_cut_among_lost_replies_and_late_requests_keeps_each_snapshot(void **state)
{
    (void)state;
    run(&(struct sweep){WORKLOAD_SNAPSHOTS, .request_stride = 4 * RIG_STRIDE,
                        .faults = {.failed = 5, .lost = 10, .late = 10, .short_pages = true}});
}

static void a_cut_at_a_call_of_the_caches_disk_keeps_all_that_was_synced(void **state)
{
    (void)state;
    run(&(struct sweep){WORKLOAD_PLAIN, .call_stride = 18 * RIG_STRIDE + 1});
}

static void so_it_does_with_local_fsync(void **state)
{
    (void)state;
    run(&(struct sweep){WORKLOAD_PLAIN, .local_fsync = true, .call_stride = 10 * RIG_STRIDE + 1});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_at_any_request_keeps_all_that_was_synced),
        cmocka_unit_test(with_local_fsync_the_cache_keeps_it),
        cmocka_unit_test(a_cut_among_lost_replies_and_late_requests_keeps_each_snapshot),
        cmocka_unit_test(a_cut_at_a_call_of_the_caches_disk_keeps_all_that_was_synced),
        cmocka_unit_test(so_it_does_with_local_fsync),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
