#include "fs/bucket/cache.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "fs/base/table.h"
#include "fs/bucket/bucket.h"
#include "fs/bucket/sums.h"
#include "fs/log/segment.h"
#include "kernels/bytes.h"

#define FOLDER "kept"
#define SUMS_SUFFIX ".sums"

/* Of one file. */
struct range {
    uint64_t file_id, off, len;
};

struct kept {
    struct range range;
    struct kept *next_of_file;
    TAILQ_ENTRY(kept) by_use;
};

struct dfs_cache {
    struct dfs_storage *storage;
    pthread_mutex_t lock;   /* Guards the rest. No I/O is done, and no other lock taken, under it. */
    struct dfs_table files; /* For each id, the first of its ranges. */
    TAILQ_HEAD(, kept) by_use;
    struct dfs_cache_use use;
};

struct local_path {
    char text[64];
};

static struct local_path path_of(struct range range, const char *suffix)
{
    struct local_path path;
    snprintf(path.text, sizeof path.text, FOLDER "/%" PRIx64 "-%" PRIx64 "-%" PRIx64 "%s", range.file_id,
             range.off, range.len, suffix);
    return path;
}

/* A disk gives each of the two files whole blocks. */
static uint64_t cost_of(struct range range)
{
    uint64_t units = dfs_div_up(range.len, DFS_UNIT_LEN);
    return (units + dfs_div_up(units * DFS_SUM_LEN, DFS_UNIT_LEN)) * DFS_UNIT_LEN;
}

static void remove_files(struct dfs_cache *cache, struct range range)
{
    dfs_storage_remove(cache->storage, path_of(range, "").text);
    dfs_storage_remove(cache->storage, path_of(range, SUMS_SUFFIX).text);
}

/* find(), remember() and discard() need the lock. */
static struct kept *find(struct dfs_cache *cache, uint64_t file_id, uint64_t off)
{
    struct kept *kept = dfs_table_item(&cache->files, file_id);
    while (kept && off - kept->range.off >= kept->range.len)
        kept = kept->next_of_file;
    return kept;
}

static int remember(struct dfs_cache *cache, struct range range)
{
    struct kept *kept = malloc(sizeof *kept);
    struct dfs_cell *cell = kept ? dfs_table_put(&cache->files, range.file_id) : NULL;
    if (!cell) {
        free(kept);
        return -ENOMEM;
    }
    *kept = (struct kept){.range = range, .next_of_file = cell->item};
    cell->item = kept;
    TAILQ_INSERT_TAIL(&cache->by_use, kept, by_use);
    cache->use.kept += cost_of(range);
    return 0;
}

/* It drops the lock meanwhile. The room counts as taken until the files are gone. */
static void discard(struct dfs_cache *cache, struct kept *kept)
{
    struct range range = kept->range;
    struct dfs_cell *cell = dfs_table_find(&cache->files, range.file_id);
    struct kept *first = cell->item, **link = &first;
    while (*link != kept)
        link = &(*link)->next_of_file;
    *link = kept->next_of_file;
    cell->item = first;
    if (!first)
        dfs_table_remove(&cache->files, cell);
    TAILQ_REMOVE(&cache->by_use, kept, by_use);
    free(kept);
    pthread_mutex_unlock(&cache->lock);
    remove_files(cache, range);
    pthread_mutex_lock(&cache->lock);
    cache->use.kept -= cost_of(range);
}

static int find_kept(void *context, const char *name)
{
    struct dfs_cache *cache = context;
    struct range range = {0};
    char *end;
    range.file_id = strtoull(name, &end, 16);
    range.off = *end ? strtoull(end + 1, &end, 16) : 0;
    range.len = *end ? strtoull(end + 1, &end, 16) : 0;
    bool sums = *end;
    if (!range.file_id || !range.len || range.len > DFS_MAX_SEGMENT_LEN || range.off > DFS_MAX_SEGMENT_LEN ||
        strcmp(path_of(range, sums ? SUMS_SUFFIX : "").text + sizeof FOLDER, name) != 0)
        return 0;
    /* A range has two local files, and a crash may have left only one. Either makes the range known, so that
     * a lone one is removed in its turn. */
    for (struct kept *kept = dfs_table_item(&cache->files, range.file_id); kept; kept = kept->next_of_file) {
        if (kept->range.off == range.off && kept->range.len == range.len)
            return 0;
    }
    return remember(cache, range);
}

static int choose_size(struct dfs_cache *cache)
{
    struct dfs_space disk;
    int err = cache->storage->ops->space(cache->storage, &disk);
    if (!err)
        cache->use.size =
            dfs_max(DFS_MIN_CACHE_SIZE, dfs_min(DFS_DEFAULT_CACHE_SIZE, (disk.free + cache->use.kept) / 2));
    return err;
}

int dfs_cache_open(struct dfs_cache **out, struct dfs_storage *storage, uint64_t size)
{
    struct dfs_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return -ENOMEM;
    cache->storage = storage;
    cache->use.size = size;
    pthread_mutex_init(&cache->lock, NULL);
    TAILQ_INIT(&cache->by_use);
    int err = storage->ops->mkdir(storage, FOLDER);
    if (!err || err == -EEXIST)
        err = storage->ops->list(storage, FOLDER, find_kept, cache);
    if (!err && !size)
        err = choose_size(cache);
    if (err) {
        dfs_cache_free(cache);
        return err;
    }
    /* The cache may have been given more room last time, so this drops what no longer fits. */
    dfs_cache_reserve(cache, 0, true);
    *out = cache;
    return 0;
}

void dfs_cache_free(struct dfs_cache *cache)
{
    if (!cache)
        return;
    for (struct kept *kept = TAILQ_FIRST(&cache->by_use), *next; kept; kept = next) {
        next = TAILQ_NEXT(kept, by_use);
        free(kept);
    }
    dfs_table_clear(&cache->files, NULL);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

struct dfs_cache_use dfs_cache_use(struct dfs_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    struct dfs_cache_use use = cache->use;
    pthread_mutex_unlock(&cache->lock);
    return use;
}

/* Room for what nobody reserves: the folders themselves, the journal and the cache's other small files. */
static uint64_t unaccounted(const struct dfs_cache_use *use)
{
    return DFS_MIB / 8 + use->size / 4096;
}

bool dfs_cache_reserve(struct dfs_cache *cache, uint64_t len, bool anyway)
{
    struct dfs_cache_use *use = &cache->use;
    pthread_mutex_lock(&cache->lock);
    bool granted = anyway || use->reserved + len <= use->size;
    use->reserved += granted ? len : 0;
    while (granted && use->reserved + use->kept + unaccounted(use) > use->size &&
           !TAILQ_EMPTY(&cache->by_use))
        discard(cache, TAILQ_FIRST(&cache->by_use));
    pthread_mutex_unlock(&cache->lock);
    return granted;
}

void dfs_cache_unreserve(struct dfs_cache *cache, uint64_t len)
{
    pthread_mutex_lock(&cache->lock);
    cache->use.reserved -= len;
    pthread_mutex_unlock(&cache->lock);
}

bool dfs_cache_shed(struct dfs_cache *cache, uint64_t len)
{
    uint64_t freed = 0;
    pthread_mutex_lock(&cache->lock);
    while (freed <= len && !TAILQ_EMPTY(&cache->by_use)) {
        freed += cost_of(TAILQ_FIRST(&cache->by_use)->range);
        discard(cache, TAILQ_FIRST(&cache->by_use));
    }
    pthread_mutex_unlock(&cache->lock);
    return freed != 0;
}

bool dfs_cache_has(struct dfs_cache *cache, uint64_t file_id, uint64_t off)
{
    pthread_mutex_lock(&cache->lock);
    bool found = find(cache, file_id, off);
    pthread_mutex_unlock(&cache->lock);
    return found;
}

static int read_range(struct dfs_cache *cache, void *out, size_t len, struct range range, uint64_t off)
{
    struct dfs_sum_range wanted = dfs_sums_for(len, off);
    struct local_path path = path_of(range, "");
    uint8_t *sums = malloc(wanted.len);
    int err =
        sums ? dfs_local_read(cache->storage, sums, wanted.len, path_of(range, SUMS_SUFFIX).text, wanted.off)
             : -ENOMEM;
    if (!err)
        err = dfs_summed_read(
            &(struct dfs_summed){cache->storage, path.text, range.file_id, range.off, range.len}, out, len,
            off, sums);
    free(sums);
    return err;
}

size_t dfs_cache_read(struct dfs_cache *cache, void *out, size_t len, uint64_t file_id, uint64_t off)
{
    pthread_mutex_lock(&cache->lock);
    struct kept *kept = find(cache, file_id, off);
    struct range range = kept ? kept->range : (struct range){0};
    if (kept) {
        TAILQ_REMOVE(&cache->by_use, kept, by_use);
        TAILQ_INSERT_TAIL(&cache->by_use, kept, by_use);
    }
    pthread_mutex_unlock(&cache->lock);
    if (!range.len)
        return 0;
    len = dfs_min(len, range.off + range.len - off);
    int err = read_range(cache, out, len, range, off - range.off);
    if (!err)
        return len;
    /* If it is no longer listed, it was dropped during the read. */
    pthread_mutex_lock(&cache->lock);
    kept = find(cache, file_id, off);
    if (kept && memcmp(&kept->range, &range, sizeof range) == 0) {
        cache->use.damaged += dfs_is_file_fault(err);
        discard(cache, kept);
    }
    pthread_mutex_unlock(&cache->lock);
    return 0;
}

static int write_file(struct dfs_storage *storage, const char *path, const void *data, size_t len)
{
    struct dfs_handle *file;
    int err = storage->ops->create(storage, &file, path);
    if (err)
        return err;
    err = storage->ops->append(storage, file, data, len);
    storage->ops->close(storage, file);
    if (err)
        dfs_storage_remove(storage, path);
    return err;
}

/* For a range whose bytes are in place, and whose cost is reserved. On success it no longer is. */
static int complete(struct dfs_cache *cache, struct range range, const struct dfs_array *sums)
{
    int err = write_file(cache->storage, path_of(range, SUMS_SUFFIX).text, sums->items, sums->count);
    pthread_mutex_lock(&cache->lock);
    if (!err && !(err = remember(cache, range)))
        cache->use.reserved -= cost_of(range);
    pthread_mutex_unlock(&cache->lock);
    if (err)
        remove_files(cache, range);
    return err;
}

void dfs_cache_keep(struct dfs_cache *cache, const void *data, size_t len, uint64_t file_id, uint64_t off)
{
    struct range range = {file_id, off, len};
    if (!dfs_cache_reserve(cache, cost_of(range), false))
        return;
    struct dfs_array sums = {0};
    int err = dfs_sums_add(&sums, data, len, file_id, off);
    if (!err)
        err = write_file(cache->storage, path_of(range, "").text, data, len);
    if (!err)
        err = complete(cache, range, &sums);
    free(sums.items);
    if (err)
        dfs_cache_unreserve(cache, cost_of(range));
    if (err == -ENOSPC)
        dfs_cache_shed(cache, 2 * len);
}

int dfs_cache_adopt(struct dfs_cache *cache, const char *path, uint64_t len, uint64_t file_id,
                    const struct dfs_array *sums)
{
    struct range range = {file_id, 0, len};
    dfs_cache_drop(cache, file_id);
    if (!dfs_cache_reserve(cache, cost_of(range) - len, false))
        return -ENOSPC;
    int err = cache->storage->ops->rename(cache->storage, path, path_of(range, "").text);
    if (!err)
        err = complete(cache, range, sums);
    if (err)
        dfs_cache_unreserve(cache, cost_of(range) - len);
    return err;
}

void dfs_cache_drop(struct dfs_cache *cache, uint64_t file_id)
{
    pthread_mutex_lock(&cache->lock);
    for (struct kept *kept; (kept = dfs_table_item(&cache->files, file_id));)
        discard(cache, kept);
    pthread_mutex_unlock(&cache->lock);
}

int dfs_cache_list(struct dfs_array *file_ids, struct dfs_cache *cache)
{
    int err = 0;
    pthread_mutex_lock(&cache->lock);
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&cache->files, cell));)
        err = dfs_array_push(file_ids, &cell->key);
    pthread_mutex_unlock(&cache->lock);
    return err;
}
