/* The chunk log's writing side: open segments, and making them durable. */
#include <assert.h>
#include <errno.h>

#include "crypto/keys.h"
#include "fs/log/datalog_state.h"
#include "kernels/bytes.h"

/* Writeback starts this often, so that the disk works alongside the cipher and a sync finds little left. */
#define HINT_STEP (2 * DFS_MIB)
/* Mounting after a crash holds a carried tail in memory and writes it again, perhaps on a full disk. */
#define MAX_CARRIED (2 * DFS_MIB)

static int create_file(struct dfs_storage *storage, struct dfs_handle **handle, struct dfs_segment_id id)
{
    struct dfs_path path = dfs_segment_path(id, DFS_DATA);
    int err = storage->ops->create(storage, handle, path.text);
    if (err != -ENOENT)
        return err;
    /* A copy of the volume may have lost its empty folders. The first sync makes these durable. */
    storage->ops->mkdir(storage, "data");
    err = storage->ops->mkdir(storage, dfs_segment_folder(id, DFS_DATA).text);
    return err && err != -EEXIST ? err : storage->ops->create(storage, handle, path.text);
}

static int open_segment(struct dfs_datalog *log, struct dfs_lane *lane)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_segment_id id = log->next;
    log->next.seq++;
    pthread_mutex_unlock(&log->lock);

    struct dfs_data_segment *segment = dfs_datalog_acquire(log, id);
    if (!segment)
        return -ENOMEM;
    segment->checksum = dfs_checksum_new(id);
    int err = segment->checksum ? create_file(log->storage, &segment->handle, id) : -ENOMEM;
    if (err)
        dfs_datalog_unpin(log, id);
    else
        lane->segment = segment;
    return err;
}

static void close_segment(struct dfs_datalog *log, struct dfs_lane *lane)
{
    pthread_mutex_lock(&log->lock);
    lane->segment->next_closed = log->closed;
    log->closed = lane->segment;
    pthread_mutex_unlock(&log->lock);
    lane->segment = NULL;
}

static int append_to_lane(struct dfs_datalog *log, struct dfs_lane *lane, const void *data, size_t len)
{
    struct dfs_data_segment *segment = lane->segment;
    dfs_checksum_add(segment->checksum, data, len);
    int err = log->storage->ops->append(log->storage, segment->handle, data, len);
    if (err)
        close_segment(log, lane); /* Its true length is unknown now. */
    else
        segment->size += len;
    return err;
}

static void finish_segment(struct dfs_datalog *log, struct dfs_lane *lane)
{
    uint8_t trailer[DFS_TRAILER_LEN];
    dfs_checksum_trailer(trailer, lane->segment->checksum);
    if (append_to_lane(log, lane, trailer, sizeof trailer) == 0) {
        lane->segment->finished = true;
        close_segment(log, lane);
    }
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
    if (!err)
        err = append_to_lane(log, lane, data, len);
    if (err) {
        pthread_mutex_unlock(&lane->lock);
        return err;
    }
    *place = (struct dfs_place){segment->id, segment->size - len};
    dfs_datalog_acquire(log, segment->id);

    /* Whole blocks only: the last one is about to be dirtied again. */
    uint64_t hint_from = segment->hinted, hint_to = segment->size / DFS_BLOCK_SIZE * DFS_BLOCK_SIZE;
    bool full = segment->size >= log->segment_size, hint = full || hint_to >= hint_from + HINT_STEP;
    if (hint)
        segment->hinted = hint_to;
    if (full)
        finish_segment(log, lane);
    pthread_mutex_unlock(&lane->lock);
    if (hint)
        log->storage->ops->start_sync(log->storage, segment->handle, hint_from, hint_to - hint_from);
    return 0;
}

void dfs_datalog_retire(struct dfs_datalog *log, uint64_t seq)
{
    for (struct dfs_lane *lane = log->lanes; lane < log->lanes + DFS_LANES; lane++) {
        pthread_mutex_lock(&lane->lock);
        if (lane->segment && (!seq || lane->segment->id.seq == seq))
            finish_segment(log, lane);
        pthread_mutex_unlock(&lane->lock);
    }
}

/* Others only push in front of this one, so the committer walks on from it without the lock. */
static struct dfs_data_segment *first_closed(struct dfs_datalog *log)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_data_segment *first = log->closed;
    pthread_mutex_unlock(&log->lock);
    return first;
}

int dfs_datalog_report(struct dfs_datalog *log,
                       int (*visit)(void *context, const struct dfs_closed_segment *), void *context)
{
    for (struct dfs_data_segment *segment = first_closed(log); segment; segment = segment->next_closed) {
        if (segment->reported)
            continue;
        int err = visit(context, &(struct dfs_closed_segment){segment->id, segment->size, segment->finished});
        if (err)
            return err;
        segment->reported = true;
    }
    return 0;
}

/* A disk rewrites whole blocks, so a torn append could wreck synced bytes that shared its block. The padding
 * is random, or it would show where the last chunk ends. */
static void pad_to_block(struct dfs_datalog *log, struct dfs_lane *lane)
{
    uint8_t padding[DFS_BLOCK_SIZE];
    size_t len = -lane->segment->size % DFS_BLOCK_SIZE;
    if (len && dfs_random(padding, len))
        close_segment(log, lane);
    else if (len)
        append_to_lane(log, lane, padding, len);
}

static int sync_segment(struct dfs_storage *storage, const struct dfs_data_segment *segment, bool first_time)
{
    int err = storage->ops->sync(storage, segment->handle);
    const struct dfs_path folder = dfs_segment_folder(segment->id, DFS_DATA);
    const char *const folders[] = {folder.text, "data", "."};
    for (size_t i = 0; !err && first_time && i < DFS_COUNT(folders); i++)
        err = storage->ops->sync_dir(storage, folders[i]);
    return err;
}

static int sync_lane(struct dfs_datalog *log, struct dfs_lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    if (lane->segment)
        pad_to_block(log, lane);
    struct dfs_data_segment *segment = lane->segment;
    bool dirty = segment && segment->synced < segment->size, first_time = dirty && !segment->synced;
    if (dirty)
        segment->synced = segment->carried = segment->hinted = segment->size;
    pthread_mutex_unlock(&lane->lock);
    /* Should it close meanwhile, the closed list keeps it alive. */
    return dirty ? sync_segment(log->storage, segment, first_time) : 0;
}

static void release_closed(struct dfs_datalog *log, struct dfs_data_segment *segment)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_data_segment **link = &log->closed;
    while (*link != segment)
        link = &(*link)->next_closed;
    *link = segment->next_closed;
    pthread_mutex_unlock(&log->lock);
    dfs_datalog_unpin(log, segment->id);
}

int dfs_datalog_sync(struct dfs_datalog *log)
{
    /* Lanes first: a segment that closes while we pass is then met on the closed list. */
    for (struct dfs_lane *lane = log->lanes; lane < log->lanes + DFS_LANES; lane++) {
        int err = sync_lane(log, lane);
        if (err)
            return err;
    }
    for (struct dfs_data_segment *segment = first_closed(log), *next; segment; segment = next) {
        next = segment->next_closed;
        int err = segment->synced < segment->size ? sync_segment(log->storage, segment, !segment->synced) : 0;
        if (err)
            return err;
        segment->synced = segment->size;
        if (segment->reported)
            release_closed(log, segment);
    }
    return 0;
}

ssize_t dfs_datalog_take_tail(struct dfs_datalog *log, struct dfs_place *place, void *out, size_t capacity)
{
    struct dfs_data_segment *found = NULL;
    uint64_t len = 0;
    bool simple = true;
    *place = (struct dfs_place){0};
    for (struct dfs_lane *lane = log->lanes; simple && lane < log->lanes + DFS_LANES; lane++) {
        pthread_mutex_lock(&lane->lock);
        struct dfs_data_segment *segment = lane->segment;
        if (segment && segment->synced < segment->size) {
            len = segment->size - segment->carried;
            simple = !found && segment->synced && len <= capacity &&
                     segment->size - segment->synced <= MAX_CARRIED;
            *place = (struct dfs_place){segment->id, segment->carried};
            segment->carried = segment->size;
            found = segment;
        }
        pthread_mutex_unlock(&lane->lock);
    }
    if (!simple || first_closed(log) || (len && dfs_datalog_read(log, out, len, *place)))
        return -EAGAIN;
    return len;
}
