/* Engines on the emulator, and jobs of several batches with their memory. */
#pragma once

#include "tests/crypto/rig.h"
#include "tests/emulator/emulator.h"

#include <stdatomic.h>
#include <unistd.h>

/* The emulator's trial length, and how many bytes are compared whole or make `auto` start it. */
enum { TRIAL_LEN = 64 << 10, PROBATION_LEN = 32 * TRIAL_LEN };

/* Waits for what another thread is bound to do. If it never does, the test's time limit ends it. */
#define await(condition)                                                                                     \
    while (!(condition))                                                                                     \
    usleep(1000)

/* The lines that the engine has logged since new_engine_on(), and the last of them. */
extern atomic_uint warnings;
extern char last_warning[512];

struct dfs_engine *new_engine_on(struct dfs_device *device, enum dfs_engine_mode mode);
struct dfs_engine *new_emulated(struct dfs_device **device, enum dfs_engine_mode mode);
struct dfs_engine_status status_of(struct dfs_engine *engine);

/* Asserts that the GPU is out of use, and that the status and a single line in the log have these words. */
void assert_retired(struct dfs_engine *engine, const char *words);

enum { MAX_BATCHES = 256, JOB_FILES = 3 };

/* Batches of three files in 4 KiB chunks, one after the other in three buffers from the engine. */
struct job_rig {
    struct dfs_engine *engine;
    struct dfs_job job;
    struct dfs_batch batches[MAX_BATCHES];
    size_t offs[MAX_BATCHES];
    struct dfs_file_keys *keys[JOB_FILES];
    uint8_t *plain, *sealed, *opened, *tags;
    size_t len;
};

/* Without `lens`, every batch has `len` bytes. Free it with job_rig_free(). */
struct job_rig *job_rig_new(struct dfs_engine *engine, size_t count, size_t len, const size_t *lens);
void job_rig_free(struct job_rig *rig);

/* Each of these submits the job. Opening in place works on a copy of `sealed` in `opened`. */
void job_rig_submit_seal(struct job_rig *rig, const char *cipher);
void job_rig_submit_open(struct job_rig *rig, bool in_place);

/* Asserts that the CPU alone opens `sealed` to `plain`, or that `opened` is `plain`. */
void job_rig_check_sealed(const struct job_rig *rig);
void job_rig_check_opened(const struct job_rig *rig);

/* Submit, complete without an error, and check. */
void job_rig_seal(struct job_rig *rig, const char *cipher);
void job_rig_open(struct job_rig *rig, bool in_place);
