/* The planner's decisions, by table. */
#include "tests/core/rig.h"

#define SEGMENT (32 * DFS_MIB)
#define PLENTY (UINT64_C(1) << 40)

static void commits_come_when_writers_fall_quiet_and_never_late(void **state)
{
    (void)state;
    static const struct {
        bool commit_asked, sync_asked, uncommitted, failing;
        unsigned oldest_ms, newest_ms, tried_ms; /* Ago. */
        enum dfs_commit_action action;
    } rows[] = {
        {.action = DFS_SLEEP},
        {.uncommitted = true, .oldest_ms = 10, .newest_ms = 10, .action = DFS_WATCH},
        {.uncommitted = true, .oldest_ms = 60, .newest_ms = 60, .action = DFS_COMMIT},
        {.uncommitted = true, .oldest_ms = 600, .newest_ms = 1, .action = DFS_WATCH},
        {.uncommitted = true, .oldest_ms = 750, .newest_ms = 1, .action = DFS_COMMIT},
        {.sync_asked = true, .uncommitted = true, .oldest_ms = 100, .action = DFS_SYNC_DATA},
        {.sync_asked = true, .uncommitted = true, .oldest_ms = 750, .action = DFS_COMMIT},
        {.commit_asked = true, .sync_asked = true, .action = DFS_COMMIT},
        {.failing = true, .uncommitted = true, .oldest_ms = 9000, .tried_ms = 100, .action = DFS_WATCH},
        {.failing = true, .tried_ms = 600, .action = DFS_COMMIT},
    };
    const uint64_t now = 100 * DFS_SECOND;
    for (size_t i = 0; i < DFS_COUNT(rows); i++) {
        struct dfs_commit_facts facts = {now,
                                         rows[i].commit_asked,
                                         rows[i].sync_asked,
                                         rows[i].uncommitted,
                                         now - rows[i].oldest_ms * DFS_MS,
                                         now - rows[i].newest_ms * DFS_MS,
                                         rows[i].failing,
                                         now - rows[i].tried_ms * DFS_MS};
        if (dfs_plan_commit(&facts) != rows[i].action)
            fail_msg("row %zu gives %d", i, dfs_plan_commit(&facts));
    }
}

static void what_may_be_unsynced_follows_the_disk(void **state)
{
    (void)state;
    static const struct {
        unsigned mib_per_s, latency_ms, least_mib, most_mib;
    } disks[] = {{2000, 1, 32, 32}, {50, 5, 4, 16}, {5, 10, 4, 4}, {200, 30, 8, 32}};
    for (size_t i = 0; i < DFS_COUNT(disks); i++) {
        uint64_t limit = DFS_FIRST_UNSYNCED_LIMIT;
        for (unsigned round = 0; round < 20; round++) {
            uint64_t took_ms = disks[i].latency_ms + limit / DFS_MIB * 1000 / disks[i].mib_per_s;
            limit = dfs_plan_unsynced_limit(limit, limit, took_ms * DFS_MS);
        }
        assert_in_range(limit / DFS_MIB, disks[i].least_mib, disks[i].most_mib);
    }
}

struct row {
    const char *what;
    enum dfs_effort effort;
    unsigned count; /* So many full-sized segments, each so live. */
    uint64_t live_percent;
    uint64_t credit, room, urgent_room;
    uint64_t meta_to_gain;
    unsigned pinned_percent; /* So much of each is used by snapshots. */
    size_t victims, finished;
    bool open, excluded, unfinished, small, doomed;
};

static struct dfs_cleaning_plan plan_for(const struct row *row)
{
    struct dfs_candidate segments[100];
    uint64_t size = row->small ? SEGMENT / 64 : SEGMENT;
    for (unsigned i = 0; i < row->count; i++) {
        enum dfs_segment_state state = row->open || row->unfinished ? DFS_SEGMENT_OPEN : DFS_SEGMENT_FINISHED;
        segments[i] = (struct dfs_candidate){{{i + 1, 1}, size, size * row->live_percent / 100, state},
                                             row->open,
                                             row->excluded,
                                             row->doomed,
                                             size * row->pinned_percent / 100};
    }
    struct dfs_room room = {.growth = PLENTY};
    room.now[DFS_FOR_USERS] = room.now[DFS_FOR_CLEANER] = row->room;
    room.now[DFS_FOR_URGENT] = room.now[DFS_FOR_COMMIT] = row->room + row->urgent_room;
    return dfs_plan_cleaning(&(struct dfs_cleaning_facts){row->effort, segments, row->count, SEGMENT,
                                                          row->credit, row->meta_to_gain, room});
}

static void cleaning_moves_what_the_effort_the_credit_and_the_room_allow(void **state)
{
    (void)state;
    static const struct row rows[] = {
        {"half dead is left while users write", DFS_TIDY_BUSY, 100, 50, .room = PLENTY},
        {"more is not", DFS_TIDY_BUSY, 100, 25, .room = PLENTY, .victims = 8},
        {"a pause alone cleans nothing", DFS_TIDY_IDLE, 100, 75, .room = PLENTY},
        {"credit buys what it covers", DFS_TIDY_IDLE, 100, 75, SEGMENT, PLENTY, .victims = 1},
        {"a rest buys a whole round", DFS_TIDY_IDLE, 100, 75, DFS_ANY_CREDIT, PLENTY, .victims = 3},
        {"a tenth dead is fine", DFS_TIDY_IDLE, 100, 90, DFS_ANY_CREDIT, .room = PLENTY},
        {"but not on a full disk", DFS_TIDY_URGENT, 100, 90, 0, PLENTY, .victims = 3},
        {"unless the meta log has more", DFS_TIDY_URGENT, 100, 90, 0, PLENTY, .meta_to_gain = PLENTY},
        {"no room, no move", DFS_TIDY_BUSY, 100, 25, 0, .urgent_room = PLENTY},
        {"urgency borrows for one", DFS_TIDY_URGENT, 100, 25, 0, 0, PLENTY, .victims = 1},
        {"damage stays", DFS_TIDY_URGENT, 100, 25, 0, PLENTY, .excluded = true},
        {"the doomed go, however live", DFS_TIDY_BUSY, 100, 99, 0, PLENTY, .doomed = true, .victims = 3},
        {"as far as there is room", DFS_TIDY_BUSY, 100, 99, 0, SEGMENT, .doomed = true, .victims = 1},
        {"unless they are damaged", DFS_TIDY_BUSY, 100, 99, 0, PLENTY, .doomed = true, .excluded = true},
        {"closing keeps the bound", DFS_TIDY_CLOSING, 100, 25, 0, PLENTY, .victims = 8},
        {"and no more", DFS_TIDY_CLOSING, 100, 48, DFS_ANY_CREDIT, .room = PLENTY},
        {"closing merges small ones", DFS_TIDY_CLOSING, 9, 100, 0, PLENTY, .small = true, .victims = 9},
        {"but not a few", DFS_TIDY_CLOSING, 8, 100, 0, PLENTY, .small = true},
        {"a crash's segment is emptied", DFS_TIDY_IDLE, 1, 100, 0, PLENTY, .unfinished = true, .victims = 1},
        {"what snapshots use is not dead", DFS_TIDY_IDLE, 100, 25, DFS_ANY_CREDIT, PLENTY,
         .pinned_percent = 100},
        {"a little that is live leaves it", DFS_TIDY_BUSY, 1, 10, 0, PLENTY, .pinned_percent = 100,
         .victims = 1},
        {"more does if they use little", DFS_TIDY_BUSY, 1, 40, 0, PLENTY, .pinned_percent = 45, .victims = 1},
        {"but never on a full disk", DFS_TIDY_URGENT, 1, 10, 0, PLENTY, .pinned_percent = 45},
        {"a dead open one is finished", DFS_TIDY_BUSY, 1, 0, 0, PLENTY, .open = true, .finished = 1},
        {"a live open one is not", DFS_TIDY_IDLE, 1, 100, DFS_ANY_CREDIT, PLENTY, .open = true},
    };
    for (const struct row *row = rows; row < rows + DFS_COUNT(rows); row++) {
        struct dfs_cleaning_plan plan = plan_for(row);
        if (plan.victim_count != row->victims || plan.finish_count != row->finished)
            fail_msg("%s: %zu victims and %zu finished", row->what, plan.victim_count, plan.finish_count);
        assert_true(plan.allowance >= SEGMENT / 2);
        assert_int_equal(plan.who, row->effort == DFS_TIDY_URGENT ? DFS_FOR_URGENT : DFS_FOR_CLEANER);
    }
}

static void the_store_is_cleaned_within_the_room_and_shrunk_when_that_helps(void **state)
{
    (void)state;
    struct dfs_room room = {
        .now = {[DFS_FOR_URGENT] = DFS_MIB, [DFS_FOR_COMMIT] = DFS_MIB}, .offer = 1, .commit = DFS_MIB};
    assert_int_equal(dfs_plan_store(&room, DFS_TIDY_BUSY, DFS_MIB).max_pages, 32);
    assert_false(dfs_plan_store(&room, DFS_TIDY_BUSY, DFS_MIB).shrink);
    assert_true(dfs_plan_store(&room, DFS_TIDY_IDLE, DFS_MIB).shrink);
    assert_false(dfs_plan_store(&room, DFS_TIDY_IDLE, PLENTY).shrink);
    assert_in_range(dfs_plan_store(&room, DFS_TIDY_BUSY, DFS_MIB).max_live_percent, 50, 60);
    room.offer = 0;
    assert_true(dfs_plan_store(&room, DFS_TIDY_BUSY, DFS_MIB).shrink);
    room.now[DFS_FOR_URGENT] = 0;
    assert_int_equal(dfs_plan_store(&room, DFS_TIDY_URGENT, DFS_MIB).max_pages, 32);
}

static void overwrites_earn_less_credit_than_they_write_and_deletions_more(void **state)
{
    (void)state;
    assert_int_equal(dfs_plan_credit(0, 400, 1000, 1000), 200);
    assert_int_equal(dfs_plan_credit(7, 0, 1000, 5000), 7);
    assert_true(dfs_plan_credit(0, 400, 1000, 600) >= 4 * 400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commits_come_when_writers_fall_quiet_and_never_late),
        cmocka_unit_test(what_may_be_unsynced_follows_the_disk),
        cmocka_unit_test(cleaning_moves_what_the_effort_the_credit_and_the_room_allow),
        cmocka_unit_test(the_store_is_cleaned_within_the_room_and_shrunk_when_that_helps),
        cmocka_unit_test(overwrites_earn_less_credit_than_they_write_and_deletions_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
