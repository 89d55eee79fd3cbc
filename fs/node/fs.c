/* Entering and leaving operations, and holding them back when upkeep is behind. */
#include "fs/node/fs.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/base/clock.h"
#include "fs/base/interrupt.h"
#include "fs/node/node.h"
#include "fs/store/segments.h"

#define STEP_NS (2 * DFS_MS)

enum {
    /* The page store's own limit, less what deleting could still need. */
    MAX_STORE_PAGES = DFS_MAX_PAGES - 65536,
    MIN_DIRTY_LIMIT = 16,
    MIN_BATCH = 4,
    NAME_COST = 1024, /* What a new name or attribute is taken to add. */
    /* A changed page and a node of the map above it, each in both twins. */
    DIRTY_PAGE_COST = 4 * DFS_PAGE_SIZE,
    MAX_CLEANING_ROUNDS = 256,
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
    dfs_rounds_init(&fs->pace.commits);
    dfs_rounds_init(&fs->pace.cleaning);
    fs->pace.release_limit = fs->pace.unsynced_limit = UINT64_MAX;
    fs->pace.dirty_limit = DFS_MAX_COMMIT_LEN / DFS_PAGE_SIZE;
    fs->pace.dirty_due = fs->pace.dirty_limit / 2;
}

void dfs_fs_destroy(struct dfs_fs *fs)
{
    dfs_nodes_clear(&fs->nodes);
    dfs_rounds_destroy(&fs->pace.commits);
    dfs_rounds_destroy(&fs->pace.cleaning);
    dfs_health_destroy(&fs->health);
    pthread_mutex_destroy(&fs->lock);
}

static void lock(struct dfs_fs *fs)
{
    if (pthread_mutex_trylock(&fs->lock) == 0)
        return;
    fs->waiting++;
    pthread_mutex_lock(&fs->lock);
    fs->waiting--;
}

static int refusal(const struct dfs_fs *fs)
{
    return fs->read_only ? -EROFS : dfs_health_has(&fs->health, DFS_FAILED) ? -EIO : 0;
}

static bool has_closed_more_than(const struct dfs_fs *fs, uint64_t len)
{
    return len && dfs_datalog_unreported(fs->log) > len;
}

static bool is_commit_due(const struct dfs_fs *fs)
{
    return dfs_store_dirty_pages(fs->store) > fs->pace.dirty_due ||
           has_closed_more_than(fs, fs->pace.closed_limit / 2);
}

static bool is_commit_overdue(const struct dfs_fs *fs)
{
    return dfs_store_dirty_pages(fs->store) > fs->pace.dirty_limit ||
           has_closed_more_than(fs, fs->pace.closed_limit);
}

/* What stands in the way of commits, if anything. */
static int obstacle(const struct dfs_fs *fs)
{
    return dfs_health_has(&fs->health, DFS_STALLED) ? -EIO
           : dfs_health_has(&fs->health, DFS_FULL)  ? -ENOSPC
                                                    : 0;
}

static int await_commit(struct dfs_fs *fs, int unstaffed)
{
    fs->pace.commit_wanted = true;
    return dfs_rounds_await(&fs->pace.commits, &fs->lock, unstaffed);
}

/* While commits fail, nothing more is accepted but a deletion, which may be the cure. */
static int keep_pace(struct dfs_fs *fs, bool deleting)
{
    struct dfs_pace *pace = &fs->pace;
    int err = refusal(fs);
    if (!err && pace->dormant)
        err = await_commit(fs, -EROFS);
    if (!err && obstacle(fs) && !(deleting && obstacle(fs) == -ENOSPC))
        err = await_commit(fs, obstacle(fs));
    /* The committer wakes us as soon as it has frozen the pages, long before its round ends. */
    while (!err && pace->commits.staffed && is_commit_overdue(fs) && !obstacle(fs) && !(err = refusal(fs))) {
        pace->commit_wanted = true;
        dfs_rounds_ask(&pace->commits);
        pthread_cond_wait(&pace->commits.progress, &fs->lock);
    }
    while (!err && pace->cleaning_owed && dfs_rounds_await(&pace->cleaning, &fs->lock, 0) > 0)
        continue;
    return err ? err : refusal(fs);
}

/* The disk is asked outside the lock. */
static int look(struct dfs_fs *fs)
{
    pthread_mutex_unlock(&fs->lock);
    int err = dfs_ledger_look(fs->ledger);
    lock(fs);
    return err ? -EIO : 0;
}

static int try_claim(struct dfs_fs *fs, const struct dfs_claim *claim, bool afresh)
{
    int err = afresh ? -EAGAIN : dfs_ledger_reserve(fs->ledger, claim);
    while (err == -EAGAIN && !(err = look(fs)))
        err = dfs_ledger_reserve(fs->ledger, claim);
    return err;
}

/* A claim is refused only on fresh figures, and once the cleaner has nothing more to give. */
static int await_claim(struct dfs_fs *fs, const struct dfs_claim *claim)
{
    int err = try_claim(fs, claim, false);
    if (err == -ENOSPC)
        err = try_claim(fs, claim, true);
    for (int round = 0, more = 1; err == -ENOSPC && more > 0 && round < MAX_CLEANING_ROUNDS; round++) {
        more = dfs_rounds_await(&fs->pace.cleaning, &fs->lock, 0);
        err = try_claim(fs, claim, true);
    }
    return err;
}

static int claim_room(struct dfs_fs *fs, const struct dfs_claim *claim)
{
    if (claim->growth && dfs_pages_count(fs->pages) > MAX_STORE_PAGES)
        return -ENOSPC;
    int err = await_claim(fs, claim);
    if (claim->who == DFS_FOR_USERS)
        fs->pace.refusing = err == -ENOSPC;
    if (err == -ENOSPC)
        dfs_health_count(&fs->health, DFS_TROUBLE_NO_ROOM);
    return err;
}

static uint64_t room_after_commit(const struct dfs_fs *fs, enum dfs_class who)
{
    uint64_t room = dfs_ledger_room(fs->ledger).now[who];
    uint64_t pages = dfs_store_dirty_pages(fs->store) + fs->pace.frozen_pages;
    return room - dfs_min(room, pages * DIRTY_PAGE_COST);
}

uint64_t dfs_fs_room_after_commit(struct dfs_fs *fs, enum dfs_class who)
{
    lock(fs);
    uint64_t room = room_after_commit(fs, who);
    pthread_mutex_unlock(&fs->lock);
    return room;
}

/* Near the end of the room, a deletion waits until those before it are committed and cleaned up after. */
static bool await_room_to_delete(struct dfs_fs *fs)
{
    const struct dfs_claim nothing = {.who = DFS_FOR_DELETING};
    if (obstacle(fs) ||
        (try_claim(fs, &nothing, false) != -ENOSPC && room_after_commit(fs, DFS_FOR_DELETING)))
        return true;
    await_commit(fs, 0);
    return await_claim(fs, &nothing) != -ENOSPC;
}

/* If commits fail for lack of room already, any deletion may be the cure. */
int dfs_fs_check_deletion(struct dfs_fs *fs, uint64_t len)
{
    if (fs->pace.room_to_delete || obstacle(fs) || room_after_commit(fs, DFS_FOR_DELETING) ||
        len >= dfs_ledger_room(fs->ledger).large)
        return 0;
    dfs_health_count(&fs->health, DFS_TROUBLE_NO_ROOM);
    return -ENOSPC;
}

/* Rows are small and the ledger hears of them soon, so it is enough that there is room at this moment. */
static int admit(struct dfs_fs *fs, enum dfs_intent intent)
{
    struct dfs_claim claim = {DFS_FOR_URGENT, 0, 0};
    if (intent == DFS_TO_GROW)
        claim = (struct dfs_claim){DFS_FOR_USERS, 0, NAME_COST};
    int err = keep_pace(fs, intent == DFS_TO_FREE);
    /* With snapshots, deletions could use up the ballast and free nothing. Its last half must stay for
     * deleting a snapshot. */
    if (err || (intent == DFS_TO_FREE && !fs->has_snapshots) || (err = claim_room(fs, &claim)))
        return err;
    dfs_ledger_release(fs->ledger, &claim);
    return refusal(fs);
}

int dfs_fs_enter(struct dfs_fs *fs, enum dfs_intent intent)
{
    lock(fs);
    int err = intent == DFS_TO_READ ? 0 : intent == DFS_TO_TIDY ? refusal(fs) : admit(fs, intent);
    fs->pace.room_to_delete = !err && intent == DFS_TO_FREE && await_room_to_delete(fs);
    if (!err && intent == DFS_TO_FREE)
        err = refusal(fs);
    if (!err && intent > DFS_TO_TIDY && !dfs_interrupt_begin_change())
        err = -EINTR;
    fs->entered_ns = dfs_now_ns();
    dfs_nodes_begin(&fs->nodes, intent != DFS_TO_READ && !err);
    return err;
}

void dfs_fs_account(struct dfs_fs *fs)
{
    struct dfs_usage_totals data = dfs_usage_totals(fs->store);
    struct dfs_pages_status pages;
    dfs_pages_status(&pages, fs->pages);
    dfs_ledger_update(fs->ledger,
                      &(struct dfs_holdings){data.live, data.size, (uint64_t)pages.page_count * DFS_PAGE_SIZE,
                                             pages.log_bytes, data.pinned + pages.pinned_bytes,
                                             fs->nodes.counters.inodes});
    fs->has_snapshots = pages.snapshots != 0;
    struct dfs_room room = dfs_ledger_room(fs->ledger);
    fs->pace.dirty_limit = dfs_max(MIN_DIRTY_LIMIT, room.commit / DFS_PAGE_SIZE);
    fs->pace.dirty_due = dfs_max(MIN_DIRTY_LIMIT, room.early / DFS_PAGE_SIZE);
    fs->pace.closed_limit = room.closed;
}

static void call_committer(struct dfs_fs *fs)
{
    struct dfs_pace *pace = &fs->pace;
    if (is_commit_due(fs) && !obstacle(fs)) {
        pace->commit_wanted = true;
        dfs_rounds_ask(&pace->commits);
    } else if (pace->committer_asleep) {
        pthread_cond_signal(&pace->commits.wake);
    }
    pace->committer_asleep = false;
}

static bool has_taken_long(const struct dfs_fs *fs)
{
    return dfs_now_ns() - fs->entered_ns >= STEP_NS;
}

int dfs_fs_leave(struct dfs_fs *fs, int result)
{
    bool changed = fs->nodes.changing;
    dfs_store_end_operation(fs->store, result < 0 ? result : 0);
    dfs_nodes_end(fs, result < 0);
    if (changed) {
        dfs_interrupt_end_change(result >= 0);
        dfs_store_recount(fs->store, fs->pace.dirty_due);
        dfs_fs_account(fs);
        call_committer(fs);
    }
    bool give_way = fs->waiting && has_taken_long(fs);
    pthread_mutex_unlock(&fs->lock);
    /* After a long step, the threads that wait for the lock have fallen asleep. Our caller's next step would
     * take the lock again before they woke, so we pause to let them have it. */
    if (give_way)
        usleep(GIVE_WAY_US);
    return result;
}

bool dfs_fs_step_is_over(const struct dfs_fs *fs)
{
    return has_taken_long(fs) ||
           (fs->nodes.changing && dfs_store_dirty_pages(fs->store) > fs->pace.dirty_limit);
}

size_t dfs_fs_batch_limit(const struct dfs_fs *fs)
{
    return dfs_max(MIN_BATCH, fs->pace.dirty_limit / 8);
}

bool dfs_fs_commit_due(struct dfs_fs *fs)
{
    lock(fs);
    bool due = is_commit_due(fs);
    pthread_mutex_unlock(&fs->lock);
    return due;
}

/* A sync starts at half of the limit, so that writers on a disk that keeps up never wait. */
static int await_sync(struct dfs_fs *fs)
{
    struct dfs_pace *pace = &fs->pace;
    int err = 0;
    while (!err && pace->commits.staffed && dfs_datalog_unsynced(fs->log) > pace->unsynced_limit / 2) {
        dfs_rounds_ask(&pace->commits);
        if (dfs_datalog_unsynced(fs->log) <= pace->unsynced_limit)
            break;
        pthread_cond_wait(&pace->commits.progress, &fs->lock);
        err = refusal(fs) ? refusal(fs) : obstacle(fs);
    }
    return err;
}

/* The cleaner raises the limit as each round begins and ends, so it slows writers and never stops them. */
static void await_allowance(struct dfs_fs *fs)
{
    struct dfs_rounds *cleaning = &fs->pace.cleaning;
    while (cleaning->staffed && !refusal(fs) &&
           dfs_usage_totals(fs->store).released > fs->pace.release_limit) {
        dfs_rounds_ask(cleaning);
        pthread_cond_wait(&cleaning->progress, &fs->lock);
    }
}

int dfs_fs_reserve(struct dfs_fs *fs, const struct dfs_claim *claim)
{
    lock(fs);
    int err = keep_pace(fs, false);
    if (!err)
        await_allowance(fs);
    if (!err)
        err = await_sync(fs);
    if (!err)
        err = claim_room(fs, claim);
    pthread_mutex_unlock(&fs->lock);
    return err;
}
