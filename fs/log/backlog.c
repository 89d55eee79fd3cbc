#include "fs/log/backlog.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kernels/bytes.h"

#define SLAB_LEN ((size_t)1 << 20)

void dfs_slabs_init(struct dfs_slabs *slabs)
{
    slabs->count = 0;
    pthread_mutex_init(&slabs->lock, NULL);
}

void dfs_slabs_destroy(struct dfs_slabs *slabs)
{
    while (slabs->count)
        munmap(slabs->spare[--slabs->count], SLAB_LEN);
    pthread_mutex_destroy(&slabs->lock);
}

static uint8_t *take_spare(struct dfs_slabs *slabs, unsigned leave)
{
    pthread_mutex_lock(&slabs->lock);
    uint8_t *slab = slabs->count > leave ? slabs->spare[--slabs->count] : NULL;
    pthread_mutex_unlock(&slabs->lock);
    return slab;
}

void dfs_slabs_shrink(struct dfs_slabs *slabs)
{
    for (uint8_t *slab; (slab = take_spare(slabs, 1));)
        munmap(slab, SLAB_LEN);
}

/* Slabs are mapped, since malloc() would keep what is freed in the arena of each thread that writes. */
static uint8_t *take_slab(struct dfs_slabs *slabs)
{
    uint8_t *slab = take_spare(slabs, 0);
    if (!slab)
        slab = mmap(NULL, SLAB_LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return slab == MAP_FAILED ? NULL : slab;
}

static void give_slab(struct dfs_slabs *slabs, uint8_t *slab)
{
    pthread_mutex_lock(&slabs->lock);
    bool kept = slabs->count < DFS_MAX_SPARE_SLABS;
    if (kept)
        slabs->spare[slabs->count++] = slab;
    pthread_mutex_unlock(&slabs->lock);
    if (!kept)
        munmap(slab, SLAB_LEN);
}

void dfs_backlog_init(struct dfs_backlog *backlog, struct dfs_slabs *source)
{
    *backlog = (struct dfs_backlog){.source = source};
    pthread_mutex_init(&backlog->lock, NULL);
}

void dfs_backlog_destroy(struct dfs_backlog *backlog)
{
    dfs_backlog_clear(backlog);
    free(backlog->slabs.items);
    pthread_mutex_destroy(&backlog->lock);
}

static size_t index_of(const struct dfs_backlog *backlog, uint64_t off)
{
    return off / SLAB_LEN - backlog->start / SLAB_LEN;
}

static uint8_t *address_of(const struct dfs_backlog *backlog, uint64_t off)
{
    return ((uint8_t **)backlog->slabs.items)[index_of(backlog, off)] + off % SLAB_LEN;
}

/* How much of the range lies in its first slab. */
static size_t first_piece(uint64_t off, uint64_t end)
{
    return dfs_min(end - off, SLAB_LEN - off % SLAB_LEN);
}

int dfs_backlog_reserve(struct dfs_backlog *backlog, size_t len)
{
    int err = 0;
    pthread_mutex_lock(&backlog->lock);
    while (!err && len && backlog->slabs.count <= index_of(backlog, backlog->end + len - 1)) {
        uint8_t *slab = take_slab(backlog->source);
        err = slab ? dfs_array_push(&backlog->slabs, &slab) : -ENOMEM;
        if (err && slab)
            give_slab(backlog->source, slab);
    }
    pthread_mutex_unlock(&backlog->lock);
    return err;
}

void dfs_backlog_add(struct dfs_backlog *backlog, const void *data, size_t len)
{
    pthread_mutex_lock(&backlog->lock);
    for (uint64_t off = backlog->end; backlog->end < off + len;) {
        size_t piece = first_piece(backlog->end, off + len);
        memcpy(address_of(backlog, backlog->end), (const uint8_t *)data + (backlog->end - off), piece);
        backlog->end += piece;
    }
    pthread_mutex_unlock(&backlog->lock);
}

ssize_t dfs_backlog_read(struct dfs_backlog *backlog, void *out, size_t len, uint64_t off)
{
    pthread_mutex_lock(&backlog->lock);
    uint64_t end = off + len, from = dfs_min(dfs_max(off, backlog->start), end);
    bool inside = end <= backlog->end;
    for (uint64_t at = from; inside && at < end; at += first_piece(at, end))
        memcpy((uint8_t *)out + (at - off), address_of(backlog, at), first_piece(at, end));
    pthread_mutex_unlock(&backlog->lock);
    return inside ? (ssize_t)(from - off) : -ENODATA;
}

static void give_front(struct dfs_backlog *backlog, size_t count)
{
    uint8_t **slabs = backlog->slabs.items;
    for (size_t i = 0; i < count; i++)
        give_slab(backlog->source, slabs[i]);
    backlog->slabs.count -= count;
    if (count)
        memmove(slabs, slabs + count, backlog->slabs.count * sizeof *slabs);
}

void dfs_backlog_trim(struct dfs_backlog *backlog, uint64_t off)
{
    pthread_mutex_lock(&backlog->lock);
    if (off > backlog->start) {
        give_front(backlog, index_of(backlog, off));
        backlog->start = off;
    }
    pthread_mutex_unlock(&backlog->lock);
}

void dfs_backlog_clear(struct dfs_backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    give_front(backlog, backlog->slabs.count);
    backlog->start = backlog->end;
    pthread_mutex_unlock(&backlog->lock);
}
