#include "fs/replica/job.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

#include "fs/base/address.h"

enum { MAX_THREADS = 16 };

int dfs_copy_stop(struct dfs_copy_job *job, enum dfs_copy_outcome outcome, int err, const char *format, ...)
{
    pthread_mutex_lock(&job->lock);
    if (!job->err) {
        va_list args;
        va_start(args, format);
        vsnprintf(job->error->text, sizeof job->error->text, format, args);
        va_end(args);
        job->err = err;
        job->result->outcome = outcome;
    }
    pthread_mutex_unlock(&job->lock);
    return err;
}

static int storage_failed(struct dfs_copy_job *job, int err, const char *name, const char *path)
{
    const char *remedy = err == -ENOSPC ? "free some space there, and run the copy again"
                         : err == -ELOOP
                             ? "dynafs follows no symbolic links inside a volume, so remove the link"
                         : err == -EACCES || err == -EPERM ? "run the copy as the folder's owner"
                         : dfs_address_is_url(name)        ? "run the copy again, and it will resume"
                                                           : "check the disk, and run the copy again";
    return err ? dfs_copy_stop(job, DFS_OUTCOME_FAILED, err, "%s%s%s: %s; %s", name, path ? "/" : "",
                               path ? path : "", strerror(-err), remedy)
               : 0;
}

int dfs_copy_source_failed(struct dfs_copy_job *job, int err, const char *path)
{
    return storage_failed(job, err, job->source->name, path);
}

int dfs_copy_dest_failed(struct dfs_copy_job *job, int err, const char *path)
{
    return storage_failed(job, err, job->dest->name, path);
}

void dfs_copy_warn(struct dfs_copy_job *job, const char *format, ...)
{
    struct dfs_error warning;
    va_list args;
    va_start(args, format);
    vsnprintf(warning.text, sizeof warning.text, format, args);
    va_end(args);
    pthread_mutex_lock(&job->lock);
    if (job->options->warn)
        job->options->warn(job->options->context, warning.text);
    pthread_mutex_unlock(&job->lock);
}

void dfs_copy_damage(struct dfs_copy_job *job, enum dfs_harm harm, int err, const char *path)
{
    static const char *const consequences[] = {
        [DFS_HARM_SPARE] = "its other copy is used instead",
        [DFS_HARM_LOST] = "the destination keeps its own copy",
        [DFS_HARM_SENT] = "it was copied as it is, and a snapshot that needs it may have lost data",
        [DFS_HARM_BLOCKING] = "it was not copied",
    };
    const char *fault = err == -ENOENT    ? "it is missing"
                        : err == -ENODATA ? "it is truncated"
                        : err == -EBADMSG ? "it fails its checksum"
                        : err == -EILSEQ  ? "it has no checksum, and differs from the destination's copy"
                                          : strerror(-err);
    dfs_copy_warn(job, "%s/%s: %s; %s", job->source->name, path, fault, consequences[harm]);
    pthread_mutex_lock(&job->lock);
    job->result->source_damaged = true;
    job->harmed |= harm != DFS_HARM_SPARE;
    job->incomplete |= harm == DFS_HARM_BLOCKING;
    int listed = dfs_array_append(&job->rot, path, strlen(path), 1);
    listed = listed ? listed : dfs_array_append(&job->rot, "\n", 1, 1);
    pthread_mutex_unlock(&job->lock);
    dfs_copy_dest_failed(job, listed, DFS_ROT_FILE);
}

int dfs_copy_advance(struct dfs_copy_job *job, uint64_t amount)
{
    pthread_mutex_lock(&job->lock);
    /* A file that is taken from its twin counts twice. */
    job->done = dfs_min(job->done + amount, job->total);
    if (amount && job->options->progress)
        job->options->progress(job->options->context, job->step, job->done, job->total);
    int err = job->err;
    pthread_mutex_unlock(&job->lock);
    return err;
}

struct crew {
    struct dfs_copy_job *job;
    atomic_size_t next;
    size_t count;
    void (*work)(struct dfs_copy_job *job, void *context, size_t index);
    void *context;
};

static void *run(void *context)
{
    struct crew *crew = context;
    for (size_t index; !dfs_copy_advance(crew->job, 0) && (index = crew->next++) < crew->count;)
        crew->work(crew->job, crew->context, index);
    return NULL;
}

/* The work gets done with however many threads will start. */
int dfs_copy_for_each(struct dfs_copy_job *job, const char *step, uint64_t total, size_t count,
                      void (*work)(struct dfs_copy_job *job, void *context, size_t index), void *context)
{
    job->step = step;
    job->done = 0;
    job->total = total;
    struct crew crew = {job, 0, count, work, context};
    pthread_t threads[MAX_THREADS];
    size_t started = 0, wanted = dfs_min(dfs_min(job->options->threads, MAX_THREADS), count);
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, run, &crew) == 0)
        started++;
    run(&crew);
    while (started)
        pthread_join(threads[--started], NULL);
    return job->err;
}
