/* A rotation that is cut off or meets a fault can be resumed, and one that cannot be right is refused. */
#include <pthread.h>

#include "fs/rotate/edit.h"
#include "fs/rotate/record.h"
#include "tests/rotate/rotor.h"

enum { SAVE_INTERVAL = 64 * 1024, ENDS = 24 / RIG_STRIDE };

static const char secret[] = "a telltale string";

static void make_small_history(struct rig *rig)
{
    char contents[64 * sizeof secret];
    for (size_t at = 0; at < sizeof contents; at += sizeof secret)
        memcpy(contents + at, secret, sizeof secret);
    uint64_t telltale = rig_make(rig, secret, S_IFREG | 0600);
    assert_ok(dfs_file_write(rig->fs, telltale, contents, sizeof contents, 0));
    assert_ok(dfs_xattr_set(rig->fs, telltale, "user.a", secret, sizeof secret, 0));
    rig_make(rig, "folder", S_IFDIR | 0755);
    rig_put(rig, "folder/deleted", 70 * KIB, 1);
    uint64_t sparse = rig_make(rig, "sparse", S_IFREG | 0600);
    for (uint64_t window = 0; window < 3; window++)
        assert_ok(rig_write(rig, sparse, 70 * KIB, window * DFS_WINDOW, window));
    rig_snapshot(rig, secret);
    assert_ok(rig_unlink(rig, "folder/deleted"));
    assert_ok(rig_rmdir(rig, "folder"));
    assert_ok(rig_write(rig, sparse, 70 * KIB, 9 * KIB, 4));
    assert_ok(dfs_file_truncate(rig->fs, sparse, DFS_WINDOW + 5 * KIB));
    roll_back(rig, secret, "saved");
    assert_ok(rig_link(rig, "sparse", "folder/link"));
    assert_ok(rig_write(rig, sparse, 5 * KIB, 2 * DFS_WINDOW, 5));
    rig_close(rig);
}

static void prepare(struct rotor *rotor, struct rig *old, struct sim *sim)
{
    rotor_init(rotor, old, sim, 4 * KIB);
    rotor->rotation.save_interval = SAVE_INTERVAL;
}

static void assert_no_plaintext(struct sim *sim)
{
    size_t count, len;
    struct sim_file *files = sim_files(sim, &count);
    for (size_t i = 0; i < count; i++) {
        uint8_t *bytes = sim_read(sim, files[i].path, &len);
        assert_null(len ? memmem(bytes, len, secret, strlen(secret)) : NULL);
        free(bytes);
    }
    free(files);
}

struct cuts {
    pthread_mutex_t lock;
    struct dfs_array sims; /* struct sim *: the folder before each change. */
};

static void keep_cut(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)call;
    struct cuts *cuts = context;
    if (strstr(path, "ballast"))
        return;
    pthread_mutex_lock(&cuts->lock);
    struct sim *clone = sim_clone(sim);
    assert_ok(dfs_array_append(&cuts->sims, &clone, 1, sizeof(struct sim *)));
    pthread_mutex_unlock(&cuts->lock);
}

/* Returns how much was left to encrypt. */
static uint64_t resume_from(struct sim *sim, struct rig *old)
{
    struct rotor rotor;
    prepare(&rotor, old, sim);
    assert_no_plaintext(sim);
    struct dfs_headers headers;
    bool opens = dfs_headers_read(&headers, sim_storage(sim), NULL) == 0;
    if (opens && !sim_exists(sim, DFS_ROTATION_FILE)) {
        struct dfs_pending finished = {.headers = headers};
        struct dfs_secret password;
        assert_ok(dfs_password_parse(&password, NEW_PASSWORD, strlen(NEW_PASSWORD), NULL));
        assert_ok(dfs_pending_unlock(&rotor.new.identity, &finished, &password, NULL));
        dfs_secret_free(&password);
    } else {
        rotor_run(&rotor);
    }
    /* So a folder that opens is complete as it is. */
    assert_true(!opens || !rotor.result.copied_bytes);
    assert_rotated(&rotor);
    rotor_free(&rotor);
    return rotor.result.copied_bytes;
}

static void it_resumes_after_a_kill_or_a_power_cut_anywhere(void **state)
{
    struct rig *rig = *state;
    make_small_history(rig);
    struct rotor rotor;
    struct cuts cuts = {.lock = PTHREAD_MUTEX_INITIALIZER};
    prepare(&rotor, rig, sim_new());
    sim_set_hook(rotor.new.sim, keep_cut, &cuts);
    rotor_run(&rotor);
    assert_no_plaintext(rotor.new.sim);
    struct sim **sims = cuts.sims.items;
    assert_true(cuts.sims.count > 100);
    uint64_t left = rotor.result.copied_bytes;
    unsigned steps = 0;
    for (size_t i = 0; i < cuts.sims.count; i++) {
        /* Every call counts at both ends, where the folder changes its state, and every so many in between.
         */
        if (i < ENDS || i + ENDS >= cuts.sims.count || i % (5 * RIG_STRIDE) == 0) {
            uint64_t now = resume_from(i % 2 ? sim_power_cut(sims[i], i) : sim_clone(sims[i]), rig);
            assert_true(now <= left + 2 * SAVE_INTERVAL);
            steps += now < left;
            left = now;
        }
        sim_free(sims[i]);
    }
    assert_int_equal(left, 0);
    assert_true(steps >= 3);
    free(sims);
    rotor_free(&rotor);
}

static void it_survives_one_kill_after_another(void **state)
{
    struct rig *rig = *state;
    make_history(rig, 77, 150);
    struct sim *sim = sim_new();
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct rotor rotor;
        struct cuts cuts = {.lock = PTHREAD_MUTEX_INITIALIZER};
        prepare(&rotor, rig, sim);
        sim_set_hook(sim, keep_cut, &cuts);
        rotor_run(&rotor);
        assert_rotated(&rotor);
        struct sim **sims = cuts.sims.items;
        sim = sim_power_cut(sims[cuts.sims.count / 4], seed);
        for (size_t i = 0; i < cuts.sims.count; i++)
            sim_free(sims[i]);
        free(sims);
        rotor_free(&rotor);
    }
    sim_free(sim);
}

static void it_resumes_after_a_fault_of_either_disk(void **state)
{
    struct rig *rig = *state;
    make_small_history(rig);
    unsigned failures = 0;
    for (unsigned round = 0; round < 12; round += RIG_STRIDE) {
        struct rotor rotor;
        prepare(&rotor, rig, sim_new());
        struct sim *failing = round % 2 ? rig->sim : rotor.new.sim;
        sim_set_fault(failing,
                      (struct sim_fault){round % 2 ? SIM_READ : SIM_CHANGES, 33 * round, -ETIMEDOUT, true});
        int err = rotor_try_run(&rotor);
        sim_set_fault(failing, (struct sim_fault){0});
        failures += err != 0;
        assert_true(err != -EPROTO && err != -EUCLEAN);
        if (err && (!sim_exists(rotor.new.sim, "header") || sim_exists(rotor.new.sim, DFS_ROTATION_FILE)))
            rotor_run(&rotor);
        assert_rotated(&rotor);
        rotor_free(&rotor);
    }
    assert_true(failures >= 6 / RIG_STRIDE);
}

static void a_full_disk_stops_it_until_there_is_room(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "large", 6 * DFS_MIB, 1);
    rig_close(rig);
    struct rotor rotor;
    prepare(&rotor, rig, sim_new());
    sim_set_space(rotor.new.sim, 6 * DFS_MIB, 0);
    assert_int_equal(rotor_try_run(&rotor), -ENOSPC);
    assert_says(&rotor.error, "free some space");
    sim_set_space(rotor.new.sim, 64 * DFS_MIB, 0);
    rotor_run(&rotor);
    assert_true(rotor.result.resumed);
    assert_in_range(rotor.result.copied_bytes, 1, 5 * DFS_MIB);
    assert_rotated(&rotor);
    rotor_free(&rotor);
}

static void flip_in_data(struct sim *sim)
{
    size_t count, i = 0;
    struct sim_file *files = sim_files(sim, &count);
    while (strncmp(files[i].path, "data/", 5) != 0)
        i++;
    sim_flip(sim, files[i].path, files[i].len / 2, 0);
    free(files);
}

static void a_damaged_volume_is_refused_before_anything_is_written(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "only in the snapshot", 100 * KIB, 1);
    rig_snapshot(rig, "old");
    assert_ok(rig_unlink(rig, "only in the snapshot"));
    rig_close(rig);
    flip_in_data(rig->sim);
    struct rotor rotor;
    prepare(&rotor, rig, sim_new());
    assert_int_equal(rotor_try_run(&rotor), -EUCLEAN);
    assert_says(&rotor.error, "dynafs-fsck");
    assert_int_equal(sim_count(rotor.new.sim, SIM_CHANGES), 0);
    rotor_free(&rotor);
}

static void fail_at_marker(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)context, (void)call;
    if (strncmp(path, "volume-", 7) == 0)
        sim_set_fault(sim, (struct sim_fault){SIM_CHANGES, 0, -EIO, true});
}

/* Leaves a copy that is complete, and has no header yet. */
static void interrupt_at_the_end(struct rotor *rotor, struct rig *old)
{
    prepare(rotor, old, sim_new());
    sim_set_hook(rotor->new.sim, fail_at_marker, NULL);
    assert_int_equal(rotor_try_run(rotor), -EIO);
    sim_set_hook(rotor->new.sim, NULL, NULL);
    sim_set_fault(rotor->new.sim, (struct sim_fault){0});
}

static void assert_refused(struct rotor *rotor, int err, const char *words)
{
    uint64_t digest = rig_stored_digest(rotor->new.sim);
    assert_int_equal(rotor_try_run(rotor), err);
    assert_says(&rotor->error, words);
    assert_int_equal(rig_stored_digest(rotor->new.sim), digest);
    struct dfs_headers headers;
    assert_int_equal(dfs_headers_read(&headers, sim_storage(rotor->new.sim), &rotor->error), -EINPROGRESS);
    assert_says(&rotor->error, "rotate has not finished");
}

static void resuming_needs_the_same_old_volume_as_it_was(void **state)
{
    struct rig *rig = *state, other;
    make_small_history(rig);
    struct rotor rotor;
    interrupt_at_the_end(&rotor, rig);
    struct sim *unchanged = sim_clone(rig->sim);

    rig_new(&other);
    rig_close(&other);
    rotor.old = &other;
    assert_refused(&rotor, -ESTALE, "a different old volume");
    rig_free(&other);

    rig_like(&other, rig, sim_clone(unchanged));
    flip_in_data(other.sim);
    assert_refused(&rotor, -EUCLEAN, "old volume is damaged");
    rig_free(&other);

    rig_open(rig);
    rig_delete_snapshot(rig, "saved");
    rig_close(rig);
    rotor.old = rig;
    assert_refused(&rotor, -ESTALE, "has changed");

    /* A mount in which nobody changes anything does not count. */
    rig_like(&other, rig, unchanged);
    other.threads = true;
    rig_open(&other);
    rig_close(&other);
    other.threads = false;
    rotor.old = &other;
    rotor_run(&rotor);
    assert_rotated(&rotor);
    rig_free(&other);
    rotor_free(&rotor);
}

static void change_old_volume(void *context, const char *step, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    struct rig *rig = context;
    if (strcmp(step, "copy") == 0 && !rig->volume) {
        rig_open(rig);
        rig_put(rig, "late", 10, 1);
        rig_sync(rig);
    }
}

static void a_change_during_the_run_is_noticed(void **state)
{
    struct rig *rig = *state;
    make_small_history(rig);
    struct rotor rotor;
    prepare(&rotor, rig, sim_new());
    rotor.rotation.progress = change_old_volume;
    rotor.rotation.context = rig;
    assert_int_equal(rotor_try_run(&rotor), -ESTALE);
    assert_false(sim_exists(rotor.new.sim, "header"));
    rotor_free(&rotor);
}

enum fault { BYTE, HOLE, TIME, XATTR, ENTRY, SNAPSHOT, FAULTS };

/* Each leaves a volume that the checker finds sound, and changes nothing else. */
static void spoil(struct rig *new, enum fault fault)
{
    struct dfs_inode file = rig_stat(new, fault == XATTR ? secret : "sparse");
    struct dfs_inode root;
    assert_ok(dfs_inode_get(&root, new->fs, DFS_ROOT_INO));
    if (fault == BYTE || fault == HOLE)
        assert_ok(rig_write(new, file.ino, 1, fault == BYTE ? 30 * KIB : 500 * KIB, 99));
    if (fault == XATTR)
        assert_ok(dfs_xattr_set(new->fs, file.ino, "user.a", "A telltale string", sizeof secret, 0));
    if (fault == ENTRY)
        assert_ok(rig_rename(new, "sparse", "renamed", 0));
    if (fault == SNAPSHOT)
        rig_delete_snapshot(new, "saved");
    file.mtime.tv_nsec ^= fault == TIME;
    assert_ok(dfs_edit_put_inode(new->fs, &file, false));
    assert_ok(dfs_edit_put_inode(new->fs, &root, false));
}

static void a_wrong_copy_never_gets_a_header(void **state)
{
    static const char *const words[FAULTS] = {"its contents",        "its holes",   "its attributes",
                                              "extended attributes", "its entries", "list of snapshots"};
    struct rig *rig = *state;
    make_small_history(rig);
    struct rotor rotor;
    for (enum fault fault = 0; fault < FAULTS; fault++) {
        interrupt_at_the_end(&rotor, rig);
        rig_open(&rotor.new);
        spoil(&rotor.new, fault);
        rig_close(&rotor.new);
        assert_refused(&rotor, -EPROTO, words[fault]);
        rotor_free(&rotor);
    }
    interrupt_at_the_end(&rotor, rig);
    flip_in_data(rotor.new.sim);
    assert_refused(&rotor, -EPROTO, "failed its verification");
    sim_flip(rotor.new.sim, DFS_ROTATION_FILE, 70, 0);
    assert_refused(&rotor, -EBADMSG, "record of its progress is damaged");
    rotor_free(&rotor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(it_resumes_after_a_kill_or_a_power_cut_anywhere),
        rig_test(it_survives_one_kill_after_another),
        rig_test(it_resumes_after_a_fault_of_either_disk),
        rig_test(a_full_disk_stops_it_until_there_is_room),
        rig_test(a_damaged_volume_is_refused_before_anything_is_written),
        rig_test(resuming_needs_the_same_old_volume_as_it_was),
        rig_test(a_change_during_the_run_is_noticed),
        rig_test(a_wrong_copy_never_gets_a_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
