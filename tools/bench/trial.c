#include "tools/bench/trial.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "crypto/cpu.h"
#include "kernels/bytes.h"
#include "kernels/vector.h"
#include "tools/bench/jobs.h"

static size_t chunks_of(const struct dfs_trial_request *request)
{
    return dfs_div_up(request->len, request->chunk_size);
}

/* The plaintext is a function of the position, so a check needs no third copy of a large message. */
static uint64_t plain_word(size_t off)
{
    return (off + 1) * DFS_SPLITMIX_STEP;
}

static void fill_plain(const struct dfs_trial_request *request)
{
    size_t off = 0;
    for (; request->len - off >= DFS_WORD_LEN; off += DFS_WORD_LEN)
        dfs_store64(request->plain + off, plain_word(off));
    for (; off < request->len; off++)
        request->plain[off] = plain_word(off);
}

static bool holds_plain(const struct dfs_trial_request *request)
{
    uint64_t wrong = 0;
    size_t off = 0;
    for (; request->len - off >= DFS_WORD_LEN; off += DFS_WORD_LEN)
        wrong |= dfs_load64(request->plain + off) ^ plain_word(off);
    for (; off < request->len; off++)
        wrong |= request->plain[off] ^ (uint8_t)plain_word(off);
    return !wrong;
}

int dfs_trial_request_init(struct dfs_trial_request *request, struct dfs_engine *engine, size_t len,
                           uint32_t chunk_size)
{
    *request = (struct dfs_trial_request){dfs_engine_alloc(engine, len), dfs_engine_alloc(engine, len),
                                          .len = len, .chunk_size = chunk_size};
    /* Whole cache lines, so that two callers never write to the same one. */
    request->tags = aligned_alloc(128, dfs_div_up(chunks_of(request) * DFS_MAX_TAGS_LEN, 128) * 128);
    request->batches = calloc(dfs_jobs_batch_count(len), sizeof *request->batches);
    if (!request->plain || !request->sealed || !request->tags || !request->batches)
        return -ENOMEM;
    fill_plain(request);
    memset(request->sealed, 0, len);
    return 0;
}

void dfs_trial_request_free(struct dfs_trial_request *request, struct dfs_engine *engine)
{
    dfs_engine_release(engine, request->plain, request->len);
    dfs_engine_release(engine, request->sealed, request->len);
    free(request->tags);
    free(request->batches);
}

static int begin_baselines(struct dfs_trial *trial, const struct dfs_key *key)
{
    for (unsigned i = 0; i < trial->threads; i++) {
        trial->baselines[i] = dfs_baseline_new(trial->subject.id, key);
        if (!trial->baselines[i])
            return -ENOMEM;
    }
    return trial->shared ? dfs_pool_new(&trial->pool, trial->threads) : 0;
}

int dfs_trial_begin(struct dfs_trial *trial)
{
    struct {
        struct dfs_key key;
        struct dfs_master_key master;
        struct dfs_file_nonce file;
        struct dfs_paper_secret secret;
        struct dfs_paper_nonce nonce;
    } keys;
    int err = dfs_random(&keys, sizeof keys);
    if (err)
        return err;
    if (trial->subject.kind == DFS_SUBJECT_BASELINE)
        return begin_baselines(trial, &keys.key);
    if (trial->subject.kind == DFS_SUBJECT_SUITE)
        err = dfs_file_keys_new(&trial->keys, &keys.master, &keys.file);
    else
        err = dfs_paper_tables_new(&trial->tables, trial->subject.id, &keys.secret, &keys.nonce,
                                   trial->requests->len);
    if (err || trial->gpu)
        return err;
    struct dfs_engine_options options = {DFS_ENGINE_CPU, .threads = trial->shared ? trial->threads : 1};
    return dfs_engine_new(&trial->cpu, NULL, 0, &options);
}

void dfs_trial_end(struct dfs_trial *trial)
{
    for (unsigned i = 0; i < trial->threads; i++)
        dfs_baseline_free(trial->baselines[i]);
    if (trial->pool)
        dfs_pool_free(trial->pool);
    dfs_paper_tables_free(trial->tables);
    dfs_file_keys_free(trial->keys);
    dfs_engine_free(trial->cpu);
}

static int run_chunks(struct dfs_baseline *baseline, const struct dfs_trial_request *request, size_t first,
                      size_t end, bool open)
{
    int err = 0;
    for (size_t index = first; !err && index < end; index++) {
        size_t off = index * request->chunk_size;
        struct dfs_baseline_chunk chunk = {
            .out = (open ? request->plain : request->sealed) + off,
            .in = (open ? request->sealed : request->plain) + off,
            .len = dfs_min(request->chunk_size, request->len - off),
            .tag = request->tags + index * DFS_TAG_LEN,
            .open = open,
        };
        dfs_baseline_counter(chunk.counter, baseline, off);
        err = dfs_baseline_run(baseline, &chunk);
    }
    return err;
}

struct shared_job {
    const struct dfs_trial *trial;
    bool open;
    atomic_size_t next;
    atomic_uint joined;
    atomic_int err;
};

static void work_on_share(void *arg)
{
    struct shared_job *job = arg;
    const struct dfs_trial *trial = job->trial;
    struct dfs_baseline *baseline = trial->baselines[job->joined++];
    size_t count = chunks_of(trial->requests), step = dfs_div_up(count, 16 * trial->threads);
    for (size_t first; (first = atomic_fetch_add(&job->next, step)) < count;) {
        int err = run_chunks(baseline, trial->requests, first, dfs_min(first + step, count), job->open);
        if (err)
            job->err = err;
    }
}

static int run_baseline(const struct dfs_trial *trial, unsigned caller, bool open)
{
    const struct dfs_trial_request *request = &trial->requests[caller];
    if (!trial->shared)
        return run_chunks(trial->baselines[caller], request, 0, chunks_of(request), open);
    struct shared_job job = {.trial = trial, .open = open};
    dfs_pool_run(trial->pool, work_on_share, &job, trial->threads - 1);
    return job.err;
}

static struct dfs_batch batch_of(const struct dfs_trial *trial, const struct dfs_trial_request *request,
                                 bool open)
{
    return (struct dfs_batch){
        .keys = trial->keys,
        .out = open ? request->plain : request->sealed,
        .in = open ? request->sealed : request->plain,
        .len = request->len,
        .chunk_size = request->chunk_size,
        .suite = trial->subject.id,
        .nonce = request->nonce,
        .tags = request->tags,
    };
}

static int run_suite(const struct dfs_trial *trial, struct dfs_engine *engine,
                     struct dfs_trial_request *request, bool open)
{
    struct dfs_batch batch = batch_of(trial, request, open);
    /* A volume's cipher would seal with another suite on the CPU than on the GPU. */
    struct dfs_cipher cipher = {.cpu_suite = batch.suite, .gpu_suite = batch.suite};
    if (trial->gpu) {
        dfs_jobs_cut(request->batches, &batch);
        return dfs_jobs_run(engine, request->batches, dfs_jobs_batch_count(batch.len), open ? NULL : &cipher);
    }
    if (open)
        return dfs_engine_open(engine, &batch);
    int err = dfs_engine_seal(engine, &batch, &cipher);
    request->nonce = batch.nonce;
    return err;
}

static int run_alone(const struct dfs_trial *trial, struct dfs_engine *engine,
                     const struct dfs_trial_request *request, bool open)
{
    uint8_t mac[DFS_MAC_LEN];
    struct dfs_batch ends = batch_of(trial, request, open);
    struct dfs_span message = {ends.out, ends.in, ends.len, 0, open};
    int err = dfs_paper_run(engine, open ? mac : request->tags, trial->tables, &message);
    return !err && open && memcmp(mac, request->tags, sizeof mac) != 0 ? -EBADMSG : err;
}

int dfs_trial_run(const struct dfs_trial *trial, unsigned caller, bool open)
{
    struct dfs_engine *engine = trial->gpu ? trial->gpu : trial->cpu;
    if (trial->subject.kind == DFS_SUBJECT_BASELINE)
        return run_baseline(trial, caller, open);
    if (trial->subject.kind == DFS_SUBJECT_SUITE)
        return run_suite(trial, engine, &trial->requests[caller], open);
    return run_alone(trial, engine, &trial->requests[caller], open);
}

static int open_suite_on_one_core(const struct dfs_trial *trial)
{
    const struct dfs_trial_request *request = trial->requests;
    struct dfs_batch whole = batch_of(trial, request, true);
    if (!trial->gpu)
        return dfs_cpu_run_batch(NULL, &whole, true);
    dfs_jobs_cut(request->batches, &whole);
    int err = 0;
    for (size_t i = 0; !err && i < dfs_jobs_batch_count(whole.len); i++)
        err = dfs_cpu_run_batch(NULL, &request->batches[i], true);
    return err;
}

static int open_plainly(const struct dfs_trial *trial)
{
    const struct dfs_trial_request *request = trial->requests;
    if (trial->subject.kind == DFS_SUBJECT_BASELINE)
        return dfs_baseline_is_sound(trial->subject.id)
                   ? run_chunks(trial->baselines[0], request, 0, chunks_of(request), true)
                   : -EBADMSG;
    enum dfs_vector_level level = dfs_vector_current();
    dfs_vector_force(DFS_VECTOR_PLAIN);
    int err = trial->subject.kind == DFS_SUBJECT_SUITE ? open_suite_on_one_core(trial)
                                                       : run_alone(trial, NULL, request, true);
    dfs_vector_force(level);
    return err;
}

static bool authenticates(const struct dfs_subject *subject)
{
    if (subject->kind == DFS_SUBJECT_BASELINE)
        return dfs_baseline_is_gcm(subject->id);
    return subject->kind == DFS_SUBJECT_SUITE || dfs_paper_has_mac(subject->id);
}

int dfs_trial_check(const struct dfs_trial *trial)
{
    const struct dfs_trial_request *request = trial->requests;
    int err = dfs_trial_run(trial, 0, false);
    for (int plainly = 0; !err && plainly <= 1; plainly++) {
        memset(request->plain, 0xff, request->len);
        err = plainly ? open_plainly(trial) : dfs_trial_run(trial, 0, true);
        if (!err && !holds_plain(request))
            err = -EBADMSG;
    }
    if (err || !authenticates(&trial->subject))
        return err;
    request->sealed[request->len - 1] ^= 1;
    bool rejected = dfs_trial_run(trial, 0, true) == -EBADMSG;
    fill_plain(request);
    return rejected ? 0 : -EBADMSG;
}
