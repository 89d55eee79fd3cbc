#include "tests/crypto/rig.h"

#include "crypto/batch.h"
#include "crypto/cpu.h"

#include <errno.h>
#include <stdlib.h>

struct dfs_file_keys *new_file_keys(uint8_t first)
{
    struct dfs_master_key master;
    struct dfs_file_nonce nonce;
    for (size_t i = 0; i < DFS_KEY_LEN; i++) {
        master.bytes[i] = i;
        nonce.bytes[i] = first + i;
    }
    struct dfs_file_keys *keys;
    assert_int_equal(dfs_file_keys_new(&keys, &master, &nonce), 0);
    return keys;
}

struct dfs_engine *new_cpu_engine(unsigned threads)
{
    struct dfs_engine *engine;
    struct dfs_engine_options options = {.mode = DFS_ENGINE_CPU, .threads = threads};
    assert_int_equal(dfs_engine_new(&engine, NULL, 0, &options), 0);
    return engine;
}

static uint8_t *new_buffer(const struct rig *rig)
{
    uint8_t *pattern = new_pattern(rig->batch.len);
    if (!rig->pinned)
        return pattern;
    uint8_t *buffer = dfs_engine_alloc(rig->engine, rig->batch.len);
    assert_non_null(buffer);
    memcpy(buffer, pattern, rig->batch.len);
    free(pattern);
    return buffer;
}

void rig_begin(struct rig *rig, struct dfs_engine *engine, size_t len, uint32_t chunk_size,
               uint64_t first_chunk, bool pinned)
{
    *rig =
        (struct rig){engine,
                     {new_file_keys(100), .len = len, .chunk_size = chunk_size, .first_chunk = first_chunk},
                     .pinned = pinned};
    rig->batch.in = rig->plain = new_buffer(rig);
    rig->batch.out = rig->sealed = new_buffer(rig);
    rig->opened = new_buffer(rig);
    rig->batch.tags = new_pattern(dfs_batch_chunks(&rig->batch) * DFS_MAX_TAGS_LEN);
}

void rig_end(struct rig *rig)
{
    uint8_t *buffers[] = {rig->plain, rig->sealed, rig->opened};
    for (size_t i = 0; i < DFS_COUNT(buffers); i++) {
        if (rig->pinned)
            dfs_engine_release(rig->engine, buffers[i], rig->batch.len);
        else
            free(buffers[i]);
    }
    free(rig->batch.tags);
    dfs_file_keys_free(rig->batch.keys);
}

void rig_seal(struct rig *rig, const char *cipher)
{
    assert_int_equal(dfs_engine_seal(rig->engine, &rig->batch, dfs_cipher_by_name(cipher)), 0);
}

int rig_open(struct rig *rig, struct dfs_engine *engine, bool in_place)
{
    struct dfs_batch batch = rig->batch;
    batch.out = memcpy(rig->opened, rig->sealed, batch.len);
    batch.in = in_place ? rig->opened : rig->sealed;
    int err = dfs_engine_open(engine, &batch);
    if (err)
        assert_zeroed(rig->opened, batch.len);
    else
        assert_true(memcmp(rig->opened, rig->plain, batch.len) == 0);
    return err;
}

void rig_compare_with_cpu(struct rig *rig)
{
    struct dfs_batch batch = rig->batch;
    size_t tags_len = dfs_batch_chunks(&batch) * dfs_suite_tags_len(batch.suite);
    batch.out = rig->opened;
    batch.tags = new_pattern(tags_len);
    assert_int_equal(dfs_cpu_run_batch(NULL, &batch, false), 0);
    assert_true(memcmp(rig->opened, rig->sealed, batch.len) == 0);
    assert_memory_equal(batch.tags, rig->batch.tags, tags_len);
    free(batch.tags);
}

static void check_flip(struct rig *rig, uint8_t *byte, bool in_place)
{
    *byte ^= 0x10;
    assert_int_equal(rig_open(rig, rig->engine, in_place), -EBADMSG);
    *byte ^= 0x10;
}

static void check_moves(struct rig *rig)
{
    const struct dfs_batch sound = rig->batch;
    rig->batch.first_chunk++;
    assert_int_equal(rig_open(rig, rig->engine, false), -EBADMSG);
    rig->batch = sound;
    rig->batch.len--;
    assert_int_equal(rig_open(rig, rig->engine, false), -EBADMSG);
    rig->batch = sound;
    rig->batch.keys = new_file_keys(101);
    assert_int_equal(rig_open(rig, rig->engine, false), -EBADMSG);
    dfs_file_keys_free(rig->batch.keys);
    rig->batch = sound;
    for (unsigned suite = 0; suite < 12; suite++) {
        rig->batch.suite = suite;
        assert_int_equal(rig_open(rig, rig->engine, false), suite == sound.suite ? 0 : -EBADMSG);
    }
    rig->batch = sound;
}

void check_tampering_is_caught(struct dfs_engine *engine)
{
    enum { CHUNK_SIZE = 4096, CHUNKS = 3, LEN = CHUNKS * CHUNK_SIZE - 1001 };
    for (size_t i = 0; dfs_cipher_at(i); i++) {
        struct rig rig;
        rig_begin(&rig, engine, LEN, CHUNK_SIZE, 7, i % 2);
        rig_seal(&rig, dfs_cipher_at(i)->name);
        for (size_t off = LEN - 1; off < LEN; off -= 1999)
            check_flip(&rig, rig.sealed + off, off % 2);
        for (size_t off = 0; off < CHUNKS * dfs_suite_tags_len(rig.batch.suite); off += 5)
            check_flip(&rig, rig.batch.tags + off, off % 2);
        check_flip(&rig, &rig.batch.nonce.bytes[0], false);
        check_flip(&rig, &rig.batch.nonce.bytes[DFS_NONCE_LEN - 1], true);
        check_moves(&rig);
        rig_end(&rig);
    }
}
