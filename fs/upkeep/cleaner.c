#include "fs/upkeep/cleaner.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/file/move.h"
#include "fs/volume/commit.h"
#include "fs/volume/healing.h"
#include "fs/volume/state.h"
#include "fs/volume/writing.h"

#define TICK_NS (800 * DFS_MS)
#define NEVER UINT64_MAX

enum { FIRST_REST = 2, MAX_DOUBLINGS = 6, MAX_FRUITLESS = 8 };

static void back_off(struct dfs_backoff *backoff, uint64_t round)
{
    backoff->until_round = round + 1 + (FIRST_REST << dfs_min(backoff->failures++, MAX_DOUBLINGS));
}

static bool is_resting(struct dfs_cleaner *cleaner, const struct dfs_backoff *backoff)
{
    bool resting = backoff && cleaner->rounds < backoff->until_round;
    cleaner->unfinished |= resting && backoff->until_round != NEVER;
    return resting;
}

/* A damaged segment is left alone for good, and one that the disk would not read for a while. */
static void exclude(struct dfs_cleaner *cleaner, uint64_t seq, int err)
{
    struct dfs_cell *cell = dfs_table_put(&cleaner->excluded, seq);
    if (!cell || (!cell->item && !(cell->item = calloc(1, sizeof(struct dfs_backoff)))))
        return;
    struct dfs_backoff *backoff = cell->item;
    if (!dfs_is_loss(err) && !backoff->failures)
        dfs_log(LOG_WARNING, "cannot read data segment %016llx to clean it: %s; it will be tried again",
                (unsigned long long)seq, strerror(-err));
    back_off(backoff, cleaner->rounds);
    backoff->until_round = dfs_is_loss(err) ? NEVER : backoff->until_round;
    cleaner->unfinished |= !dfs_is_loss(err);
}

static void take_stock(struct dfs_cleaner *cleaner)
{
    struct dfs_fs *fs = &cleaner->volume->fs;
    pthread_mutex_lock(&fs->lock);
    struct dfs_usage_totals totals = dfs_usage_totals(fs->store);
    uint64_t changes = fs->changes;
    /* A writer that comes after a large deletion need not wait for the whole round. */
    fs->pace.release_limit =
        dfs_max(fs->pace.release_limit, totals.released + cleaner->volume->sizes.data_segment / 4);
    pthread_cond_broadcast(&fs->pace.cleaning.progress);
    pthread_mutex_unlock(&fs->lock);
    uint64_t released = totals.released - cleaner->totals.released;
    cleaner->credit =
        dfs_plan_credit(cleaner->credit, released, cleaner->totals.live + cleaner->totals.pinned,
                        totals.live + totals.pinned);
    /* Credit is limited to the size of the data log. If unused credit could pile up for ever, a later burst
     * of overwrites could cause any amount of rewriting. */
    cleaner->credit = dfs_min(cleaner->credit, totals.size);
    cleaner->totals = totals;
    if (released)
        cleaner->moving.until_round = 0;
    if (changes != cleaner->changes)
        cleaner->least_log_bytes = UINT64_MAX;
    cleaner->changes = changes;
}

static void spend(struct dfs_cleaner *cleaner, uint64_t len)
{
    cleaner->credit -= dfs_min(cleaner->credit, len);
}

/* The twins can be cleaned down to about one and a half times the store each. */
static uint64_t meta_to_gain(const struct dfs_cleaner *cleaner)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, cleaner->volume->fs.pages);
    uint64_t least = UINT64_C(3) * status.page_count * DFS_PAGE_SIZE + status.pinned_bytes;
    return cleaner->store_freeing ? status.log_bytes - dfs_min(status.log_bytes, least) : 0;
}

int dfs_cleaner_doom(struct dfs_cleaner *cleaner, uint64_t seq)
{
    pthread_mutex_lock(&cleaner->volume->fs.lock);
    int err = dfs_table_put(&cleaner->doomed, seq) ? 0 : -ENOMEM;
    pthread_mutex_unlock(&cleaner->volume->fs.lock);
    return err;
}

void dfs_cleaner_reprieve(struct dfs_cleaner *cleaner)
{
    pthread_mutex_lock(&cleaner->volume->fs.lock);
    dfs_table_clear(&cleaner->doomed, NULL);
    pthread_mutex_unlock(&cleaner->volume->fs.lock);
}

static void mark_doomed(struct dfs_array *candidates, struct dfs_cleaner *cleaner)
{
    struct dfs_candidate *all = candidates->items;
    pthread_mutex_lock(&cleaner->volume->fs.lock);
    for (size_t i = 0; cleaner->doomed.count && i < candidates->count; i++)
        all[i].doomed = dfs_table_find(&cleaner->doomed, all[i].usage.id.seq) != NULL;
    pthread_mutex_unlock(&cleaner->volume->fs.lock);
}

static int make_plan(struct dfs_cleaning_plan *plan, struct dfs_cleaner *cleaner, enum dfs_effort effort,
                     uint64_t credit)
{
    struct dfs_volume *volume = cleaner->volume;
    struct dfs_array usages = {0}, candidates = {0};
    int err = dfs_volume_segments(&usages, volume);
    struct dfs_catalog *catalog = dfs_pages_catalog(volume->fs.pages);
    for (size_t i = 0; !err && i < usages.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)usages.items + i;
        const struct dfs_pinned_segment *pinned = dfs_catalog_pinned(catalog, usage->id, true);
        struct dfs_candidate candidate = {
            *usage, usage->state == DFS_SEGMENT_OPEN && usage->id.mount == volume->writing->id,
            (pinned && cleaner->spares_pinned) ||
                is_resting(cleaner, dfs_table_item(&cleaner->excluded, usage->id.seq)),
            .pinned = pinned ? dfs_max(1, pinned->use.live) : 0};
        err = dfs_array_push(&candidates, &candidate);
    }
    mark_doomed(&candidates, cleaner);
    dfs_array_sort(&candidates, sizeof(struct dfs_candidate), dfs_plan_emptiest_first);
    *plan = dfs_plan_cleaning(&(struct dfs_cleaning_facts){
        effort, candidates.items, err ? 0 : candidates.count, volume->sizes.data_segment, credit,
        meta_to_gain(cleaner), dfs_ledger_room(volume->fs.ledger)});
    dfs_catalog_release(catalog);
    free(usages.items);
    free(candidates.items);
    return err;
}

/* The room for all of it is reserved first, or users would take it and leave the victims half emptied. The
 * commits on the way take room too, and with small files far more than the chunks do. Once they have taken
 * half of what is left, the move stops so that the meta log can still be cleaned. */
static int run_move(struct dfs_cleaner *cleaner, struct dfs_move *move, uint64_t len)
{
    struct dfs_fs *fs = move->fs;
    dfs_ledger_take(fs->ledger, &(struct dfs_claim){.len = len});
    uint64_t released = 0, least_room = dfs_ledger_room(fs->ledger).now[DFS_FOR_COMMIT] / 2;
    int result;
    while ((result = dfs_move_step(move)) > 0 && !(result = dfs_volume_catch_up(cleaner->volume))) {
        if (!move->next)
            dfs_defrag_notice(&cleaner->defrag, fs, move->extents.items, move->extents.count);
        uint64_t stored = dfs_min(len, move->moved);
        dfs_ledger_release(fs->ledger, &(struct dfs_claim){.len = stored - released});
        released = stored;
        if (move->moved && (!dfs_ledger_room(fs->ledger).now[move->who] ||
                            dfs_fs_room_after_commit(fs, DFS_FOR_COMMIT) < least_room))
            break;
    }
    dfs_ledger_release(fs->ledger, &(struct dfs_claim){.len = len - released});
    return result;
}

/* Returns whether it made progress. After a failed move, moving rests for some rounds. The failed move has
 * left an empty segment, and deleting that would look like progress, so we would otherwise loop. */
static bool empty_victims(struct dfs_cleaner *cleaner, const struct dfs_cleaning_plan *plan)
{
    struct dfs_fs *fs = &cleaner->volume->fs;
    if (!plan->victim_count || is_resting(cleaner, &cleaner->moving))
        return false;
    struct dfs_move move = {.fs = fs, .who = plan->who, .places = plan->victims, .count = plan->victim_count};
    int result = run_move(cleaner, &move, plan->moving);
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&move.left, cell));)
        exclude(cleaner, cell->key, -(int)cell->count);
    if (result)
        back_off(&cleaner->moving, cleaner->rounds);
    else
        cleaner->moving.failures = 0;
    cleaner->unfinished |= result != 0;
    spend(cleaner, move.moved);
    bool progress = !result && (move.moved || move.left.count);
    dfs_move_end(&move);
    return progress;
}

/* Seals scattered windows again, and returns whether there was any file to look at. The bytes that this
 * leaves dead are not counted as released, or rejoining would earn credit for itself. */
static bool rejoin(struct dfs_cleaner *cleaner, uint64_t credit)
{
    struct dfs_fs *fs = &cleaner->volume->fs;
    uint64_t budget = dfs_min(credit, 2 * cleaner->volume->sizes.data_segment), written = 0;
    if (credit < DFS_WINDOW || dfs_ledger_room(fs->ledger).now[DFS_FOR_USERS] < budget + DFS_WINDOW)
        return false;
    bool any = dfs_defrag_run(&written, &cleaner->defrag, cleaner->volume, budget);
    spend(cleaner, written);
    pthread_mutex_lock(&fs->lock);
    cleaner->totals.released =
        dfs_min(cleaner->totals.released + written, dfs_usage_totals(fs->store).released);
    pthread_mutex_unlock(&fs->lock);
    return any;
}

/* Returns whether moving the heads would free something. */
static bool clean_store(struct dfs_cleaner *cleaner, const struct dfs_store_plan *plan, unsigned live_percent)
{
    struct dfs_fs *fs = &cleaner->volume->fs;
    bool shrunk = false;
    for (int more = plan->shrink; more > 0 && !dfs_fs_commit_due(fs); shrunk |= more > 0) {
        more = dfs_fs_enter(fs, DFS_TO_TIDY);
        more = dfs_fs_leave(fs, more ? more : dfs_store_shrink(fs->store, false));
    }
    live_percent = dfs_min(live_percent, plan->max_live_percent);
    int cleaned = dfs_pages_clean(
        fs->pages, &(struct dfs_meta_cleaning){plan->max_pages, live_percent, plan->leave_pinned});
    cleaner->unfinished |= cleaned < 0;
    return shrunk || cleaned > 0;
}

static void heal_pinned(struct dfs_cleaner *cleaner)
{
    if (is_resting(cleaner, &cleaner->healing))
        return;
    int err = dfs_volume_heal_pinned(cleaner->volume);
    if (err && !cleaner->healing.failures)
        dfs_log(LOG_WARNING, "cannot replace a damaged mirror copy in meta/: %s; it will be tried again",
                strerror(-err));
    if (err)
        back_off(&cleaner->healing, cleaner->rounds);
    else
        cleaner->healing.failures = 0;
    cleaner->unfinished |= err != 0;
}

/* Cleaning the meta log also adds to it, so with little to gain it could go on for ever. On a full disk, it
 * counts as fruitless once several rounds in a row have not made that log smaller than ever. */
static bool is_fruitful(struct dfs_cleaner *cleaner, uint64_t log_bytes, enum dfs_effort effort)
{
    cleaner->fruitless = log_bytes < cleaner->least_log_bytes ? 0 : cleaner->fruitless + 1;
    cleaner->least_log_bytes = dfs_min(cleaner->least_log_bytes, log_bytes);
    return effort != DFS_TIDY_URGENT || cleaner->fruitless < MAX_FRUITLESS;
}

int dfs_cleaner_round(struct dfs_cleaner *cleaner, enum dfs_effort effort, bool at_rest)
{
    struct dfs_volume *volume = cleaner->volume;
    struct dfs_fs *fs = &volume->fs;
    cleaner->rounds++;
    cleaner->unfinished = false;
    dfs_files_drain(fs); /* If it fails, so does the next commit. */
    dfs_ledger_look(fs->ledger);
    dfs_writing_reap_left(volume);
    take_stock(cleaner);
    /* While a file is being rejoined, the pieces that a thorough cleaning would move are about to die. */
    bool rejoining = effort == DFS_TIDY_IDLE && rejoin(cleaner, at_rest ? DFS_ANY_CREDIT : cleaner->credit);
    struct dfs_cleaning_plan plan;
    int plan_err = make_plan(&plan, cleaner, effort,
                             rejoining ? 0
                             : at_rest ? DFS_ANY_CREDIT
                                       : cleaner->credit);
    for (size_t i = 0; i < plan.finish_count; i++)
        dfs_volume_finish_segment(volume, plan.finish[i]);
    bool moved = empty_victims(cleaner, &plan);

    struct dfs_pages_status status;
    dfs_pages_status(&status, fs->pages);
    uint64_t generation = status.generation;
    bool idle = effort == DFS_TIDY_IDLE;
    struct dfs_room room = dfs_ledger_room(fs->ledger);
    struct dfs_store_plan store_plan =
        dfs_plan_store(&room, effort, (uint64_t)status.page_count * DFS_PAGE_SIZE);
    struct dfs_claim claim = {.len = 2 * store_plan.max_pages * DFS_PAGE_SIZE};
    dfs_ledger_take(fs->ledger, &claim);
    bool store_freeing = clean_store(cleaner, &store_plan, plan.meta_live_percent);
    /* On a full disk the rounds follow each other closely. A commit in each, for the few deletions that came
     * in between, would take far more room than those free. */
    bool frugal = effort == DFS_TIDY_URGENT && !store_freeing && !moved && !plan.finish_count;
    enum dfs_commit_kind kind =
        store_freeing || (idle && status.head_behind) ? DFS_COMMIT_HEAD : DFS_COMMIT_QUICK;
    struct dfs_reclaimed reclaimed;
    int err =
        frugal ? dfs_volume_reclaim_if_any(&reclaimed, volume) : dfs_volume_reclaim(&reclaimed, volume, kind);
    dfs_ledger_release(fs->ledger, &claim);
    /* The checkpoint before the head's is kept whole, so it takes a second one to free its pages. */
    if (!err && store_freeing && (effort == DFS_TIDY_URGENT || room.tight))
        err = dfs_volume_commit(volume, DFS_COMMIT_HEAD);
    dfs_volume_cleaned(volume);
    cleaner->unfinished |= dfs_ledger_refill(fs->ledger);
    if (!err)
        heal_pinned(cleaner);
    pthread_mutex_lock(&fs->lock);
    fs->pace.release_limit = cleaner->totals.released + plan.allowance;
    pthread_mutex_unlock(&fs->lock);
    cleaner->unfinished |= err || plan_err || reclaimed.more_soon;
    if (err || plan_err)
        return err ? err : plan_err;
    dfs_pages_status(&status, fs->pages);
    if (moved)
        cleaner->least_log_bytes = UINT64_MAX;
    cleaner->store_freeing = is_fruitful(cleaner, status.log_bytes, effort) && store_freeing;
    return rejoining || moved || plan.finish_count || reclaimed.any || cleaner->store_freeing ||
           plan.put_off || (idle && status.generation != generation);
}

/* What the thread knows of its last round, so that a volume in which nothing happens is left alone. */
struct schedule {
    uint64_t next_ns, changed_ns, changes;
    enum dfs_effort effort;
    bool at_rest, settled;
};

/* Under the lock, which it drops meanwhile. */
static void make_round_if_due(struct schedule *schedule, struct dfs_cleaner *cleaner)
{
    struct dfs_fs *fs = &cleaner->volume->fs;
    uint64_t now = dfs_now_ns();
    bool active = fs->changes != schedule->changes || dfs_rounds_wanted(&fs->pace.cleaning);
    schedule->changes = fs->changes;
    schedule->changed_ns = active ? now : schedule->changed_ns;
    schedule->next_ns = now + TICK_NS;
    struct dfs_room room = dfs_ledger_room(fs->ledger);
    enum dfs_effort effort = dfs_plan_effort(now - schedule->changed_ns, &room);
    bool at_rest = dfs_plan_is_at_rest(now - schedule->changed_ns);
    if (!active && !fs->orphans_left && schedule->settled && effort == schedule->effort &&
        at_rest == schedule->at_rest)
        return;
    dfs_rounds_begin(&fs->pace.cleaning);
    int more = 0;
    if (!fs->pace.dormant && !dfs_health_has(&fs->health, DFS_FAILED)) {
        pthread_mutex_unlock(&fs->lock);
        more = dfs_cleaner_round(cleaner, effort, at_rest);
        pthread_mutex_lock(&fs->lock);
    }
    fs->pace.cleaning_owed &= more > 0 && !dfs_ledger_room(fs->ledger).now[DFS_FOR_USERS];
    dfs_rounds_end(&fs->pace.cleaning, more);
    schedule->effort = effort;
    schedule->at_rest = at_rest;
    schedule->settled = !more && !cleaner->unfinished;
    if (more > 0 && effort != DFS_TIDY_BUSY)
        schedule->next_ns = now;
}

static void *run(void *context)
{
    struct dfs_cleaner *cleaner = context;
    struct dfs_volume *volume = cleaner->volume;
    struct dfs_fs *fs = &volume->fs;
    struct dfs_rounds *rounds = &fs->pace.cleaning;
    struct schedule schedule = {.changed_ns = dfs_now_ns(), .next_ns = dfs_now_ns() + TICK_NS};
    pthread_mutex_lock(&fs->lock);
    for (bool reaped = false; rounds->staffed;) {
        if (!reaped && !fs->pace.dormant) {
            pthread_mutex_unlock(&fs->lock);
            dfs_writing_reap(volume, &volume->writing->orphans);
            pthread_mutex_lock(&fs->lock);
            reaped = true;
        } else if (dfs_rounds_wanted(rounds) || dfs_now_ns() >= schedule.next_ns) {
            make_round_if_due(&schedule, cleaner);
        } else {
            dfs_cond_wait_until(&rounds->wake, &fs->lock, schedule.next_ns);
        }
    }
    pthread_mutex_unlock(&fs->lock);
    return NULL;
}

int dfs_cleaner_start(struct dfs_cleaner *cleaner)
{
    struct dfs_fs *fs = &cleaner->volume->fs;
    pthread_mutex_lock(&fs->lock);
    cleaner->totals = dfs_usage_totals(fs->store);
    fs->pace.release_limit = cleaner->totals.released + cleaner->volume->sizes.data_segment;
    int err = -pthread_create(&cleaner->thread, NULL, run, cleaner);
    fs->pace.cleaning.staffed = !err;
    pthread_mutex_unlock(&fs->lock);
    return err;
}

void dfs_cleaner_stop(struct dfs_cleaner *cleaner)
{
    struct dfs_fs *fs = &cleaner->volume->fs;
    pthread_mutex_lock(&fs->lock);
    bool running = dfs_rounds_dismiss(&fs->pace.cleaning);
    pthread_mutex_unlock(&fs->lock);
    if (running)
        pthread_join(cleaner->thread, NULL);
}

void dfs_cleaner_clear(struct dfs_cleaner *cleaner)
{
    dfs_table_clear(&cleaner->excluded, free);
    dfs_defrag_clear(&cleaner->defrag);
}
