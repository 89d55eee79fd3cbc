#include "fs/file/load.h"

#include <errno.h>
#include <inttypes.h>

#include "fs/base/clock.h"
#include "fs/file/buffer.h"
#include "fs/store/segments.h"

struct visitor {
    dfs_extent_fn *stored;
    void (*buffered)(void *context, uint64_t chunk_no, struct iovec chunk);
    void *context;
};

/* Visits in order. An extent beneath a buffered chunk is passed over, so its damage does not matter. */
static int each_part(struct dfs_fs *fs, const struct dfs_node *node, uint64_t first, uint64_t last,
                     const struct visitor *visitor)
{
    if (!node->buffered)
        return dfs_extent_each(fs->store, &node->inode, first, last, visitor->stored, visitor->context);
    struct iovec chunks[DFS_WINDOW_CHUNKS];
    dfs_buffer_find(chunks, fs, node, first, last);
    int err = 0;
    for (uint64_t at = first, end; !err && at <= last; at = end + 1) {
        end = at;
        if (chunks[at - first].iov_len) {
            visitor->buffered(visitor->context, at, chunks[at - first]);
            continue;
        }
        while (end < last && !chunks[end + 1 - first].iov_len)
            end++;
        err = dfs_extent_each(fs->store, &node->inode, at, end, visitor->stored, visitor->context);
    }
    return err;
}

static int count_stored(void *len, const struct dfs_extent *extent)
{
    *(uint64_t *)len += extent->len;
    return 0;
}

static void count_buffered(void *len, uint64_t chunk_no, struct iovec chunk)
{
    (void)chunk_no;
    *(uint64_t *)len += chunk.iov_len;
}

int dfs_load_measure(uint64_t *len, struct dfs_fs *fs, const struct dfs_node *node, uint64_t first,
                     uint64_t last)
{
    const struct dfs_inode *inode = &node->inode;
    uint64_t from = first * inode->chunk_size, to = dfs_min(inode->size, (last + 1) * inode->chunk_size);
    bool has_holes = inode->stored + inode->promised - node->allocation.len != inode->size;
    *len = has_holes || from >= to ? 0 : to - from;
    return has_holes && from < to
               ? each_part(fs, node, first, last, &(struct visitor){count_stored, count_buffered, len})
               : 0;
}

struct pinned_count {
    const struct dfs_store *store;
    uint64_t len;
};

static int count_pinned(void *context, const struct dfs_extent *extent)
{
    struct pinned_count *count = context;
    count->len += dfs_usage_is_pinned(count->store, extent->place.segment.seq) ? extent->len : 0;
    return 0;
}

static void skip_buffered(void *context, uint64_t chunk_no, struct iovec chunk)
{
    (void)context, (void)chunk_no, (void)chunk;
}

int dfs_load_measure_pinned(uint64_t *len, struct dfs_fs *fs, const struct dfs_node *node, uint64_t first,
                            uint64_t last)
{
    struct pinned_count count = {fs->store, 0};
    int err = each_part(fs, node, first, last, &(struct visitor){count_pinned, skip_buffered, &count});
    *len = count.len;
    return err;
}

struct plan {
    struct dfs_fetch *fetch;
    struct dfs_load *load;
    const struct dfs_inode *inode;
};

/* Zeroes the hole before a part, and returns where the part goes. NULL if it overlaps the one before. */
static uint8_t *make_way(const struct plan *plan, uint64_t chunk_no, size_t len)
{
    struct dfs_load *load = plan->load;
    size_t at = chunk_no * plan->inode->chunk_size - load->off;
    if (at < load->stored_len)
        return NULL;
    memset(load->bytes + load->stored_len, 0, at - load->stored_len);
    load->stored_len = at + len;
    return load->bytes + at;
}

static int plan_stored(void *context, const struct dfs_extent *extent)
{
    const struct plan *plan = context;
    const struct dfs_load *load = plan->load;
    uint8_t *bytes = make_way(plan, extent->first, extent->len);
    if (!bytes)
        return -EIO;
    uint8_t *sealed = load->sealed ? load->sealed + (bytes - load->bytes) : bytes;
    return dfs_fetch_add(plan->fetch, plan->inode, extent, bytes, sealed);
}

static void copy_buffered(void *context, uint64_t chunk_no, struct iovec chunk)
{
    uint8_t *bytes = make_way(context, chunk_no, chunk.iov_len);
    if (bytes)
        memcpy(bytes, chunk.iov_base, chunk.iov_len);
}

int dfs_load_plan(struct dfs_fetch *fetch, struct dfs_load *load)
{
    struct dfs_fs *fs = fetch->fs;
    struct dfs_node *node;
    load->stored_len = 0;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = dfs_node_get(&node, fs, load->ino);
    if (!err && load->off < node->lost_end && load->off + load->len > node->lost_begin)
        err = -EIO;
    if (!err) {
        uint32_t chunk_size = node->inode.chunk_size;
        struct plan plan = {fetch, load, &node->inode};
        err = each_part(fs, node, load->off / chunk_size, (load->off + load->len - 1) / chunk_size,
                        &(struct visitor){plan_stored, copy_buffered, &plan});
    }
    if (!(err = dfs_fs_leave(fs, err)) && load->stored_len < load->len)
        memset(load->bytes + load->stored_len, 0, load->len - load->stored_len);
    return err;
}

/* The kernel tries a failed read again page by page, so one line a second for a file is enough. */
static bool complained_lately(struct dfs_files *files, uint64_t ino)
{
    uint64_t now = dfs_now_ns();
    pthread_mutex_lock(&files->lock);
    bool lately = files->complained_ino == ino && now - files->complained_ns < DFS_SECOND;
    if (!lately) {
        files->complained_ino = ino;
        files->complained_ns = now;
    }
    pthread_mutex_unlock(&files->lock);
    return lately;
}

/* It gives the inode's number and never a name, since the log is not encrypted. */
static void complain(struct dfs_fs *fs, const struct dfs_fetched *item)
{
    const struct dfs_extent *extent = &item->extent;
    uint64_t off = extent->first * item->chunk_size;
    char what[200];
    snprintf(what, sizeof what, "inode %" PRIu64 ": cannot read bytes %" PRIu64 " to %" PRIu64 " from %s: %s",
             extent->ino, off, off + extent->len - 1, dfs_segment_path(extent->place.segment, DFS_DATA).text,
             dfs_fetch_fault(item->err));
    bool lost = dfs_is_loss(item->err), said = complained_lately(fs->files, extent->ino);
    if (!said && (!lost || dfs_health_has(&fs->health, DFS_DAMAGED)))
        dfs_log(LOG_ERR, "%s; %s", what, lost ? "run dynafs-fsck" : "check the disk, and try again");
    if (lost) {
        dfs_health_report(&fs->health, DFS_DAMAGED, "%s", what);
        dfs_health_blame(&fs->health, extent->ino);
    } else {
        dfs_health_count(&fs->health, DFS_TROUBLE_READ);
    }
}

/* Beside a read-only mount, a copy may have put a sound file in the place of the rotten one that is open. */
static int run_fetch(struct dfs_fetch *fetch)
{
    int err = dfs_fetch_run(fetch);
    if (err != -EBADMSG || !fetch->fs->read_only)
        return err;
    struct dfs_fetched *items = fetch->items.items;
    for (struct dfs_fetched *item = items; item < items + fetch->items.count; item++) {
        if (item->err == -EBADMSG)
            dfs_datalog_reopen(fetch->fs->log, item->extent.place.segment);
        item->err = 0;
    }
    return dfs_fetch_run(fetch);
}

int dfs_load(struct dfs_fs *fs, struct dfs_load *load)
{
    struct dfs_fetch fetch = {.fs = fs};
    int err = dfs_load_plan(&fetch, load);
    if (!err && (err = run_fetch(&fetch))) {
        const struct dfs_fetched *item = fetch.items.items;
        while (!item->err)
            item++;
        if (!load->quiet && !dfs_health_excuses(&fs->health, item->err))
            complain(fs, item);
        err = err == -ENOMEM ? err : -EIO;
    }
    dfs_fetch_clear(&fetch);
    return err;
}
