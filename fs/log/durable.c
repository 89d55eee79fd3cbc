/* Making the data log durable: what commits call, and what becomes of a segment that cannot be trusted. */
#include <stdlib.h>

#include "fs/log/datalog_state.h"

/* The most of a segment that notes may carry before it is synced. After a crash, the next writer holds these
 * bytes in memory and must write them again, perhaps on a full disk, so they must be few. */
#define MAX_CARRIED (2 * DFS_MIB)

/* A segment, and how much of it to sync or to confirm. */
struct task {
    struct dfs_segment_id id;
    uint64_t len;
    struct dfs_data_segment *segment; /* Pinned for the task. NULL if it has left memory. */
};

/* Under the log's lock. */
static int add_task(struct dfs_array *tasks, struct dfs_datalog *log, struct dfs_data_segment *segment,
                    uint64_t len)
{
    int err = dfs_array_push(tasks, (&(struct task){segment->id, len, segment}));
    if (!err && (err = dfs_datalog_pin_locked(log, segment->id)))
        tasks->count--;
    return err;
}

static void end_tasks(struct dfs_datalog *log, struct dfs_array *tasks)
{
    const struct task *all = tasks->items;
    for (size_t i = 0; i < tasks->count; i++) {
        if (all[i].segment)
            dfs_datalog_unpin(log, all[i].id);
    }
    free(tasks->items);
    dfs_datalog_sweep(log);
}

/* Marks the oldest closed segment that has not been reported, and describes it. */
static bool take_unreported(struct dfs_closed_segment *closed, struct dfs_datalog *log, int *err)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_data_segment *segment = log->segments;
    while (segment && (segment->open || segment->reported))
        segment = segment->next;
    bool taken = segment && !(*err = dfs_datalog_pin_locked(log, segment->id));
    if (taken) {
        *closed = (struct dfs_closed_segment){segment->id, segment->size, segment->finished};
        segment->reported = true;
    }
    pthread_mutex_unlock(&log->lock);
    return taken;
}

int dfs_datalog_report(struct dfs_datalog *log,
                       int (*visit)(void *context, const struct dfs_closed_segment *), void *context)
{
    int err = 0;
    for (struct dfs_closed_segment closed; !err && take_unreported(&closed, log, &err);) {
        err = visit(context, &closed);
        if (err) {
            pthread_mutex_lock(&log->lock);
            dfs_datalog_find(log, closed.id)->reported = false;
            pthread_mutex_unlock(&log->lock);
        }
        dfs_datalog_unpin(log, closed.id);
    }
    return err;
}

static int sync_segment(struct dfs_datalog *log, const struct task *task)
{
    struct dfs_data_segment *segment = task->segment;
    int err = dfs_segment_writer_sync(segment->writer, DFS_DATA);
    if (err) {
        dfs_lanes_doubt(log, segment, err);
        return err;
    }
    pthread_mutex_lock(&log->lock);
    /* dfs_datalog_confirm() may have made the segment doubtful while we synced it, and the sync then proves
     * nothing. */
    bool trusted = !segment->doubt, complete = !segment->open && task->len == segment->size;
    if (trusted) {
        log->unsynced -= task->len - segment->synced;
        segment->synced = task->len;
    }
    pthread_mutex_unlock(&log->lock);
    if (trusted && complete)
        dfs_backlog_clear(&segment->backlog);
    else if (trusted)
        dfs_backlog_trim(&segment->backlog, task->len);
    return 0;
}

int dfs_datalog_sync(struct dfs_datalog *log)
{
    /* If so little was appended since the last sync, no large write is under way, so the spare memory can go
     * back to the system. */
    if (log->unsynced < DFS_MIB)
        dfs_slabs_shrink(&log->slabs);
    dfs_lanes_pad(log);

    struct dfs_array tasks = {0};
    int err = 0;
    pthread_mutex_lock(&log->lock);
    for (struct dfs_data_segment *segment = log->segments; !err && segment; segment = segment->next) {
        uint64_t len = segment->open ? segment->padded : segment->size;
        if (!segment->doubt && len > segment->synced)
            err = add_task(&tasks, log, segment, len);
    }
    pthread_mutex_unlock(&log->lock);
    for (size_t i = 0; i < tasks.count; i++) {
        int synced = sync_segment(log, (struct task *)tasks.items + i);
        err = err ? err : synced;
    }
    end_tasks(log, &tasks);

    pthread_mutex_lock(&log->lock);
    for (const struct dfs_data_segment *segment = log->segments; !err && segment; segment = segment->next)
        err = dfs_data_segment_doubtful(segment) ? segment->doubt : 0;
    log->sync_due = err != 0;
    pthread_mutex_unlock(&log->lock);
    return err;
}

/* Under the log's lock: finds the one open segment that has unsynced bytes, if there is any. Returns false
 * if a note cannot stand in for a sync. */
static bool find_tail(struct dfs_data_segment **found, struct dfs_datalog *log, size_t capacity)
{
    *found = NULL;
    for (struct dfs_data_segment *segment = log->segments; segment; segment = segment->next) {
        if (segment->open ? segment->synced == segment->size : dfs_data_segment_settled(segment))
            continue;
        if (*found || !segment->open || !segment->synced || segment->size - segment->carried > capacity ||
            segment->size - segment->synced > MAX_CARRIED)
            return false;
        *found = segment;
    }
    return !log->sync_due;
}

ssize_t dfs_datalog_take_tail(struct dfs_datalog *log, struct dfs_place *place, void *out, size_t capacity)
{
    struct dfs_data_segment *segment;
    *place = (struct dfs_place){0};
    pthread_mutex_lock(&log->lock);
    ssize_t len = find_tail(&segment, log, capacity) ? 0 : -EAGAIN;
    if (!len && segment) {
        *place = (struct dfs_place){segment->id, segment->carried};
        len = segment->size - segment->carried;
        dfs_backlog_read(&segment->backlog, out, len, segment->carried);
        segment->carried = segment->size;
    }
    pthread_mutex_unlock(&log->lock);
    return len;
}

static int confirm_segment(struct dfs_datalog *log, const struct task *task)
{
    int err;
    do
        err = dfs_storage_check_len(log->storage, dfs_segment_path(task->id, DFS_DATA).text, task->len);
    while (dfs_handles_relieve(log->handles, err));
    if (task->segment && dfs_is_loss(err))
        dfs_lanes_doubt(log, task->segment, -ESTALE);
    return err;
}

static int list_unconfirmed(struct dfs_array *tasks, struct dfs_datalog *log)
{
    int err = 0;
    for (struct dfs_data_segment *segment = log->segments; !err && segment; segment = segment->next) {
        if (!segment->resolved && segment->synced)
            err = add_task(tasks, log, segment, segment->synced);
    }
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&log->unconfirmed, cell));)
        err = dfs_array_push(tasks, (&(struct task){{cell->key, log->next.mount}, cell->count, NULL}));
    return err;
}

int dfs_datalog_confirm(struct dfs_datalog *log)
{
    struct dfs_array tasks = {0};
    pthread_mutex_lock(&log->lock);
    int err = list_unconfirmed(&tasks, log);
    pthread_mutex_unlock(&log->lock);

    const struct task *all = tasks.items;
    for (size_t i = 0; i < tasks.count; i++) {
        int found = confirm_segment(log, &all[i]);
        err = err ? err : found;
    }
    pthread_mutex_lock(&log->lock);
    for (size_t i = 0; !err && i < tasks.count; i++) {
        struct dfs_cell *cell = dfs_table_find(&log->unconfirmed, all[i].id.seq);
        if (cell)
            dfs_table_remove(&log->unconfirmed, cell);
        if (all[i].segment)
            all[i].segment->confirmed = all[i].len;
    }
    pthread_mutex_unlock(&log->lock);
    end_tasks(log, &tasks);
    return err;
}

int dfs_datalog_doubtful(struct dfs_array *ids, struct dfs_datalog *log)
{
    int err = 0;
    pthread_mutex_lock(&log->lock);
    for (const struct dfs_data_segment *segment = log->segments; !err && segment; segment = segment->next)
        err = dfs_data_segment_doubtful(segment) ? dfs_array_push(ids, &segment->id) : 0;
    pthread_mutex_unlock(&log->lock);
    return err;
}

void dfs_datalog_resolve(struct dfs_datalog *log, struct dfs_segment_id id)
{
    pthread_mutex_lock(&log->lock);
    struct dfs_data_segment *segment = dfs_datalog_find(log, id);
    if (segment && segment->doubt)
        dfs_datalog_resolve_locked(log, segment);
    pthread_mutex_unlock(&log->lock);
}
