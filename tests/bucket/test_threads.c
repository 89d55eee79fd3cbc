/* Many threads on a writer and on a reader at once. It is meant for ThreadSanitizer too. CMocka's assertions
 * belong to the main thread, so the others abort. */
#include <stdatomic.h>

#include "tests/bucket/machine.h"

#define ensure(holds)                                                                                        \
    ((holds) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #holds), abort()))

enum { WRITERS = 3, FILES = 150, WATCHERS = 5 };

struct shared {
    struct machine *writer, reader;
    atomic_uint next;
    atomic_bool synced[FILES], stopping;
};

typedef void *worker_fn(void *shared);

/* Together they are more than the cache holds. */
static size_t len_of(unsigned number)
{
    return number % 10 == 1 ? 2 * DFS_MIB + number : 1 + number * 97;
}

/* Every third file is deleted at once, and the others get their names by a rename. */
static void *put_files(void *context)
{
    struct shared *shared = context;
    struct dfs_storage *storage = shared->writer->storage;
    for (unsigned number; (number = shared->next++) < FILES;) {
        struct file_name draft = file_numbered(FILES + number);
        ensure(dfs_bucket_admit(shared->writer->bucket) == 0);
        ensure(file_try_put(storage, draft.text, len_of(number), number) == 0);
        if (number % 3 == 0) {
            ensure(storage->ops->unlink(storage, draft.text) == 0);
            continue;
        }
        ensure(storage->ops->rename(storage, draft.text, file_numbered(number).text) == 0);
        ensure(storage->ops->sync_dir(storage, "data") == 0);
        dfs_bucket_ask(shared->writer->bucket);
        ensure(file_compare(storage, file_numbered(number).text, len_of(number), number) == 0);
        dfs_bucket_note_generation(shared->writer->bucket, number);
        ensure(bucket_fsync(shared->writer->bucket) == 0);
        shared->synced[number] = true;
    }
    return NULL;
}

static void read_synced(struct shared *shared, struct machine *machine)
{
    uint64_t dice = shared->next;
    for (int moved; !shared->stopping; nap()) {
        unsigned number = rig_roll(&dice) % FILES;
        if (!shared->synced[number])
            continue;
        while ((moved = dfs_bucket_refresh(machine->bucket, NULL)) == -EAGAIN)
            continue;
        ensure(moved >= 0);
        ensure(file_compare(machine->storage, file_numbered(number).text, len_of(number), number) == 0);
    }
}

static void *read_on_writer(void *context)
{
    read_synced(context, ((struct shared *)context)->writer);
    return NULL;
}

static void *read_on_reader(void *context)
{
    read_synced(context, &((struct shared *)context)->reader);
    return NULL;
}

static void *watch(void *context)
{
    struct shared *shared = context;
    for (uint64_t record = 0; !shared->stopping; nap()) {
        struct dfs_bucket_status status = machine_status(shared->writer);
        ensure(status.mark.record >= record && !status.fenced);
        record = status.mark.record;
        cloud_pass_time(shared->writer->cloud, 1);
    }
    return NULL;
}

static void run(struct shared *shared, worker_fn *write, worker_fn *const *watchers, size_t count)
{
    pthread_t writing[WRITERS], watching[WATCHERS];
    for (size_t i = 0; i < count; i++)
        assert_ok(pthread_create(&watching[i], NULL, watchers[i], shared));
    for (size_t i = 0; i < WRITERS; i++)
        assert_ok(pthread_create(&writing[i], NULL, write, shared));
    for (size_t i = 0; i < WRITERS; i++)
        assert_ok(pthread_join(writing[i], NULL));
    shared->stopping = true;
    for (size_t i = 0; i < count; i++)
        assert_ok(pthread_join(watching[i], NULL));
}

static const struct client_faults rough = {1, .failed = 2, .lost = 2, .late = 2};

static void files_are_written_read_and_followed_at_once(void **state)
{
    static worker_fn *const watchers[] = {read_on_writer, read_on_writer, read_on_reader, read_on_reader,
                                          watch};
    struct scene *scene = *state;
    struct shared shared = {.writer = &scene->writer};
    shared.writer->options.grace_ms = 1;
    machine_claim(shared.writer);
    machine_new(&shared.reader, scene->cloud, NULL);
    machine_open(&shared.reader);
    client_set_faults(shared.writer->client, rough);
    client_set_faults(shared.reader.client, rough);
    run(&shared, put_files, watchers, DFS_COUNT(watchers));
    machine_close(shared.writer);
    machine_kill(&shared.reader);
    machine_open(&shared.reader);
    assert_int_equal(file_count(shared.reader.storage, "data"), FILES - FILES / 3);
    machine_free(&shared.reader);
}

static void *use_volume(void *context)
{
    struct shared *shared = context;
    struct rig *rig = &shared->writer->rig;
    for (unsigned number; (number = shared->next++) < FILES / 2;) {
        uint64_t ino;
        struct file_name name = file_numbered(number);
        const char *path = name.text + strlen("data/");
        ensure(dfs_bucket_admit(shared->writer->bucket) == 0);
        ensure(rig_try_make(&ino, rig, path, &(struct dfs_new_inode){.mode = S_IFREG | 0644}) == 0);
        ensure(rig_write(rig, ino, number % 4 ? 3000 : 200 * KIB, 0, number) == 0);
        ensure(machine_try_fsync(shared->writer) == 0);
        ensure(number % 8 || rig_unlink(rig, path) == 0);
    }
    return NULL;
}

static void a_volume_is_used_with_its_committer_and_cleaner(void **state)
{
    static worker_fn *const watchers[] = {watch};
    struct scene *scene = *state;
    struct shared shared = {.writer = &scene->writer};
    shared.writer->rig.threads = true;
    shared.writer->options.grace_ms = 1;
    machine_mount(shared.writer);
    client_set_faults(shared.writer->client, rough);
    run(&shared, use_volume, watchers, DFS_COUNT(watchers));
    uint64_t digest = rig_digest(&shared.writer->rig);
    machine_close(shared.writer);
    assert_int_equal(published_digest(scene->cloud, &shared.writer->rig), digest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        storage_test(files_are_written_read_and_followed_at_once),
        volume_test(a_volume_is_used_with_its_committer_and_cleaner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
