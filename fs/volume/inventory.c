#include "fs/volume/inventory.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/store/writers.h"
#include "fs/volume/retention.h"
#include "fs/volume/state.h"

struct survey {
    struct dfs_inventory *inventory;
    struct dfs_volume *volume;
    struct dfs_array files, known; /* struct dfs_segment_file, sorted. */
};

/* A meta segment is missing only if both of its twins are. */
static int expect(struct survey *survey, const struct dfs_retained *segment)
{
    struct dfs_segment_file files[] = {{segment->id, segment->data ? DFS_DATA : DFS_TWIN_A},
                                       {segment->id, DFS_TWIN_B}};
    size_t count = segment->data ? 1 : 2;
    bool present = false;
    for (size_t i = 0; i < count; i++)
        present |= dfs_segment_listed(&survey->files, files[i].id, files[i].kind);
    int err = dfs_array_append(&survey->known, files, count, sizeof *files);
    if (err || present || !(segment->holds & (DFS_HOLD_CONTENTS | DFS_HOLD_SNAPSHOT)))
        return err;
    struct dfs_inventory *inventory = survey->inventory;
    return dfs_array_push(
        segment->holds & DFS_HOLD_CONTENTS ? &inventory->missing : &inventory->missing_pinned, files);
}

static int expect_all(struct survey *survey)
{
    struct dfs_array segments = {0};
    int err = dfs_retention_list(&segments, survey->volume);
    for (size_t i = 0; !err && i < segments.count; i++)
        err = expect(survey, (struct dfs_retained *)segments.items + i);
    free(segments.items);
    return err;
}

static int add_line(struct dfs_array *lines, struct dfs_line line)
{
    for (size_t i = 0; i < lines->count; i++) {
        struct dfs_line *known = (struct dfs_line *)lines->items + i;
        if (known->id == line.id) {
            if (line.newest.generation > known->newest.generation)
                *known = line;
            return 0;
        }
    }
    return dfs_array_push(lines, &line);
}

/* Sets `*diverges` if the segment holds a commit that this line lacks. One generation beyond a crashed
 * writer's last is a commit that the crash cut short. */
static int look_for_line(bool *diverges, struct survey *survey, struct dfs_segment_id id,
                         const struct dfs_writer_record *record)
{
    *diverges = false;
    if (record && record->state == DFS_WRITER_CLOSED)
        return 0;
    struct dfs_newest_root newest;
    int err = dfs_pages_newest_root(&newest, survey->volume->fs.pages, id);
    *diverges = !err && newest.generation > (record ? record->last_generation + 1 : 0);
    return *diverges ? add_line(&survey->inventory->lines, (struct dfs_line){id.mount, newest}) : err;
}

static int judge(struct survey *survey, const struct dfs_segment_file *file)
{
    struct dfs_fs *fs = &survey->volume->fs;
    struct dfs_writer_record record = {0};
    int err = dfs_fs_enter(fs, DFS_TO_READ);
    err = dfs_fs_leave(fs, err ? err : dfs_writer_record_get(&record, fs->store, file->id.mount));
    if (err && err != -ENOENT)
        return err;
    bool ours = !err, diverges = false;
    if (ours && record.state == DFS_WRITER_OPEN) {
        struct dfs_pages_status status;
        dfs_pages_status(&status, fs->pages);
        record.last_generation = status.generation;
    }
    err = file->kind == DFS_DATA ? 0 : look_for_line(&diverges, survey, file->id, ours ? &record : NULL);
    bool leftover = ours && !diverges && record.state != DFS_WRITER_CLOSED &&
                    record.origin == survey->volume->storage->origin;
    return err ? err
               : dfs_array_push(leftover ? &survey->inventory->leftovers : &survey->inventory->unknown, file);
}

static int newest_first(const void *a, const void *b)
{
    return DFS_ORDER(((const struct dfs_line *)b)->newest.generation,
                     ((const struct dfs_line *)a)->newest.generation);
}

int dfs_inventory_take(struct dfs_inventory *inventory, struct dfs_volume *volume)
{
    *inventory = (struct dfs_inventory){0};
    struct survey survey = {.inventory = inventory, .volume = volume};
    int err = dfs_segment_list_meta(&survey.files, volume->storage);
    if (!err)
        err = dfs_segment_list_data(&survey.files, volume->storage);
    if (!err)
        err = expect_all(&survey);
    dfs_array_sort(&survey.known, sizeof(struct dfs_segment_file), dfs_segment_file_compare);
    int receiving = err ? err : dfs_line_is_receiving(volume);
    err = receiving < 0 ? receiving : 0;
    for (size_t i = 0; !err && i < survey.files.count; i++) {
        const struct dfs_segment_file *file = (struct dfs_segment_file *)survey.files.items + i;
        if (!dfs_segment_listed(&survey.known, file->id, file->kind))
            err = receiving ? dfs_array_push(&inventory->incoming, file) : judge(&survey, file);
    }
    dfs_array_sort(&inventory->lines, sizeof(struct dfs_line), newest_first);
    /* If the volume has a second line of commits, what looks like a leftover of ours may be data of the
     * other. So nothing counts as a leftover, and nothing is deleted. */
    if (!err && inventory->lines.count) {
        err = dfs_array_append(&inventory->unknown, inventory->leftovers.items, inventory->leftovers.count,
                               sizeof(struct dfs_segment_file));
        inventory->leftovers.count = 0;
    }
    free(survey.files.items);
    free(survey.known.items);
    return err;
}

void dfs_inventory_free(struct dfs_inventory *inventory)
{
    free(inventory->missing.items);
    free(inventory->missing_pinned.items);
    free(inventory->leftovers.items);
    free(inventory->incoming.items);
    free(inventory->unknown.items);
    free(inventory->lines.items);
}
