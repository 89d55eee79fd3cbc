/* From extents to verified plaintext. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/file/state.h"
#include "fs/node/node.h"

struct plan {
    struct dfs_fs *fs;
    struct dfs_buffer *buffer;
    struct dfs_inode inode;
};

/* Under the filesystem's lock, so that no segment can be deleted between its row and its pin. */
static int add_to_plan(void *context, const struct dfs_extent *extent)
{
    struct plan *plan = context;
    struct dfs_buffer *buffer = plan->buffer;
    size_t tags_len = (extent->last - extent->first + 1) * dfs_suite_tags_len(extent->suite);
    struct dfs_extent *previous = buffer->extent_count ? &buffer->extents[buffer->extent_count - 1] : NULL;
    if (previous && previous->last >= extent->first)
        return -EIO;
    uint8_t *tags = memcpy(buffer->tags + buffer->tags_len, extent->tags, tags_len);
    buffer->tags_len += tags_len;
    /* Rows that were sealed as one batch are opened as one. */
    if (previous && dfs_extent_continues(previous, extent, plan->inode.chunk_size)) {
        previous->last = extent->last;
        previous->len += extent->len;
        return 0;
    }
    int err = dfs_datalog_pin(plan->fs->log, extent->place.segment);
    if (!err) {
        buffer->extents[buffer->extent_count] = *extent;
        buffer->extents[buffer->extent_count++].tags = tags;
    }
    return err;
}

static int make_plan(struct plan *plan, const struct dfs_load *load)
{
    struct dfs_node *node;
    plan->buffer->extent_count = plan->buffer->tags_len = 0;
    int err = dfs_fs_enter(plan->fs, DFS_TO_READ);
    if (!err)
        err = dfs_node_get(&node, plan->fs, load->ino);
    if (!err) {
        plan->inode = node->inode;
        uint32_t chunk_size = plan->inode.chunk_size;
        err = dfs_extent_each(plan->fs->store, &plan->inode, load->off / chunk_size,
                              (load->off + load->len - 1) / chunk_size, add_to_plan, plan);
    }
    return dfs_fs_leave(plan->fs, err);
}

/* The kernel tries a failed read again page by page, so one line a second for a file is enough. */
static void complain(const struct plan *plan, const struct dfs_extent *extent, int err)
{
    struct dfs_fs *fs = plan->fs;
    uint64_t now = dfs_now_ns();
    pthread_mutex_lock(&fs->files->lock);
    bool repeat = fs->files->complained_ino == extent->ino && now - fs->files->complained_ns < DFS_SECOND;
    if (!repeat) {
        fs->files->complained_ino = extent->ino;
        fs->files->complained_ns = now;
    }
    pthread_mutex_unlock(&fs->files->lock);
    if (repeat)
        return;

    char *path = dfs_fs_enter(fs, DFS_TO_READ) ? NULL : dfs_node_path(fs, extent->ino);
    dfs_fs_leave(fs, 0);
    const char *cause = err == -EBADMSG   ? "a chunk fails its tag"
                        : err == -ENOENT  ? "the segment is missing"
                        : err == -ENODATA ? "the segment is cut short"
                                          : strerror(-err);
    uint64_t off = extent->first * plan->inode.chunk_size;
    dfs_log(LOG_ERR, "%s: cannot read bytes %" PRIu64 " to %" PRIu64 " from %s: %s; run dynafs-fsck",
            path ? path : "?", off, off + extent->len - 1,
            dfs_segment_path(extent->place.segment, DFS_DATA).text, cause);
    free(path);
}

/* The length of the run on disk that begins with extent `index`. The cleaner lays such runs out. */
static size_t run_len(const struct plan *plan, size_t index)
{
    const struct dfs_extent *extents = plan->buffer->extents;
    size_t len = extents[index].len;
    while (++index < plan->buffer->extent_count &&
           dfs_extent_adjoins(&extents[index - 1], &extents[index], plan->inode.chunk_size))
        len += extents[index].len;
    return len;
}

static int follow_plan(const struct plan *plan, struct dfs_load *load, struct dfs_file_keys *keys,
                       uint8_t *sealed)
{
    uint8_t *bytes = plan->buffer->bytes + load->at;
    size_t fetched = 0;
    for (size_t i = 0; i < plan->buffer->extent_count; i++) {
        const struct dfs_extent *extent = &plan->buffer->extents[i];
        size_t at = extent->first * plan->inode.chunk_size - load->off;
        memset(bytes + load->stored_len, 0, at - load->stored_len);
        int err = 0;
        if (at >= fetched) {
            fetched = at + run_len(plan, i);
            err = dfs_datalog_read(plan->fs->log, sealed + at, fetched - at, extent->place);
        }
        if (!err)
            err = dfs_engine_open(plan->fs->engine, &(struct dfs_batch){.keys = keys,
                                                                        .out = bytes + at,
                                                                        .in = sealed + at,
                                                                        .len = extent->len,
                                                                        .chunk_size = plan->inode.chunk_size,
                                                                        .first_chunk = extent->first,
                                                                        .suite = extent->suite,
                                                                        .nonce = extent->nonce,
                                                                        .tags = (uint8_t *)extent->tags});
        if (err && !load->quiet)
            complain(plan, extent, err);
        if (err)
            return err == -ENOMEM ? err : -EIO;
        load->stored_len = at + extent->len;
    }
    return 0;
}

int dfs_load(struct dfs_buffer *buffer, struct dfs_fs *fs, struct dfs_load *load)
{
    struct plan plan = {.fs = fs, .buffer = buffer};
    struct dfs_shared_keys *keys = NULL;
    load->stored_len = 0;
    int err = make_plan(&plan, load);
    /* The CPU is fastest in place. The GPU would need a copy then, to have the ciphertext for a redo. */
    struct dfs_buffer *apart = fs->files->has_gpu ? dfs_buffer_take(fs) : NULL;
    if (!err && buffer->extent_count && !(err = dfs_keys_take(&keys, fs, &plan.inode)))
        err = follow_plan(&plan, load, keys->keys, (apart ? apart : buffer)->bytes + load->at);
    dfs_buffer_give(fs, apart);
    if (!err && load->stored_len < load->len)
        memset(buffer->bytes + load->at + load->stored_len, 0, load->len - load->stored_len);
    dfs_keys_give(fs, keys);
    for (size_t i = 0; i < buffer->extent_count; i++)
        dfs_datalog_unpin(fs->log, buffer->extents[i].place.segment);
    return err;
}
