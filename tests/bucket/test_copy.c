/* dynafs-copy's work, into a bucket and out of one, cut off at every request. */
#include "tests/bucket/machine.h"
#include "tests/replica/copier.h"

struct cut {
    struct cloud *cloud;
    struct sim *cache;
};

struct sweep {
    struct rig *source;              /* Closed. */
    uint64_t old_digest, new_digest; /* The first is 0 for a first copy. */
    struct machine machine;
    pthread_mutex_t lock;
    struct dfs_array cuts;
};

static int exclude_copies(struct dfs_storage *storage, const char *path)
{
    return dfs_storage_check_len(storage, path, 0);
}

static int list_readers(struct dfs_array *generations, struct dfs_storage *storage)
{
    (void)generations, (void)storage;
    return 0;
}

static enum dfs_copy_outcome copy(struct dfs_storage *to, struct dfs_storage *from)
{
    struct dfs_edition edition = {0};
    copier.result = (struct dfs_copy_result){0};
    int err = dfs_headers_read(&edition.headers, from, &copier.error);
    if (!err)
        err = dfs_edition_read_commit(&edition, from);
    if (!err)
        dfs_copy(&copier.result, &(struct dfs_copy_source){"source", from, &edition, false},
                 &(struct dfs_copy_dest){"dest", to, exclude_copies, list_readers, NULL, NULL},
                 &(struct dfs_copy_options){.threads = 1}, &copier.error);
    dfs_edition_free(&edition);
    return copier.result.outcome;
}

static void assert_copies(struct dfs_storage *to, struct dfs_storage *from)
{
    enum dfs_copy_outcome outcome = copy(to, from);
    if (outcome != DFS_OUTCOME_COPIED && outcome != DFS_OUTCOME_UNCHANGED)
        fail_msg("outcome %d: %s", outcome, copier.error.text);
}

static void copy_in(struct machine *machine, struct rig *source)
{
    machine_claim(machine);
    assert_copies(machine->storage, sim_storage(source->sim));
    machine_close(machine);
}

static void cut_cache(void *context)
{
    struct sweep *sweep = context;
    struct cut *cut = (struct cut *)sweep->cuts.items + sweep->cuts.count - 1;
    cut->cache =
        sim_power_cut(sweep->machine.cache, sweep->cuts.count % 2 ? sweep->cuts.count : SIM_LOSE_ALL);
}

static void cut_here(void *context, enum cloud_call call, const char *key)
{
    (void)call, (void)key;
    struct sweep *sweep = context;
    pthread_mutex_lock(&sweep->lock);
    if (dfs_array_push(&sweep->cuts, &(struct cut){0}))
        abort();
    struct cloud *cloud = cloud_clone(sweep->machine.cloud, cut_cache, sweep);
    ((struct cut *)sweep->cuts.items)[sweep->cuts.count - 1].cloud = cloud;
    pthread_mutex_unlock(&sweep->lock);
}

/* A copy of some hours is published many times on its way. This one is, whenever it changes a name. */
static struct dfs_storage_ops eager_ops;
static const struct dfs_storage_ops *plain_ops;
static struct dfs_bucket *eager_bucket;

static int sync_dir_and_publish(struct dfs_storage *storage, const char *path)
{
    int err = plain_ops->sync_dir(storage, path);
    return err ? err : dfs_bucket_publish(eager_bucket);
}

static void copy_in_eagerly(struct machine *machine, struct rig *source)
{
    machine_claim(machine);
    plain_ops = machine->storage->ops;
    eager_bucket = machine->bucket;
    eager_ops = *plain_ops;
    eager_ops.sync_dir = sync_dir_and_publish;
    machine->storage->ops = &eager_ops;
    assert_copies(machine->storage, sim_storage(source->sim));
    machine->storage->ops = plain_ops;
    machine_close(machine);
}

static bool has_header(struct cloud *cloud)
{
    struct machine reader;
    struct dfs_headers headers;
    machine_new(&reader, cloud, NULL);
    machine_open(&reader);
    bool found = dfs_headers_read(&headers, reader.storage, NULL) == 0;
    machine_free(&reader);
    return found;
}

/* The same machine goes on, or every other time another that takes over. */
static void assert_sound_and_resumable(struct sweep *sweep, const struct cut *cut, bool same_machine)
{
    if (sweep->old_digest || has_header(cut->cloud)) {
        uint64_t digest = published_digest(cut->cloud, sweep->source);
        assert_true(digest == sweep->old_digest || digest == sweep->new_digest);
    }
    struct machine machine;
    machine_with(&machine, cut->cloud, NULL, same_machine ? sim_clone(cut->cache) : sim_new());
    machine.options.takeover = !same_machine;
    machine.options.grace_ms = 1;
    copy_in(&machine, sweep->source);
    assert_int_equal(published_digest(cut->cloud, sweep->source), sweep->new_digest);
    machine_free(&machine);
}

static void cut_everywhere(struct sweep *sweep)
{
    sweep->new_digest = rig_digest(sweep->source);
    rig_close(sweep->source);
    pthread_mutex_init(&sweep->lock, NULL);
    sweep->machine.options.grace_ms = 1;
    client_set_hook(sweep->machine.client, cut_here, sweep);
    copy_in_eagerly(&sweep->machine, sweep->source);
    assert_int_equal(published_digest(sweep->machine.cloud, sweep->source), sweep->new_digest);
    machine_free(&sweep->machine);
    cloud_free(sweep->machine.cloud);

    assert_true(sweep->cuts.count > 10);
    for (size_t i = 0; i < sweep->cuts.count; i++) {
        const struct cut *cut = (struct cut *)sweep->cuts.items + i;
        if (i % RIG_STRIDE == 0)
            assert_sound_and_resumable(sweep, cut, i % 4 != 3);
        sim_free(cut->cache);
        cloud_free(cut->cloud);
    }
    free(sweep->cuts.items);
}

static void a_first_copy_into_a_bucket_survives_a_cut_at_every_request(void **state)
{
    struct sweep sweep = {.source = *state};
    machine_new(&sweep.machine, cloud_new(), NULL);
    churn(sweep.source, 1);
    cut_everywhere(&sweep);
}

static void an_update_does_too(void **state)
{
    struct sweep sweep = {.source = *state};
    struct rig *rig = sweep.source;
    machine_new(&sweep.machine, cloud_new(), NULL);
    rig_put(rig, "stays", 20 * KIB, 1);
    churn(rig, 2);
    sweep.old_digest = rig_digest(rig);
    rig_close(rig);
    copy_in(&sweep.machine, rig);

    rig_open(rig);
    churn(rig, 3);
    rig_snapshot(rig, "kept");
    churn(rig, 4);
    change_keys(rig, rig->sim, 1);
    cut_everywhere(&sweep);
}

static void a_copy_that_changes_nothing_sends_no_segment(void **state)
{
    struct rig *rig = *state;
    struct machine machine;
    struct cloud *cloud = cloud_new();
    machine_new(&machine, cloud, NULL);
    churn(rig, 1);
    rig_close(rig);
    copy_in(&machine, rig);
    uint64_t before = cloud_bytes(cloud, "");
    copy_in(&machine, rig);
    assert_int_equal(copier.result.outcome, DFS_OUTCOME_UNCHANGED);
    assert_in_range(cloud_bytes(cloud, ""), before, before + 64 * KIB);
    machine_free(&machine);
    cloud_free(cloud);
}

struct countdown {
    struct machine *machine;
    _Atomic int64_t after;
};

static void give_up_here(void *context, enum cloud_call call, const char *key)
{
    (void)call, (void)key;
    struct countdown *countdown = context;
    if (countdown->after-- == 0)
        dfs_bucket_give_up(countdown->machine->bucket);
}

static void a_copy_out_that_is_cut_off_reports_no_damage_and_goes_on_later(void **state)
{
    struct rig *rig = *state;
    struct cloud *cloud = cloud_new();
    rig_put(rig, "large", 900 * KIB, 1);
    uint64_t digest = rig_digest(rig);
    rig_close(rig);
    upload_volume(cloud, rig);

    for (uint64_t after = 0, cut_off = 1; cut_off; after++) {
        struct machine reader;
        struct sim *dest = sim_new();
        machine_new(&reader, cloud, NULL);
        reader.options.fresh = true;
        machine_open(&reader);
        struct countdown countdown = {&reader, (int64_t)after};
        client_set_hook(reader.client, give_up_here, &countdown);
        enum dfs_copy_outcome outcome = copy(sim_storage(dest), reader.storage);
        cut_off = countdown.after < 0;
        assert_true(outcome == DFS_OUTCOME_COPIED || (cut_off && outcome == DFS_OUTCOME_FAILED));
        assert_false(copier.result.source_damaged);
        assert_true(cut_off || after > 0);

        machine_cut_power(&reader, after);
        machine_open(&reader);
        struct sim *cut = sim_power_cut(dest, after);
        assert_copies(sim_storage(cut), reader.storage);
        assert_int_equal(sound_digest(rig, cut), digest);
        sim_free(cut);
        sim_free(dest);
        machine_free(&reader);
    }
    cloud_free(cloud);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        copier_test(a_first_copy_into_a_bucket_survives_a_cut_at_every_request),
        copier_test(an_update_does_too),
        copier_test(a_copy_that_changes_nothing_sends_no_segment),
        copier_test(a_copy_out_that_is_cut_off_reports_no_damage_and_goes_on_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
