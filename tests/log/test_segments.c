/* The segment writer, and the cache of handles. */
#include <sys/resource.h>

#include "fs/log/writer.h"
#include "tests/log/rig.h"
#include "tests/sim/state.h"

static struct dfs_segment_file store_file(struct rig *rig, uint64_t seq, const char *text)
{
    struct dfs_segment_file file = {{seq, RIG_WRITER}, DFS_DATA};
    sim_replace(rig->sim, dfs_segment_path(file.id, file.kind).text, text, strlen(text));
    return file;
}

static ssize_t read_four(struct dfs_handles *handles, struct dfs_segment_file file)
{
    char bytes[4];
    return dfs_handles_read(handles, bytes, sizeof bytes, file, 0);
}

static void twins_are_durable_under_their_names_and_pass_their_checksums(void **state)
{
    struct rig *rig = *state;
    struct dfs_segment_id id = {5, RIG_WRITER};
    struct dfs_segment_writer *writer;
    assert_ok(dfs_segment_writer_new(&writer, rig->handles, id, DFS_META_LOG));
    assert_ok(dfs_segment_writer_append(writer, "some ", 5) || dfs_segment_writer_append(writer, "bytes", 5));
    assert_ok(dfs_segment_writer_finish(writer));
    assert_ok(dfs_segment_writer_sync(writer, DFS_TWIN_A) || dfs_segment_writer_sync(writer, DFS_TWIN_B));
    dfs_segment_writer_free(writer);
    struct sim *after = sim_power_cut(rig->sim, SIM_LOSE_ALL);
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++)
        assert_ok(dfs_segment_verify(sim_storage(after), &(struct dfs_segment_file){id, twin}));
    sim_free(after);
}

static void a_failure_stays_with_the_writer(void **state)
{
    struct rig *rig = *state;
    struct dfs_segment_id id = {5, RIG_WRITER};
    struct dfs_segment_writer *writer;
    assert_ok(dfs_segment_writer_new(&writer, rig->handles, id, DFS_META_LOG));
    assert_ok(dfs_segment_writer_append(writer, "four", 4));
    sim_set_fault(rig->sim, (struct sim_fault){SIM_APPEND, .err = -ENOSPC});
    assert_int_equal(dfs_segment_writer_append(writer, "more", 4), -ENOSPC);
    assert_int_equal(dfs_segment_writer_finish(writer), -ENOSPC);

    sim_set_fault(rig->sim, (struct sim_fault){SIM_SYNC, .err = -EIO});
    assert_int_equal(dfs_segment_writer_sync(writer, DFS_TWIN_A), -EIO);
    assert_int_equal(dfs_segment_writer_sync(writer, DFS_TWIN_A), -EIO);
    assert_ok(dfs_segment_writer_sync(writer, DFS_TWIN_B));
    sim_supplant(rig->sim, dfs_segment_path(id, DFS_TWIN_B).text, 0);
    assert_int_equal(dfs_segment_writer_sync(writer, DFS_TWIN_B), -ESTALE);
    assert_int_equal(read_four(rig->handles, (struct dfs_segment_file){id, DFS_TWIN_B}), 4);
    dfs_segment_writer_free(writer);
}

static void handles_stay_within_a_quarter_of_the_limit(void **state)
{
    struct rig *rig = *state;
    struct rlimit usual;
    struct dfs_handles *handles;
    assert_ok(getrlimit(RLIMIT_NOFILE, &usual));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max}));
    assert_ok(dfs_handles_new(&handles, sim_storage(rig->sim)));
    assert_ok(setrlimit(RLIMIT_NOFILE, &usual));
    struct dfs_segment_file busy = store_file(rig, 1000, "text");
    for (uint64_t seq = 1; seq <= 100; seq++) {
        assert_int_equal(read_four(handles, store_file(rig, seq, "text")), 4);
        assert_int_equal(read_four(handles, busy), 4);
        assert_in_range(rig->sim->open_files, 2, 16);
    }
    assert_int_equal(sim_count(rig->sim, SIM_OPEN), 101);
    dfs_handles_free(handles);
}

static void idle_handles_give_way_when_descriptors_run_out(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(read_four(rig->handles, store_file(rig, 101, "text")), 4);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_OPEN, .err = -EMFILE});
    assert_int_equal(read_four(rig->handles, store_file(rig, 102, "text")), 4);
    assert_int_equal(rig->sim->open_files, 1);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_CREATE, .err = -ENFILE});
    rig_append(rig, 10, DFS_WRITER);
    assert_int_equal(rig->sim->open_files, 1);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_OPEN, .err = -EMFILE, .lasting = true});
    assert_int_equal(read_four(rig->handles, store_file(rig, 103, "text")), -EMFILE);
}

static void a_handle_that_fails_or_falls_short_is_opened_anew(void **state)
{
    struct rig *rig = *state;
    struct dfs_segment_file file = store_file(rig, 1, "te");
    sim_set_fault(rig->sim, (struct sim_fault){SIM_READ, .err = -EIO});
    assert_int_equal(read_four(rig->handles, file), -EIO);
    assert_int_equal(rig->sim->open_files, 0);

    assert_int_equal(dfs_handles_read(rig->handles, (char[2]){0}, 2, file, 0), 2);
    sim_supplant(rig->sim, dfs_segment_path(file.id, file.kind).text, 0);
    store_file(rig, 1, "text");
    assert_int_equal(read_four(rig->handles, file), 4);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_READ, .err = -ESTALE});
    assert_int_equal(read_four(rig->handles, file), 4);
    assert_int_equal(sim_count(rig->sim, SIM_OPEN), 4);
}

static void an_error_that_may_pass_is_no_absence(void **state)
{
    struct rig *rig = *state;
    struct dfs_storage *storage = sim_storage(rig->sim);
    struct dfs_segment_file file = store_file(rig, 1, "text");
    struct dfs_path path = dfs_segment_path(file.id, file.kind);
    struct dfs_array files = {0};
    for (unsigned after = 0; after < 2; after++) {
        sim_set_fault(rig->sim, (struct sim_fault){SIM_ANY, after, -EIO, false});
        assert_int_equal(dfs_storage_check_len(storage, path.text, 4), -EIO);
        sim_set_fault(rig->sim, (struct sim_fault){SIM_ANY, after, -EIO, false});
        assert_int_equal(dfs_segment_list_data(&files, storage), -EIO);
    }
    assert_ok(dfs_storage_check_len(storage, path.text, 4));
    assert_int_equal(dfs_storage_check_len(storage, path.text, 5), -ENODATA);
    assert_int_equal(dfs_storage_check_len(storage, "none", 0), -ENOENT);
    free(files.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(twins_are_durable_under_their_names_and_pass_their_checksums),
        rig_test(a_failure_stays_with_the_writer),
        rig_test(handles_stay_within_a_quarter_of_the_limit),
        rig_test(idle_handles_give_way_when_descriptors_run_out),
        rig_test(a_handle_that_fails_or_falls_short_is_opened_anew),
        rig_test(an_error_that_may_pass_is_no_absence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
