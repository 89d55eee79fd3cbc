/* Appending to the twin files of this mount's open meta segment. */
#include <errno.h>

#include "fs/pages/state.h"

void dfs_append_drop(struct dfs_pages *pages)
{
    for (unsigned twin = 0; twin < 2; twin++) {
        if (pages->open.files[twin])
            pages->storage->ops->close(pages->storage, pages->open.files[twin]);
    }
    dfs_checksum_free(pages->open.checksum);
    pages->open = (struct dfs_open_segment){0};
}

int dfs_append_sync(struct dfs_pages *pages, enum dfs_segment_kind twin)
{
    int err = pages->storage->ops->sync(pages->storage, pages->open.files[twin]);
    /* The kernel has marked the pages clean, so a second sync would succeed and prove nothing. */
    if (err)
        pages->failed = err;
    return err;
}

/* Leaves the segment unfinished, for the cleaner. A head may move past it, so what it holds becomes durable
 * in both twins; if it holds no commit, it goes at once: a disk may stay full through more
 * attempts than the table of segments has rows. */
static int abandon(struct dfs_pages *pages, int err)
{
    struct dfs_open_segment *open = &pages->open;
    struct dfs_segment_id id = open->segment->id;
    bool useful = open->has_commit;
    if (useful && dfs_append_sync(pages, DFS_TWIN_A) == 0)
        dfs_append_sync(pages, DFS_TWIN_B);
    dfs_append_drop(pages);
    if (!useful) {
        pthread_mutex_lock(&pages->lock);
        dfs_twins_delete(&pages->twins, id);
        pthread_mutex_unlock(&pages->lock);
    }
    return err;
}

int dfs_append_begin(struct dfs_pages *pages)
{
    struct dfs_storage *storage = pages->storage;
    struct dfs_open_segment *open = &pages->open;
    struct dfs_segment_id id = {pages->next_seq++, pages->options.mount};
    pthread_mutex_lock(&pages->lock);
    open->segment = dfs_twins_add(&pages->twins, id);
    pthread_mutex_unlock(&pages->lock);
    if (!open->segment)
        return -ENOMEM;
    open->checksum = dfs_checksum_new(id);
    int err = open->checksum ? 0 : -ENOMEM;
    for (enum dfs_segment_kind twin = DFS_TWIN_A; !err && twin <= DFS_TWIN_B; twin++)
        err = storage->ops->create(storage, &open->files[twin], dfs_segment_path(id, twin).text);
    if (!err && (err = storage->ops->sync_dir(storage, "meta")))
        pages->failed = err;
    return err ? abandon(pages, err) : 0;
}

static int append_both(struct dfs_pages *pages, const uint8_t *data, size_t len)
{
    for (unsigned twin = 0; twin < 2; twin++) {
        int err = pages->storage->ops->append(pages->storage, pages->open.files[twin], data, len);
        if (err)
            return abandon(pages, err);
    }
    return 0;
}

int dfs_append_blocks(struct dfs_pages *pages, const uint8_t *blocks, uint32_t count)
{
    size_t len = (size_t)count * DFS_PAGE_SIZE;
    dfs_checksum_add(pages->open.checksum, blocks, len);
    int err = append_both(pages, blocks, len);
    if (!err)
        pages->open.blocks += count;
    return err;
}

int dfs_append_finish(struct dfs_pages *pages)
{
    uint8_t trailer[DFS_TRAILER_LEN];
    dfs_checksum_trailer(trailer, pages->open.checksum);
    int err = append_both(pages, trailer, sizeof trailer);
    if (err)
        return err;
    for (enum dfs_segment_kind twin = DFS_TWIN_A; !err && twin <= DFS_TWIN_B; twin++)
        err = dfs_append_sync(pages, twin);
    pthread_mutex_lock(&pages->lock);
    pages->open.segment->finished = !err;
    pthread_mutex_unlock(&pages->lock);
    dfs_append_drop(pages);
    return err;
}
