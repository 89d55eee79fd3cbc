/* A sample volume with snapshots, and aimed damage to them. The rig must be closed. */
#pragma once

#include "tests/check/harm.h"

enum { DAYS = 3, DAY_SEED = 20, DAY_LEN = 9000, GONE_SEED = 30, GONE_LEN = 70000 };

/* "mon", "tue" and "wed". */
extern const char *const days[DAYS];

/* Adds those snapshots to the sample volume. Each has its own "diary", of DAY_LEN bytes from DAY_SEED plus
 * its number, and the live tree has the next. Only "mon" and "tue" have "gone". */
void make_history(struct rig *rig);

uint64_t snapshot_digest_of(struct rig *rig, const char *name);
struct stored snapshot_chunk_of(struct rig *rig, const char *name, const char *path, uint64_t chunk_no);
void spoil_snapshot_chunk(struct rig *rig, const char *name, const char *path, uint64_t chunk_no);

/* As pages_of(), for a snapshot. */
struct dfs_array snapshot_pages_of(struct rig *rig, const char *name);

/* Does `found` have a problem of that kind which names that snapshot? */
bool is_named(enum dfs_problem_kind kind, const char *name);

/* Deletes each snapshot that `found` calls damaged, as the checker advises. */
void delete_damaged_snapshots(struct rig *rig);
