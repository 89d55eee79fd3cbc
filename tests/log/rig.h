/* A data log on simulated storage, which remembers what it appended. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "fs/log/datalog.h"
#include "tests/sim/sim.h"

#define assert_ok(call) assert_int_equal(call, 0)

enum { RIG_WRITER = 77, RIG_SEGMENT_SIZE = 3 << 20 };

struct rig {
    struct sim *sim;
    struct dfs_handles *handles;
    struct dfs_datalog *log;
};

/* Some appended bytes, which follow from their seed. */
struct piece {
    struct dfs_place place;
    size_t len;
    unsigned seed;
};

#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_enter, rig_leave)
int rig_enter(void **state);
int rig_leave(void **state);

/* Takes over `sim`. The log is read-only. */
void rig_open(struct rig *rig, struct sim *sim);
void rig_close(struct rig *rig);

/* These two assert nothing, so any thread may call them. Reading returns -EBADMSG for other bytes. */
int rig_try_append(struct piece *piece, struct rig *rig, enum dfs_appender appender);
int rig_try_read(struct rig *rig, struct piece piece);

struct piece rig_append(struct rig *rig, size_t len, enum dfs_appender appender);
struct dfs_path rig_path(struct piece piece);

/* Asserts that the pieces can be read after a power cut that loses all that was not synced. */
void assert_durable(struct rig *rig, const struct piece *pieces, size_t count);
