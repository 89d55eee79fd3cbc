/* A batch as GPU pieces: the keys that go with each, and the tags made from what comes back. */
#include "crypto/gpu_work.h"

#include "crypto/aes.h"
#include "crypto/batch.h"
#include "kernels/gpu_keys.h"

#include <errno.h>

enum { TILE_LEN = 1 << DFS_GPU_TILE_SHIFT };

struct batch_work {
    struct dfs_gpu_work work;
    const struct dfs_batch *batch;
    const struct dfs_suite *suite;
    bool open, enveloped;
    const struct dfs_tables *tables; /* The file's, if the suite has both layers. */
    struct dfs_aes aes;              /* These two, if it has the envelope. */
    struct dfs_gpu_keys keys;
};

static struct dfs_batch chunks_of(const struct batch_work *self, const struct dfs_gpu_piece *piece)
{
    uint32_t chunk_size = self->batch->chunk_size;
    return dfs_batch_part(self->batch, piece->off / chunk_size, dfs_div_up(piece->job.len, chunk_size));
}

static int add_bare_tables(const struct batch_work *self, struct dfs_gpu_piece *piece)
{
    piece->job.len = dfs_min(piece->job.len, (uint64_t)DFS_GPU_PIECE_TABLES * self->batch->chunk_size);
    struct dfs_batch part = chunks_of(self, piece);
    struct dfs_bare_tables bare;
    int err = 0;
    for (size_t k = 0; !err && k < dfs_batch_chunks(&part); k++) {
        struct dfs_batch chunk = dfs_batch_part(&part, k, 1);
        err = dfs_file_bare_tables(&bare, chunk.keys, self->suite, chunk.nonce, chunk.first_chunk, chunk.len);
        size_t taken = err ? 0 : dfs_gpu_add_tables(piece, &bare.tables, 0, chunk.len);
        if (k == 0)
            piece->job.tables_stride = taken;
    }
    explicit_bzero(&bare, sizeof bare);
    return err;
}

static int prepare(struct dfs_gpu_work *work, struct dfs_gpu_piece *piece)
{
    const struct batch_work *self = (const struct batch_work *)work;
    struct dfs_gpu_job *job = &piece->job;
    struct dfs_batch part = chunks_of(self, piece);
    job->open = self->open;
    job->chunk_shift = __builtin_ctz(part.chunk_size);
    dfs_gpu_choose_kernels(piece, self->suite->layered ? &self->suite->paper : NULL, self->enveloped);
    if (!self->enveloped)
        return add_bare_tables(self, piece);

    piece->control->keys = self->keys;
    job->nonce_low = dfs_load64(part.nonce.bytes);
    job->nonce_high = dfs_load32(part.nonce.bytes + 8);
    dfs_gpu_start_at_word(piece, dfs_batch_first_word(&part));
    if (self->tables) {
        size_t message_len =
            self->tables->cipher == DFS_PAPER_ORSCA ? dfs_min(job->len, part.chunk_size) : job->len;
        dfs_gpu_add_tables(piece, self->tables, job->first_word, message_len);
    }
    return 0;
}

/* What GCM XORs into each chunk's hash. One call for all lets the processor overlap their rounds. */
static int make_masks(struct batch_work *self, uint8_t (*masks)[DFS_BLOCK_LEN], struct dfs_nonce first,
                      size_t count)
{
    for (size_t k = 0; k < count; k++) {
        memcpy(masks[k], dfs_nonce_add(first, k).bytes, DFS_NONCE_LEN);
        dfs_store32(masks[k] + DFS_NONCE_LEN, __builtin_bswap32(1));
    }
    return dfs_aes_encrypt(&self->aes, masks, masks, count * DFS_BLOCK_LEN);
}

static void make_envelope_tag(const struct batch_work *self, uint8_t tag[DFS_TAG_LEN],
                              const struct dfs_batch *chunk, const struct dfs_gpu_sums *tiles,
                              const uint8_t mask[DFS_BLOCK_LEN])
{
    uint8_t ad[DFS_BLOCK_LEN] = {0};
    dfs_batch_ad(ad, chunk);
    dfs_gpu_join_hashes(tag, &self->keys, ad, DFS_CHUNK_AD_LEN, tiles, chunk->len, TILE_LEN);
    for (size_t i = 0; i < DFS_TAG_LEN; i += DFS_WORD_LEN)
        dfs_store64(tag + i, dfs_load64(tag + i) ^ dfs_load64(mask + i));
}

static int finish(struct dfs_gpu_work *work, const struct dfs_gpu_piece *piece)
{
    struct batch_work *self = (struct batch_work *)work;
    struct dfs_batch part = chunks_of(self, piece);
    const size_t tags_len = dfs_suite_tags_len(part.suite), count = dfs_batch_chunks(&part);
    uint8_t tags[DFS_MAX_TAGS_LEN], masks[DFS_GPU_PIECE_TILES][DFS_BLOCK_LEN];
    int err = self->enveloped ? make_masks(self, masks, part.nonce, count) : 0;
    for (size_t k = 0; !err && k < count; k++) {
        struct dfs_batch chunk = dfs_batch_part(&part, k, 1);
        const struct dfs_gpu_sums *tiles = piece->sums + k * (part.chunk_size / TILE_LEN);
        if (self->enveloped)
            make_envelope_tag(self, tags, &chunk, tiles, masks[k]);
        if (self->suite->layered && dfs_paper_has_mac(self->suite->paper)) {
            uint64_t sums[DFS_GROUP_WORDS] = {0};
            dfs_gpu_add_sums(sums, tiles, dfs_div_up(chunk.len, TILE_LEN));
            dfs_mac_finish(tags + tags_len - DFS_MAC_LEN, self->suite->paper,
                           piece->control->tables + k * piece->job.tables_stride, sums);
        }
        if (!self->open)
            memcpy(chunk.tags, tags, tags_len);
        else if (!dfs_secrets_equal(chunk.tags, tags, tags_len))
            err = -EBADMSG;
    }
    explicit_bzero(tags, sizeof tags);
    explicit_bzero(masks, count * sizeof masks[0]);
    return err;
}

static int prepare_envelope(struct batch_work *self)
{
    if (self->suite->layered) {
        self->tables = dfs_batch_tables(self->batch, self->suite->paper);
        if (!self->tables)
            return -ENOMEM;
    }
    struct dfs_key key;
    uint8_t hash_key[DFS_BLOCK_LEN] = {0};
    int err = dfs_file_envelope_key(&key, self->batch->keys, self->suite);
    if (!err)
        err = dfs_aes_set_key(&self->aes, key.bytes);
    if (!err)
        err = dfs_aes_encrypt(&self->aes, hash_key, hash_key, sizeof hash_key);
    if (!err)
        dfs_gpu_keys_fill(&self->keys, key.bytes, hash_key);
    explicit_bzero(&key, sizeof key);
    explicit_bzero(hash_key, sizeof hash_key);
    return err;
}

int dfs_gpu_run_batch(struct dfs_gpu *gpu, size_t *done, const struct dfs_batch *batch, bool open,
                      bool patient)
{
    const struct dfs_suite *suite = dfs_suite_by_id(batch->suite);
    struct batch_work self = {{batch->out, batch->in, batch->len, prepare, finish, 0},
                              .batch = batch,
                              .suite = suite,
                              .open = open,
                              .enveloped = suite->envelope == DFS_ENVELOPE_GCM};
    int err = self.enveloped ? prepare_envelope(&self) : 0;
    if (!err)
        err = dfs_gpu_run(gpu, &self.work, patient);
    *done = self.work.done;
    dfs_aes_end(&self.aes);
    explicit_bzero(&self.keys, sizeof self.keys);
    return err;
}
