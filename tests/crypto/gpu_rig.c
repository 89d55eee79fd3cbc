#include "tests/crypto/gpu_rig.h"

#include "crypto/batch.h"
#include "crypto/cpu.h"

#include <stdio.h>
#include <stdlib.h>

atomic_uint warnings;
char last_warning[512];

static void keep_warning(const char *line)
{
    snprintf(last_warning, sizeof last_warning, "%s", line);
    warnings++;
}

struct dfs_engine *new_engine_on(struct dfs_device *device, enum dfs_engine_mode mode)
{
    struct dfs_engine *engine;
    struct dfs_engine_options options = {mode, .threads = 1, .warn = keep_warning};
    warnings = 0;
    assert_int_equal(dfs_engine_new_on(&engine, NULL, 0, &options, device), 0);
    return engine;
}

struct dfs_engine *new_emulated(struct dfs_device **device, enum dfs_engine_mode mode)
{
    *device = dfs_emulator_new();
    assert_int_equal((*device)->trial_len, TRIAL_LEN);
    return new_engine_on(*device, mode);
}

struct dfs_engine_status status_of(struct dfs_engine *engine)
{
    struct dfs_engine_status status;
    dfs_engine_status(&status, engine);
    return status;
}

void assert_retired(struct dfs_engine *engine, const char *words)
{
    struct dfs_engine_status status = status_of(engine);
    assert_false(status.gpu_active);
    if (!strstr(status.gpu, words))
        fail_msg("the status says \"%s\", without \"%s\"", status.gpu, words);
    assert_int_equal(warnings, 1);
    assert_non_null(strstr(last_warning, words));
    assert_int_equal(dfs_engine_job_len(engine), DFS_CPU_JOB_LEN);
}

struct job_rig *job_rig_new(struct dfs_engine *engine, size_t count, size_t len, const size_t *lens)
{
    struct job_rig *rig = calloc(1, sizeof *rig);
    assert_non_null(rig);
    assert_in_range(count, 1, MAX_BATCHES);
    rig->engine = engine;
    rig->job = (struct dfs_job){rig->batches, .count = count};
    for (size_t file = 0; file < JOB_FILES; file++)
        rig->keys[file] = new_file_keys(file);
    for (size_t i = 0; i < count; i++) {
        rig->batches[i] = (struct dfs_batch){rig->keys[i % JOB_FILES], .len = lens ? lens[i] : len,
                                             .chunk_size = DFS_MIN_CHUNK_SIZE, .first_chunk = 1000 * i};
        rig->offs[i] = rig->len;
        rig->len += dfs_batch_chunks(&rig->batches[i]) * DFS_MIN_CHUNK_SIZE;
    }
    rig->plain = dfs_engine_alloc(engine, rig->len);
    rig->sealed = dfs_engine_alloc(engine, rig->len);
    rig->opened = dfs_engine_alloc(engine, rig->len);
    rig->tags = new_pattern(rig->len / DFS_MIN_CHUNK_SIZE * DFS_MAX_TAGS_LEN);
    assert_true(rig->plain && rig->sealed && rig->opened);
    draw_bytes(&(uint64_t){rig->len}, rig->plain, rig->len);
    for (size_t i = 0; i < count; i++)
        rig->batches[i].tags = rig->tags + rig->offs[i] / DFS_MIN_CHUNK_SIZE * DFS_MAX_TAGS_LEN;
    return rig;
}

void job_rig_free(struct job_rig *rig)
{
    dfs_engine_release(rig->engine, rig->plain, rig->len);
    dfs_engine_release(rig->engine, rig->sealed, rig->len);
    dfs_engine_release(rig->engine, rig->opened, rig->len);
    for (size_t file = 0; file < JOB_FILES; file++)
        dfs_file_keys_free(rig->keys[file]);
    free(rig->tags);
    free(rig);
}

static void submit(struct job_rig *rig, uint8_t *out, const uint8_t *in, const struct dfs_cipher *cipher)
{
    for (size_t i = 0; i < rig->job.count; i++) {
        rig->batches[i].out = out + rig->offs[i];
        rig->batches[i].in = in + rig->offs[i];
    }
    rig->job.cipher = cipher;
    dfs_engine_submit(rig->engine, &rig->job);
}

void job_rig_submit_seal(struct job_rig *rig, const char *cipher)
{
    submit(rig, rig->sealed, rig->plain, dfs_cipher_by_name(cipher));
}

void job_rig_submit_open(struct job_rig *rig, bool in_place)
{
    memcpy(rig->opened, rig->sealed, rig->len);
    submit(rig, rig->opened, in_place ? rig->opened : rig->sealed, NULL);
}

void job_rig_check_sealed(const struct job_rig *rig)
{
    for (size_t i = 0; i < rig->job.count; i++) {
        struct dfs_batch batch = rig->batches[i];
        batch.in = rig->sealed + rig->offs[i];
        batch.out = new_pattern(batch.len);
        assert_int_equal(dfs_cpu_run_batch(NULL, &batch, true), 0);
        assert_true(memcmp(batch.out, rig->plain + rig->offs[i], batch.len) == 0);
        free(batch.out);
    }
}

void job_rig_check_opened(const struct job_rig *rig)
{
    for (size_t i = 0; i < rig->job.count; i++)
        assert_true(memcmp(rig->opened + rig->offs[i], rig->plain + rig->offs[i], rig->batches[i].len) == 0);
}

void job_rig_seal(struct job_rig *rig, const char *cipher)
{
    job_rig_submit_seal(rig, cipher);
    assert_int_equal(dfs_engine_complete(rig->engine, &rig->job), 0);
    job_rig_check_sealed(rig);
}

void job_rig_open(struct job_rig *rig, bool in_place)
{
    job_rig_submit_open(rig, in_place);
    assert_int_equal(dfs_engine_complete(rig->engine, &rig->job), 0);
    job_rig_check_opened(rig);
}
