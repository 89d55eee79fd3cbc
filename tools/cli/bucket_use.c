#include "tools/cli/bucket_use.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/volume/lines.h"
#include "fs/volume/view.h"
#include "tools/cli/bucket_memory.h"
#include "tools/cli/ending.h"

#define SMALL_CACHE_SIZE (UINT64_C(512) << 20)

struct dfs_bucket_use {
    struct dfs_bucket_settings settings;
    enum dfs_purpose purpose;
    bool writes;
    bool unpublished; /* The cache was given as the volume, so what it shows says nothing about the bucket. */
    struct dfs_site site;
    struct dfs_cache_folder cache;
    struct dfs_storage *storage;
    const struct dfs_identity *identity;
    bool opened, admitted, claimed;
    struct dfs_ending ending;

    pthread_mutex_t lock; /* Guards the rest, once the bucket may call hear(). */
    struct dfs_memory memory;
    char volume[DFS_ID_TEXT_LEN]; /* Empty while there is no header. */
    bool gone_back;               /* The user has accepted that, and the memory has yet to be reset. */
    bool warned;
};

static struct dfs_bucket_mark mark_of(const struct dfs_bucket_use *use, uint64_t generation)
{
    struct dfs_bucket_mark mark = dfs_bucket_mark(dfs_bucket_of(use->storage));
    mark.generation = generation;
    return mark;
}

/* Adds the mark to the machine's memory. A failure is only a warning, since a full home folder is no reason
 * to keep anyone from a volume. */
static void remember(struct dfs_bucket_use *use, struct dfs_bucket_mark mark)
{
    if (use->unpublished)
        return;
    pthread_mutex_lock(&use->lock);
    int err = dfs_memory_add(&use->memory, &mark, use->volume, use->gone_back);
    if (err && !use->warned)
        dfs_log(LOG_WARNING, "cannot update %s: %s; this machine may not notice if %s goes back",
                use->memory.path, strerror(-err), use->site.url.text);
    use->warned |= err != 0;
    use->gone_back &= err != 0;
    pthread_mutex_unlock(&use->lock);
}

static void hear(void *use, const struct dfs_bucket_mark *mark)
{
    remember(use, *mark);
}

/* A command that reads little, or reads everything once, gets a small cache. That is not so for a cache that
 * a writer did not release, which may already hold more. */
static uint64_t cache_size_of(const struct dfs_bucket_use *use)
{
    bool small = use->writes || use->unpublished ? use->purpose == DFS_TO_SWEEP && !use->cache.binding.writing
                                                 : use->purpose != DFS_TO_MOUNT;
    return use->settings.cache_size ? use->settings.cache_size : small ? SMALL_CACHE_SIZE : 0;
}

/* Takes over `remote`. */
static int open_storage(struct dfs_bucket_use *use, struct dfs_remote *remote, struct dfs_error *error)
{
    const struct dfs_bucket_settings *settings = &use->settings;
    struct dfs_bucket_options options = {
        .name = use->site.url.text,
        .remote = remote,
        .cache_size = cache_size_of(use),
        .grace_ms = settings->has_grace ? settings->grace_ms : DFS_DEFAULT_GRACE_MS,
        .outage_ms = settings->outage_ms ? settings->outage_ms : DFS_DEFAULT_OUTAGE_MS,
        .local_fsync = settings->local_fsync,
        .takeover = settings->takeover,
        .accept_older = settings->accept_older,
        .fresh = use->purpose == DFS_TO_SWEEP && !use->unpublished,
        .one_shot = use->purpose != DFS_TO_MOUNT,
        .unpublished = use->unpublished,
        .seen = hear,
        .context = use};
    struct dfs_error why;
    int err = dfs_folder_open(&options.cache, use->cache.path, DFS_FOLDER_WRITE, &why);
    if (!err && use->writes && (err = dfs_folder_probe(options.cache, &why)))
        options.cache->ops->free(options.cache);
    if (!err)
        return dfs_bucket_open(&use->storage, &options, error);
    remote->ops->free(remote);
    return dfs_fail(error, err, "cannot use %s as the cache, so name another with -o cache=DIR: %s",
                    use->cache.path, why.text);
}

static void free_storage(struct dfs_bucket_use *use)
{
    if (use->storage)
        use->storage->ops->free(use->storage);
    use->storage = NULL;
}

/* Also takes note of the volume's id. */
static int read_headers(struct dfs_bucket_use *use, struct dfs_headers *headers, struct dfs_error *error)
{
    int err = dfs_headers_read(headers, use->storage, error);
    pthread_mutex_lock(&use->lock);
    *use->volume = '\0';
    if (!err)
        dfs_id_format(use->volume, dfs_headers_best(headers)->id);
    pthread_mutex_unlock(&use->lock);
    return err;
}

static int judge_records(struct dfs_bucket_use *use, struct dfs_error *error)
{
    struct dfs_bucket_mark mark = mark_of(use, 0);
    struct dfs_error why;
    int err = dfs_memory_judge(&use->memory, &mark, use->volume, use->purpose == DFS_TO_CREATE, &why);
    use->gone_back = err != 0;
    if (err && !use->settings.accept_older)
        return dfs_fail(error, err,
                        "%s; find out why, and to continue from what is there now, give -o accept_older",
                        why.text);
    return 0;
}

/* Returns 1 if the cache is of another volume, or of a history that the bucket no longer has. */
static int look(struct dfs_bucket_use *use, struct dfs_headers *headers, struct dfs_error *error)
{
    int header_err = read_headers(use, headers, error);
    /* A rotation that resumes finds its own unfinished volume. */
    bool headerless = header_err == -ENOENT || (header_err == -EINPROGRESS && use->purpose == DFS_TO_CREATE);
    if (use->unpublished || (header_err && !headerless))
        return header_err;
    int err = judge_records(use, error);
    if (err)
        return err;
    if (use->gone_back && *use->cache.binding.volume && !use->cache.binding.writing)
        return 1;
    return dfs_cache_folder_bind(&use->cache, use->volume, error);
}

static int open_anew(struct dfs_bucket_use *use, struct dfs_headers *headers, struct dfs_error *error)
{
    struct dfs_remote *remote;
    free_storage(use);
    int err = dfs_cache_folder_empty(&use->cache, error);
    if (err || (err = dfs_s3_open(&remote, &use->site.url, error)) ||
        (err = open_storage(use, remote, error)))
        return err;
    return look(use, headers, error);
}

static int take_cache(struct dfs_bucket_use *use, const struct dfs_opening *opening, struct dfs_error *error)
{
    if (use->unpublished)
        return dfs_cache_folder_take_as_volume(&use->cache, &use->site, opening->path, error);
    int err = dfs_cache_folder_take(&use->cache, &use->site, opening, error);
    return err ? err : dfs_memory_load(&use->memory, &use->site, error);
}

static int open_use(struct dfs_bucket_use *use, struct dfs_headers *headers,
                    const struct dfs_opening *opening, const char *url, struct dfs_error *error)
{
    struct dfs_remote *remote;
    int err = dfs_site_open(&use->site, &remote, url, error);
    if (err)
        return err;
    if ((err = take_cache(use, opening, error))) {
        remote->ops->free(remote);
        dfs_cache_folder_close(&use->cache);
        return err;
    }
    if (!(err = open_storage(use, remote, error)) && (err = look(use, headers, error)) > 0)
        err = open_anew(use, headers, error);
    if (err || *use->volume || dfs_opening_makes(opening))
        return err;
    if (mark_of(use, 0).lineage)
        return dfs_fail(
            error, -ENOENT,
            "the volume here has no header; if a dynafs-copy to it was interrupted, run that again");
    return dfs_fail(
        error, -ENOENT,
        "there is no volume here at %s; check the URL and the endpoint, or make one with dynafs-mkfs",
        dfs_endpoint_name(use->site.endpoint));
}

static int release(struct dfs_bucket_use *use, struct dfs_error *error)
{
    struct dfs_error why;
    int err = dfs_bucket_release(dfs_bucket_of(use->storage), &why);
    if (err)
        return dfs_fail(error, err, "%s; the cache is %s", why.text, use->cache.path);
    return dfs_cache_folder_set_writing(&use->cache, false, error);
}

static bool leaves_nothing(const struct dfs_bucket_use *use)
{
    const struct dfs_cache_folder *cache = &use->cache;
    return cache->lock_fd >= 0 && !cache->chosen && !cache->binding.writing &&
           (use->writes ? use->purpose == DFS_TO_SWEEP && use->opened : use->purpose != DFS_TO_MOUNT);
}

/* Releases the bucket wherever the command happens to be. The bucket then has what a power cut at this moment
 * would have left, which every command allows for. */
static void end_at_signal(void *context)
{
    struct dfs_bucket_use *use = context;
    struct dfs_error error;
    if (use->claimed && isatty(STDERR_FILENO))
        dfs_log(LOG_NOTICE, "releasing %s; press Ctrl-C again to stop at once", use->site.url.text);
    if (use->claimed && release(use, &error))
        dfs_log(LOG_ERR, "%s: %s", use->site.url.text, error.text);
    dfs_bucket_give_up(dfs_bucket_of(use->storage));
    if (leaves_nothing(use))
        dfs_cache_folder_empty(&use->cache, NULL);
}

static int prepare_for_signals(struct dfs_bucket_use *use, struct dfs_error *error)
{
    use->ending = (struct dfs_ending){.run = end_at_signal, .context = use};
    int err = dfs_ending_add(&use->ending);
    if (err)
        dfs_error_set(error, "cannot start a thread: %s; raise the limit on processes", strerror(-err));
    return err;
}

int dfs_bucket_use_open(struct dfs_bucket_use **out, struct dfs_bucket_parts *parts,
                        struct dfs_headers *headers, const struct dfs_opening *opening,
                        const struct dfs_binding *binding, struct dfs_error *error)
{
    struct dfs_bucket_use *use = *out = calloc(1, sizeof *use);
    if (!use)
        return dfs_fail(error, -ENOMEM, "out of memory");
    if (opening->settings)
        use->settings = *opening->settings;
    use->purpose = opening->purpose;
    use->writes = dfs_opening_writes(opening);
    use->unpublished = binding != NULL;
    use->cache.lock_fd = -1;
    pthread_mutex_init(&use->lock, NULL);
    int err = open_use(use, headers, opening, binding ? binding->url : opening->path, error);
    use->opened = !err;
    if (!err && use->purpose != DFS_TO_MOUNT)
        err = prepare_for_signals(use, error);
    if (!err)
        *parts = (struct dfs_bucket_parts){use->storage, use->cache.path, dfs_site_address(&use->site)};
    return err;
}

/* Gives 0 for a volume in which this version finds no commit. Whatever needs one then fails in its own words,
 * and a check or a change of keys can go on. */
static int find_generation(uint64_t *generation, const struct dfs_bucket_use *use, struct dfs_error *error)
{
    struct dfs_volume *view;
    *generation = 0;
    int err = dfs_view_find(&view, use->storage, use->identity, NULL,
                            (struct dfs_pages_options){.start = DFS_START_AT_HEAD}, error);
    if (err)
        return err == -ENOLINK || err == -ENOTSUP ? 0 : err;
    if ((err = dfs_line_follow(&view)))
        dfs_error_set(error, "cannot read meta/: %s; try again", strerror(-err));
    else
        *generation = dfs_line_of(view).newest.contents_generation;
    dfs_volume_abandon(view);
    return err;
}

static int judge_generation(uint64_t *min_generation, struct dfs_bucket_use *use, struct dfs_error *error)
{
    uint64_t generation, known = dfs_memory_generation(&use->memory, use->volume);
    int err = find_generation(&generation, use, error);
    if (err)
        return err;
    if (generation && generation < known && !use->settings.accept_older)
        return dfs_fail(error, -ESTALE,
                        "the volume has gone back, or has lost its last commits: it is at generation %" PRIu64
                        ", and this machine has seen generation %" PRIu64
                        "; find out why, and to continue from what is there now, give -o accept_older",
                        generation, known);
    use->gone_back |= generation && generation < known;
    *min_generation = use->settings.accept_older ? 0 : known;
    remember(use, mark_of(use, generation));
    return 0;
}

/* The cache is marked first, so that no crash leaves it with changes and without the mark. */
static int claim(struct dfs_bucket_use *use, struct dfs_error *error)
{
    bool was_writing = use->cache.binding.writing;
    struct dfs_error why;
    int err = dfs_cache_folder_set_writing(&use->cache, true, error);
    if (err)
        return err;
    err = dfs_bucket_claim(dfs_bucket_of(use->storage), use->identity, &why);
    use->claimed = !err;
    if (!err)
        return 0;
    /* After any other error the claim may have reached the bucket, and only this cache could go on with
     * it. */
    if (err == -EBUSY || err == -ENOTSUP || err == -ENOTEMPTY || err == -EACCES)
        dfs_cache_folder_set_writing(&use->cache, was_writing, NULL);
    if (err == -EBADMSG)
        return dfs_fail(error, err, "%s; the cache is %s", why.text, use->cache.path);
    if (err != -ENOTUNIQ)
        return dfs_fail(error, err, "%s", why.text);
    return dfs_fail(
        error, err,
        "this machine's cache may have changes that were never uploaded, and another writer has since "
        "changed the volume without them; copy out what you need with dynafs-fsck --extract DIR "
        "%s, and then remove that folder",
        use->cache.path);
}

int dfs_bucket_use_admit(uint64_t *min_generation, struct dfs_bucket_use *use,
                         const struct dfs_identity *identity, struct dfs_error *error)
{
    use->identity = identity;
    int err = 0;
    if (identity && *use->volume && !use->unpublished)
        err = judge_generation(min_generation, use, error);
    else
        remember(use, mark_of(use, 0));
    use->admitted = !err;
    if (err || !use->writes)
        return err;
    dfs_ending_hold();
    err = claim(use, error);
    dfs_ending_allow();
    return err;
}

/* A mount tells the bucket of its commits as it goes. A command's are looked up at its end, as is the volume
 * that it may have made. */
static uint64_t find_last_generation(struct dfs_bucket_use *use)
{
    struct dfs_headers headers;
    uint64_t generation = 0;
    if (use->purpose != DFS_TO_MOUNT && read_headers(use, &headers, NULL) == 0 && use->identity)
        find_generation(&generation, use, NULL);
    return generation;
}

/* Releases the bucket, and remembers where it now stands. A repair under accept_older may have given up
 * commits, and the memory is then reset to the lower generation. */
static int finish_writing(struct dfs_bucket_use *use, uint64_t generation, struct dfs_error *error)
{
    int err = release(use, error);
    if (err)
        return err;
    pthread_mutex_lock(&use->lock);
    use->gone_back |= generation && use->settings.accept_older &&
                      generation < dfs_memory_generation(&use->memory, use->volume);
    pthread_mutex_unlock(&use->lock);
    remember(use, mark_of(use, generation));
    return *use->cache.binding.volume ? 0 : dfs_cache_folder_bind(&use->cache, use->volume, error);
}

/* The layers above know only an error number, and their advice is for a disk. */
static void explain(const struct dfs_bucket_use *use, int err, struct dfs_error *error)
{
    struct dfs_bucket_status status;
    dfs_bucket_status(&status, dfs_bucket_of(use->storage));
    struct dfs_error said = *error;
    if (err == -ESTALE && status.stale_reads)
        dfs_error_set(error, "this command took so long that the volume's writer has deleted files that it "
                             "needed; try again, or mount the writer with a longer -o grace=TIME");
    else if (err == -ETIMEDOUT && !*status.trouble.text)
        dfs_error_set(error, "%s has stopped answering (%s)", dfs_endpoint_name(use->site.endpoint),
                      said.text);
    else if (*status.trouble.text && !strstr(said.text, status.trouble.text))
        dfs_error_set(error, "%s (%s)", status.trouble.text, said.text);
}

int dfs_bucket_use_close(struct dfs_bucket_use *use, int err, struct dfs_error *error)
{
    if (err && error && use->opened)
        explain(use, err, error);
    struct dfs_error why;
    uint64_t generation = use->claimed && !err ? find_last_generation(use) : 0;
    dfs_ending_hold();
    dfs_ending_remove(&use->ending);
    int release_err = use->claimed ? finish_writing(use, generation, &why) : 0;
    if (!err && use->opened && !use->admitted)
        remember(use, mark_of(use, 0));
    if (release_err && err && error)
        dfs_log(LOG_WARNING, "%s: %s", use->site.url.text, why.text);
    if (release_err && !err)
        err = dfs_fail(error, release_err, "%s", why.text);
    free_storage(use);
    if (leaves_nothing(use))
        dfs_cache_folder_empty(&use->cache, NULL);
    dfs_cache_folder_close(&use->cache);
    pthread_mutex_destroy(&use->lock);
    free(use);
    dfs_ending_allow();
    return err;
}
