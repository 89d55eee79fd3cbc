/* Writing: fill in partial chunks, reserve the room, and hand the bytes to the write buffer. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "fs/file/allocate.h"
#include "fs/file/buffer.h"
#include "fs/file/load.h"
#include "fs/file/replace.h"

/* A program never learns that a store through a mapping has failed, and so cannot repeat it. So we keep
 * trying for this long while the disk fails. */
enum { MAPPED_PATIENCE_S = 60 };

/* Lays the new bytes over what the first and last chunks hold now. */
static int merge(struct dfs_replacement *change, uint8_t *staging, struct dfs_fs *fs, size_t skip)
{
    uint32_t chunk_size = change->inode.chunk_size;
    uint64_t off = change->range.first * chunk_size;
    size_t end = skip + change->len, last_at = (change->range.last - change->range.first) * chunk_size;
    struct dfs_load head = {.ino = change->inode.ino, .off = off, .len = skip, .bytes = staging};
    struct dfs_load tail = {
        .ino = change->inode.ino, .off = off + last_at, .len = 1, .bytes = staging + last_at};
    int err = skip ? dfs_load(fs, &head) : 0;
    if (skip && !last_at)
        tail = head;
    else if (!err && end % chunk_size && off + end < change->inode.size)
        err = dfs_load(fs, &tail);
    memcpy(staging + skip, change->data, change->len);
    change->data = staging;
    change->len = dfs_max(end, last_at + tail.stored_len);
    return err;
}

/* Overwriting bytes that a snapshot holds frees nothing, so it needs room just as growth does. Finding those
 * bytes takes a search of the extents, and the ledger learns of them anyway once the write is recorded. So we
 * search only when the disk is so full that the contents of the write buffer might not fit. */
static bool must_count_pinned(struct dfs_fs *fs)
{
    if (!fs->has_snapshots)
        return false;
    struct dfs_room room = dfs_ledger_room(fs->ledger);
    return room.growth < 2 * (room.buffer + DFS_WINDOW);
}

/* Finds by how much the file's stored bytes grow, and how much of that is reserved already. */
static int measure(uint64_t *growth, uint64_t *pinned, struct dfs_fs *fs, struct dfs_replacement *change)
{
    struct dfs_node *node;
    uint64_t old_len = 0, off = change->range.first * change->inode.chunk_size;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    if (!err)
        err = dfs_node_get(&node, fs, change->inode.ino);
    if (!err)
        err = dfs_load_measure(&old_len, fs, node, change->range.first, change->range.last);
    if (!err && old_len && must_count_pinned(fs))
        err = dfs_load_measure_pinned(pinned, fs, node, change->range.first, change->range.last);
    *growth = change->len - dfs_min(change->len, old_len);
    if (!err)
        change->allocated =
            dfs_allocation_covers(node, (struct dfs_interval){off, off + change->len}, *growth);
    return dfs_fs_leave(fs, err);
}

struct acceptance {
    struct dfs_fs *fs;
    const struct dfs_replacement *change;
};

static void accept_write(void *context, struct dfs_node *node, struct dfs_claim *claim)
{
    const struct acceptance *acceptance = context;
    claim->growth += dfs_replace_accept(acceptance->fs, acceptance->change, node);
}

static int store(struct dfs_fs *fs, struct dfs_replacement *change)
{
    struct dfs_buffered_write write = {.ino = change->inode.ino,
                                       .first = change->range.first,
                                       .data = change->data,
                                       .len = change->len,
                                       .accept = accept_write,
                                       .context = &(struct acceptance){fs, change}};
    uint64_t pinned = 0;
    int err = measure(&write.growth, &pinned, fs, change);
    write.claim = (struct dfs_claim){change->who, change->len, write.growth - change->allocated + pinned};
    if (err || (err = dfs_fs_reserve(fs, &write.claim)))
        return err;
    err = dfs_buffer_put(fs, &write);
    bool buffered = !err;
    /* Without ballast to back it, a write is answered only once it is in the data log. */
    if (err == -E2BIG && !(err = dfs_buffer_settle(fs, write.ino)))
        err = dfs_replace(fs, change);
    if (!buffered)
        dfs_ledger_release(fs->ledger, &write.claim);
    return err;
}

/* The range's chunks fit one window. */
static int write_window(struct dfs_fs *fs, const struct dfs_inode *inode, const uint8_t *data, size_t len,
                        uint64_t off, enum dfs_class who)
{
    size_t skip = off % inode->chunk_size;
    struct dfs_replacement change;
    struct dfs_area *staging = NULL;
    int err = dfs_replace_begin(&change, fs, inode, off, off + len);
    change.data = data;
    change.len = len;
    change.who = who;
    if (!err && (skip || ((off + len) % inode->chunk_size && off + len < change.inode.size))) {
        staging = dfs_area_take(fs, DFS_WINDOW);
        err = staging ? merge(&change, staging->bytes, fs, skip) : -ENOMEM;
    }
    if (!err)
        err = store(fs, &change);
    dfs_range_unlock(fs, &change.range);
    dfs_area_give(fs, staging);
    return err;
}

static int write_all(size_t *done, struct dfs_fs *fs, uint64_t ino, const uint8_t *data, size_t len,
                     uint64_t off, enum dfs_class who)
{
    struct dfs_inode inode;
    int err = dfs_replace_check(&inode, fs, ino, off, len);
    for (*done = 0; !err && *done < len;) {
        size_t step = dfs_min(len - *done, DFS_WINDOW - (off + *done) % inode.chunk_size);
        err = write_window(fs, &inode, data + *done, step, off + *done, who);
        *done += err ? 0 : step;
    }
    return err;
}

int dfs_file_write_counted(size_t *done, struct dfs_fs *fs, uint64_t ino, const void *data, size_t len,
                           uint64_t off)
{
    return write_all(done, fs, ino, data, len, off, DFS_FOR_USERS);
}

int dfs_file_write_mapped(struct dfs_fs *fs, uint64_t ino, const void *data, size_t len, uint64_t off)
{
    size_t done;
    int err = write_all(&done, fs, ino, data, len, off, DFS_FOR_MAPPED);
    /* Once any store has been lost, later ones do not wait. A minute for each page would only hang the
     * program. */
    for (unsigned waited_s = 0;
         err == -EIO && waited_s < MAPPED_PATIENCE_S && !dfs_health_has(&fs->health, DFS_DROPPED) &&
         !dfs_health_has(&fs->health, DFS_FAILED);
         waited_s++) {
        sleep(1);
        err = write_all(&done, fs, ino, data, len, off, DFS_FOR_MAPPED);
    }
    if (err) {
        dfs_health_report(&fs->health, DFS_DROPPED,
                          "a write through a memory mapping of inode %" PRIu64 " was refused: %s", ino,
                          strerror(-err));
        dfs_health_blame(&fs->health, ino);
    }
    return err;
}

bool dfs_file_lost_write(struct dfs_fs *fs, uint64_t ino)
{
    if (!dfs_health_has(&fs->health, DFS_DROPPED))
        return false;
    struct dfs_node *node;
    bool lost = dfs_fs_enter(fs, DFS_TO_READ) == 0 && dfs_node_get(&node, fs, ino) == 0 && node->lost_end;
    dfs_fs_leave(fs, 0);
    return lost;
}
