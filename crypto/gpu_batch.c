/* Batches as parts for the GPU: the keys that go with each, and the tags made from what comes back. */
#include "crypto/gpu_work.h"

#include "crypto/aes.h"
#include "crypto/batch.h"
#include "kernels/gpu_keys.h"

#include <errno.h>
#include <stdlib.h>

/* A GPU is on probation at first: the CPU confirms every byte that it makes. That lasts for this many of the
 * device's trial lengths, which is 64 MiB on a real GPU. */
enum { PROBATION_TRIALS = 32 };

struct dfs_batch dfs_gpu_run_chunks(const struct dfs_gpu_run *run, const struct dfs_gpu_part *part)
{
    const struct dfs_batch *batch = &run->batches[part->index];
    return dfs_batch_part(batch, part->off / batch->chunk_size, dfs_div_up(part->len, batch->chunk_size));
}

static bool is_bare(const struct dfs_suite *suite)
{
    return suite->envelope == DFS_ENVELOPE_NONE;
}

/* Under ORSCA each chunk is a message. The other ciphers run on through the file. */
static size_t message_len(const struct dfs_suite *suite, const struct dfs_batch *chunks)
{
    return suite->paper == DFS_PAPER_ORSCA ? dfs_min(chunks->len, chunks->chunk_size) : chunks->len;
}

static size_t bare_tables_stride(const struct dfs_suite *suite, const struct dfs_batch *chunks)
{
    return dfs_gpu_tables_len(suite->paper, 0, dfs_min(chunks->len, chunks->chunk_size));
}

static int add_bare_tables(struct dfs_gpu_launch *launch, const struct dfs_suite *suite,
                           const struct dfs_batch *chunks)
{
    struct dfs_bare_tables bare;
    int err = 0;
    launch->job.tables_stride = bare_tables_stride(suite, chunks);
    for (size_t k = 0; !err && k < dfs_batch_chunks(chunks); k++) {
        struct dfs_batch chunk = dfs_batch_part(chunks, k, 1);
        err = dfs_file_bare_tables(&bare, chunk.keys, suite, chunk.nonce, chunk.first_chunk, chunk.len);
        if (!err)
            dfs_gpu_copy_tables(launch->tables + k * launch->job.tables_stride, &bare.tables, 0, chunk.len);
    }
    explicit_bzero(&bare, sizeof bare);
    return err;
}

/* Encrypts whole blocks in place under the envelope's key, and with `expanded` also expands that key. */
static int encrypt_blocks(void *blocks, size_t len, struct dfs_gpu_keys *expanded,
                          const struct dfs_suite *suite, const struct dfs_batch *chunks)
{
    struct dfs_key key;
    struct dfs_aes aes = {NULL};
    int err = dfs_file_envelope_key(&key, chunks->keys, suite);
    if (!err)
        err = dfs_aes_set_key(&aes, key.bytes);
    if (!err)
        err = dfs_aes_encrypt(&aes, blocks, blocks, len);
    if (!err && expanded)
        dfs_gpu_keys_fill(expanded, key.bytes, blocks);
    dfs_aes_end(&aes);
    explicit_bzero(&key, sizeof key);
    return err;
}

static int prepare(struct dfs_gpu_work *work, const struct dfs_gpu_part *part, struct dfs_gpu_launch *launch)
{
    const struct dfs_batch chunks = dfs_gpu_run_chunks((struct dfs_gpu_run *)work, part);
    const struct dfs_suite *suite = dfs_suite_by_id(chunks.suite);
    struct dfs_gpu_job *job = &launch->job;
    job->chunk_shift = __builtin_ctz(chunks.chunk_size);
    dfs_gpu_choose_kernels(launch, suite->layered ? &suite->paper : NULL, !is_bare(suite));
    if (is_bare(suite))
        return add_bare_tables(launch, suite, &chunks);

    job->nonce_low = dfs_load64(chunks.nonce.bytes);
    job->nonce_high = dfs_load32(chunks.nonce.bytes + 8);
    job->first_word = dfs_batch_first_word(&chunks);
    if (suite->layered) {
        const struct dfs_tables *tables = dfs_batch_tables(&chunks, suite->paper);
        if (!tables)
            return -ENOMEM;
        dfs_gpu_copy_tables(launch->tables, tables, job->first_word, message_len(suite, &chunks));
    }
    uint8_t hash_key[DFS_BLOCK_LEN] = {0};
    int err = encrypt_blocks(hash_key, sizeof hash_key, launch->keys, suite, &chunks);
    explicit_bzero(hash_key, sizeof hash_key);
    return err;
}

/* What GCM XORs into each chunk's hash. One call for all lets the processor overlap their rounds. */
static int make_masks(uint8_t (*masks)[DFS_BLOCK_LEN], const struct dfs_suite *suite,
                      const struct dfs_batch *chunks)
{
    const size_t count = dfs_batch_chunks(chunks);
    for (size_t k = 0; k < count; k++) {
        memcpy(masks[k], dfs_nonce_add(chunks->nonce, k).bytes, DFS_NONCE_LEN);
        dfs_store32(masks[k] + DFS_NONCE_LEN, __builtin_bswap32(1));
    }
    return encrypt_blocks(masks, count * DFS_BLOCK_LEN, NULL, suite, chunks);
}

static void make_envelope_tag(uint8_t tag[DFS_TAG_LEN], const struct dfs_gpu_keys *keys,
                              const struct dfs_batch *chunk, const struct dfs_gpu_sums *tiles,
                              const uint8_t mask[DFS_BLOCK_LEN])
{
    uint8_t ad[DFS_BLOCK_LEN] = {0};
    dfs_batch_ad(ad, chunk);
    dfs_gpu_join_hashes(tag, keys, ad, DFS_CHUNK_AD_LEN, tiles, chunk->len, DFS_GPU_TILE_LEN);
    for (size_t i = 0; i < DFS_TAG_LEN; i += DFS_WORD_LEN)
        dfs_store64(tag + i, dfs_load64(tag + i) ^ dfs_load64(mask + i));
}

/* Sealing writes the chunks' tags, and opening checks them. */
static int join_tags(const struct dfs_batch *chunks, const struct dfs_gpu_launch *launch)
{
    const struct dfs_suite *suite = dfs_suite_by_id(chunks->suite);
    const size_t tags_len = dfs_suite_tags_len(chunks->suite), count = dfs_batch_chunks(chunks);
    uint8_t tags[DFS_MAX_TAGS_LEN] = {0}, masks[DFS_GPU_PIECE_TILES][DFS_BLOCK_LEN];
    int err = is_bare(suite) ? 0 : make_masks(masks, suite, chunks);
    for (size_t k = 0; !err && k < count; k++) {
        struct dfs_batch chunk = dfs_batch_part(chunks, k, 1);
        const struct dfs_gpu_sums *tiles = launch->sums + k * (chunk.chunk_size / DFS_GPU_TILE_LEN);
        if (!is_bare(suite))
            make_envelope_tag(tags, launch->keys, &chunk, tiles, masks[k]);
        if (suite->layered && dfs_paper_has_mac(suite->paper)) {
            uint64_t sums[DFS_GROUP_WORDS] = {0};
            dfs_gpu_add_sums(sums, tiles, dfs_div_up(chunk.len, DFS_GPU_TILE_LEN));
            dfs_mac_finish(tags + tags_len - DFS_MAC_LEN, suite->paper,
                           launch->tables + k * launch->job.tables_stride, sums);
        }
        if (!launch->job.open)
            memcpy(chunk.tags, tags, tags_len);
        else if (!dfs_secrets_equal(chunk.tags, tags, tags_len))
            err = -EBADMSG;
    }
    explicit_bzero(tags, sizeof tags);
    explicit_bzero(masks, count * sizeof masks[0]);
    return err;
}

static int finish(struct dfs_gpu_work *work, const struct dfs_gpu_part *part,
                  const struct dfs_gpu_launch *launch)
{
    const struct dfs_gpu_run *run = (const struct dfs_gpu_run *)work;
    const struct dfs_batch chunks = dfs_gpu_run_chunks(run, part);
    _Atomic uint64_t *compared_len =
        &dfs_gpu_record_for(work->gpu, chunks.suite, chunks.chunk_size)->compared_len[work->open];
    bool on_probation =
        run->scrutiny == DFS_GPU_BY_RECORD && *compared_len < PROBATION_TRIALS * work->gpu->device->trial_len;
    bool whole = on_probation || run->scrutiny == DFS_GPU_ALL;
    int err = join_tags(&chunks, launch);
    if (!err)
        err = dfs_gpu_compare(&chunks, launch, whole);
    if (!err && on_probation)
        *compared_len += chunks.len;
    if (err == -EILSEQ)
        dfs_gpu_retire(work->gpu, whole || run->scrutiny != DFS_GPU_BY_RECORD
                                      ? "its results differ from the CPU's"
                                      : "its results differ from the CPU's (spot checks may have missed "
                                        "earlier faults, so compare recent writes with their source)");
    return err;
}

/* A part ends where MEAA's table changes, or where a bare suite's tables would outgrow their room. */
static struct dfs_gpu_part cut_part(const struct dfs_batch *batch, size_t index, size_t off)
{
    const struct dfs_suite *suite = dfs_suite_by_id(batch->suite);
    struct dfs_batch chunks =
        dfs_batch_part(batch, off / batch->chunk_size, DFS_GPU_PIECE_LEN / batch->chunk_size);
    uint64_t first_word = dfs_batch_first_word(&chunks);
    chunks.len = dfs_min(chunks.len, is_bare(suite) ? (uint64_t)DFS_GPU_PART_TABLES * chunks.chunk_size
                                                    : dfs_epoch_left_len(first_word));
    struct dfs_gpu_part part = {chunks.out, chunks.in, chunks.len, .index = index, .off = off};
    if (is_bare(suite))
        part.tables_len = dfs_batch_chunks(&chunks) * bare_tables_stride(suite, &chunks);
    else if (suite->layered)
        part.tables_len = dfs_gpu_tables_len(suite->paper, first_word, message_len(suite, &chunks));
    return part;
}

/* Only counts them if `parts` is NULL. */
static size_t cut_parts(struct dfs_gpu_part *parts, const struct dfs_batch *batches, size_t count)
{
    size_t made = 0;
    for (size_t index = 0; index < count; index++) {
        for (size_t off = 0; batches[index].err == -EINPROGRESS && off < batches[index].len; made++) {
            struct dfs_gpu_part part = cut_part(&batches[index], index, off);
            off += part.len;
            if (parts)
                parts[made] = part;
        }
    }
    return made;
}

struct dfs_gpu_run *dfs_gpu_run_new(struct dfs_gpu *gpu, struct dfs_batch *batches, size_t count, bool open,
                                    enum dfs_gpu_scrutiny scrutiny)
{
    size_t part_count = cut_parts(NULL, batches, count);
    struct dfs_gpu_run *run = calloc(1, sizeof *run + part_count * sizeof run->parts[0]);
    if (!run)
        return NULL;
    run->work =
        (struct dfs_gpu_work){gpu, run->parts, part_count, open, .prepare = prepare, .finish = finish};
    run->batches = batches;
    run->scrutiny = scrutiny;
    cut_parts(run->parts, batches, count);
    return run;
}
