/* The data log's open segments: opening them, appending to them, and closing them. */
#include <assert.h>
#include <stdlib.h>

#include "crypto/keys.h"
#include "fs/log/datalog_state.h"

/* Writeback starts this often, so that the disk works alongside the cipher and a sync finds little left. */
#define HINT_STEP (2 * DFS_MIB)

static int open_segment(struct dfs_datalog *log, struct dfs_lane *lane)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_segment_id id = log->next;
    log->next.seq += id.seq != 0;
    pthread_mutex_unlock(&log->lock);
    if (!id.seq)
        return -EROFS;

    struct dfs_data_segment *segment = malloc(sizeof *segment);
    if (!segment)
        return -ENOMEM;
    *segment = (struct dfs_data_segment){.id = id, .lane = lane, .open = true};
    int err = dfs_segment_writer_new(&segment->writer, log->handles, id, DFS_DATA_LOG);
    if (err) {
        free(segment);
        return err;
    }
    dfs_backlog_init(&segment->backlog, &log->slabs);
    pthread_mutex_lock(&log->lock);
    struct dfs_data_segment **link = &log->segments;
    while (*link)
        link = &(*link)->next;
    *link = lane->segment = segment;
    pthread_mutex_unlock(&log->lock);
    return 0;
}

static void close_segment(struct dfs_datalog *log, struct dfs_lane *lane, bool finished)
{
    struct dfs_data_segment *segment = lane->segment;
    lane->segment = NULL;
    /* On a full disk every append leaves an empty segment. These must not use up descriptors or memory. */
    if (!segment->size) {
        dfs_segment_writer_free(segment->writer);
        segment->writer = NULL;
        dfs_backlog_clear(&segment->backlog);
    }
    pthread_mutex_lock(&log->lock);
    segment->open = false;
    segment->finished = finished;
    pthread_mutex_unlock(&log->lock);
}

static void grow(struct dfs_datalog *log, struct dfs_data_segment *segment, size_t len)
{
    pthread_mutex_lock(&log->lock);
    segment->size += len;
    log->unsynced += len;
    pthread_mutex_unlock(&log->lock);
}

/* A failure closes the segment, since the length of its file may be unknown. */
static int append_to_lane(struct dfs_datalog *log, struct dfs_lane *lane, const void *data, size_t len)
{
    struct dfs_data_segment *segment = lane->segment;
    int err = dfs_backlog_reserve(&segment->backlog, len);
    if (err || (err = dfs_segment_writer_append(segment->writer, data, len))) {
        close_segment(log, lane, false);
        return err;
    }
    dfs_backlog_add(&segment->backlog, data, len);
    grow(log, segment, len);
    return 0;
}

/* No chunk lies in the trailer, so nobody reads it from the backlog, and it is not added there. */
static void finish_segment(struct dfs_datalog *log, struct dfs_lane *lane)
{
    bool finished = dfs_segment_writer_finish(lane->segment->writer) == 0;
    if (finished)
        grow(log, lane->segment, DFS_TRAILER_LEN);
    close_segment(log, lane, finished);
}

static struct dfs_lane *lock_lane(struct dfs_datalog *log, enum dfs_appender appender)
{
    struct dfs_lane *lane = &log->lanes[DFS_LANES - 1];
    if (appender == DFS_WRITER) {
        assert(log->writer_lanes);
        for (unsigned i = 0; i < log->writer_lanes; i++) {
            if (pthread_mutex_trylock(&log->lanes[i].lock) == 0)
                return &log->lanes[i];
        }
        lane = &log->lanes[(unsigned)sched_getcpu() % log->writer_lanes];
    }
    pthread_mutex_lock(&lane->lock);
    return lane;
}

int dfs_datalog_append(struct dfs_datalog *log, struct dfs_place *place, const void *data, size_t len,
                       enum dfs_appender appender)
{
    struct dfs_lane *lane = lock_lane(log, appender);
    int err = lane->segment ? 0 : open_segment(log, lane);
    struct dfs_data_segment *segment = lane->segment;
    if (err || (err = append_to_lane(log, lane, data, len))) {
        pthread_mutex_unlock(&lane->lock);
        return err;
    }
    *place = (struct dfs_place){segment->id, segment->size - len};

    pthread_mutex_lock(&log->lock);
    err = dfs_datalog_pin_locked(log, segment->id);
    /* Writeback is started only for whole blocks, since the next append would dirty a partial one again. */
    uint64_t hint_from = segment->hinted, hint_to = segment->size / DFS_BLOCK_SIZE * DFS_BLOCK_SIZE;
    bool full = segment->size >= log->segment_size;
    bool hint = !err && hint_to > hint_from && (full || hint_to >= hint_from + HINT_STEP);
    if (hint)
        segment->hinted = hint_to;
    pthread_mutex_unlock(&log->lock);

    if (full)
        finish_segment(log, lane);
    pthread_mutex_unlock(&lane->lock);
    if (hint)
        dfs_segment_writer_start_sync(segment->writer, hint_from, hint_to - hint_from);
    return err;
}

void dfs_datalog_finish(struct dfs_datalog *log, uint64_t seq)
{
    for (struct dfs_lane *lane = log->lanes; lane < log->lanes + DFS_LANES; lane++) {
        pthread_mutex_lock(&lane->lock);
        if (lane->segment && (!seq || lane->segment->id.seq == seq))
            finish_segment(log, lane);
        pthread_mutex_unlock(&lane->lock);
    }
}

/* A disk rewrites whole blocks, so a torn append could wreck synced bytes that shared its block. The padding
 * is random, or it would show where the last chunk ends. A segment that cannot be padded is closed, which
 * protects its last block as well. */
static void pad_to_block(struct dfs_datalog *log, struct dfs_lane *lane)
{
    uint8_t padding[DFS_BLOCK_SIZE];
    size_t len = -lane->segment->size % DFS_BLOCK_SIZE;
    if (len && dfs_random(padding, len))
        close_segment(log, lane, false);
    else if (len)
        append_to_lane(log, lane, padding, len);
}

void dfs_lanes_pad(struct dfs_datalog *log)
{
    for (struct dfs_lane *lane = log->lanes; lane < log->lanes + DFS_LANES; lane++) {
        pthread_mutex_lock(&lane->lock);
        if (lane->segment)
            pad_to_block(log, lane);
        struct dfs_data_segment *segment = lane->segment;
        if (segment) {
            pthread_mutex_lock(&log->lock);
            segment->padded = segment->carried = segment->hinted = segment->size;
            pthread_mutex_unlock(&log->lock);
        }
        pthread_mutex_unlock(&lane->lock);
    }
}

void dfs_lanes_doubt(struct dfs_datalog *log, struct dfs_data_segment *segment, int err)
{
    struct dfs_lane *lane = segment->lane;
    pthread_mutex_lock(&lane->lock);
    if (lane->segment == segment)
        lane->segment = NULL;
    pthread_mutex_lock(&log->lock);
    if (!segment->doubt && !segment->resolved) {
        segment->doubt = err;
        segment->reported &= !segment->finished;
        segment->open = segment->finished = false;
        log->sync_due = true;
    }
    pthread_mutex_unlock(&log->lock);
    pthread_mutex_unlock(&lane->lock);
}
