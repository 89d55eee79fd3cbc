#include "fs/file/fetch.h"

#include <errno.h>
#include <stdlib.h>

static bool extends(const struct dfs_fetched *item, const struct dfs_fetched *next)
{
    size_t len = item->extent.len;
    return item->extent.ino == next->extent.ino && len + next->extent.len <= DFS_WINDOW &&
           item->plain + len == next->plain && item->sealed + len == next->sealed &&
           dfs_extent_continues(&item->extent, &next->extent, item->chunk_size);
}

int dfs_fetch_add(struct dfs_fetch *fetch, const struct dfs_inode *inode, const struct dfs_extent *extent,
                  uint8_t *plain, uint8_t *sealed)
{
    struct dfs_fetched item = {*extent, inode->chunk_size, inode->nonce, plain, sealed, 0};
    int err = dfs_array_append(&fetch->tags, extent->tags, dfs_extent_tags_len(extent), 1);
    if (err)
        return err;
    struct dfs_fetched *last =
        fetch->items.count ? (struct dfs_fetched *)fetch->items.items + fetch->items.count - 1 : NULL;
    if (last && extends(last, &item)) {
        last->extent.last = extent->last;
        last->extent.len += extent->len;
        return 0;
    }
    err = dfs_datalog_pin(fetch->fs->log, extent->place.segment);
    if (!err && (err = dfs_array_push(&fetch->items, &item)))
        dfs_datalog_unpin(fetch->fs->log, extent->place.segment);
    if (err)
        fetch->tags.count -= dfs_extent_tags_len(extent);
    return err;
}

static bool follows_on_disk(const struct dfs_fetched *item, const struct dfs_fetched *next)
{
    return dfs_segment_same(item->extent.place.segment, next->extent.place.segment) &&
           item->extent.place.off + item->extent.len == next->extent.place.off &&
           item->sealed + item->extent.len == next->sealed;
}

void dfs_fetch_read(struct dfs_fetch *fetch)
{
    struct dfs_fetched *items = fetch->items.items;
    for (size_t begin = 0, end; begin < fetch->items.count; begin = end) {
        size_t len = items[begin].extent.len;
        for (end = begin + 1; end < fetch->items.count && follows_on_disk(&items[end - 1], &items[end]);
             end++)
            len += items[end].extent.len;
        items[begin].err =
            dfs_datalog_read(fetch->fs->log, items[begin].sealed, len, items[begin].extent.place);
        if (!items[begin].err || end == begin + 1)
            continue;
        /* A bad sector, or the end of a file that was cut short, costs only the items that it hits. */
        for (struct dfs_fetched *item = &items[begin]; item < &items[end]; item++)
            item->err = dfs_datalog_read(fetch->fs->log, item->sealed, item->extent.len, item->extent.place);
    }
}

static struct dfs_batch batch_of(const struct dfs_fetched *item, const struct dfs_shared_keys *keys)
{
    return (struct dfs_batch){.keys = keys->keys,
                              .out = item->plain,
                              .in = item->sealed,
                              .len = item->extent.len,
                              .chunk_size = item->chunk_size,
                              .first_chunk = item->extent.first,
                              .suite = item->extent.suite,
                              .nonce = item->extent.nonce,
                              .tags = (uint8_t *)item->extent.tags};
}

struct dfs_opening {
    struct dfs_job job;
    struct dfs_shared_keys **keys; /* For each batch. They lie after the batches. */
    struct dfs_batch batches[];
};

void dfs_fetch_submit(struct dfs_fetch *fetch)
{
    size_t count = fetch->items.count;
    if (!count)
        return;
    struct dfs_opening *opening = fetch->opening =
        malloc(sizeof *opening + count * (sizeof(struct dfs_batch) + sizeof(struct dfs_shared_keys *)));
    if (opening)
        *opening = (struct dfs_opening){{.batches = opening->batches}, (void *)(opening->batches + count)};
    struct dfs_fetched *items = fetch->items.items;
    const uint8_t *tags = fetch->tags.items;
    for (struct dfs_fetched *item = items; item < items + count;
         tags += dfs_extent_tags_len(&item++->extent)) {
        item->extent.tags = tags;
        struct dfs_shared_keys *keys;
        if (!opening)
            item->err = -ENOMEM;
        if (item->err || (item->err = dfs_keys_take(&keys, fetch->fs, item->extent.ino, &item->file_nonce)))
            continue;
        opening->keys[opening->job.count] = keys;
        opening->batches[opening->job.count++] = batch_of(item, keys);
    }
    if (opening)
        dfs_engine_submit(fetch->fs->engine, &opening->job);
}

int dfs_fetch_complete(struct dfs_fetch *fetch)
{
    struct dfs_opening *opening = fetch->opening;
    struct dfs_fetched *items = fetch->items.items;
    bool sound = opening && dfs_engine_complete(fetch->fs->engine, &opening->job) == 0;
    int first = 0;
    for (size_t i = 0, batch = 0; i < fetch->items.count; i++) {
        if (opening && !items[i].err) {
            items[i].err = sound ? 0 : opening->batches[batch].err;
            dfs_keys_give(fetch->fs, opening->keys[batch++]);
        }
        first = first ? first : items[i].err;
    }
    free(opening);
    fetch->opening = NULL;
    return first;
}

void dfs_fetch_clear(struct dfs_fetch *fetch)
{
    if (fetch->opening)
        dfs_fetch_complete(fetch);
    const struct dfs_fetched *items = fetch->items.items;
    for (size_t i = 0; i < fetch->items.count; i++)
        dfs_datalog_unpin(fetch->fs->log, items[i].extent.place.segment);
    free(fetch->items.items);
    free(fetch->tags.items);
    *fetch = (struct dfs_fetch){.fs = fetch->fs};
}

const char *dfs_fetch_fault(int err)
{
    return err == -EBADMSG   ? "a chunk fails authentication"
           : err == -ENOENT  ? "the segment is missing"
           : err == -ENODATA ? "the segment is truncated"
                             : strerror(-err);
}
