#include "fs/node/fs.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/base/clock.h"
#include "fs/node/node.h"
#include "fs/store/segments.h"

enum {
    SOFT_DIRTY_PAGES = DFS_MAX_DIRTY_PAGES / 2, /* A commit is asked for. */
    /* The page store's own limit, less what deleting could still need. */
    MAX_STORE_PAGES = DFS_MAX_PAGES - 65536,
    LONG_OPERATION_WRITES = 256,
    GIVE_WAY_US = 50,
};

void dfs_fs_init(struct dfs_fs *fs)
{
    pthread_mutexattr_t attr;
    pthread_mutexattr_init(&attr);
    /* It is held for microseconds, which is less than a sleep costs. */
    pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_ADAPTIVE_NP);
    pthread_mutex_init(&fs->lock, &attr);
    pthread_mutexattr_destroy(&attr);
    dfs_health_init(&fs->health);
    dfs_cond_init(&fs->pace.wake);
    dfs_cond_init(&fs->pace.progress);
}

void dfs_fs_destroy(struct dfs_fs *fs)
{
    dfs_table_clear(&fs->nodes, free);
    dfs_table_clear(&fs->holds, NULL);
    dfs_table_clear(&fs->changed[0], NULL);
    dfs_table_clear(&fs->changed[1], NULL);
    pthread_cond_destroy(&fs->pace.wake);
    pthread_cond_destroy(&fs->pace.progress);
    dfs_health_destroy(&fs->health);
    pthread_mutex_destroy(&fs->lock);
}

static void wake_janitor(struct dfs_fs *fs)
{
    if (!fs->pace.wanted)
        pthread_cond_signal(&fs->pace.wake);
    fs->pace.wanted = true;
}

static bool can_wait(const struct dfs_fs *fs)
{
    return fs->pace.running && !fs->failed;
}

static void await_progress(struct dfs_fs *fs)
{
    wake_janitor(fs);
    pthread_cond_wait(&fs->pace.progress, &fs->lock);
}

static int refusal(const struct dfs_fs *fs)
{
    return fs->read_only ? -EROFS : fs->failed ? -EIO : 0;
}

int dfs_fs_enter(struct dfs_fs *fs, enum dfs_intent intent)
{
    pthread_mutex_lock(&fs->lock);
    while (intent == DFS_TO_CHANGE && can_wait(fs) && dfs_store_dirty_pages(fs->store) > DFS_MAX_DIRTY_PAGES)
        await_progress(fs);
    return intent == DFS_TO_READ ? 0 : refusal(fs);
}

void dfs_fs_fail(struct dfs_fs *fs, const char *why)
{
    if (!fs->failed)
        dfs_log(LOG_CRIT,
                "%s; changes since the last commit are lost and no more are accepted; unmount, check the "
                "disk and run dynafs-fsck",
                why);
    fs->failed = true;
    pthread_cond_broadcast(&fs->pace.progress);
}

int dfs_fs_leave(struct dfs_fs *fs, int result)
{
    int err = result < 0 ? result : dfs_node_trim_cache(fs);
    bool took_long = dfs_store_operation_writes(fs->store) >= LONG_OPERATION_WRITES;
    /* The store undoes a failed operation's rows, but the inodes in memory keep its changes. */
    bool half_done = err < 0 && dfs_store_operation_writes(fs->store);
    dfs_store_end_operation(fs->store, err);
    if (half_done || dfs_health_has(&fs->health, DFS_FAILED)) {
        dfs_fs_fail(fs, "the store could not finish a change");
        result = err && result >= 0 ? err : result;
    }
    if (dfs_store_dirty_pages(fs->store) > SOFT_DIRTY_PAGES && !fs->failed)
        wake_janitor(fs);
    pthread_mutex_unlock(&fs->lock);
    /* Those who waited have fallen asleep, and the caller's next step would have the lock before they woke.
     */
    if (took_long)
        usleep(GIVE_WAY_US);
    return result;
}

bool dfs_fs_commit_due(struct dfs_fs *fs)
{
    pthread_mutex_lock(&fs->lock);
    bool due = dfs_store_dirty_pages(fs->store) > SOFT_DIRTY_PAGES;
    pthread_mutex_unlock(&fs->lock);
    return due;
}

/* Returns whether another round might free more. */
static bool await_room(struct dfs_fs *fs)
{
    pthread_mutex_lock(&fs->lock);
    for (uint64_t round = fs->pace.begun + 1; can_wait(fs) && fs->pace.finished < round;) {
        fs->pace.short_of_room |= fs->pace.begun < round;
        await_progress(fs);
    }
    bool more = can_wait(fs) && fs->pace.more_to_free;
    pthread_mutex_unlock(&fs->lock);
    return more;
}

void dfs_fs_set_room_aside(struct dfs_fs *fs)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, fs->pages);
    uint64_t allowed = UINT64_C(2) * status.page_count + dfs_min(status.page_count, DFS_MAX_DIRTY_PAGES);
    uint64_t blocks = allowed - dfs_min(allowed, status.log_bytes / 2 / DFS_PAGE_SIZE);
    dfs_room_set_aside(fs->room, 2 * dfs_max(blocks, status.dirty_pages) * DFS_PAGE_SIZE);
}

int dfs_fs_admit(struct dfs_fs *fs, uint64_t len)
{
    enum { MAX_ROUNDS = 16 };
    pthread_mutex_lock(&fs->lock);
    while (can_wait(fs) && dfs_usage_totals(fs->store).released > fs->pace.release_limit)
        await_progress(fs);
    int err = refusal(fs);
    pthread_mutex_unlock(&fs->lock);
    if (err || dfs_pages_count(fs->pages) > MAX_STORE_PAGES)
        return err ? err : -ENOSPC;

    dfs_fs_set_room_aside(fs);
    err = dfs_room_admit(fs->room, len);
    bool more = true;
    for (unsigned round = 0; err == -ENOSPC && more && round < MAX_ROUNDS; round++) {
        more = await_room(fs);
        err = dfs_room_admit(fs->room, len);
    }
    return err;
}
