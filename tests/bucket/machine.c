#include "tests/bucket/machine.h"

#include <stdatomic.h>
#include <unistd.h>

static struct dfs_storage_ops lasting_ops;

static void leave_alone(struct dfs_storage *storage)
{
    (void)storage;
}

/* A bucket frees its cache's storage, but the disk has to outlast it. */
__attribute__((constructor)) static void make_lasting_ops(void)
{
    struct sim *sim = sim_new();
    lasting_ops = *sim_storage(sim)->ops;
    lasting_ops.free = leave_alone;
    sim_free(sim);
}

void machine_with(struct machine *machine, struct cloud *cloud, const struct rig *model, struct sim *cache)
{
    *machine = (struct machine){
        .cloud = cloud,
        .cache = cache,
        .client = client_new(cloud),
        .options = {.name = "s3://bucket/path",
                    .cache_size = DFS_MIN_CACHE_SIZE,
                    .grace_ms = HOUR_MS,
                    .outage_ms = HOUR_MS,
                    .retry_ms = 1},
    };
    if (model)
        rig_like(&machine->rig, model, NULL);
    machine->rig.options.engine = rig_cpu();
}

void machine_new(struct machine *machine, struct cloud *cloud, const struct rig *model)
{
    static atomic_uint machines;
    struct sim *cache = sim_new();
    sim_storage(cache)->origin = 100 + machines++;
    machine_with(machine, cloud, model, cache);
}

void machine_free(struct machine *machine)
{
    machine_kill(machine);
    struct dfs_remote *unused = client_remote(machine->client);
    unused->ops->free(unused);
    sim_free(machine->cache);
}

int machine_try_open(struct machine *machine)
{
    struct dfs_bucket_options options = machine->options;
    options.remote = client_remote(machine->client);
    options.cache = sim_storage(machine->cache);
    options.cache->ops = &lasting_ops;
    struct dfs_storage *storage;
    int err = dfs_bucket_open(&storage, &options, &machine->rig.error);
    if (err) {
        machine->client = client_new(machine->cloud);
        return err;
    }
    machine->storage = machine->rig.storage = storage;
    machine->bucket = dfs_bucket_of(storage);
    return 0;
}

static void require(const struct machine *machine, int err, const char *what)
{
    if (err)
        fail_msg("%s gives %s: %s", what, strerrorname_np(-err), machine->rig.error.text);
}

void machine_open(struct machine *machine)
{
    require(machine, machine_try_open(machine), "opening");
}

int machine_try_claim(struct machine *machine)
{
    struct rig *rig = &machine->rig;
    int err = machine->bucket ? 0 : machine_try_open(machine);
    if (err || machine_status(machine).claimed)
        return err;
    return dfs_bucket_claim(machine->bucket, rig->identity.cipher ? &rig->identity : NULL, &rig->error);
}

void machine_claim(struct machine *machine)
{
    require(machine, machine_try_claim(machine), "the claim");
}

int machine_try_mount(struct machine *machine)
{
    int err = machine_try_claim(machine);
    machine->rig.options.read_only = false;
    return err ? err : rig_try_open(&machine->rig);
}

void machine_mount(struct machine *machine)
{
    require(machine, machine_try_mount(machine), "mounting");
}

void machine_mount_to_read(struct machine *machine)
{
    if (!machine->bucket)
        machine_open(machine);
    machine->rig.options.read_only = true;
    rig_open(&machine->rig);
}

void machine_kill(struct machine *machine)
{
    if (!machine->bucket)
        return;
    if (machine->rig.volume)
        dfs_bucket_give_up(machine->bucket);
    rig_kill(&machine->rig);
    machine->storage->ops->free(machine->storage);
    machine->storage = machine->rig.storage = NULL;
    machine->bucket = NULL;
    machine->client = client_new(machine->cloud);
}

int machine_try_close(struct machine *machine)
{
    int err = machine->rig.volume ? rig_try_close(&machine->rig) : 0;
    int release_err = dfs_bucket_release(machine->bucket, &machine->rig.error);
    machine_kill(machine);
    return err ? err : release_err;
}

void machine_close(struct machine *machine)
{
    require(machine, machine_try_close(machine), "closing");
}

void machine_cut_power(struct machine *machine, uint64_t seed)
{
    if (machine->bucket)
        dfs_bucket_give_up(machine->bucket);
    machine_kill(machine);
    struct sim *after = sim_power_cut(machine->cache, seed);
    sim_free(machine->cache);
    machine->cache = after;
}

int machine_try_fsync(struct machine *machine)
{
    int err = dfs_volume_sync(machine->rig.volume);
    return err ? err : bucket_fsync(machine->bucket);
}

void machine_fsync(struct machine *machine)
{
    require(machine, machine_try_fsync(machine), "fsync");
}

struct dfs_bucket_status machine_status(struct machine *machine)
{
    struct dfs_bucket_status status;
    dfs_bucket_status(&status, machine->bucket);
    return status;
}

static void upload_file(struct dfs_storage *storage, struct sim *sim, const char *path)
{
    char folder[SIM_PATH_LEN] = ".", parent[SIM_PATH_LEN];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        memcpy(parent, folder, sizeof parent);
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        assert_ok(dfs_storage_ensure_dir(storage, folder, parent));
    }
    size_t len;
    struct dfs_handle *file;
    uint8_t *bytes = sim_read(sim, path, &len);
    assert_ok(storage->ops->create(storage, &file, path));
    assert_ok(storage->ops->append(storage, file, bytes, len));
    assert_ok(storage->ops->sync(storage, file));
    storage->ops->close(storage, file);
    assert_ok(storage->ops->sync_dir(storage, folder));
    free(bytes);
}

void upload_volume(struct cloud *cloud, const struct rig *rig)
{
    struct machine machine;
    machine_new(&machine, cloud, rig);
    machine_claim(&machine);
    size_t count;
    struct sim_file *files = sim_files(rig->sim, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(files[i].path, "ballast/", strlen("ballast/")) != 0)
            upload_file(machine.storage, rig->sim, files[i].path);
    }
    free(files);
    machine_close(&machine);
    machine_free(&machine);
}

uint64_t published_digest(struct cloud *cloud, const struct rig *model)
{
    struct machine reader;
    machine_new(&reader, cloud, model);
    reader.rig.threads = false;
    reader.options.fresh = true;
    machine_open(&reader);
    assert_clean(&reader.rig);
    machine_mount_to_read(&reader);
    uint64_t digest = rig_digest(&reader.rig);
    assert_int_equal(client_count(reader.client, CLOUD_CHANGES), 0);
    machine_free(&reader);
    return digest;
}

int published_compare(struct cloud *cloud, const char *path, size_t len, uint64_t seed)
{
    struct machine reader;
    machine_new(&reader, cloud, NULL);
    machine_open(&reader);
    int err = file_compare(reader.storage, path, len, seed);
    machine_free(&reader);
    return err;
}

void outlast_grace(struct cloud *cloud)
{
    struct machine visitor;
    machine_new(&visitor, cloud, NULL);
    visitor.options.takeover = true;
    cloud_pass_time(cloud, 2 * HOUR_MS);
    machine_claim(&visitor);
    machine_close(&visitor);
    machine_free(&visitor);
}

struct dfs_listed_object record_before(struct cloud *cloud, size_t steps)
{
    size_t count;
    struct dfs_listed_object *records = cloud_objects(cloud, "records/", &count);
    assert_true(steps < count);
    struct dfs_listed_object record = records[steps];
    free(records);
    return record;
}

struct dfs_listed_object largest_object(struct cloud *cloud)
{
    size_t count;
    struct dfs_listed_object *objects = cloud_objects(cloud, "objects/", &count), largest = {0};
    for (size_t i = 0; i < count; i++)
        largest = objects[i].size > largest.size ? objects[i] : largest;
    free(objects);
    assert_true(largest.size > 0);
    return largest;
}

void nap(void)
{
    usleep(200);
}

int scene_setup_empty(void **state)
{
    struct scene *scene = *state = malloc(sizeof *scene);
    if (!scene)
        return -1;
    /* This also sends the log to rig_logged(). */
    struct rig model;
    rig_format(&model, dfs_cipher_by_id(DFS_CIPHER_GCM), DFS_MIN_CHUNK_SIZE);
    rig_free(&model);
    scene->cloud = cloud_new();
    machine_new(&scene->writer, scene->cloud, NULL);
    return 0;
}

int scene_setup_volume(void **state)
{
    struct scene *scene = *state = malloc(sizeof *scene);
    if (!scene)
        return -1;
    struct rig model;
    rig_format(&model, dfs_cipher_by_id(DFS_CIPHER_GCM), DFS_MIN_CHUNK_SIZE);
    scene->cloud = cloud_new();
    upload_volume(scene->cloud, &model);
    machine_new(&scene->writer, scene->cloud, &model);
    rig_free(&model);
    return 0;
}

int scene_teardown(void **state)
{
    struct scene *scene = *state;
    machine_free(&scene->writer);
    uint64_t overwrites = cloud_overwrites(scene->cloud);
    cloud_free(scene->cloud);
    free(scene);
    return overwrites ? -1 : 0;
}

int bucket_fsync(struct dfs_bucket *bucket)
{
    struct dfs_bucket_status status;
    dfs_bucket_status(&status, bucket);
    return status.local_fsync ? 0 : dfs_bucket_publish(bucket);
}
