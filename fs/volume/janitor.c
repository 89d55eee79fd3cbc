/* The volume's own thread: it commits on a timer, and keeps both logs clean. */
#include <errno.h>
#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/store/inodes.h"
#include "fs/tree/tree.h"
#include "fs/volume/state.h"

#define TICK_NS (800 * DFS_MS)
#define IDLE_NS (2 * DFS_SECOND)

/* What one dfs_store_shrink() may change: the pages that it moves, and those that refer to them. */
enum { MAX_SHRINK_PAGES = 1536 };

static uint64_t released_so_far(struct dfs_fs *fs)
{
    pthread_mutex_lock(&fs->lock);
    uint64_t released = dfs_usage_totals(fs->store).released;
    pthread_mutex_unlock(&fs->lock);
    return released;
}

/* A survey reads a row for every segment, so it is skipped while nothing has died since an equal one. */
static int clean_data(struct dfs_survey *survey, uint64_t *release_limit, struct dfs_volume *volume,
                      enum dfs_effort effort)
{
    uint64_t released = released_so_far(&volume->fs);
    if (!volume->survey_stale && released == volume->surveyed_released && effort <= volume->surveyed_effort &&
        effort != DFS_TIDY_URGENT)
        return 0;
    /* Each failed move leaves a segment to delete, which would pass for progress without end. */
    volume->cannot_move &= released == volume->surveyed_released && effort != DFS_TIDY_URGENT;
    volume->survey_stale = false;
    volume->surveyed_released = released;
    volume->surveyed_effort = effort == DFS_TIDY_IDLE ? DFS_TIDY_IDLE : DFS_TIDY_BUSY;
    int err = dfs_cleaner_run(survey, volume, effort);
    volume->survey_stale |= err || survey->worked || survey->dead.count;
    /* Writers always get a little, so that a cleaner that cannot work slows them and never stops them. */
    *release_limit = released + dfs_max(survey->allowance, volume->options.sizes.data_segment / 2);
    return err;
}

/* Returns 1 if moving the head would free something. */
static int clean_store(struct dfs_volume *volume, enum dfs_effort effort)
{
    struct dfs_fs *fs = &volume->fs;
    int shrunk = 0;
    /* A full disk needs this most. A step moves at most half of the pages, and writes them to both twins. */
    uint64_t needed = dfs_min(dfs_pages_count(fs->pages), 2 * MAX_SHRINK_PAGES) * DFS_PAGE_SIZE;
    if (effort != DFS_TIDY_BUSY && dfs_room_spare(fs->room) >= needed) {
        shrunk = dfs_fs_enter(fs, DFS_TO_TIDY);
        shrunk = dfs_fs_leave(fs, shrunk ? shrunk : dfs_store_shrink(fs->store));
    }
    pthread_mutex_lock(&volume->commit_lock);
    int cleaned = dfs_volume_clean_meta(volume);
    pthread_mutex_unlock(&volume->commit_lock);
    return shrunk > 0 || cleaned > 0;
}

int dfs_volume_tidy(struct dfs_volume *volume, enum dfs_effort effort)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_survey survey = {0};
    uint64_t release_limit = 0;
    /* While a file is being rejoined, the pieces that a thorough cleaning would move are about to die. */
    bool rejoining = effort == DFS_TIDY_IDLE &&
                     dfs_defrag_run(&volume->defrag, fs, 2 * volume->options.sizes.data_segment);
    /* Whatever goes wrong in cleaning, the users' changes are still committed. */
    int clean_err = clean_data(&survey, &release_limit, volume, rejoining ? DFS_TIDY_BUSY : effort);
    bool freeing = clean_store(volume, effort) || survey.dead.count;
    struct dfs_pages_status status;
    dfs_pages_status(&status, fs->pages);
    bool to_head = freeing || (effort == DFS_TIDY_IDLE && status.head_behind);

    int err = dfs_volume_commit(volume, to_head ? DFS_COMMIT_HEAD : DFS_COMMIT_QUICK);
    if (!err)
        err = dfs_cleaner_delete(volume, &survey.dead);
    free(survey.dead.items);
    if (!err)
        dfs_room_refill(fs->room);
    pthread_mutex_lock(&fs->lock);
    fs->pace.release_limit = release_limit ? release_limit : fs->pace.release_limit;
    pthread_mutex_unlock(&fs->lock);
    if (err || clean_err)
        return err ? err : clean_err;
    uint64_t before = status.generation;
    dfs_pages_status(&status, fs->pages);
    return rejoining || freeing || survey.worked || (effort == DFS_TIDY_IDLE && status.generation != before);
}

static void *run_janitor(void *context)
{
    struct dfs_volume *volume = context;
    struct dfs_fs *fs = &volume->fs;
    struct dfs_pace *pace = &fs->pace;
    pthread_mutex_lock(&fs->lock);
    uint64_t changed_ns = dfs_now_ns(), next_ns = changed_ns + TICK_NS, changes = fs->changes;
    while (pace->running && !fs->failed) {
        uint64_t now = dfs_now_ns();
        if (!pace->wanted && now < next_ns) {
            dfs_cond_wait_until(&pace->wake, &fs->lock, next_ns);
            continue;
        }
        if (changes != fs->changes) {
            changed_ns = now;
            volume->surveyed_effort = DFS_TIDY_BUSY;
        }
        changes = fs->changes;
        enum dfs_effort effort = pace->short_of_room           ? DFS_TIDY_URGENT
                                 : now - changed_ns >= IDLE_NS ? DFS_TIDY_IDLE
                                                               : DFS_TIDY_BUSY;
        pace->wanted = pace->short_of_room = false;
        pace->begun++;
        pthread_mutex_unlock(&fs->lock);
        int more = dfs_volume_tidy(volume, effort);
        pthread_mutex_lock(&fs->lock);
        pace->finished++;
        /* A waiter may wake only after a later round, whose lesser effort says nothing to it. */
        if (effort == DFS_TIDY_URGENT)
            pace->more_to_free = more > 0;
        /* What this round's own work dirtied, it has committed; those who wait ask again if they must. */
        pace->wanted = false;
        pthread_cond_broadcast(&pace->progress);
        next_ns = more > 0 && effort == DFS_TIDY_IDLE ? now : now + TICK_NS;
    }
    pthread_mutex_unlock(&fs->lock);
    return NULL;
}

/* Deleting a large file takes seconds and many commits. So the mount does not wait for it, and it cannot be
 * the janitor's own work. What fails here stays an orphan. */
static void *run_reaper(void *context)
{
    struct dfs_volume *volume = context;
    const uint64_t *inos = volume->orphans.items;
    for (size_t i = 0; i < volume->orphans.count; i++)
        dfs_inode_forget(&volume->fs, inos[i], 0);
    return NULL;
}

static void forget_orphans(struct dfs_volume *volume)
{
    free(volume->orphans.items);
    volume->orphans = (struct dfs_array){0};
}

int dfs_janitor_start(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    err = dfs_fs_leave(fs, err ? err : dfs_inode_row_orphans(&volume->orphans, fs->store));
    fs->pace.running = !err;
    if (!err && (err = -pthread_create(&volume->janitor, NULL, run_janitor, volume)))
        fs->pace.running = false;
    if (!err && volume->orphans.count)
        err = -pthread_create(&volume->reaper, NULL, run_reaper, volume);
    if (err)
        forget_orphans(volume);
    return err;
}

void dfs_janitor_stop(struct dfs_volume *volume)
{
    struct dfs_fs *fs = &volume->fs;
    if (volume->orphans.count)
        pthread_join(volume->reaper, NULL);
    forget_orphans(volume);
    pthread_mutex_lock(&fs->lock);
    bool running = fs->pace.running;
    fs->pace.running = false;
    pthread_cond_signal(&fs->pace.wake);
    pthread_mutex_unlock(&fs->lock);
    if (running)
        pthread_join(volume->janitor, NULL);
}
