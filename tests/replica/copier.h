/* Copies between simulated folders. */
#pragma once

#include "fs/replica/copy.h"
#include "tests/core/rig.h"

/* What the next copies do, and how the last one went. copier_setup() zeroes it. */
extern struct copier {
    bool verify, source_damaged;
    unsigned threads;
    uint64_t marks[2]; /* Of the destination's readers. */
    size_t mark_count;

    struct dfs_copy_result result;
    struct dfs_error error;
} copier;

/* Fixtures like those of rig_test(). */
int copier_setup(void **state);
#define copier_test(test) cmocka_unit_test_setup_teardown(test, copier_setup, rig_teardown)

/* An open rig is copied from a hold, and a closed one from its heads. */
enum dfs_copy_outcome try_copy(struct rig *source, struct sim *dest);
void assert_outcome(struct rig *source, struct sim *dest, enum dfs_copy_outcome outcome);
/* The same, and not a byte of the destination changes. */
void assert_untouched(struct rig *source, struct sim *dest, enum dfs_copy_outcome outcome);

/* A new folder with a copy. */
struct sim *first_copy(struct rig *source);

/* Asserts that the folder checks clean, with the key and without, and returns its rig_digest(). */
uint64_t sound_digest(const struct rig *model, struct sim *sim);

/* The path of the `index`th stored file that begins with `prefix` and that `absent_from` lacks, if that is
 * given. */
struct sim_file stored_file(struct sim *sim, const char *prefix, struct sim *absent_from, size_t index);

/* Replaces the file "a", and leaves the old one's segments deleted. */
void churn(struct rig *rig, uint64_t seed);

/* Changes the header of a volume, as a change of keys does. */
void change_keys(const struct rig *model, struct sim *sim, uint64_t seed);
uint64_t header_serial(struct sim *sim);
