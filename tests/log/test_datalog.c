/* Whatever the disk does, the data log keeps every append that has returned until it is durable somewhere. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/log/rig.h"

static int remember(void *last, const struct dfs_closed_segment *segment)
{
    *(struct dfs_closed_segment *)last = *segment;
    return 0;
}

/* The last segment that is reported, or all zero. */
static struct dfs_closed_segment report(struct rig *rig)
{
    struct dfs_closed_segment last = {0};
    assert_ok(dfs_datalog_report(rig->log, remember, &last));
    return last;
}

static bool is_doubtful(struct rig *rig, struct piece piece)
{
    struct dfs_array ids = {0};
    assert_ok(dfs_datalog_doubtful(&ids, rig->log));
    bool found = false;
    for (size_t i = 0; i < ids.count; i++)
        found |= dfs_segment_same(((struct dfs_segment_id *)ids.items)[i], piece.place.segment);
    free(ids.items);
    return found;
}

static ssize_t take_tail(struct rig *rig)
{
    uint8_t tail[8192];
    return dfs_datalog_take_tail(rig->log, &(struct dfs_place){0}, tail, sizeof tail);
}

static void a_log_that_has_not_begun_refuses_appends(void **state)
{
    (void)state;
    struct rig rig;
    rig_open(&rig, sim_new());
    assert_int_equal(rig_try_append(&(struct piece){.len = 1}, &rig, DFS_WRITER), -EROFS);
    assert_ok(dfs_datalog_sync(rig.log));
    assert_int_equal(sim_count(rig.sim, SIM_CHANGES), 0);
    rig_close(&rig);
}

static void what_is_unsynced_is_counted_and_read_from_memory(void **state)
{
    struct rig *rig = *state;
    struct piece pieces[] = {rig_append(rig, 100, DFS_WRITER), rig_append(rig, 2 * DFS_MIB, DFS_WRITER)};
    assert_int_equal(dfs_datalog_unsynced(rig->log), 100 + 2 * DFS_MIB);
    assert_ok(rig_try_read(rig, pieces[0]) || rig_try_read(rig, pieces[1]));
    assert_ok(dfs_datalog_sync(rig->log));
    assert_int_equal(dfs_datalog_unsynced(rig->log), 0);
    assert_durable(rig, pieces, 2);

    rig_append(rig, 5000, DFS_WRITER);
    assert_int_equal(take_tail(rig), 5000);
    assert_int_equal(take_tail(rig), 0);
    assert_int_equal(sim_count(rig->sim, SIM_READ), 0);
}

static void a_read_may_span_the_file_and_memory(void **state)
{
    struct rig *rig = *state;
    struct piece first = rig_append(rig, DFS_BLOCK_SIZE, DFS_WRITER);
    assert_ok(dfs_datalog_sync(rig->log));
    rig_append(rig, DFS_BLOCK_SIZE, DFS_WRITER);
    size_t len;
    uint8_t *stored = sim_read(rig->sim, rig_path(first).text, &len), found[2 * DFS_BLOCK_SIZE + 1];
    assert_ok(dfs_datalog_pin(rig->log, first.place.segment));
    assert_ok(dfs_datalog_read(rig->log, found, len, first.place));
    assert_memory_equal(found, stored, len);
    assert_int_equal(dfs_datalog_read(rig->log, found, len + 1, first.place), -ENODATA);
    dfs_datalog_unpin(rig->log, first.place.segment);
    free(stored);
}

static void a_failed_sync_loses_nothing_and_is_never_tried_again(void **state)
{
    struct rig *rig = *state;
    struct piece old = rig_append(rig, 9000, DFS_WRITER);
    assert_ok(dfs_datalog_sync(rig->log));
    struct piece hit = rig_append(rig, 9000, DFS_WRITER), other = rig_append(rig, 9000, DFS_CLEANER);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_SYNC, .err = -EIO});
    assert_int_equal(dfs_datalog_sync(rig->log), -EIO);
    assert_durable(rig, &other, 1);
    assert_true(is_doubtful(rig, hit) && !is_doubtful(rig, other));
    assert_false(dfs_datalog_pinned(rig->log, hit.place.segment));

    uint64_t syncs = sim_count(rig->sim, SIM_SYNC);
    assert_int_equal(dfs_datalog_sync(rig->log), -EIO);
    assert_int_equal(sim_count(rig->sim, SIM_SYNC), syncs);
    assert_int_equal(take_tail(rig), -EAGAIN);
    /* The kernel may drop the pages that it could not write. */
    sim_zero(rig->sim, rig_path(hit).text, hit.place.off, hit.len);
    assert_ok(rig_try_read(rig, old) || rig_try_read(rig, hit));
    assert_int_not_equal(rig_append(rig, 10, DFS_WRITER).place.segment.seq, hit.place.segment.seq);

    assert_ok(dfs_datalog_pin(rig->log, hit.place.segment));
    dfs_datalog_resolve(rig->log, hit.place.segment);
    struct dfs_closed_segment closed = report(rig);
    assert_true(dfs_segment_same(closed.id, hit.place.segment) && !closed.finished);
    assert_ok(dfs_datalog_sync(rig->log));
    assert_ok(rig_try_read(rig, hit));
    dfs_datalog_unpin(rig->log, hit.place.segment);
    assert_false(dfs_datalog_pinned(rig->log, hit.place.segment));
    assert_int_equal(dfs_datalog_unsynced(rig->log), 0);
}

static void a_finished_segment_whose_sync_fails_is_reported_again(void **state)
{
    struct rig *rig = *state;
    struct piece piece = rig_append(rig, RIG_SEGMENT_SIZE, DFS_WRITER);
    assert_true(report(rig).finished);
    sim_set_fault(rig->sim, (struct sim_fault){SIM_SYNC_DIR, .err = -EIO});
    assert_int_equal(dfs_datalog_sync(rig->log), -EIO);
    struct dfs_closed_segment closed = report(rig);
    assert_true(dfs_segment_same(closed.id, piece.place.segment) && !closed.finished);
    assert_int_equal(report(rig).id.seq, 0);
}

static void padding_and_trailers_without_room_lose_nothing(void **state)
{
    struct rig *rig = *state;
    for (unsigned round = 0; round < 4; round++) {
        sim_set_space(rig->sim, DFS_MIB, 0);
        struct piece piece = rig_append(rig, 5000, DFS_WRITER);
        sim_set_space(rig->sim, sim_used(rig->sim) + round / 2 * 7, 0);
        if (round % 2)
            dfs_datalog_finish(rig->log, 0);
        assert_ok(dfs_datalog_sync(rig->log));
        assert_durable(rig, &piece, 1);
        struct dfs_closed_segment closed = report(rig);
        assert_true(closed.size == piece.len && !closed.finished);
    }
}

static void a_copy_in_place_of_an_open_segment_is_noticed_by_the_sync(void **state)
{
    struct rig *rig = *state;
    struct piece old = rig_append(rig, 9000, DFS_WRITER);
    assert_ok(dfs_datalog_sync(rig->log));
    sim_supplant(rig->sim, rig_path(old).text, 100);
    struct piece fresh = rig_append(rig, 9000, DFS_WRITER);
    assert_int_equal(dfs_datalog_sync(rig->log), -ESTALE);
    assert_true(is_doubtful(rig, old));
    assert_ok(rig_try_read(rig, old) || rig_try_read(rig, fresh));
    /* The short copy under the name must not make an error that passes look like a loss. */
    sim_set_fault(rig->sim, (struct sim_fault){SIM_READ, .err = -ETIMEDOUT});
    assert_int_equal(rig_try_read(rig, old), -ETIMEDOUT);
}

static void confirming_finds_what_was_cut_or_deleted_after_its_sync(void **state)
{
    struct rig *rig = *state;
    struct piece closed = rig_append(rig, RIG_SEGMENT_SIZE, DFS_WRITER),
                 open = rig_append(rig, 9000, DFS_WRITER);
    report(rig);
    assert_ok(dfs_datalog_sync(rig->log));
    struct sim *whole = sim_clone(rig->sim);
    sim_supplant(rig->sim, rig_path(closed).text, 100);
    assert_int_equal(dfs_datalog_confirm(rig->log), -ENODATA);
    assert_int_equal(dfs_datalog_confirm(rig->log), -ENODATA);
    sim_copy_file(rig->sim, whole, rig_path(closed).text);
    sim_free(whole);
    assert_ok(dfs_datalog_confirm(rig->log));

    sim_set_fault(rig->sim, (struct sim_fault){SIM_OPEN, .err = -EIO});
    assert_int_equal(dfs_datalog_confirm(rig->log), -EIO);
    assert_false(is_doubtful(rig, open));
    sim_delete(rig->sim, rig_path(open).text);
    assert_int_equal(dfs_datalog_confirm(rig->log), -ENOENT);
    assert_true(is_doubtful(rig, open));
    assert_ok(rig_try_read(rig, open));
    dfs_datalog_resolve(rig->log, open.place.segment);
    assert_ok(dfs_datalog_confirm(rig->log));
}

static void a_forgotten_segment_gives_its_room_back_and_is_not_missed(void **state)
{
    struct rig *rig = *state;
    struct piece piece = rig_append(rig, RIG_SEGMENT_SIZE, DFS_WRITER);
    assert_true(dfs_datalog_pinned(rig->log, piece.place.segment));
    report(rig);
    assert_ok(dfs_datalog_sync(rig->log));
    assert_ok(rig_try_read(rig, piece));
    assert_false(dfs_datalog_pinned(rig->log, piece.place.segment));
    dfs_datalog_forget(rig->log, piece.place.segment);
    sim_delete(rig->sim, rig_path(piece).text);
    assert_int_equal(sim_used(rig->sim), 0);
    assert_ok(dfs_datalog_confirm(rig->log));
    assert_int_equal(rig_try_read(rig, piece), -ENOENT);
}

/* This would deadlock if the sync held a lock that these calls need. */
static void append_and_read(void *rig, struct sim *sim, enum sim_call call, const char *path)
{
    (void)sim, (void)path;
    if (call == SIM_SYNC)
        assert_ok(rig_try_read(rig, rig_append(rig, 777, DFS_WRITER)));
}

static void appends_and_reads_go_on_during_a_sync(void **state)
{
    struct rig *rig = *state;
    struct piece piece = rig_append(rig, 100, DFS_WRITER);
    sim_set_hook(rig->sim, append_and_read, rig);
    assert_ok(dfs_datalog_sync(rig->log));
    assert_int_equal(dfs_datalog_unsynced(rig->log), 777);
    assert_durable(rig, &piece, 1);
}

enum { PIECES = 60, THREADS = 3 };

/* Does as a commit does: moves the pieces out of doubtful segments until a sync succeeds. */
static void commit(struct rig *rig, struct piece *pieces, size_t count)
{
    for (unsigned tries = 0; report(rig), dfs_datalog_sync(rig->log); tries++) {
        assert_true(tries < 2);
        struct dfs_array ids = {0};
        assert_ok(dfs_datalog_doubtful(&ids, rig->log));
        for (size_t i = 0; i < count; i++) {
            if (is_doubtful(rig, pieces[i]))
                assert_ok(rig_try_read(rig, pieces[i]) || rig_try_append(&pieces[i], rig, DFS_CLEANER));
        }
        for (size_t i = 0; i < ids.count; i++)
            dfs_datalog_resolve(rig->log, ((struct dfs_segment_id *)ids.items)[i]);
        free(ids.items);
    }
}

static void each_call_may_fail_once_and_nothing_is_lost(void **state)
{
    (void)state;
    uint64_t after = 0;
    for (bool hit = true; hit; after++) {
        struct rig *rig;
        rig_enter((void **)&rig);
        sim_set_fault(rig->sim, (struct sim_fault){SIM_ANY, after, after % 2 ? -EIO : -ENOSPC, false});
        struct piece pieces[PIECES];
        for (unsigned i = 0; i < PIECES; i++) {
            pieces[i] = (struct piece){.len = 1 + (i * 7919 + after) % 9000, .seed = i};
            enum dfs_appender appender = i % 5 ? DFS_WRITER : DFS_CLEANER;
            if (rig_try_append(&pieces[i], rig, appender))
                assert_ok(rig_try_append(&pieces[i], rig, appender));
            if (i % 17 == 16)
                dfs_datalog_finish(rig->log, 0);
            if (i % 6 == 5)
                commit(rig, pieces, i + 1);
        }
        assert_int_equal(dfs_datalog_unsynced(rig->log), 0);
        assert_durable(rig, pieces, PIECES);
        hit = sim_fault_hits(rig->sim);
        rig_leave((void **)&rig);
    }
    assert_true(after > PIECES);
}

struct worker {
    struct rig *rig;
    unsigned index;
    struct piece pieces[PIECES];
    int err;
    atomic_bool done;
};

static void *work(void *context)
{
    struct worker *worker = context;
    for (unsigned i = 0; !worker->err && i < PIECES; i++) {
        struct piece *piece = &worker->pieces[i];
        *piece = (struct piece){.len = 1 + i * 104729 % 200000, .seed = worker->index * PIECES + i};
        worker->err = rig_try_append(piece, worker->rig, worker->index ? DFS_WRITER : DFS_CLEANER) ||
                      rig_try_read(worker->rig, *piece) || rig_try_read(worker->rig, worker->pieces[i / 2]);
    }
    worker->done = true;
    return NULL;
}

static void threads_append_and_read_while_commits_run(void **state)
{
    struct rig *rig = *state;
    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.rig = rig, .index = i};
        assert_ok(pthread_create(&threads[i], NULL, work, &workers[i]));
    }
    int err = 0;
    for (unsigned i = 0; i < THREADS; i++) {
        while (!workers[i].done) {
            report(rig);
            take_tail(rig);
            err |= dfs_datalog_sync(rig->log) | dfs_datalog_confirm(rig->log);
        }
        pthread_join(threads[i], NULL);
    }
    assert_ok(err || dfs_datalog_sync(rig->log));
    assert_int_equal(dfs_datalog_unsynced(rig->log), 0);
    for (unsigned i = 0; i < THREADS; i++) {
        assert_ok(workers[i].err);
        assert_durable(rig, workers[i].pieces, PIECES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_that_has_not_begun_refuses_appends),
        rig_test(what_is_unsynced_is_counted_and_read_from_memory),
        rig_test(a_read_may_span_the_file_and_memory),
        rig_test(a_failed_sync_loses_nothing_and_is_never_tried_again),
        rig_test(a_finished_segment_whose_sync_fails_is_reported_again),
        rig_test(padding_and_trailers_without_room_lose_nothing),
        rig_test(a_copy_in_place_of_an_open_segment_is_noticed_by_the_sync),
        rig_test(confirming_finds_what_was_cut_or_deleted_after_its_sync),
        rig_test(a_forgotten_segment_gives_its_room_back_and_is_not_missed),
        rig_test(appends_and_reads_go_on_during_a_sync),
        cmocka_unit_test(each_call_may_fail_once_and_nothing_is_lost),
        rig_test(threads_append_and_read_while_commits_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
