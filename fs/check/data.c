/* Verifying the data log on every core. Workers take its segments in order, each in pieces: its checksum,
 * and then one job of the engine's at a time. So the disk is read forwards, and only once. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/check/reader.h"
#include "fs/store/audit.h"
#include "fs/store/segments.h"

enum {
    MAX_WORKERS = 32,
    MAX_GPU_WORKERS = 8,        /* Each then holds 16 MiB, and so many keep every stream busy. */
    BYTES_PER_WORKER = 1 << 20, /* Less than this is done before a thread has started. */
};

struct pass {
    struct dfs_run *run;
    struct dfs_array segments; /* struct dfs_usage */
    uint64_t total;

    pthread_mutex_t lock; /* Guards the rest, the store and the run. */
    size_t next;          /* The segment being handed out. */
    bool summed;          /* Its checksum has been. */
    uint64_t cursor, done;
    int err;
};

struct worker {
    struct pass *pass;
    pthread_t thread;
    struct dfs_reader reader;
    uint64_t verified;
    size_t last_loss; /* One past the loss that it added last, which its next may well extend. */

    const struct dfs_usage *to_sum; /* The job is this checksum, or else the extents in the reader. */
};

static int add_extent(void *context, const struct dfs_inode *inode, const struct dfs_extent *extent)
{
    struct worker *worker = context;
    struct dfs_run *run = worker->pass->run;
    int result = dfs_reader_add(&worker->reader, inode, extent);
    return result || !run->has_snapshots ? result : dfs_coverage_add(&run->coverage, extent);
}

/* Ends the worker's last job, whose result was `err`, and returns whether it has another. */
static bool next_job(struct worker *worker, int err)
{
    struct pass *pass = worker->pass;
    pthread_mutex_lock(&pass->lock);
    pass->err = pass->err ? pass->err : err;
    dfs_run_progress(pass->run, "data", pass->done, pass->total);
    worker->to_sum = NULL;
    while (!pass->err && !worker->to_sum && !worker->reader.filling.len &&
           pass->next < pass->segments.count) {
        const struct dfs_usage *usage = (struct dfs_usage *)pass->segments.items + pass->next;
        if (!pass->summed) {
            pass->summed = true;
            worker->to_sum = usage->state == DFS_SEGMENT_FINISHED ? usage : NULL;
            continue;
        }
        int result =
            dfs_audit_extents(&pass->cursor, pass->run->fs->store, usage->id.seq, add_extent, worker);
        if (result == DFS_READER_FULL)
            break;
        pass->err = result;
        pass->next++;
        pass->summed = false;
        pass->cursor = 0;
    }
    pass->done += worker->reader.filling.len;
    bool more = !pass->err && (worker->to_sum || worker->reader.filling.len);
    pthread_mutex_unlock(&pass->lock);
    return more;
}

/* A segment that is gone is the inventory's to report. */
static int verify_checksum(struct pass *pass, const struct dfs_usage *usage)
{
    struct dfs_run *run = pass->run;
    int err = dfs_segment_verify_patiently(run->storage, &(struct dfs_segment_file){usage->id, DFS_DATA});
    if (err == -ENOENT || !dfs_is_file_fault(err))
        return err == -ENOENT ? 0 : err;
    struct dfs_path path = dfs_segment_path(usage->id, DFS_DATA);
    pthread_mutex_lock(&pass->lock);
    dfs_run_report(run, (struct dfs_problem){.kind = DFS_BAD_CHECKSUM, .file = path.text}, "%s",
                   dfs_checksum_fault(err));
    err = dfs_array_push(&run->unsummed, &usage->id);
    pthread_mutex_unlock(&pass->lock);
    return err;
}

static int count_good(void *context, const uint8_t *bytes, size_t len, uint64_t off)
{
    (void)bytes, (void)off;
    ((struct worker *)context)->verified += len;
    return 0;
}

static int keep_loss(void *context, const struct dfs_loss *loss)
{
    struct worker *worker = context;
    struct pass *pass = worker->pass;
    struct dfs_array *losses = &pass->run->losses;
    pthread_mutex_lock(&pass->lock);
    bool joined =
        worker->last_loss && dfs_loss_join((struct dfs_loss *)losses->items + worker->last_loss - 1, loss);
    int err = joined ? 0 : dfs_array_push(losses, loss);
    worker->last_loss = joined ? worker->last_loss : losses->count;
    if (!err && pass->run->has_snapshots)
        err = dfs_run_cover_loss(pass->run, loss);
    pthread_mutex_unlock(&pass->lock);
    return err;
}

static void *work(void *context)
{
    struct worker *worker = context;
    for (int err = 0; next_job(worker, err);)
        err = worker->to_sum ? verify_checksum(worker->pass, worker->to_sum)
                             : dfs_reader_advance(&worker->reader, false);
    next_job(worker, dfs_reader_advance(&worker->reader, true));
    return NULL;
}

static int run_workers(struct pass *pass)
{
    size_t cores = dfs_max(1, sysconf(_SC_NPROCESSORS_ONLN));
    size_t most = dfs_engine_has_gpu(pass->run->fs->engine) ? MAX_GPU_WORKERS : MAX_WORKERS;
    size_t count = dfs_min(dfs_min(cores, most), pass->total / BYTES_PER_WORKER + 1);
    struct worker *workers = calloc(count, sizeof *workers);
    if (!workers)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        workers[i].pass = pass;
        workers[i].reader = (struct dfs_reader){
            .fs = pass->run->fs, .good = count_good, .lost = keep_loss, .context = &workers[i]};
    }
    size_t started = 1;
    while (started < count && pthread_create(&workers[started].thread, NULL, work, &workers[started]) == 0)
        started++;
    work(&workers[0]);
    for (size_t i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    for (size_t i = 0; i < started; i++) {
        pass->run->result->verified_bytes += workers[i].verified;
        dfs_reader_clear(&workers[i].reader);
    }
    free(workers);
    return pass->err;
}

static int file_order(const void *a, const void *b)
{
    const struct dfs_loss *left = a, *right = b;
    return left->ino != right->ino ? DFS_ORDER(left->ino, right->ino) : DFS_ORDER(left->off, right->off);
}

static int report_losses(struct dfs_run *run)
{
    dfs_array_sort(&run->losses, sizeof(struct dfs_loss), file_order);
    const struct dfs_loss *losses = run->losses.items;
    for (size_t i = 0; i < run->losses.count;) {
        struct dfs_loss loss = losses[i++];
        while (i < run->losses.count && dfs_loss_join(&loss, &losses[i]))
            i++;
        char *path = dfs_audit_path(run->fs->store, loss.ino);
        if (!path)
            return -ENOMEM;
        dfs_run_report_loss(run, &loss, path);
        free(path);
    }
    return 0;
}

int dfs_pass_data(struct dfs_run *run)
{
    struct pass pass = {.run = run, .lock = PTHREAD_MUTEX_INITIALIZER};
    int err = dfs_usage_list(&pass.segments, run->fs->store);
    for (size_t i = 0; !err && i < pass.segments.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)pass.segments.items + i;
        struct dfs_path path = dfs_segment_path(usage->id, DFS_DATA);
        pass.total += usage->live;
        if (usage->state != DFS_SEGMENT_FINISHED && usage->live)
            dfs_run_report(run, (struct dfs_problem){.kind = DFS_NOTE_UNFINISHED, .file = path.text}, "%s",
                           usage->state == DFS_SEGMENT_OPEN ? "it was left unfinished, as by a crash"
                                                            : "it has no valid checksum");
    }
    if (!err)
        err = run_workers(&pass);
    free(pass.segments.items);
    return err ? err : report_losses(run);
}
