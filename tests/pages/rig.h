/* A page store on simulated storage, beside a model of what it should hold. Calls that return nothing assert
 * their own success. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "fs/pages/state.h"
#include "tests/sim/sim.h"

#include <cmocka.h>

#define assert_ok(call) assert_int_equal(call, 0)

enum { MODEL_PAGES = 300, MODEL_NOTES = 1 << 17 };

struct model {
    uint32_t count;
    uint8_t pages[MODEL_PAGES][DFS_PAGE_SIZE];
    size_t notes_len;
    uint8_t notes[MODEL_NOTES];
};

struct rig {
    struct sim *sim;
    struct dfs_identity identity;
    struct dfs_health health;
    struct dfs_pages *pages; /* NULL while it is closed. */
    struct dfs_error error;
    uint64_t dice, writer_id, segment_size;
    struct model now, acknowledged;
};

/* A store with a writer, and 20 committed pages. */
struct rig *rig_new(uint64_t seed);
void rig_free(struct rig *rig);

int rig_setup(void **state);
int rig_teardown(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

uint32_t rig_roll(struct rig *rig, uint32_t limit);

/* Closing writes nothing, as a kill would. Opening closes first, and starts with a healthy volume. */
void rig_close(struct rig *rig);
int rig_try_view(struct rig *rig, struct dfs_pages_options options);
int rig_try_attach(struct rig *rig);
/* Attaches a writer too, and expects what was last acknowledged. */
void rig_open(struct rig *rig);
void rig_cut_power(struct rig *rig, uint64_t seed);

/* Changes `len` bytes somewhere in a page. The store grows to hold it. */
void rig_change(struct rig *rig, uint32_t page_no, size_t len);
/* Changes all of each page from `first` up to `end`. */
void rig_fill(struct rig *rig, uint32_t first, uint32_t end);

/* These freeze first, and check the estimate of the commit's length. */
int rig_try_commit(struct rig *rig, enum dfs_commit_kind kind);
int rig_try_note(struct rig *rig, size_t len);
void rig_commit(struct rig *rig, enum dfs_commit_kind kind);

/* Unlinks and forgets the segments that are not needed. */
void rig_unlink_unneeded(struct rig *rig);
/* Cleans, commits and unlinks until the cleaner has no more to do. */
void rig_settle(struct rig *rig, unsigned live_percent);

struct dfs_pages_status rig_status(struct rig *rig);
struct dfs_ref rig_ref(struct rig *rig, unsigned level, uint32_t page_no);
struct dfs_path rig_path(struct dfs_block_addr addr, enum dfs_segment_kind twin);
void rig_lose_block(struct rig *rig, struct dfs_block_addr addr);

bool rig_holds(struct rig *rig, const struct model *model);
/* Each live block is in both twins unless it is newer than the head, and the counts are right. */
void assert_sound(struct rig *rig);
