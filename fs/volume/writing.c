#include "fs/volume/writing.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/node/node.h"
#include "fs/store/writers.h"
#include "fs/tree/tree.h"
#include "fs/volume/commit.h"
#include "fs/volume/note.h"
#include "fs/volume/retention.h"
#include "fs/volume/state.h"

/* A writer that crashed may have shown programs numbers that it never committed, but far fewer than this. */
#define INOS_SKIPPED_AFTER_CRASH (UINT64_C(1) << 22)

int dfs_writing_attach(struct dfs_volume *volume, struct dfs_error *error)
{
    struct dfs_writing *writing = volume->writing = calloc(1, sizeof *writing);
    if (!writing)
        return -ENOMEM;
    pthread_mutex_init(&writing->commit_lock, NULL);
    pthread_mutex_init(&writing->snapshots_lock, NULL);
    pthread_mutex_init(&writing->healing_lock, NULL);
    pthread_mutex_init(&writing->header_lock, NULL);
    writing->note = malloc(DFS_NOTE_CAPACITY);
    int err = writing->note ? 0 : -ENOMEM;
    while (!err && !writing->id)
        err = dfs_random(&writing->id, sizeof writing->id);
    volume->fs.read_only = false;
    volume->fs.pace.dormant = true;
    return err ? err : dfs_pages_attach(volume->fs.pages, writing->id, volume->sizes.meta_segment, error);
}

static int record_writer(struct dfs_volume *volume, enum dfs_writer_state state)
{
    struct dfs_writer_record record = {volume->writing->id, volume->storage->origin, 0, state};
    return dfs_writer_record_put(volume->fs.store, &record);
}

/* Returns 1 if the last writer crashed. */
static int record_crash(struct dfs_fs *fs)
{
    struct dfs_pages_status last;
    struct dfs_writer_record record;
    dfs_pages_status(&last, fs->pages);
    int err = dfs_writer_record_get(&record, fs->store, last.mount);
    if (err || record.state != DFS_WRITER_OPEN)
        return err == -ENOENT ? 0 : err;
    record.state = DFS_WRITER_CRASHED;
    record.last_generation = last.generation;
    fs->nodes.counters.next_ino += INOS_SKIPPED_AFTER_CRASH;
    err = dfs_writer_record_put(fs->store, &record);
    return err ? err : 1;
}

static int begin_data_log(struct dfs_volume *volume)
{
    struct dfs_array segments = {0};
    int err = dfs_usage_list(&segments, volume->fs.store);
    uint64_t last = segments.count ? ((struct dfs_usage *)segments.items)[segments.count - 1].id.seq : 0;
    free(segments.items);
    if (!err)
        dfs_datalog_begin(volume->fs.log, (struct dfs_segment_id){last + 1, volume->writing->id});
    return err;
}

int dfs_writing_prepare(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    if (!err)
        err = begin_data_log(volume);
    if (!err)
        err = dfs_inode_row_orphans(&volume->writing->orphans, fs->store);
    if (!err)
        err = record_writer(volume, DFS_WRITER_OPEN);
    return dfs_fs_leave(fs, err ? err : record_crash(fs));
}

/* Until the heads name the opening commit, a crash leaves the volume as it was found. The notes lapse with
 * that commit, so what only they hold must be in a segment by then. */
int dfs_writing_begin(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    int err = dfs_retention_delete_incoming(volume);
    if (!err && volume->tail.segment.seq)
        err = dfs_volume_evacuate(volume, volume->tail);
    if (!err)
        err = dfs_volume_commit(volume, DFS_COMMIT_HEAD);
    if (err || (err = dfs_retention_pin(volume)))
        return err;
    dfs_retention_delete_leftovers(volume);
    dfs_ledger_refill(fs->ledger);
    pthread_mutex_lock(&fs->lock);
    fs->pace.dormant = false;
    pthread_mutex_unlock(&fs->lock);
    return 0;
}

static int reap(struct dfs_volume *volume, uint64_t ino, uint64_t holds)
{
    struct dfs_fs *fs = &volume->fs;
    for (int more = 1, err; more; holds = 0) {
        more = dfs_fs_enter(fs, DFS_TO_TIDY);
        dfs_node_drop(fs, ino, holds);
        more = dfs_fs_leave(fs, more ? more : dfs_inode_reap_step(fs, ino));
        err = more < 0 ? more : dfs_volume_catch_up(volume);
        /* Room and commits come back, but a lost page does not. */
        if (err == -ENOSPC || (err && more > 0))
            fs->orphans_left = true;
        if (err)
            return err;
    }
    return 0;
}

/* One that fails stays an orphan, and holds back no other. */
static int reap_each(struct dfs_volume *volume, const struct dfs_array *inos, uint64_t holds)
{
    int first = 0;
    for (size_t i = 0; i < inos->count; i++) {
        int err = reap(volume, ((uint64_t *)inos->items)[i], holds);
        first = first ? first : err;
    }
    return first;
}

int dfs_writing_reap(struct dfs_volume *volume, const struct dfs_array *inos)
{
    return reap_each(volume, inos, 0);
}

int dfs_writing_list_orphans(struct dfs_array *orphans, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    orphans->count = 0;
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    if (!err)
        err = dfs_nodes_flush(fs);
    return dfs_fs_leave(fs, err ? err : dfs_inode_row_orphans(orphans, fs->store));
}

static int reap_orphans(struct dfs_volume *volume, uint64_t holds)
{
    struct dfs_array orphans = {0};
    int err = dfs_writing_list_orphans(&orphans, volume);
    if (!err)
        err = reap_each(volume, &orphans, holds);
    free(orphans.items);
    return err;
}

int dfs_writing_reap_all(struct dfs_volume *volume)
{
    return reap_orphans(volume, UINT64_MAX);
}

void dfs_writing_reap_left(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    if (!dfs_health_has(&fs->health, DFS_STALLED) && atomic_exchange(&fs->orphans_left, false))
        reap_orphans(volume, 0);
}

int dfs_writing_end(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    err = dfs_fs_leave(fs, err ? err : record_writer(volume, DFS_WRITER_CLOSED));
    return err ? err : dfs_volume_commit(volume, DFS_COMMIT_LAST);
}
