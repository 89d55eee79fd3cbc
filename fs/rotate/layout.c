#include "fs/rotate/layout.h"

#include <errno.h>

#define NO_WINDOW UINT64_MAX

static int add_extent(void *context, const struct dfs_extent *extent)
{
    struct dfs_layout *layout = context;
    uint64_t first = layout->window * (DFS_WINDOW / layout->chunk_size);
    if (extent->first - first < layout->count)
        return -EUCLEAN;
    while (layout->count < extent->first - first)
        layout->chunks[layout->count++] = (struct dfs_laid_chunk){0};
    for (uint64_t chunk_no = extent->first; chunk_no <= extent->last; chunk_no++) {
        struct dfs_extent chunk = dfs_extent_slice(extent, chunk_no, chunk_no, layout->chunk_size);
        layout->chunks[layout->count++] = (struct dfs_laid_chunk){chunk.nonce, chunk.len, chunk.place};
    }
    return 0;
}

int dfs_layout_read(struct dfs_layout *layout, const struct dfs_version *version, uint64_t window)
{
    const struct dfs_inode *inode = &version->inode;
    layout->window = window;
    layout->chunk_size = inode->stored ? inode->chunk_size : DFS_MIN_CHUNK_SIZE;
    layout->count = 0;
    if (!inode->stored)
        return 0;
    uint64_t chunks = DFS_WINDOW / inode->chunk_size;
    uint64_t last = dfs_min((window + 1) * chunks, dfs_div_up(inode->size, inode->chunk_size)) - 1;
    return last < window * chunks
               ? 0
               : dfs_extent_each(version->fs->store, inode, window * chunks, last, add_extent, layout);
}

uint32_t dfs_layout_stored(const struct dfs_layout *layout, struct dfs_part part)
{
    unsigned first = part.off / layout->chunk_size;
    for (unsigned i = dfs_min(layout->count, (part.off + part.len) / layout->chunk_size); i-- > first;) {
        if (layout->chunks[i].len)
            return (i - first) * layout->chunk_size + layout->chunks[i].len;
    }
    return 0;
}

static const struct dfs_laid_chunk *chunk_at(const struct dfs_layout *layout, unsigned index)
{
    static const struct dfs_laid_chunk hole;
    return index < layout->count ? &layout->chunks[index] : &hole;
}

bool dfs_layout_shares(const struct dfs_layout *one, const struct dfs_layout *other, struct dfs_part part)
{
    if (one->chunk_size != other->chunk_size)
        return !dfs_layout_stored(one, part) && !dfs_layout_stored(other, part);
    for (unsigned i = part.off / one->chunk_size; i < (part.off + part.len) / one->chunk_size; i++) {
        const struct dfs_laid_chunk *left = chunk_at(one, i), *right = chunk_at(other, i);
        if (left->len != right->len || memcmp(&left->nonce, &right->nonce, sizeof left->nonce) != 0)
            return false;
    }
    return true;
}

/* Finds the first window from `from` on that holds data. */
static int find_data(uint64_t *window, const struct dfs_version *version, uint64_t from)
{
    const struct dfs_inode *inode = &version->inode;
    *window = inode->stored && from < dfs_div_up(inode->size, DFS_WINDOW) ? from : NO_WINDOW;
    if (*window == NO_WINDOW || inode->stored == inode->size)
        return 0;
    uint64_t first, last, chunks = DFS_WINDOW / inode->chunk_size;
    int err = dfs_extent_next(&first, &last, version->fs->store, inode, from * chunks);
    *window = err ? NO_WINDOW : dfs_max(from, first / chunks);
    return err == -ENOENT ? 0 : err;
}

int dfs_spans_each_window(struct dfs_spans windows, const struct dfs_version *one,
                          const struct dfs_version *other, int (*visit)(void *context, uint64_t window),
                          void *context)
{
    for (size_t i = 0; i < windows.count; i++) {
        for (uint64_t window = windows.items[i].first, in_one, in_other;; window++) {
            int err = find_data(&in_one, one, window);
            if (err || (err = find_data(&in_other, other, window)))
                return err;
            window = dfs_min(in_one, in_other);
            if (window > windows.items[i].last)
                break;
            if ((err = visit(context, window)))
                return err;
        }
    }
    return 0;
}
