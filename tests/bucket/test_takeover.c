/* A writer is paused at each of its requests, and another takes the bucket meanwhile. */
#include <stdatomic.h>

#include "tests/bucket/machine.h"

enum { ROUNDS = 3, SMALL_LEN = 3000, LARGE_LEN = 300 * 1024 };

/* It mounts, adds a file in each round, and unmounts, on a thread of its own. It stops at the first error. */
struct old_writer {
    struct machine machine;
    pthread_t thread;
    bool claimed;
    unsigned committed, answered; /* The rounds that are in its cache, and whose fsync has succeeded. */
    int err;
    atomic_bool done;
};

struct name {
    char text[16];
};

static struct name round_name(unsigned round)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "round-%u", round);
    return name;
}

static int try_put(struct rig *rig, const char *path, size_t len, uint64_t seed)
{
    uint64_t ino;
    int err = rig_try_make(&ino, rig, path, &(struct dfs_new_inode){.mode = S_IFREG | 0644});
    return err ? err : rig_write(rig, ino, len, 0, seed);
}

/* The second round frees a segment that the first filled, so that there is something to delete. */
static int play_round(struct old_writer *old, unsigned round)
{
    struct rig *rig = &old->machine.rig;
    int err = round == 0   ? try_put(rig, "passing", LARGE_LEN, 9)
              : round == 1 ? rig_unlink(rig, "passing")
                           : 0;
    if (!err)
        err = try_put(rig, round_name(round).text, SMALL_LEN, round);
    if (!err)
        err = dfs_volume_sync(rig->volume);
    old->committed += !err;
    if (!err)
        err = bucket_fsync(old->machine.bucket);
    old->answered += !err;
    if (!err)
        err = dfs_upkeep_tidy(&rig->upkeep, DFS_TIDY_IDLE);
    return err < 0 ? err : 0;
}

static void *write_rounds(void *context)
{
    struct old_writer *old = context;
    int err = machine_try_claim(&old->machine);
    old->claimed = !err;
    if (!err)
        err = rig_try_open(&old->machine.rig);
    for (unsigned round = 0; !err && round < ROUNDS; round++)
        err = play_round(old, round);
    if (!err)
        err = rig_try_close(&old->machine.rig);
    old->err = err ? err : dfs_bucket_release(old->machine.bucket, NULL);
    old->done = true;
    return NULL;
}

static unsigned count_rounds(struct rig *rig)
{
    unsigned rounds = 0;
    for (; rig_exists(rig, round_name(rounds).text); rounds++)
        assert_holds(rig, round_name(rounds).text, SMALL_LEN, rounds);
    return rounds;
}

/* Makes enough records, and lets enough time pass, for all that the old writer knows to be deleted. */
static void go_far_ahead(struct machine *new)
{
    for (unsigned session = 0; session < 2; session++) {
        rig_put(&new->rig, session ? "later" : "soon", SMALL_LEN, session);
        machine_close(new);
        cloud_pass_time(new->cloud, 2 * HOUR_MS);
        machine_mount(new);
    }
}

static void assert_unpublished_can_be_read(struct old_writer *old)
{
    struct machine *machine = &old->machine;
    machine->options.unpublished = true;
    machine_mount_to_read(machine);
    assert_true(count_rounds(&machine->rig) >= old->committed);
    assert_int_equal(client_count(machine->client, CLOUD_CHANGES), 0);
    machine_kill(machine);
    machine->options.unpublished = false;
}

/* Returns false if the old writer makes fewer requests than that. */
static bool pause_and_take_over(struct scene *scene, uint64_t request, enum client_pause where, bool for_long)
{
    struct cloud *cloud = cloud_clone(scene->cloud, NULL, NULL);
    struct old_writer old = {0};
    struct machine new;
    machine_new(&old.machine, cloud, &scene->writer.rig);
    machine_new(&new, cloud, &scene->writer.rig);
    old.machine.options.grace_ms = 1;
    new.options.takeover = true;

    struct client *client = old.machine.client;
    client_pause(client, request, where);
    assert_ok(pthread_create(&old.thread, NULL, write_rounds, &old));
    while (!old.done && !client_is_paused(client))
        nap();
    bool paused = client_is_paused(client);
    machine_mount(&new);
    unsigned inherited = count_rounds(&new.rig);
    if (for_long)
        go_far_ahead(&new);
    rig_put(&new.rig, "new", SMALL_LEN, 7);
    machine_fsync(&new);
    uint64_t digest = rig_digest(&new.rig);

    client_resume(client);
    assert_ok(pthread_join(old.thread, NULL));
    if (old.answered > inherited || (!old.err && inherited < ROUNDS))
        fail_msg("paused at request %u, it believes in %u rounds, of which %u were published",
                 (unsigned)request, old.answered, inherited);
    if (old.err == -EROFS) {
        assert_true(machine_status(&old.machine).fenced);
        assert_fails(dfs_bucket_admit(old.machine.bucket), -EROFS);
    } else if (old.err) {
        assert_fails(old.err, old.claimed ? -ESTALE : -EBUSY);
    }
    machine_kill(&old.machine);
    assert_int_equal(published_digest(cloud, &new.rig), digest);
    if (old.committed > inherited)
        assert_unpublished_can_be_read(&old);

    machine_close(&new);
    if (old.committed > inherited)
        assert_fails(machine_try_claim(&old.machine), -ENOTUNIQ);
    machine_free(&old.machine);
    outlast_grace(cloud);
    assert_int_equal(published_digest(cloud, &new.rig), digest);
    assert_int_equal(cloud_overwrites(cloud), 0);
    machine_free(&new);
    cloud_free(cloud);
    return paused;
}

static void sweep(struct scene *scene, enum client_pause where, bool for_long, unsigned stride)
{
    uint64_t request = 0;
    while (pause_and_take_over(scene, request, where, for_long))
        request += stride;
    print_message("%u requests\n", (unsigned)request);
    assert_true(request > 2 * ROUNDS);
}

static void a_writer_that_is_paused_before_a_request_is_fenced(void **state)
{
    sweep(*state, CLIENT_BEFORE_EFFECT, false, RIG_STRIDE);
}

static void so_is_one_that_is_paused_before_a_reply(void **state)
{
    sweep(*state, CLIENT_AFTER_EFFECT, false, RIG_STRIDE);
}

static void it_is_fenced_even_if_the_next_records_have_been_deleted(void **state)
{
    sweep(*state, CLIENT_BEFORE_EFFECT, true, 1);
}

static void a_reply_that_is_older_than_the_grace_misleads_nobody(void **state)
{
    sweep(*state, CLIENT_AFTER_EFFECT, true, RIG_STRIDE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        volume_test(a_writer_that_is_paused_before_a_request_is_fenced),
        volume_test(so_is_one_that_is_paused_before_a_reply),
        volume_test(it_is_fenced_even_if_the_next_records_have_been_deleted),
        volume_test(a_reply_that_is_older_than_the_grace_misleads_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
