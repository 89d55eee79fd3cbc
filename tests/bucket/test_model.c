/* Random calls on a bucket's storage, beside a plain model of its files. */
#include "kernels/bytes.h"
#include "tests/bucket/machine.h"

/* A cache cannot drop a file that is open, so those must fit in it together. */
enum { POOL_LEN = 16 << 20, MAX_FILE_LEN = 5 << 20, MAX_OPEN = 4 };

static const char *const folders[] = {".", "meta", "data", "data/00", "data/01"};
static uint8_t *pool, *scratch;

/* Its bytes are those of the pool from `start` on. */
struct file {
    char path[48];
    unsigned folder;
    size_t start, len;
    struct dfs_handle *handle; /* While it may grow. */
};

struct model {
    struct scene *scene;
    struct machine *machine;
    uint64_t dice;
    size_t max_append, max_files;
    struct client_faults faults;
    struct dfs_array files;
    unsigned names, open;
};

static size_t roll(struct model *model, size_t below)
{
    return rig_roll(&model->dice) % below;
}

static struct file *file_at(struct model *model, size_t index)
{
    return (struct file *)model->files.items + index;
}

static void name_anew(struct model *model, struct file *file)
{
    snprintf(file->path, sizeof file->path, "%s%sf%u", file->folder ? folders[file->folder] : "",
             file->folder ? "/" : "", model->names++);
}

static void finish(struct model *model, struct file *file)
{
    struct dfs_storage *storage = model->machine->storage;
    if (!file->handle)
        return;
    assert_ok(storage->ops->sync(storage, file->handle));
    storage->ops->close(storage, file->handle);
    file->handle = NULL;
    model->open--;
}

static void append(struct model *model, struct file *file)
{
    struct dfs_storage *storage = model->machine->storage;
    size_t len = 1 + roll(model, roll(model, 3) ? dfs_min(model->max_append, 6000) : model->max_append);
    len = dfs_min(len, MAX_FILE_LEN - file->len);
    assert_ok(dfs_bucket_admit(model->machine->bucket));
    assert_ok(storage->ops->append(storage, file->handle, pool + file->start + file->len, len));
    file->len += len;
    if (roll(model, 2))
        assert_ok(storage->ops->sync(storage, file->handle));
}

static void create(struct model *model)
{
    struct dfs_storage *storage = model->machine->storage;
    struct file file = {.folder = roll(model, DFS_COUNT(folders)),
                        .start = roll(model, POOL_LEN - MAX_FILE_LEN)};
    name_anew(model, &file);
    assert_ok(storage->ops->create(storage, &file.handle, file.path));
    if (roll(model, 8))
        append(model, &file);
    if (++model->open > MAX_OPEN)
        finish(model, &file);
    assert_ok(dfs_array_push(&model->files, &file));
}

static void forget(struct model *model, struct file *file)
{
    *file = *file_at(model, --model->files.count);
}

static void compare_range(struct dfs_storage *storage, struct dfs_handle *handle, const struct file *file,
                          size_t off, size_t len)
{
    size_t expected = off < file->len ? dfs_min(len, file->len - off) : 0;
    assert_int_equal(storage->ops->read(storage, handle, scratch, len, off), expected);
    if (memcmp(scratch, pool + file->start + off, expected) != 0)
        fail_msg("%s differs within %zu bytes from %zu", file->path, expected, off);
}

static void compare(struct dfs_storage *storage, const struct file *file, size_t off, size_t len)
{
    uint64_t size;
    struct dfs_handle *handle;
    assert_ok(storage->ops->open(storage, &handle, file->path));
    assert_ok(storage->ops->size(storage, handle, &size));
    assert_int_equal(size, file->len);
    compare_range(storage, handle, file, off, len);
    storage->ops->close(storage, handle);
}

static void compare_all(struct model *model, struct dfs_storage *storage, size_t one_in)
{
    size_t counts[DFS_COUNT(folders)] = {0};
    for (size_t i = 0; i < model->files.count; i++) {
        const struct file *file = file_at(model, i);
        counts[file->folder]++;
        compare(storage, file, 0, roll(model, one_in) ? 0 : file->len + 1);
    }
    /* In a bucket, a folder exists only while it holds something. */
    counts[2] += (counts[3] != 0) + (counts[4] != 0);
    counts[0] += (counts[1] != 0) + (counts[2] != 0);
    for (size_t i = 0; i < DFS_COUNT(folders); i++)
        assert_int_equal(file_count(storage, folders[i]), counts[i]);
}

/* As with a folder, a file that is open can be read after it has lost its name. */
static void unlink_file(struct model *model, struct file *file)
{
    struct dfs_storage *storage = model->machine->storage;
    struct dfs_handle *handle;
    finish(model, file);
    assert_ok(storage->ops->open(storage, &handle, file->path));
    assert_ok(storage->ops->unlink(storage, file->path));
    if (model->machine->options.grace_ms == HOUR_MS)
        compare_range(storage, handle, file, roll(model, file->len + 1), 5000);
    storage->ops->close(storage, handle);
    assert_fails(storage->ops->open(storage, &handle, file->path), -ENOENT);
    assert_fails(storage->ops->unlink(storage, file->path), -ENOENT);
    forget(model, file);
}

/* Within its folder, to a new name or over another file. */
static void rename_file(struct model *model, struct file *file)
{
    struct dfs_storage *storage = model->machine->storage;
    struct file *other = file_at(model, roll(model, model->files.count));
    finish(model, file);
    struct file old = *file;
    bool replaces = other != file && other->folder == file->folder && !other->handle;
    if (replaces)
        memcpy(file->path, other->path, sizeof file->path);
    else
        name_anew(model, file);
    assert_ok(storage->ops->rename(storage, old.path, file->path));
    if (replaces)
        forget(model, other);
}

static void sync_all(struct model *model, bool close)
{
    struct dfs_storage *storage = model->machine->storage;
    for (size_t i = 0; i < model->files.count; i++) {
        struct file *file = file_at(model, i);
        if (close)
            finish(model, file);
        else if (file->handle)
            assert_ok(storage->ops->sync(storage, file->handle));
    }
    for (size_t i = 0; i < DFS_COUNT(folders); i++)
        assert_ok(storage->ops->sync_dir(storage, folders[i]));
}

static void connect(struct model *model, struct machine *machine)
{
    model->faults.seed = rig_roll(&model->dice);
    client_set_faults(machine->client, model->faults);
}

static void compare_published(struct model *model, size_t one_in)
{
    struct machine reader;
    machine_new(&reader, model->scene->cloud, NULL);
    connect(model, &reader);
    reader.options.fresh = roll(model, 2);
    machine_open(&reader);
    compare_all(model, reader.storage, one_in);
    machine_free(&reader);
}

static void move_to_new_machine(struct model *model)
{
    struct machine *machine = model->machine;
    struct dfs_bucket_options options = machine->options;
    machine_free(machine);
    machine_new(machine, model->scene->cloud, NULL);
    machine->options = options;
    machine->options.takeover = true;
}

static void reopen(struct model *model)
{
    struct machine *machine = model->machine;
    sync_all(model, true);
    assert_ok(bucket_fsync(machine->bucket));
    size_t how = roll(model, 5);
    machine->options.takeover = false;
    machine->options.local_fsync = roll(model, 2);
    machine->options.grace_ms = roll(model, 2) ? 1 : HOUR_MS;
    if (how == 0) {
        machine_close(machine);
    } else if (how == 1) {
        machine_kill(machine);
    } else if (how == 2) {
        assert_ok(dfs_bucket_publish(machine->bucket));
        move_to_new_machine(model);
    } else {
        machine_cut_power(machine, how == 3 ? SIM_LOSE_ALL : rig_roll(&model->dice));
    }
    cloud_pass_time(machine->cloud, roll(model, 2 * HOUR_MS));
    connect(model, machine);
    machine_claim(machine);
    compare_all(model, machine->storage, 8);
}

static void step(struct model *model)
{
    size_t what = roll(model, 100);
    if (!model->files.count || (what < 25 && model->files.count < model->max_files)) {
        create(model);
        return;
    }
    struct file *file = file_at(model, roll(model, model->files.count));
    if (what < 50) {
        for (size_t i = 0; i < model->files.count; i++) {
            if (file_at(model, i)->handle && roll(model, 3) == 0)
                append(model, file_at(model, i));
        }
    } else if (what < 72) {
        compare(model->machine->storage, file, roll(model, file->len + 10),
                1 + roll(model, model->max_append));
    } else if (what < 76) {
        finish(model, file);
    } else if (what < 82) {
        rename_file(model, file);
    } else if (what < 90) {
        unlink_file(model, file);
    } else if (what < 94) {
        dfs_bucket_ask(model->machine->bucket);
    } else if (what < 98) {
        sync_all(model, false);
        assert_ok(dfs_bucket_publish(model->machine->bucket));
        if (what == 97)
            compare_published(model, 8);
    } else {
        reopen(model);
    }
}

static void play(struct model *model, size_t files_at_first, unsigned steps)
{
    struct machine *machine = model->machine = &model->scene->writer;
    connect(model, machine);
    machine_claim(machine);
    for (size_t i = 1; i < DFS_COUNT(folders); i++)
        assert_ok(machine->storage->ops->mkdir(machine->storage, folders[i]));
    while (model->files.count < files_at_first)
        create(model);
    for (unsigned i = 0; i < steps; i++) {
        step(model);
        assert_true(rig_stored(machine->cache, "") <= DFS_MIN_CACHE_SIZE);
    }
    sync_all(model, true);
    machine_close(machine);
    cloud_land(machine->cloud);
    outlast_grace(machine->cloud);
    compare_published(model, 1);
    free(model->files.items);
}

static const struct client_faults rough = {.failed = 4, .lost = 4, .late = 4, .short_pages = true};

static void small_files_match_the_model_through_faults(void **state)
{
    struct model model = {*state, .dice = 1, .max_append = 100 * KIB, .max_files = 30, .faults = rough};
    play(&model, 0, 3000 / RIG_STRIDE);
}

static void files_that_outgrow_the_cache_match_the_model(void **state)
{
    struct model model = {*state, .dice = 2, .max_append = 3 * DFS_MIB, .max_files = 200, .faults = rough};
    play(&model, 100, 600 / RIG_STRIDE);
}

static void enough_files_for_an_index_match_the_model(void **state)
{
    struct model model = {*state, .dice = 3, .max_append = 300, .max_files = 2000};
    play(&model, 1000, 600 / RIG_STRIDE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        storage_test(small_files_match_the_model_through_faults),
        storage_test(files_that_outgrow_the_cache_match_the_model),
        storage_test(enough_files_for_an_index_match_the_model),
    };
    pool = rig_bytes(POOL_LEN, 1);
    scratch = rig_bytes(MAX_FILE_LEN + 1, 2);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    free(pool);
    free(scratch);
    return failed;
}
