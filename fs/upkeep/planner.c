#include "fs/upkeep/planner.h"

#include "fs/pages/map.h"

/* A change is committed within a second, of which the commit itself may take some. */
#define OLDEST_NS (700 * DFS_MS)
/* sync(2) never reaches a FUSE daemon, so what a script wrote before it must be committed soon anyway. */
#define QUIET_NS (50 * DFS_MS)
#define RETRY_NS (500 * DFS_MS)

/* A small fsync may wait for one sync of others' bulk, and then for its own. */
#define SYNC_TIME_NS (120 * DFS_MS)
#define MIN_UNSYNCED (4 * DFS_MIB)
#define MAX_UNSYNCED (32 * DFS_MIB)

#define ROUND_COST (256 * UINT64_C(1024))
/* One step of shrinking moves 64 pages, and changes those that point to them, in both twins. */
#define SHRINK_COST (3 * DFS_MIB / 2)

#define IDLE_NS (2 * DFS_SECOND)
#define REST_NS (600 * DFS_SECOND)

enum {
    SEGMENTS_PER_ROUND = 2, /* A round moves about this many segments' worth. */
    MAX_SMALL = 8,
    MAX_META_PAGES = 2048,
    ROUND_OVERHEAD_PAGES = 14, /* The roots, tables and upper nodes of the checkpoints that end a round. */
    MAX_LIVE_PERCENT = 85,
};

enum dfs_commit_action dfs_plan_commit(const struct dfs_commit_facts *facts)
{
    if (facts->commit_asked)
        return DFS_COMMIT;
    bool due = facts->uncommitted && (facts->now_ns - facts->oldest_ns >= OLDEST_NS ||
                                      facts->now_ns - facts->newest_ns >= QUIET_NS);
    if (facts->failing ? facts->now_ns - facts->tried_ns >= RETRY_NS : due)
        return DFS_COMMIT;
    if (facts->sync_asked)
        return DFS_SYNC_DATA;
    return facts->uncommitted || facts->failing ? DFS_WATCH : DFS_SLEEP;
}

/* The limit is halved or doubled, and not computed from bytes per second. On a network even the smallest sync
 * takes long, so such a rate would be far too low. */
uint64_t dfs_plan_unsynced_limit(uint64_t limit, uint64_t len, uint64_t took_ns)
{
    if (took_ns > 2 * SYNC_TIME_NS)
        return dfs_max(MIN_UNSYNCED, limit / 2);
    return took_ns < SYNC_TIME_NS / 2 && len >= limit / 2 ? dfs_min(MAX_UNSYNCED, 2 * limit) : limit;
}

enum dfs_effort dfs_plan_effort(uint64_t quiet_ns, const struct dfs_room *room)
{
    return room->tight && quiet_ns < IDLE_NS ? DFS_TIDY_URGENT
           : quiet_ns < IDLE_NS              ? DFS_TIDY_BUSY
                                             : DFS_TIDY_IDLE;
}

/* Credit is how much the cleaner may rewrite while the volume is idle. Cleaning segments that are four fifths
 * live moves four bytes to free one. Each byte that a user deletes earns that much. An overwritten byte earns
 * only half a byte, or a program that overwrites in bursts would pay the full price in every pause. */
uint64_t dfs_plan_credit(uint64_t credit, uint64_t released, uint64_t live_before, uint64_t live_now)
{
    return credit + released / 2 + 4 * (live_before - dfs_min(live_before, live_now));
}

bool dfs_plan_is_at_rest(uint64_t quiet_ns)
{
    return quiet_ns >= REST_NS;
}

int dfs_plan_emptiest_first(const void *a, const void *b)
{
    const struct dfs_usage *left = &((const struct dfs_candidate *)a)->usage;
    const struct dfs_usage *right = &((const struct dfs_candidate *)b)->usage;
    return DFS_ORDER((double)left->live / dfs_max(1, left->size),
                     (double)right->live / dfs_max(1, right->size));
}

struct tally {
    const struct dfs_cleaning_facts *facts;
    uint64_t live, dead; /* Bytes, in segments that hold anything live. */
    size_t small;
};

static bool is_small(const struct dfs_cleaning_facts *facts, const struct dfs_usage *usage)
{
    return usage->live && usage->size < facts->segment_len / 8;
}

/* The dead bytes at which writers wait. It falls short of 1.5 times the live ones plus 256 MiB by what a
 * round adds, and by the store, which reaches a fifth of the data once every chunk has a row of its own. */
static uint64_t ceiling(const struct tally *tally)
{
    return tally->live + tally->live / 4 + 3 * tally->facts->segment_len;
}

/* Should this segment be emptied for the sake of its dead bytes? The thresholds are high, because the longer
 * we wait, the less is still live in the segments that we empty. */
static bool has_too_many_dead(const struct dfs_cleaning_plan *plan, const struct tally *tally,
                              const struct dfs_usage *usage)
{
    const struct dfs_cleaning_facts *facts = tally->facts;
    uint64_t dead = usage->size - dfs_min(usage->size, usage->live + DFS_TRAILER_LEN);
    /* A move that borrows ballast must at least pay for the commits that go with it. */
    bool borrows = !facts->room.now[DFS_FOR_CLEANER] && facts->room.now[DFS_FOR_COMMIT];
    if (facts->effort == DFS_TIDY_URGENT)
        return dead > usage->size / 64 + DFS_BLOCK_SIZE &&
               (!borrows || dead > dfs_min(usage->size / 4, ROUND_COST));
    if (dead <= usage->size / 16)
        return false;
    if (facts->effort == DFS_TIDY_CLOSING)
        return tally->dead + 2 * facts->segment_len > ceiling(tally);
    if (facts->effort == DFS_TIDY_IDLE && plan->moving + usage->live <= facts->credit)
        return tally->dead > tally->live / 5 + facts->segment_len / 8;
    return tally->dead > tally->live + facts->segment_len;
}

/* Should this segment be emptied although it has few dead bytes? Every writer leaves a segment, however
 * little it wrote, so small ones are merged once there are many. And an idle volume should have only finished
 * segments, since a check without the key can verify only those. */
static bool is_untidy(const struct tally *tally, const struct dfs_usage *usage)
{
    enum dfs_effort effort = tally->facts->effort;
    if (effort == DFS_TIDY_IDLE && usage->state != DFS_SEGMENT_FINISHED)
        return true;
    return (effort == DFS_TIDY_IDLE || effort == DFS_TIDY_CLOSING) && tally->small > MAX_SMALL &&
           is_small(tally->facts, usage);
}

/* What is moved takes room twice until the next commit. On a full disk, one victim at a time may borrow half
 * of the ballast. */
static bool has_room(const struct dfs_cleaning_plan *plan, const struct dfs_room *room, uint64_t len)
{
    return plan->moving + len < room->now[plan->victim_count ? DFS_FOR_CLEANER : plan->who];
}

/* Deletions that leave a little in each segment free nothing by themselves. So the ballast that is kept for
 * them also serves to empty one segment that is at least half dead. */
static bool completes_deletions(const struct dfs_cleaning_plan *plan, const struct dfs_room *room,
                                const struct dfs_usage *usage)
{
    return plan->who == DFS_FOR_URGENT && !plan->victim_count && usage->live <= usage->size / 2 &&
           usage->live < room->now[DFS_FOR_COMMIT] / 2;
}

static void consider_closed(struct dfs_cleaning_plan *plan, struct tally *tally,
                            const struct dfs_candidate *segment)
{
    const struct dfs_usage *usage = &segment->usage;
    if (plan->victim_count == DFS_MAX_VICTIMS ||
        plan->moving >= SEGMENTS_PER_ROUND * tally->facts->segment_len ||
        !(segment->doomed || has_too_many_dead(plan, tally, usage) || is_untidy(tally, usage)))
        return;
    if (!has_room(plan, &tally->facts->room, usage->live)) {
        if (!completes_deletions(plan, &tally->facts->room, usage))
            return;
        plan->who = DFS_FOR_COMMIT;
    }
    plan->victims[plan->victim_count++] = (struct dfs_place){usage->id, 0};
    plan->moving += usage->live;
    tally->dead -= usage->size - usage->live;
}

/* Emptying a segment that snapshots hold takes room for good, and frees some only when they are deleted. */
static void consider_pinned(struct dfs_cleaning_plan *plan, const struct dfs_cleaning_facts *facts,
                            const struct dfs_candidate *segment)
{
    const struct dfs_usage *usage = &segment->usage;
    uint64_t moving = plan->moving + usage->live;
    if (facts->effort == DFS_TIDY_URGENT || plan->victim_count == DFS_MAX_VICTIMS ||
        plan->moving >= SEGMENTS_PER_ROUND * facts->segment_len ||
        !dfs_pinned_is_sparse(usage->size, segment->pinned, usage->live, true) ||
        usage->size - usage->live < facts->segment_len / 32 ||
        moving >= dfs_min(facts->room.now[DFS_FOR_USERS], facts->room.growth / 4))
        return;
    plan->victims[plan->victim_count++] = (struct dfs_place){usage->id, 0};
    plan->moving = moving;
}

/* An open segment must be finished before it can be emptied or deleted. Finishing it early makes a small
 * segment, so if it has anything live, that is done only when there is nothing else to clean. */
static void consider_open(struct dfs_cleaning_plan *plan, const struct tally *tally,
                          const struct dfs_usage *usage)
{
    const struct dfs_cleaning_facts *facts = tally->facts;
    bool busy = facts->effort == DFS_TIDY_BUSY;
    bool wanted = usage->live ? !busy && !plan->victim_count && has_too_many_dead(plan, tally, usage)
                              : !busy || usage->size >= facts->segment_len / 32;
    if (wanted && plan->finish_count < DFS_MAX_FINISHED)
        plan->finish[plan->finish_count++] = usage->id.seq;
}

/* On a full disk, both logs are cleaned down to about the same share of live bytes, which costs least. */
static unsigned meta_live_percent(const struct dfs_cleaning_plan *plan, const struct tally *tally,
                                  uint64_t dead_before)
{
    if (tally->facts->effort != DFS_TIDY_URGENT)
        return tally->facts->room.tight ? 60 : 33;
    uint64_t freed = dead_before - tally->dead;
    return plan->victim_count ? dfs_max(60, dfs_min(85, 100 * plan->moving / (plan->moving + freed))) : 85;
}

/* Moving pages also writes the map's nodes and some checkpoints. With a small budget that is a large share,
 * and emptying segments that are mostly live would then take more room than it frees. */
static unsigned live_percent_that_pays(uint64_t pages, uint64_t store_len)
{
    uint64_t nodes = dfs_min(pages / 2, dfs_div_up(store_len / DFS_PAGE_SIZE, DFS_MAP_FANOUT));
    return MAX_LIVE_PERCENT * pages / (pages + nodes + ROUND_OVERHEAD_PAGES);
}

struct dfs_store_plan dfs_plan_store(const struct dfs_room *room, enum dfs_effort effort, uint64_t store_len)
{
    /* The last half of the ballast is for deletions, so only a little of it may go on shrinking. */
    uint64_t spare = dfs_max(room->now[DFS_FOR_URGENT], room->now[DFS_FOR_COMMIT] / 2);
    /* Free pages count against what users may store, so a full volume needs shrinking most. */
    bool wanted = effort >= DFS_TIDY_IDLE || !room->offer;
    /* Each page is written twice, so a round takes a quarter of the room, and leaves the rest for the commits
     * that free the old pages. That includes the ballast for deletions, since they leave dead pages too. With
     * a smaller budget no segment would pay for its round, and deletions would use up the disk for good. */
    uint64_t max_pages = dfs_min(MAX_META_PAGES, room->now[DFS_FOR_COMMIT] / (8 * DFS_PAGE_SIZE));
    return (struct dfs_store_plan){
        .shrink = wanted && spare >= dfs_min(store_len, dfs_max(SHRINK_COST, 4 * room->commit)),
        .max_pages = max_pages,
        .max_live_percent = live_percent_that_pays(max_pages, store_len),
        .leave_pinned =
            !room->tight && room->growth / 4 > 2 * dfs_min(store_len, MAX_META_PAGES * DFS_PAGE_SIZE)};
}

struct dfs_cleaning_plan dfs_plan_cleaning(const struct dfs_cleaning_facts *facts)
{
    struct dfs_cleaning_plan plan = {.who =
                                         facts->effort == DFS_TIDY_URGENT ? DFS_FOR_URGENT : DFS_FOR_CLEANER};
    struct tally tally = {.facts = facts};
    const struct dfs_candidate *segments = facts->segments,
                               *end = facts->count ? segments + facts->count : segments;
    for (const struct dfs_candidate *segment = segments; segment < end; segment++) {
        const struct dfs_usage *usage = &segment->usage;
        tally.live += usage->live;
        tally.dead += usage->live && !segment->excluded && !segment->pinned ? usage->size - usage->live : 0;
        tally.small += is_small(facts, usage) && !segment->excluded && !segment->open && !segment->pinned;
    }
    uint64_t dead_before = tally.dead;
    /* Moving data adds to the meta log, so on a full disk that comes first while it has more to give. */
    plan.put_off = facts->effort == DFS_TIDY_URGENT && facts->meta_to_gain > tally.dead;
    end = plan.put_off ? segments : end;
    for (const struct dfs_candidate *segment = segments; segment < end; segment++) {
        if (!segment->open && !segment->excluded && !segment->pinned && segment->usage.live)
            consider_closed(&plan, &tally, segment);
    }
    for (const struct dfs_candidate *segment = segments; segment < end; segment++) {
        if (segment->open && !segment->pinned)
            consider_open(&plan, &tally, &segment->usage);
    }
    for (const struct dfs_candidate *segment = segments; segment < end; segment++) {
        if (!segment->open && !segment->excluded && segment->pinned && segment->usage.live)
            consider_pinned(&plan, facts, segment);
    }
    /* Writers always get a little, so that a cleaner that cannot work slows them and never stops them. */
    plan.allowance = dfs_max(ceiling(&tally) - dfs_min(ceiling(&tally), tally.dead), facts->segment_len / 2);
    plan.meta_live_percent = meta_live_percent(&plan, &tally, dead_before);
    return plan;
}
