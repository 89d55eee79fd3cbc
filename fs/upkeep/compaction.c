#include "fs/upkeep/compaction.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/file/file.h"
#include "fs/node/node.h"
#include "fs/store/wipe.h"
#include "fs/volume/commit.h"
#include "fs/volume/retention.h"
#include "fs/volume/state.h"
#include "fs/volume/writing.h"

enum {
    HELD_BY_OTHERS = DFS_HOLD_SNAPSHOT | DFS_HOLD_TETHER | DFS_HOLD_TAKEN,
    MAX_IDLE_ROUNDS = 16, /* Enough for a few of the cleaner's rests after an error. */
    PHASE_LEN = 1000,     /* In the units of progress. */
};

enum phase { DATA, STORE, META, PHASES };

struct compaction {
    struct dfs_compacted *result;
    struct dfs_cleaner *cleaner;
    struct dfs_volume *volume;
    struct dfs_fs *fs;
    dfs_compaction_progress_fn *progress;
    void *context;
    struct dfs_table old; /* The segments that may hold something deleted, with who held each at first. */
};

struct segment {
    struct dfs_segment_id id;
    bool data, has_dead;
    unsigned holds;
    uint64_t size, live;
};

static int list_holds(struct dfs_table *holds, struct dfs_volume *volume)
{
    struct dfs_array retained = {0};
    int err = dfs_retention_list(&retained, volume);
    for (size_t i = 0; !err && i < retained.count; i++) {
        const struct dfs_retained *segment = (struct dfs_retained *)retained.items + i;
        struct dfs_cell *cell = dfs_table_put(holds, dfs_segment_key(segment->id, segment->data));
        if (cell)
            cell->count = segment->holds;
        err = cell ? 0 : -ENOMEM;
    }
    free(retained.items);
    return err;
}

static unsigned holds_on(const struct dfs_table *holds, struct dfs_segment_id id, bool data)
{
    const struct dfs_cell *cell = dfs_table_find(holds, dfs_segment_key(id, data));
    return cell ? (unsigned)cell->count : 0;
}

/* A segment that was not finished may be longer than the store knows. One that is open now is newer than all
 * that was deleted. */
static struct segment describe_data(const struct dfs_usage *usage, const struct dfs_table *holds)
{
    unsigned held = holds_on(holds, usage->id, true);
    bool has_dead = usage->state != DFS_SEGMENT_FINISHED || usage->size > usage->live + DFS_TRAILER_LEN;
    return (struct segment){usage->id, true,        has_dead && !(held & DFS_HOLD_WRITER),
                            held,      usage->size, usage->live};
}

/* Every meta segment counts as having dead bytes, since it may hold the copy of a page from before that was
 * wiped. The catalog of snapshots can be moved, so a segment that holds only that is not kept by
 * snapshots. */
static struct segment describe_meta(const struct dfs_meta_segment *meta, const struct dfs_table *holds)
{
    unsigned held = holds_on(holds, meta->id, false) & ~(meta->pinned ? 0u : DFS_HOLD_SNAPSHOT);
    return (struct segment){meta->id,
                            false,
                            true,
                            held,
                            UINT64_C(2) * meta->blocks * DFS_PAGE_SIZE,
                            UINT64_C(2) * meta->live * DFS_PAGE_SIZE};
}

/* Adds a struct segment for each of one log's. */
static int survey(struct dfs_array *segments, struct dfs_volume *volume, bool data)
{
    struct dfs_table holds = {0};
    struct dfs_array rows = {0};
    int err = data ? dfs_volume_segments(&rows, volume) : dfs_pages_segments(&rows, volume->fs.pages);
    if (!err)
        err = list_holds(&holds, volume);
    for (size_t i = 0; !err && i < rows.count; i++) {
        struct segment segment = data ? describe_data((struct dfs_usage *)rows.items + i, &holds)
                                      : describe_meta(dfs_roster_at(&rows, i), &holds);
        err = dfs_array_push(segments, &segment);
    }
    free(rows.items);
    dfs_table_clear(&holds, NULL);
    return err;
}

/* Has the cleaner empty each segment of one log that has dead bytes. A segment that a snapshot, a reader of
 * one or a copy holds is only remembered: it could not be deleted, so emptying it would just take room. */
static int doom(struct compaction *compaction, bool data)
{
    struct dfs_array segments = {0};
    int err = survey(&segments, compaction->volume, data);
    for (size_t i = 0; !err && i < segments.count; i++) {
        const struct segment *segment = (struct segment *)segments.items + i;
        if (!segment->has_dead)
            continue;
        struct dfs_cell *cell = dfs_table_put(&compaction->old, dfs_segment_key(segment->id, data));
        if (!cell)
            err = -ENOMEM;
        else if ((cell->count = segment->holds & HELD_BY_OTHERS))
            continue;
        else if (data)
            err = dfs_cleaner_doom(compaction->cleaner, segment->id.seq);
        else
            dfs_pages_doom(compaction->fs->pages, segment->id);
    }
    free(segments.items);
    return err;
}

/* Adds the old segments of one log that are still there. */
static int survey_old(struct dfs_array *old, struct compaction *compaction, bool data)
{
    int err = survey(old, compaction->volume, data);
    struct segment *segments = old->items;
    size_t kept = 0;
    for (size_t i = 0; i < old->count; i++) {
        if (!dfs_table_find(&compaction->old, dfs_segment_key(segments[i].id, data)))
            continue;
        segments[i].holds |= holds_on(&compaction->old, segments[i].id, data);
        segments[kept++] = segments[i];
    }
    old->count = kept;
    return err;
}

/* Each segment counts for a little more than what is live in it, since it has to be deleted too. */
static int measure_work(uint64_t *left, struct compaction *compaction, bool data)
{
    struct dfs_array old = {0};
    int err = survey_old(&old, compaction, data);
    *left = 0;
    for (size_t i = 0; i < old.count; i++) {
        const struct segment *segment = (struct segment *)old.items + i;
        *left += segment->holds & HELD_BY_OTHERS ? 0 : segment->live + 1;
    }
    free(old.items);
    return err;
}

static int show(const struct compaction *compaction, enum phase phase, uint64_t left, uint64_t total)
{
    double share = left < total ? 1 - (double)left / (double)total : 0;
    return compaction->progress(compaction->context, (uint64_t)((phase + share) * PHASE_LEN),
                                (uint64_t)PHASES * PHASE_LEN);
}

/* Returns once a round has ended that began after the call. */
static int make_round(struct compaction *compaction)
{
    struct dfs_fs *fs = compaction->fs;
    pthread_mutex_lock(&fs->lock);
    bool staffed = fs->pace.cleaning.staffed;
    int result = staffed ? dfs_rounds_await(&fs->pace.cleaning, &fs->lock, -ECANCELED) : 0;
    pthread_mutex_unlock(&fs->lock);
    struct dfs_room room = dfs_ledger_room(fs->ledger);
    if (!staffed)
        result = dfs_cleaner_round(compaction->cleaner, dfs_plan_effort(0, &room), false);
    return dfs_health_has(&fs->health, DFS_FAILED) ? -EIO : result < 0 ? result : 0;
}

static uint64_t stored_bytes(struct dfs_volume *volume)
{
    struct dfs_volume_status status;
    dfs_volume_status(&status, volume);
    return status.data_bytes + status.pages.log_bytes;
}

/* On a full disk, rounds may first have to make room by other cleaning. So one counts as idle only if the
 * volume did not shrink either. */
static int empty_log(struct compaction *compaction, enum phase phase)
{
    bool data = phase == DATA;
    uint64_t total = 0, least_left = UINT64_MAX, least_stored = UINT64_MAX;
    int err = doom(compaction, data);
    for (unsigned idle = 0; !err && idle < MAX_IDLE_ROUNDS;) {
        uint64_t left, stored = stored_bytes(compaction->volume);
        if ((err = measure_work(&left, compaction, data)) || !left)
            break;
        idle = left < least_left || stored < least_stored ? 0 : idle + 1;
        least_left = dfs_min(least_left, left);
        least_stored = dfs_min(least_stored, stored);
        total = dfs_max(total, left);
        if (!(err = show(compaction, phase, left, total)))
            err = make_round(compaction);
    }
    return err;
}

/* Deletes the files that have no name, and counts those that must stay because they are open. They are
 * counted now and not at the end, since a file that is closed a moment later is deleted too late to be
 * wiped. */
static int reap_orphans(struct compaction *compaction)
{
    struct dfs_fs *fs = compaction->fs;
    struct dfs_array orphans = {0};
    int err = dfs_writing_list_orphans(&orphans, compaction->volume);
    if (!err)
        err = dfs_writing_reap(compaction->volume, &orphans);
    if (!err)
        err = dfs_writing_list_orphans(&orphans, compaction->volume);
    compaction->result->kept[DFS_KEPT_BY_OPEN_FILE].count = orphans.count;
    for (size_t i = 0; !err && i < orphans.count; i++) {
        struct dfs_node *node;
        if (!(err = dfs_fs_enter(fs, DFS_TO_READ)) &&
            dfs_node_get(&node, fs, ((uint64_t *)orphans.items)[i]) == 0)
            compaction->result->kept[DFS_KEPT_BY_OPEN_FILE].bytes += node->inode.stored;
        dfs_fs_leave(fs, err);
    }
    free(orphans.items);
    return err;
}

/* Puts all that has been deleted into closed segments. A move that is under way may yet copy a chunk that has
 * just died, so the cleaner's round has to end first. */
static int draw_line(struct compaction *compaction)
{
    int err = dfs_volume_wake(compaction->volume);
    if (!err)
        err = dfs_volume_sync(compaction->volume);
    if (!err)
        err = reap_orphans(compaction);
    if (!err)
        err = make_round(compaction);
    if (err || (err = dfs_files_drain(compaction->fs)))
        return err;
    dfs_volume_finish_segment(compaction->volume, 0);
    return dfs_volume_commit(compaction->volume, DFS_COMMIT_QUICK);
}

/* Its steps are admitted as a user's changes are, so they wait for the committer, the cleaner and room. */
static int wipe_store(struct compaction *compaction)
{
    struct dfs_fs *fs = compaction->fs;
    struct dfs_wipe wipe = {0};
    int more = 1, err = 0;
    while (more > 0 && !err) {
        more = dfs_fs_enter(fs, DFS_TO_CHANGE);
        more = dfs_fs_leave(fs, more ? more : dfs_wipe_step(&wipe, fs->store, dfs_fs_batch_limit(fs)));
        if (!(err = more < 0 ? more : dfs_volume_catch_up(compaction->volume)))
            err = show(compaction, STORE, wipe.next, wipe.total);
    }
    pthread_mutex_lock(&fs->lock);
    dfs_wipe_end(&wipe, fs->store);
    pthread_mutex_unlock(&fs->lock);
    return err ? err : dfs_volume_commit(compaction->volume, DFS_COMMIT_QUICK);
}

static enum dfs_keeper keeper_of(const struct segment *segment, bool tight, bool damaged)
{
    return segment->holds & DFS_HOLD_SNAPSHOT                     ? DFS_KEPT_BY_SNAPSHOT
           : segment->holds & DFS_HOLD_TAKEN                      ? DFS_KEPT_BY_COPY
           : segment->holds & (DFS_HOLD_TETHER | DFS_HOLD_READER) ? DFS_KEPT_BY_READER
           : !segment->holds                                      ? DFS_KEPT_BY_DISK
           : tight && !damaged                                    ? DFS_KEPT_BY_NO_ROOM
                                                                  : DFS_KEPT_BY_DAMAGE;
}

static int count_kept(struct compaction *compaction, bool data)
{
    struct dfs_fs *fs = compaction->fs;
    struct dfs_array old = {0};
    int err = survey_old(&old, compaction, data);
    for (size_t i = 0; !err && i < old.count; i++) {
        const struct segment *segment = (struct segment *)old.items + i;
        enum dfs_keeper keeper =
            keeper_of(segment, dfs_ledger_room(fs->ledger).tight, dfs_health_has(&fs->health, DFS_DAMAGED));
        compaction->result->kept[keeper].count++;
        compaction->result->kept[keeper].bytes += segment->size;
    }
    free(old.items);
    return err;
}

/* Moving data changes the store, and wiping the store writes to the meta log: hence the order. */
static int run_phases(struct compaction *compaction)
{
    int err = draw_line(compaction);
    if (!err)
        err = empty_log(compaction, DATA);
    if (!err)
        err = wipe_store(compaction);
    if (!err)
        err = empty_log(compaction, META);
    if (!err)
        err = count_kept(compaction, true);
    if (!err)
        err = count_kept(compaction, false);
    return err ? err : dfs_strays_find(&compaction->result->strays, compaction->volume);
}

static int explain(int err, struct dfs_fs *fs, struct dfs_error *error)
{
    if (err == -ENOSPC)
        return dfs_fail(
            error, err,
            "the disk is too full to finish, so deleted data may remain; free some space, and try again");
    if (dfs_is_loss(err) || err == -EUCLEAN)
        return dfs_fail(error, -EUCLEAN,
                        "the metadata is damaged, so deleted data may remain; run dynafs-fsck");
    struct dfs_diagnosis diagnosis = dfs_health_get(&fs->health);
    return dfs_fail(error, err,
                    "cannot finish compacting, so deleted data may remain: %s; see the log, and try again",
                    err == -EIO && *diagnosis.cause ? diagnosis.cause : strerror(-err));
}

int dfs_compact(struct dfs_compacted *result, struct dfs_cleaner *cleaner,
                dfs_compaction_progress_fn *progress, void *context, struct dfs_error *error)
{
    struct dfs_volume *volume = cleaner->volume;
    if (!volume->writing)
        return dfs_fail(error, -EROFS, "the mount is read-only; mount the volume for writing");
    if (atomic_exchange(&volume->being_compacted, true))
        return dfs_fail(error, -EBUSY, "the volume is already being compacted; wait for that to end");
    *result = (struct dfs_compacted){.bytes_before = stored_bytes(volume)};
    struct compaction compaction = {result, cleaner, volume, &volume->fs, progress, .context = context};
    int err = run_phases(&compaction);
    result->bytes_after = stored_bytes(volume);
    dfs_cleaner_reprieve(cleaner);
    dfs_table_clear(&compaction.old, NULL);
    volume->being_compacted = false;
    return err ? explain(err, &volume->fs, error) : 0;
}
