#include "fs/volume/successor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "fs/tree/tree.h"
#include "fs/volume/lines.h"
#include "fs/volume/retention.h"
#include "fs/volume/state.h"
#include "fs/volume/view.h"

#define FINISH_THE_COPY "let the copy finish, or run it again"

int dfs_successor_peek(struct dfs_head *head, struct dfs_volume *volume, struct dfs_error *error)
{
    *head = (struct dfs_head){0};
    int failure = 0;
    for (unsigned copy = 0; copy < DFS_HEAD_COPIES; copy++) {
        struct dfs_head found;
        int err = dfs_head_read(&found, volume->storage, volume->fs.identity, copy);
        if (err)
            failure = err;
        else if (found.generation > head->generation)
            *head = found;
    }
    if (head->generation)
        return 0;
    if (dfs_is_loss(failure))
        return dfs_fail(error, failure,
                        "head and head.bak are missing or damaged, or belong to another volume; copy this "
                        "volume there again");
    return dfs_fail(error, failure, "cannot read head or head.bak: %s; check the disk", strerror(-failure));
}

static int explain_file(int err, struct dfs_segment_file file, struct dfs_error *error)
{
    if (!dfs_is_loss(err))
        return err;
    return dfs_fail(error, err, "%s is %s; " FINISH_THE_COPY, dfs_segment_path(file.id, file.kind).text,
                    err == -ENOENT ? "missing" : "incomplete or damaged");
}

static int check_twin(struct dfs_storage *storage, const struct dfs_meta_segment *segment,
                      enum dfs_segment_kind twin)
{
    int err = dfs_storage_check_len(storage, dfs_segment_path(segment->id, twin).text,
                                    (uint64_t)segment->blocks * DFS_PAGE_SIZE);
    return err || !segment->finished
               ? err
               : dfs_segment_verify(storage, &(struct dfs_segment_file){segment->id, twin});
}

/* What the old commit needs too is passed over. So the cost goes by the size of the update, and damage that
 * is there already keeps nobody from moving on. */
static int check_meta(struct dfs_volume *next, struct dfs_volume *volume, struct dfs_error *error)
{
    struct dfs_array old = {0}, new = {0};
    int err = dfs_pages_segments(&old, volume->fs.pages);
    if (!err)
        err = dfs_pages_segments(&new, next->fs.pages);
    for (size_t i = 0; !err && i < new.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&new, i);
        const struct dfs_meta_segment *known = dfs_roster_find(&old, segment->id);
        if (!dfs_meta_segment_in_use(segment) || (known && known->blocks == segment->blocks))
            continue;
        if (check_twin(next->storage, segment, DFS_TWIN_A))
            err = explain_file(check_twin(next->storage, segment, DFS_TWIN_B),
                               (struct dfs_segment_file){segment->id, DFS_TWIN_B}, error);
    }
    free(old.items);
    free(new.items);
    return err;
}

/* Does the volume need that segment, and at that size? */
static bool needs(struct dfs_volume *volume, const struct dfs_usage *wanted)
{
    struct dfs_fs *fs = &volume->fs;
    struct dfs_usage usage;
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    bool needed = !err && dfs_usage_get(&usage, fs->store, wanted->id.seq) == 0 &&
                  dfs_segment_same(usage.id, wanted->id) && usage.size == wanted->size &&
                  (usage.live || dfs_usage_is_pinned(fs->store, usage.id.seq));
    dfs_fs_leave(fs, err);
    return needed;
}

/* How long a data segment's file must be. A finished one has its full size. So has one that the last writer
 * still has open, but only up to where notes stand in for its end. Of any other, the length is not known. */
static uint64_t least_len(struct dfs_volume *volume, const struct dfs_usage *usage)
{
    if (dfs_segment_same(volume->tail.segment, usage->id))
        return dfs_min(usage->size, volume->tail.off);
    bool being_written = usage->state == DFS_SEGMENT_OPEN && usage->id.mount == dfs_line_of(volume).id;
    return usage->state == DFS_SEGMENT_FINISHED || being_written ? usage->size : 0;
}

static int check_data(struct dfs_volume *next, struct dfs_volume *volume, struct dfs_error *error)
{
    struct dfs_array segments = {0};
    int err = dfs_volume_segments(&segments, next);
    for (size_t i = 0; !err && i < segments.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)segments.items + i;
        if (needs(next, usage) && !needs(volume, usage))
            err =
                explain_file(dfs_storage_check_len(next->storage, dfs_segment_path(usage->id, DFS_DATA).text,
                                                   least_len(next, usage)),
                             (struct dfs_segment_file){usage->id, DFS_DATA}, error);
    }
    free(segments.items);
    return err;
}

static const char *storage_name(const struct dfs_volume *volume)
{
    return volume->bucket ? "bucket" : "folder";
}

static int check_descent(struct dfs_volume *next, struct dfs_volume *volume, struct dfs_error *error)
{
    struct dfs_line line = dfs_line_of(next), older = dfs_line_of(volume);
    int answer = dfs_fs_enter(&next->fs, DFS_TO_READ);
    answer = dfs_fs_leave(&next->fs, answer ? answer : dfs_line_continues(next->fs.store, &line, &older));
    if (answer < 0 || (answer && line.newest.contents_generation >= older.newest.contents_generation))
        return answer < 0 ? answer : 0;
    return dfs_fail(error, -ENOTUNIQ,
                    "the %s now contains branch %s, which has diverged; mount again to see it",
                    storage_name(volume), dfs_line_describe(&line).text);
}

static bool is_same_commit(struct dfs_volume *next, struct dfs_volume *volume)
{
    struct dfs_pages_status before, after;
    dfs_pages_status(&before, volume->fs.pages);
    dfs_pages_status(&after, next->fs.pages);
    return dfs_hash_same(&before.hash, &after.hash);
}

/* A bucket gets a record only after all that it names, so there the segments need no checking. */
static int load(struct dfs_volume *next, struct dfs_volume *volume, struct dfs_error *error)
{
    if (volume->bucket && is_same_commit(next, volume))
        return -EALREADY;
    struct dfs_line line = dfs_line_of(next);
    if (line.newest.generation <= dfs_line_of(volume).newest.generation)
        return dfs_fail(error, -ESTALE,
                        "the %s now contains generation %" PRIu64
                        ", which is not newer; mount again to see it",
                        storage_name(volume), line.newest.contents_generation);
    next->sizes = volume->sizes;
    int err = volume->bucket ? 0 : check_meta(next, volume, error);
    if (err || (err = dfs_ledger_new(&next->fs.ledger, &next->sizes, next->storage)) ||
        (err = dfs_view_load(next)) || (err = dfs_retention_pin(next)) ||
        (err = check_descent(next, volume, error)) ||
        (!volume->bucket && (err = check_data(next, volume, error))) ||
        (err = dfs_inode_get(&(struct dfs_inode){0}, &next->fs, DFS_ROOT_INO)))
        return err;
    return dfs_ledger_look(next->fs.ledger);
}

int dfs_successor_open(struct dfs_volume **out, struct dfs_volume *volume, struct dfs_error *error)
{
    struct dfs_volume *next = NULL;
    struct dfs_error why = {""};
    int err = dfs_view_find(&next, volume->storage, volume->fs.identity, volume->fs.engine,
                            (struct dfs_pages_options){.start = DFS_START_AT_HEAD}, &why);
    if (!err)
        err = load(next, volume, &why);
    if (!err) {
        *out = next;
        return 0;
    }
    /* From this call, -ESTALE means that the commit is no newer, which is final. A network filesystem may
     * give the same error for a reason that passes, so that one becomes -EIO. */
    if (err == -ESTALE && (!next || !*why.text))
        err = -EIO;
    dfs_volume_abandon(next);
    if (*why.text)
        return dfs_fail(error, err, "%s", why.text);
    return dfs_fail(error, err, "cannot read the new commit: %s; %s", strerror(-err),
                    volume->bucket ? "dynafs will try again" : FINISH_THE_COPY);
}
