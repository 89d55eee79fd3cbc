/* The data log's segments in memory: pins, reads, and letting go. */
#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/log/datalog_state.h"
#include "kernels/bytes.h"

int dfs_datalog_new(struct dfs_datalog **out, struct dfs_storage *storage,
                    const struct dfs_datalog_options *options)
{
    struct dfs_datalog *log = calloc(1, sizeof *log);
    if (!log)
        return -ENOMEM;
    log->storage = storage;
    log->handles = options->handles;
    log->segment_size = options->segment_size;
    log->writer_lanes = dfs_min(DFS_WRITER_LANES, dfs_max(1, sysconf(_SC_NPROCESSORS_ONLN) / 2));
    dfs_slabs_init(&log->slabs);
    pthread_mutex_init(&log->lock, NULL);
    for (unsigned i = 0; i < DFS_LANES; i++)
        pthread_mutex_init(&log->lanes[i].lock, NULL);
    *out = log;
    return 0;
}

void dfs_datalog_begin(struct dfs_datalog *log, struct dfs_segment_id next)
{
    pthread_mutex_lock(&log->lock);
    assert(next.seq && !log->next.seq);
    log->next = next;
    pthread_mutex_unlock(&log->lock);
}

static void free_segments(struct dfs_data_segment *segment)
{
    for (struct dfs_data_segment *next; segment; segment = next) {
        next = segment->next;
        dfs_segment_writer_free(segment->writer);
        dfs_backlog_destroy(&segment->backlog);
        free(segment);
    }
}

void dfs_datalog_free(struct dfs_datalog *log)
{
    if (!log)
        return;
    free_segments(log->segments);
    dfs_slabs_destroy(&log->slabs);
    dfs_table_clear(&log->pins, NULL);
    dfs_table_clear(&log->unconfirmed, NULL);
    for (unsigned i = 0; i < DFS_LANES; i++)
        pthread_mutex_destroy(&log->lanes[i].lock);
    pthread_mutex_destroy(&log->lock);
    free(log->tail);
    free(log);
}

uint64_t dfs_datalog_unreported(struct dfs_datalog *log)
{
    uint64_t len = 0;
    pthread_mutex_lock(&log->lock);
    for (const struct dfs_data_segment *segment = log->segments; segment; segment = segment->next)
        len += segment->open || segment->reported ? 0 : segment->size;
    pthread_mutex_unlock(&log->lock);
    return len;
}

uint64_t dfs_datalog_unsynced(struct dfs_datalog *log)
{
    return log->unsynced;
}

struct dfs_data_segment *dfs_datalog_find(struct dfs_datalog *log, struct dfs_segment_id id)
{
    struct dfs_data_segment *segment = log->segments;
    while (segment && !dfs_segment_same(segment->id, id))
        segment = segment->next;
    return segment;
}

int dfs_datalog_pin_locked(struct dfs_datalog *log, struct dfs_segment_id id)
{
    struct dfs_cell *cell = dfs_table_put(&log->pins, id.seq);
    if (cell)
        cell->count++;
    return cell ? 0 : -ENOMEM;
}

int dfs_datalog_pin(struct dfs_datalog *log, struct dfs_segment_id id)
{
    pthread_mutex_lock(&log->lock);
    int err = dfs_datalog_pin_locked(log, id);
    pthread_mutex_unlock(&log->lock);
    return err;
}

void dfs_datalog_unpin(struct dfs_datalog *log, struct dfs_segment_id id)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_cell *cell = dfs_table_find(&log->pins, id.seq);
    assert(cell);
    if (!--cell->count) {
        dfs_table_remove(&log->pins, cell);
        /* Closing its file would be I/O, so that is left to the next sweep. */
        struct dfs_data_segment *segment = dfs_datalog_find(log, id);
        if (segment && segment->resolved)
            dfs_backlog_clear(&segment->backlog);
    }
    pthread_mutex_unlock(&log->lock);
}

bool dfs_datalog_pinned(struct dfs_datalog *log, struct dfs_segment_id id)
{
    pthread_mutex_lock(&log->lock);
    const struct dfs_data_segment *segment = dfs_datalog_find(log, id);
    bool pinned = dfs_table_find(&log->pins, id.seq) ||
                  (segment && !dfs_data_segment_settled(segment) && !dfs_data_segment_doubtful(segment));
    pthread_mutex_unlock(&log->lock);
    return pinned;
}

void dfs_datalog_restore_tail(struct dfs_datalog *log, struct dfs_place place, uint8_t *bytes, size_t len)
{
    log->tail_place = place;
    log->tail = bytes;
    log->tail_len = len;
}

/* Answers as dfs_backlog_read() does, from the restored tail or from a backlog. */
static ssize_t read_memory(struct dfs_datalog *log, uint8_t *out, size_t len, struct dfs_place place)
{
    uint64_t end = place.off + len, tail_off = log->tail_place.off;
    if (dfs_segment_same(place.segment, log->tail_place.segment) && end > tail_off) {
        if (end > tail_off + log->tail_len)
            return -ENODATA;
        uint64_t from = dfs_max(place.off, tail_off);
        memcpy(out + (from - place.off), log->tail + (from - tail_off), end - from);
        return from - place.off;
    }
    pthread_mutex_lock(&log->lock);
    assert(dfs_table_find(&log->pins, place.segment.seq));
    struct dfs_data_segment *segment = dfs_datalog_find(log, place.segment);
    bool in_memory = segment && end > segment->synced;
    pthread_mutex_unlock(&log->lock);
    return in_memory ? dfs_backlog_read(&segment->backlog, out, len, place.off) : (ssize_t)len;
}

int dfs_datalog_read(struct dfs_datalog *log, void *out, size_t len, struct dfs_place place)
{
    ssize_t left = read_memory(log, out, len, place);
    if (left <= 0)
        return (int)left;
    struct dfs_segment_file file = {place.segment, DFS_DATA};
    ssize_t got = dfs_handles_read(log->handles, out, left, file, place.off);
    return got < 0 ? (int)got : got < left ? -ENODATA : 0;
}

void dfs_datalog_reopen(struct dfs_datalog *log, struct dfs_segment_id id)
{
    if (dfs_storage_check_len(dfs_handles_storage(log->handles), dfs_segment_path(id, DFS_DATA).text, 0) == 0)
        dfs_handles_drop(log->handles, (struct dfs_segment_file){id, DFS_DATA});
}

/* A settled segment is about to leave memory. If dfs_datalog_confirm() has not yet seen all that was synced
 * of it, this keeps its number and length for the next call. Returns false if memory ran out. */
static bool leave_to_confirm(struct dfs_datalog *log, const struct dfs_data_segment *segment)
{
    if (segment->resolved || segment->confirmed == segment->synced)
        return true;
    struct dfs_cell *cell = dfs_table_put(&log->unconfirmed, segment->id.seq);
    if (cell)
        cell->count = segment->synced;
    return cell;
}

void dfs_datalog_sweep(struct dfs_datalog *log)
{
    struct dfs_data_segment *swept = NULL;
    pthread_mutex_lock(&log->lock);
    for (struct dfs_data_segment **link = &log->segments, *segment; (segment = *link);) {
        if (dfs_data_segment_settled(segment) && !dfs_table_find(&log->pins, segment->id.seq) &&
            leave_to_confirm(log, segment)) {
            *link = segment->next;
            segment->next = swept;
            swept = segment;
        } else {
            link = &segment->next;
        }
    }
    pthread_mutex_unlock(&log->lock);
    free_segments(swept);
}

void dfs_datalog_resolve_locked(struct dfs_datalog *log, struct dfs_data_segment *segment)
{
    assert(!segment->open);
    if (!segment->resolved)
        log->unsynced -= segment->size - segment->synced;
    segment->resolved = true;
    if (!dfs_table_find(&log->pins, segment->id.seq))
        dfs_backlog_clear(&segment->backlog);
}

void dfs_datalog_forget(struct dfs_datalog *log, struct dfs_segment_id id)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_data_segment *segment = dfs_datalog_find(log, id);
    if (segment) {
        dfs_datalog_resolve_locked(log, segment);
        segment->reported = true;
    }
    struct dfs_cell *cell = id.mount == log->next.mount ? dfs_table_find(&log->unconfirmed, id.seq) : NULL;
    if (cell)
        dfs_table_remove(&log->unconfirmed, cell);
    pthread_mutex_unlock(&log->lock);
    if (segment)
        dfs_datalog_sweep(log);
    dfs_handles_drop(log->handles, (struct dfs_segment_file){id, DFS_DATA});
    if (dfs_segment_same(id, log->tail_place.segment)) {
        free(log->tail);
        log->tail = NULL;
        log->tail_len = 0;
    }
}
