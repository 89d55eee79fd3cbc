#include "tests/log/rig.h"

void rig_open(struct rig *rig, struct sim *sim)
{
    rig->sim = sim;
    assert_ok(dfs_handles_new(&rig->handles, sim_storage(sim)));
    struct dfs_datalog_options options = {rig->handles, RIG_SEGMENT_SIZE};
    assert_ok(dfs_datalog_new(&rig->log, sim_storage(sim), &options));
}

void rig_close(struct rig *rig)
{
    dfs_datalog_free(rig->log);
    dfs_handles_free(rig->handles);
    sim_free(rig->sim);
}

int rig_enter(void **state)
{
    struct rig *rig = *state = malloc(sizeof *rig);
    rig_open(rig, sim_new());
    dfs_datalog_begin(rig->log, (struct dfs_segment_id){1, RIG_WRITER});
    return 0;
}

int rig_leave(void **state)
{
    rig_close(*state);
    free(*state);
    return 0;
}

static uint8_t *bytes_of(struct piece piece)
{
    uint8_t *bytes = malloc(piece.len);
    uint32_t value = piece.seed;
    for (size_t i = 0; i < piece.len; i++) {
        value = value * 1664525 + 1013904223;
        bytes[i] = value >> 24;
    }
    return bytes;
}

int rig_try_append(struct piece *piece, struct rig *rig, enum dfs_appender appender)
{
    uint8_t *bytes = bytes_of(*piece);
    int err = dfs_datalog_append(rig->log, &piece->place, bytes, piece->len, appender);
    if (!err)
        dfs_datalog_unpin(rig->log, piece->place.segment);
    free(bytes);
    return err;
}

int rig_try_read(struct rig *rig, struct piece piece)
{
    int err = dfs_datalog_pin(rig->log, piece.place.segment);
    if (err)
        return err;
    uint8_t *expected = bytes_of(piece), *found = malloc(piece.len);
    err = dfs_datalog_read(rig->log, found, piece.len, piece.place);
    dfs_datalog_unpin(rig->log, piece.place.segment);
    if (!err && memcmp(found, expected, piece.len) != 0)
        err = -EBADMSG;
    free(found);
    free(expected);
    return err;
}

struct piece rig_append(struct rig *rig, size_t len, enum dfs_appender appender)
{
    static unsigned seed;
    struct piece piece = {.len = len, .seed = ++seed};
    assert_ok(rig_try_append(&piece, rig, appender));
    return piece;
}

struct dfs_path rig_path(struct piece piece)
{
    return dfs_segment_path(piece.place.segment, DFS_DATA);
}

void assert_durable(struct rig *rig, const struct piece *pieces, size_t count)
{
    struct rig after;
    rig_open(&after, sim_power_cut(rig->sim, SIM_LOSE_ALL));
    for (size_t i = 0; i < count; i++)
        assert_ok(rig_try_read(&after, pieces[i]));
    rig_close(&after);
}
