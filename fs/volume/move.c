/* Moving live chunks to the end of the log. They are not sealed again, since their place is no part of what
 * their tags cover. */
#include <errno.h>
#include <stdlib.h>

#include "fs/file/state.h"
#include "fs/volume/state.h"

struct gathering {
    struct dfs_array extents; /* Without their tags. */
    uint64_t from;
};

static int gather(void *context, const struct dfs_extent *extent)
{
    struct gathering *gathering = context;
    if (extent->len > DFS_WINDOW)
        return -EIO;
    return extent->place.off >= gathering->from ? dfs_array_push(&gathering->extents, extent) : 0;
}

static int file_order(const void *a, const void *b)
{
    const struct dfs_extent *left = a, *right = b;
    return left->ino != right->ino ? DFS_ORDER(left->ino, right->ino) : DFS_ORDER(left->first, right->first);
}

static int read_extent(uint8_t *out, struct dfs_datalog *log, const struct dfs_extent *extent)
{
    int err = dfs_datalog_pin(log, extent->place.segment);
    if (err)
        return err;
    err = dfs_datalog_read(log, out, extent->len, extent->place);
    dfs_datalog_unpin(log, extent->place.segment);
    return err;
}

/* The buffer holds the extents' bytes, end to end. */
static int relocate(struct dfs_fs *fs, const struct dfs_buffer *buffer, size_t len)
{
    struct dfs_place place;
    int err = len ? dfs_datalog_append(fs->log, &place, buffer->bytes, len, DFS_CLEANER) : 0;
    if (err || !len)
        return err;
    err = dfs_fs_enter(fs, DFS_TO_TIDY);
    for (size_t i = 0; !err && i < buffer->extent_count; i++) {
        err = dfs_extent_move(fs->store, &buffer->extents[i], place);
        place.off += buffer->extents[i].len;
    }
    err = dfs_fs_leave(fs, err);
    dfs_datalog_unpin(fs->log, place.segment);
    return err;
}

/* Only the caller's thread deletes segments, so those of the extents stay. */
static int move_all(struct dfs_volume *volume, struct dfs_buffer *buffer, const struct dfs_array *extents,
                    bool may_commit)
{
    const struct dfs_extent *extent = extents->items;
    int err = 0;
    for (size_t left = extents->count; !err && left;) {
        size_t len = 0;
        for (buffer->extent_count = 0;
             left && buffer->extent_count < DFS_WINDOW_CHUNKS && len + extent->len <= DFS_WINDOW;
             extent++, left--) {
            if (read_extent(buffer->bytes + len, volume->fs.log, extent) == 0) {
                buffer->extents[buffer->extent_count++] = *extent;
                len += extent->len;
            } else if (!dfs_table_put(&volume->stuck, extent->place.segment.seq)) {
                return -ENOMEM;
            }
        }
        err = relocate(&volume->fs, buffer, len);
        /* Each piece of a scattered file may dirty a page, and room is kept for only so large a commit. */
        if (!err && left && may_commit && dfs_fs_commit_due(&volume->fs))
            err = dfs_volume_commit(volume, DFS_COMMIT_QUICK);
    }
    return err;
}

int dfs_move_out(struct dfs_volume *volume, const struct dfs_place *places, size_t count, bool may_commit)
{
    struct dfs_fs *fs = &volume->fs;
    struct gathering gathering = {0};
    struct dfs_buffer *buffer = dfs_buffer_take(fs);
    int err = buffer ? 0 : -ENOMEM;
    for (size_t i = 0; !err && i < count; i++) {
        gathering.from = places[i].off;
        err = dfs_fs_enter(fs, DFS_TO_READ);
        err = dfs_fs_leave(fs, err ? err
                                   : dfs_extent_each_in(&(uint64_t){0}, fs->store, places[i].segment.seq,
                                                        gather, &gathering));
        if (err == -EIO)
            dfs_table_put(&volume->stuck, places[i].segment.seq);
    }
    dfs_array_sort(&gathering.extents, sizeof(struct dfs_extent), file_order);
    dfs_defrag_notice(&volume->defrag, fs, gathering.extents.items, gathering.extents.count);
    if (!err)
        err = move_all(volume, buffer, &gathering.extents, may_commit);
    dfs_buffer_give(fs, buffer);
    free(gathering.extents.items);
    return err;
}
