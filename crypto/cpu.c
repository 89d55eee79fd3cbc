#include "crypto/cpu.h"

#include "crypto/batch.h"
#include "crypto/siv.h"

#include <errno.h>
#include <stdatomic.h>

/* A woken thread arrives some tens of microseconds late, so each must have at least this much to do. Bare
 * messages go several times faster than batches. */
enum { BATCH_SHARE_LEN = 128 << 10, MESSAGE_SHARE_LEN = 512 << 10, MIN_PIECE_LEN = 16 << 10 };

/* Pieces handed out to threads. Runs start long, so that each thread streams through memory, and shrink, so
 * that all end together. */
struct dealer {
    atomic_size_t next;
    size_t count, threads, longest;
};

static bool deal(struct dealer *dealer, size_t *first, size_t *end)
{
    *first = dealer->next;
    do {
        if (*first >= dealer->count)
            return false;
        size_t share = (dealer->count - *first) / (2 * dealer->threads);
        *end = *first + dfs_max(1, dfs_min(share, dealer->longest));
    } while (!atomic_compare_exchange_weak(&dealer->next, first, *end));
    return true;
}

static void spread(struct dfs_pool *pool, void (*work)(void *), void *arg, struct dealer *dealer,
                   size_t shares)
{
    dealer->threads = dfs_max(1, dfs_min(shares, dealer->count));
    /* Short work bypasses the pool. The pool counts its callers in one cache line, which is costly from many
     * cores, and such work ends too soon for the count to matter. */
    if (pool && shares)
        dfs_pool_run(pool, work, arg, dealer->threads - 1);
    else
        work(arg);
}

struct batch_job {
    const struct dfs_batch *batch;
    const struct dfs_suite *suite;
    const struct dfs_tables *tables; /* The file's, if the suite has both layers. */
    struct dfs_key key;
    size_t tags_len;
    bool open;
    struct dealer dealer;
    atomic_int err;
};

/* One chunk of a job. It is filled in field by field: making it with dfs_batch_part() copies fields that have
 * just been written, and the stalls from that cost a tenth as much as the envelope. */
struct chunk {
    uint8_t *out, *tags;
    const uint8_t *in;
    size_t len;
    uint64_t number;
    uint8_t ad[DFS_CHUNK_AD_LEN];
    struct dfs_aead_params params;
};

/* Describes the chunk that is `index` chunks into the job's batch. */
static void describe_chunk(struct chunk *chunk, const struct batch_job *job, size_t index)
{
    const struct dfs_batch *batch = job->batch;
    size_t off = index * batch->chunk_size;
    chunk->out = batch->out + off;
    chunk->in = batch->in + off;
    chunk->len = dfs_min(batch->len - off, batch->chunk_size);
    chunk->tags = batch->tags + index * job->tags_len;
    chunk->number = batch->first_chunk + index;
    dfs_batch_ad(chunk->ad, &(struct dfs_batch){.first_chunk = chunk->number, .suite = batch->suite});
    chunk->params.key = &job->key;
    chunk->params.nonce = dfs_nonce_add(batch->nonce, index);
    chunk->params.ad = chunk->ad;
    chunk->params.ad_len = sizeof chunk->ad;
}

/* What one thread keeps from chunk to chunk. */
struct worker {
    struct dfs_stream stream;
    struct dfs_siv siv;
    const struct batch_job *job;
};

/* Sealing writes `stored_mac`, and opening checks it. */
static int run_paper(struct dfs_stream *stream, const struct dfs_span *span, uint8_t *stored_mac)
{
    const struct dfs_tables *tables = stream->tables;
    uint64_t sums[DFS_GROUP_WORDS] = {0};
    uint8_t mac[DFS_MAC_LEN];
    dfs_stream_run(stream, sums, span);
    if (!dfs_paper_has_mac(tables->cipher))
        return 0;
    dfs_mac_finish(span->decrypt ? mac : stored_mac, tables->cipher, tables->boxes, sums);
    return span->decrypt && !dfs_secrets_equal(mac, stored_mac, sizeof mac) ? -EBADMSG : 0;
}

static int run_bare(struct worker *worker, const struct chunk *chunk)
{
    const struct batch_job *job = worker->job;
    struct dfs_bare_tables bare;
    int err = dfs_file_bare_tables(&bare, job->batch->keys, job->suite, chunk->params.nonce, chunk->number,
                                   chunk->len);
    if (!err) {
        struct dfs_span span = {chunk->out, chunk->in, chunk->len, 0, job->open};
        dfs_stream_begin(&worker->stream, &bare.tables);
        err = run_paper(&worker->stream, &span, chunk->tags);
        dfs_stream_end(&worker->stream);
    }
    explicit_bzero(&bare, sizeof bare);
    return err;
}

static int run_envelope(struct worker *worker, const struct chunk *chunk, const uint8_t *in)
{
    const struct batch_job *job = worker->job;
    if (job->suite->envelope == DFS_ENVELOPE_GCM)
        return job->open ? dfs_aead_open(chunk->out, in, chunk->len, chunk->tags, &chunk->params)
                         : dfs_aead_seal(chunk->out, chunk->tags, in, chunk->len, &chunk->params);
    return job->open ? dfs_siv_open(&worker->siv, chunk->out, in, chunk->len, chunk->tags, &chunk->params)
                     : dfs_siv_seal(&worker->siv, chunk->out, chunk->tags, in, chunk->len, &chunk->params);
}

/* The second layer runs in place on what the first has just written, while it is in cache. */
static int run_chunk(struct worker *worker, const struct chunk *chunk)
{
    const struct batch_job *job = worker->job;
    if (job->suite->envelope == DFS_ENVELOPE_NONE)
        return run_bare(worker, chunk);
    if (!job->suite->layered)
        return run_envelope(worker, chunk, chunk->in);

    struct dfs_span span = {chunk->out, job->open ? chunk->out : chunk->in, chunk->len,
                            chunk->number * (job->batch->chunk_size / DFS_WORD_LEN), job->open};
    int err = job->open ? run_envelope(worker, chunk, chunk->in) : 0;
    if (!err)
        err = run_paper(&worker->stream, &span, chunk->tags + DFS_TAG_LEN);
    return err || job->open ? err : run_envelope(worker, chunk, chunk->out);
}

/* A processor's own prefetcher starts again on each page, which for small chunks is all the time. Asking for
 * the first lines of a later page sets it going early. On an Emerald Rapids Xeon this saved a fifth of the
 * time for batches that were not in its L2 cache. Asking for whole pages cost more than it saved. A short
 * batch is in that cache already, since its caller has just read or received it. */
enum {
    CACHED_BATCH_LEN = 256 << 10,
    PREFETCH_AHEAD_LEN = 8192,
    PREFETCH_LEN = 1024,
    LINE_LEN = 64,
    INTO_L2 = 2
};

DFS_INLINE void prefetch_after(const struct dfs_batch *batch, size_t chunk_no)
{
    if (batch->len <= CACHED_BATCH_LEN)
        return;
    size_t start = chunk_no * batch->chunk_size + PREFETCH_AHEAD_LEN;
    for (size_t off = start; off < dfs_min(start + PREFETCH_LEN, batch->len); off += LINE_LEN) {
        __builtin_prefetch(batch->in + off, 0, INTO_L2);
        __builtin_prefetch(batch->out + off, 0, INTO_L2);
    }
}

static void work_on_batch(void *arg)
{
    struct batch_job *job = arg;
    struct worker worker; /* No initializer: it would clear the stream's large cache. */
    worker.job = job;
    worker.siv = (struct dfs_siv){.four_keys = job->suite->envelope == DFS_ENVELOPE_SIV_FK};
    dfs_stream_begin(&worker.stream, job->tables);
    size_t next, end;
    while (!job->err && deal(&job->dealer, &next, &end)) {
        for (; !job->err && next < end; next++) {
            struct chunk chunk;
            describe_chunk(&chunk, job, next);
            prefetch_after(job->batch, next);
            int err = run_chunk(&worker, &chunk);
            if (err)
                job->err = err;
        }
    }
    dfs_stream_end(&worker.stream);
    dfs_aes_end(&worker.siv.aes);
}

int dfs_cpu_run_batch(struct dfs_pool *pool, const struct dfs_batch *batch, bool open)
{
    const struct dfs_suite *suite = dfs_suite_by_id(batch->suite);
    struct batch_job job = {.batch = batch, .suite = suite, .open = open};
    if (suite->layered && suite->envelope != DFS_ENVELOPE_NONE) {
        job.tables = dfs_batch_tables(batch, suite->paper);
        if (!job.tables)
            return -ENOMEM;
    }
    job.tags_len = dfs_suite_tags_len(batch->suite);
    job.dealer.count = dfs_batch_chunks(batch);
    job.dealer.longest = BATCH_SHARE_LEN / batch->chunk_size;
    job.err = dfs_file_envelope_key(&job.key, batch->keys, suite);
    spread(pool, work_on_batch, &job, &job.dealer, batch->len / BATCH_SHARE_LEN);
    explicit_bzero(&job.key, sizeof job.key);
    return job.err;
}

struct message_job {
    const struct dfs_tables *tables;
    const struct dfs_span *message;
    struct dealer dealer;
    _Atomic uint64_t sums[DFS_GROUP_WORDS];
};

static void work_on_message(void *arg)
{
    struct message_job *job = arg;
    const struct dfs_span *message = job->message;
    uint64_t sums[DFS_GROUP_WORDS] = {0};
    struct dfs_stream stream;
    dfs_stream_begin(&stream, job->tables);
    size_t first, end;
    while (deal(&job->dealer, &first, &end)) {
        size_t off = first * MIN_PIECE_LEN, len = dfs_min(end * MIN_PIECE_LEN, message->len) - off;
        struct dfs_span span = {message->out + off, message->in + off, len,
                                message->first_word + off / DFS_WORD_LEN, message->decrypt};
        if (job->tables->cipher == DFS_PAPER_ORSCA)
            dfs_stream_run_lanes(&stream, message, dfs_orsca_lanes(off), dfs_orsca_lanes(len));
        else
            dfs_stream_run(&stream, sums, &span);
    }
    dfs_stream_end(&stream);
    for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
        job->sums[k] ^= sums[k];
}

void dfs_cpu_run_message(struct dfs_pool *pool, uint64_t sums[DFS_GROUP_WORDS],
                         const struct dfs_tables *tables, const struct dfs_span *message)
{
    struct message_job job = {.tables = tables, .message = message};
    job.dealer.count = dfs_div_up(message->len, MIN_PIECE_LEN);
    job.dealer.longest = MESSAGE_SHARE_LEN / MIN_PIECE_LEN;
    spread(pool, work_on_message, &job, &job.dealer, message->len / MESSAGE_SHARE_LEN);
    for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
        sums[k] ^= job.sums[k];
}
