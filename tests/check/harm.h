/* A sample volume, and aimed damage to it. The rig must be closed, unless a call reads its files. */
#pragma once

#include "fs/pages/map.h"
#include "tests/check/findings.h"

#define CHUNK (4 * KIB)
#define BIG_LEN (300 * KIB + 100) /* More than a data segment, with a short last chunk. */
enum { BIG_SEED = 1, SMALL_SEED = 2, SMALL_LEN = 5000 };

/* Fixture: dir/big, dir/sub/small with an extended attribute and the second name twin, and the symlink link.
 */
int sample_setup(void **state);
#define sample_test(test) cmocka_unit_test_setup_teardown(test, sample_setup, rig_teardown)

/* rig_digest() of a closed volume, which stays as it is. */
uint64_t digest_of(struct rig *rig);

struct stored {
    struct dfs_path file;
    uint64_t off;
};

struct stored chunk_of(struct rig *rig, const char *path, uint64_t chunk_no);
void spoil_chunk(struct rig *rig, const char *path, uint64_t chunk_no);

/* A struct dfs_map_item for each page of the store and each node of its map. The caller frees them. */
struct dfs_array pages_of(struct rig *rig);
struct dfs_map_item page_of(struct rig *rig, const char *table); /* The root of that table. */
struct dfs_path spoil_twin(struct sim *sim, const struct dfs_map_item *item, enum dfs_segment_kind twin);
void lose_page(struct sim *sim, const struct dfs_map_item *item);

/* Commits one statement, as a fault of dynafs itself might have. */
void run_sql(struct rig *rig, const char *statement);

/* Two copies go their own ways, one making "here" and the other "there", and are then synced into `rig`. */
struct fork {
    uint64_t lines[2], digests[2];
};

struct fork make_fork(struct rig *rig);

/* As rsync without --delete. */
void merge_files(struct sim *to, struct sim *from, const char *prefix);

/* The file is in `sim`, under its own name or set aside, with the bytes that it has in `model`. */
bool is_kept(struct sim *sim, struct sim *model, const char *path);

/* The file is what rig_put() made, but for zeros in the ranges that `found` lists as lost. */
void assert_holds_all_but_losses(struct rig *rig, const char *path, size_t len, uint64_t seed);
uint8_t *bytes_less_losses(const char *path, size_t len, uint64_t seed);
