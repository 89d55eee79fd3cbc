/* Which data segments to empty, and deleting them once they are. */
#include <errno.h>
#include <stdlib.h>

#include "fs/volume/state.h"

enum {
    SEGMENTS_PER_ROUND = 2, /* A round moves about this many segments' worth, between two commits. */
    MAX_VICTIMS = 64,
    MAX_SMALL = 8,
};

struct choice {
    struct dfs_volume *volume;
    enum dfs_effort effort;
    uint64_t live, dead; /* Bytes, in segments that hold anything live. */
    size_t small;
    struct dfs_place victims[MAX_VICTIMS];
    size_t victim_count;
    uint64_t moving;
};

static bool is_open(const struct dfs_volume *volume, const struct dfs_usage *usage)
{
    return usage->state == DFS_SEGMENT_OPEN && usage->id.mount == volume->mount;
}

static bool is_small(const struct dfs_volume *volume, const struct dfs_usage *usage)
{
    return usage->live && usage->size < volume->options.sizes.data_segment / 8;
}

/* The dead bytes that are left alone. Cleaning late is cheap, since by then the victims are nearly empty. */
static uint64_t tolerated(const struct choice *choice)
{
    uint64_t segment_size = choice->volume->options.sizes.data_segment;
    switch (choice->effort) {
    case DFS_TIDY_BUSY:
        return choice->live + segment_size;
    case DFS_TIDY_IDLE:
        return choice->live / 5 + segment_size / 8;
    default:
        return choice->live / 32;
    }
}

/* The dead bytes at which writers wait. It falls short of 1.5 times the live ones plus 256 MiB by what a
 * round adds, and by the store, which reaches a fifth of the data once every chunk has a row of its own.
 */
static uint64_t ceiling(const struct choice *choice)
{
    return choice->live + choice->live / 4 + 3 * choice->volume->options.sizes.data_segment;
}

static int emptiest_first(const void *a, const void *b)
{
    const struct dfs_usage *left = a, *right = b;
    return DFS_ORDER((double)left->live * right->size, (double)right->live * left->size);
}

/* A volume that is at rest has only finished segments, which a check without the key can verify. */
static bool is_wanted(const struct choice *choice, const struct dfs_usage *usage)
{
    if (choice->dead > tolerated(choice) && usage->size - usage->live > usage->size / 16 + DFS_TRAILER_LEN)
        return true;
    return choice->effort == DFS_TIDY_IDLE && !is_open(choice->volume, usage) &&
           (usage->state != DFS_SEGMENT_FINISHED ||
            (choice->small > MAX_SMALL && is_small(choice->volume, usage)));
}

/* What is moved takes room twice until the next commit, which must still fit. Only a disk that is full is
 * short of that, and there it is one victim at a time, for which half of the ballast may be lent. */
static bool has_room(const struct choice *choice, const struct dfs_usage *usage)
{
    struct dfs_storage *storage = choice->volume->storage;
    struct dfs_fs *fs = &choice->volume->fs;
    struct dfs_space space;
    uint64_t needed = choice->moving + usage->live + choice->volume->options.sizes.data_segment / 16;
    uint64_t spare = dfs_room_spare(fs->room);
    if (storage->ops->space(storage, &space) == 0 && space.free + space.reserve >= needed &&
        spare >= needed + 2 * dfs_min(dfs_pages_count(fs->pages), DFS_MAX_DIRTY_PAGES) * DFS_PAGE_SIZE)
        return true;
    return !choice->victim_count && choice->effort == DFS_TIDY_URGENT && needed <= spare / 2 &&
           dfs_room_make(fs->room, needed);
}

static void choose(struct choice *choice, struct dfs_survey *survey, const struct dfs_usage *usage)
{
    struct dfs_volume *volume = choice->volume;
    uint64_t segment_size = volume->options.sizes.data_segment;
    bool worth_retiring =
        !usage->live && (choice->effort != DFS_TIDY_BUSY || usage->size >= segment_size / 32);
    if (is_open(volume, usage)) {
        if (worth_retiring || (usage->live && choice->effort != DFS_TIDY_BUSY && is_wanted(choice, usage))) {
            pthread_mutex_lock(&volume->commit_lock);
            dfs_datalog_finish(volume->fs.log, usage->id.seq);
            pthread_mutex_unlock(&volume->commit_lock);
            survey->worked = true;
        }
        return;
    }
    if (!usage->live || choice->victim_count == MAX_VICTIMS ||
        choice->moving >= SEGMENTS_PER_ROUND * segment_size ||
        dfs_table_find(&volume->stuck, usage->id.seq) || !is_wanted(choice, usage) ||
        !has_room(choice, usage))
        return;
    choice->victims[choice->victim_count++] = (struct dfs_place){usage->id, 0};
    choice->moving += usage->live;
    choice->dead -= usage->size - usage->live;
}

/* Pins are taken under the filesystem's lock, and an appender's lasts until its extent is recorded. So a
 * segment that has no pin and nothing live, both seen under that lock, stays so. */
int dfs_cleaner_find_dead(struct dfs_array *dead, struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_array segments = {0};
    int err = dfs_fs_enter(fs, DFS_TO_TIDY);
    if (!err)
        err = dfs_usage_list(&segments, fs->store);
    for (size_t i = 0; !err && i < segments.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)segments.items + i;
        if (usage->live || is_open(volume, usage))
            continue;
        if (dfs_datalog_pinned(fs->log, usage->id))
            volume->survey_stale = true;
        else
            err = dfs_array_push(dead, &usage->id);
    }
    free(segments.items);
    /* Those that would not go are tried again only along with others. */
    if (dead->count <= volume->undeletable.count)
        dead->count = 0;
    return dfs_fs_leave(fs, err);
}

int dfs_cleaner_run(struct dfs_survey *survey, struct dfs_volume *volume, enum dfs_effort effort)
{
    struct choice choice = {.volume = volume, .effort = effort};
    struct dfs_array segments = {0};
    int err = dfs_volume_segments(&segments, volume);
    dfs_array_sort(&segments, sizeof(struct dfs_usage), emptiest_first);
    const struct dfs_usage *usages = segments.items;
    for (size_t i = 0; i < segments.count; i++) {
        choice.live += usages[i].live;
        choice.dead += usages[i].live ? usages[i].size - usages[i].live : 0;
        choice.small += is_small(volume, &usages[i]);
    }
    for (size_t i = 0; !err && i < segments.count; i++)
        choose(&choice, survey, &usages[i]);
    free(segments.items);
    survey->allowance = ceiling(&choice) - dfs_min(ceiling(&choice), choice.dead);

    /* If moving fails, what is dead already can still go. */
    if (choice.victim_count && !volume->cannot_move) {
        volume->cannot_move = dfs_move_out(volume, choice.victims, choice.victim_count, true) != 0;
        survey->worked |= !volume->cannot_move;
    }
    return err ? err : dfs_cleaner_find_dead(&survey->dead, volume);
}

static int unlink_segments(struct dfs_volume *volume, const struct dfs_segment_id *ids, size_t count)
{
    struct dfs_storage *storage = volume->storage;
    for (size_t i = 0; i < count; i++) {
        dfs_datalog_forget(volume->fs.log, ids[i]);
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

/* A file that will not go costs only its own room. */
static int delete_files(struct dfs_volume *volume, const struct dfs_segment_id *ids, size_t count)
{
    struct dfs_table known = volume->undeletable;
    volume->undeletable = (struct dfs_table){0};
    bool all_gone = unlink_segments(volume, ids, count) == 0;
    int err = 0;
    for (size_t i = 0; !all_gone && !err && i < count; i++) {
        int refusal = unlink_segments(volume, &ids[i], 1);
        if (refusal && !dfs_table_find(&known, ids[i].seq))
            dfs_log(LOG_WARNING, "cannot delete %s: %s; it is not needed, so remove it by hand",
                    dfs_segment_path(ids[i], DFS_DATA).text, strerror(-refusal));
        if (refusal && !dfs_table_put(&volume->undeletable, ids[i].seq))
            err = -ENOMEM;
    }
    dfs_table_clear(&known, NULL);
    return err;
}

/* The rows outlast the files, so a crash in between leaves no file that the store does not know. */
int dfs_cleaner_delete(struct dfs_volume *volume, const struct dfs_array *dead)
{
    struct dfs_fs *fs = &volume->fs;
    const struct dfs_segment_id *ids = dead->items;
    int err = dead->count ? delete_files(volume, ids, dead->count) : 0;
    if (err)
        return err;
    err = dfs_fs_enter(fs, DFS_TO_TIDY);
    for (size_t i = 0; !err && i < dead->count; i++)
        err = dfs_table_find(&volume->undeletable, ids[i].seq) ? 0 : dfs_usage_forget(fs->store, ids[i].seq);
    return dfs_fs_leave(fs, err);
}
