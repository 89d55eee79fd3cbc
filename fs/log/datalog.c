/* The chunk log's segments in memory: pins, reads and deletion. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/log/datalog_state.h"
#include "kernels/bytes.h"

/* Well inside the usual limit of 1,024 descriptors. */
enum { MAX_KEPT_OPEN = 256 };

int dfs_datalog_new(struct dfs_datalog **out, struct dfs_storage *storage,
                    const struct dfs_datalog_options *options)
{
    struct dfs_datalog *log = calloc(1, sizeof *log);
    if (!log)
        return -ENOMEM;
    log->storage = storage;
    log->segment_size = options->segment_size;
    log->next = options->next;
    log->writer_lanes = dfs_min(DFS_WRITER_LANES, dfs_max(1, sysconf(_SC_NPROCESSORS_ONLN) / 2));
    pthread_mutex_init(&log->lock, NULL);
    for (unsigned i = 0; i < DFS_LANES; i++)
        pthread_mutex_init(&log->lanes[i].lock, NULL);
    *out = log;
    return 0;
}

static void free_segment(struct dfs_datalog *log, struct dfs_data_segment *segment)
{
    if (segment->handle)
        log->storage->ops->close(log->storage, segment->handle);
    dfs_checksum_free(segment->checksum);
    free(segment);
}

static void drop_cell(struct dfs_datalog *log, struct dfs_cell *cell)
{
    free_segment(log, cell->item);
    dfs_table_remove(&log->segments, cell);
}

void dfs_datalog_free(struct dfs_datalog *log)
{
    if (!log)
        return;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&log->segments, cell));)
        free_segment(log, cell->item);
    dfs_table_clear(&log->segments, NULL);
    for (unsigned i = 0; i < DFS_LANES; i++)
        pthread_mutex_destroy(&log->lanes[i].lock);
    pthread_mutex_destroy(&log->lock);
    free(log->tail);
    free(log);
}

/* Drops the first unpinned segment after `cell` in the table's order, which is as good as random. */
static void evict_one(struct dfs_datalog *log, struct dfs_cell *cell)
{
    for (size_t tries = log->segments.count; tries; tries--) {
        cell = dfs_table_next(&log->segments, cell);
        if (cell && !((struct dfs_data_segment *)cell->item)->pins) {
            drop_cell(log, cell);
            return;
        }
    }
}

struct dfs_data_segment *dfs_datalog_acquire(struct dfs_datalog *log, struct dfs_segment_id id)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_data_segment *segment = dfs_table_item(&log->segments, id.seq);
    if (segment) {
        segment->pins++;
    } else if ((segment = calloc(1, sizeof *segment))) {
        *segment = (struct dfs_data_segment){.id = id, .pins = 1};
        struct dfs_cell *cell = dfs_table_put(&log->segments, id.seq);
        if (cell) {
            cell->item = segment;
            if (log->segments.count > MAX_KEPT_OPEN)
                evict_one(log, cell);
        } else {
            free(segment);
            segment = NULL;
        }
    }
    pthread_mutex_unlock(&log->lock);
    return segment;
}

int dfs_datalog_pin(struct dfs_datalog *log, struct dfs_segment_id id)
{
    return dfs_datalog_acquire(log, id) ? 0 : -ENOMEM;
}

void dfs_datalog_unpin(struct dfs_datalog *log, struct dfs_segment_id id)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_cell *cell = dfs_table_find(&log->segments, id.seq);
    assert(cell);
    struct dfs_data_segment *segment = cell->item;
    if (!--segment->pins && log->segments.count > MAX_KEPT_OPEN)
        drop_cell(log, cell);
    pthread_mutex_unlock(&log->lock);
}

bool dfs_datalog_pinned(struct dfs_datalog *log, struct dfs_segment_id id)
{
    pthread_mutex_lock(&log->lock);
    const struct dfs_data_segment *segment = dfs_table_item(&log->segments, id.seq);
    bool pinned = segment && segment->pins;
    pthread_mutex_unlock(&log->lock);
    return pinned;
}

/* Follow it with end_read() either way. */
static int begin_read(struct dfs_handle **handle, struct dfs_datalog *log, struct dfs_segment_id id)
{
    struct dfs_storage *storage = log->storage;
    pthread_mutex_lock(&log->lock);
    struct dfs_data_segment *segment = dfs_table_item(&log->segments, id.seq);
    assert(segment && segment->pins);
    segment->readers++;
    *handle = segment->handle;
    pthread_mutex_unlock(&log->lock);
    if (*handle)
        return 0;

    struct dfs_handle *opened;
    int err = storage->ops->open(storage, &opened, dfs_segment_path(id, DFS_DATA).text);
    if (err)
        return err;
    pthread_mutex_lock(&log->lock);
    if (!segment->handle)
        segment->handle = opened;
    *handle = segment->handle;
    pthread_mutex_unlock(&log->lock);
    if (*handle != opened)
        storage->ops->close(storage, opened);
    return 0;
}

/* Reads of scattered files can pin more segments than may be open. Only this mount's own must stay so. */
static void end_read(struct dfs_datalog *log, struct dfs_segment_id id)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_data_segment *segment = dfs_table_item(&log->segments, id.seq);
    if (!--segment->readers && log->segments.count > MAX_KEPT_OPEN && segment->handle && !segment->checksum) {
        log->storage->ops->close(log->storage, segment->handle);
        segment->handle = NULL;
    }
    pthread_mutex_unlock(&log->lock);
}

int dfs_datalog_read(struct dfs_datalog *log, void *out, size_t len, struct dfs_place place)
{
    uint64_t end = place.off + len, tail_off = log->tail_place.off;
    if (dfs_segment_same(place.segment, log->tail_place.segment) && end > tail_off) {
        if (end > tail_off + log->tail_len)
            return -ENODATA;
        uint64_t from = dfs_max(place.off, tail_off);
        len = from - place.off;
        memcpy((uint8_t *)out + len, log->tail + (from - tail_off), end - from);
        if (!len)
            return 0;
    }
    struct dfs_handle *handle;
    int err = begin_read(&handle, log, place.segment);
    ssize_t got = err ? err : log->storage->ops->read(log->storage, handle, out, len, place.off);
    end_read(log, place.segment);
    return got < 0 ? (int)got : (size_t)got < len ? -ENODATA : 0;
}

void dfs_datalog_restore_tail(struct dfs_datalog *log, struct dfs_place place, uint8_t *bytes, size_t len)
{
    log->tail_place = place;
    log->tail = bytes;
    log->tail_len = len;
}

int dfs_datalog_delete(struct dfs_datalog *log, const struct dfs_segment_id *ids, size_t count)
{
    struct dfs_storage *storage = log->storage;
    for (size_t i = 0; i < count; i++) {
        pthread_mutex_lock(&log->lock);
        struct dfs_cell *cell = dfs_table_find(&log->segments, ids[i].seq);
        if (cell && dfs_segment_same(((struct dfs_data_segment *)cell->item)->id, ids[i]))
            drop_cell(log, cell);
        pthread_mutex_unlock(&log->lock);

        int err = dfs_storage_remove(storage, dfs_segment_path(ids[i], DFS_DATA).text);
        struct dfs_path folder = dfs_segment_folder(ids[i], DFS_DATA);
        if (!err &&
            (i + 1 == count || strcmp(folder.text, dfs_segment_folder(ids[i + 1], DFS_DATA).text) != 0))
            err = storage->ops->sync_dir(storage, folder.text);
        if (err && err != -ENOENT)
            return err;
    }
    return 0;
}
