#include "fs/check/blame.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/check/lookup.h"
#include "fs/store/audit.h"

struct blame {
    struct dfs_tally *tally;
    struct dfs_store *store;
    bool indexed;             /* dfs_audit_path() can be used. */
    struct dfs_table unsound; /* By number, the inodes that are damaged in this snapshot. */

    /* The file in hand. */
    struct dfs_inode inode;
    struct dfs_hurt_file *file;
};

/* The search for a path reads every entry, so the path that the file had in the last snapshot comes first. */
static int find_path(struct blame *blame)
{
    struct dfs_hurt_file *file = blame->file;
    struct dfs_inode there;
    int err = file->path ? dfs_lookup(&there, blame->store, file->path, NULL) : -ENOENT;
    if (err ? err != -ENOENT : there.ino == blame->inode.ino)
        return err;
    if (!blame->indexed && (err = dfs_audit_index(blame->store)))
        return err;
    blame->indexed = true;
    free(file->path);
    file->path = dfs_audit_path(blame->store, blame->inode.ino);
    return file->path ? 0 : -ENOMEM;
}

static int add_loss(struct blame *blame, const struct dfs_loss *loss)
{
    int err = dfs_table_put(&blame->unsound, loss->ino) ? find_path(blame) : -ENOMEM;
    if (err)
        return err;
    struct dfs_path file = dfs_segment_path(loss->segment, DFS_DATA);
    struct dfs_error why = dfs_loss_explain(loss);
    return dfs_tally_add(
        blame->tally,
        &(struct dfs_problem){.kind = dfs_is_loss(loss->err) ? DFS_DAMAGED_SNAPSHOT : DFS_UNREADABLE,
                              .text = why.text,
                              .file = file.text,
                              .path = blame->file->path,
                              .off = loss->off,
                              .len = loss->len});
}

struct search {
    const struct blame *blame;
    struct dfs_array losses;
};

static int find_losses(void *context, const struct dfs_extent *extent)
{
    struct search *search = context;
    uint32_t chunk_size = search->blame->inode.chunk_size;
    struct dfs_array *losses = &search->losses;
    for (uint64_t chunk_no = extent->first; chunk_no <= extent->last; chunk_no++) {
        struct dfs_extent chunk = dfs_extent_slice(extent, chunk_no, chunk_no, chunk_size);
        struct dfs_loss loss = {chunk.ino,
                                chunk_no * chunk_size,
                                chunk.len,
                                chunk.place.segment,
                                dfs_coverage_fault(&search->blame->tally->run->coverage, chunk.place),
                                chunk.place.off};
        bool joined =
            losses->count && dfs_loss_join((struct dfs_loss *)losses->items + losses->count - 1, &loss);
        if (loss.err && !joined && dfs_array_push(losses, &loss))
            return -ENOMEM;
    }
    return 0;
}

/* A file that was open and had no name when the snapshot was made is of no use to anyone. */
static int blame_file(struct blame *blame, uint64_t ino)
{
    struct dfs_inode *inode = &blame->inode;
    blame->file = dfs_table_item(&blame->tally->run->coverage.hurt, ino);
    int err = dfs_inode_row_get(inode, blame->store, ino);
    if (err || !inode->nlink || !S_ISREG(inode->mode))
        return err == -ENOENT ? 0 : err;
    struct search search = {.blame = blame};
    err = dfs_extent_each(blame->store, inode, blame->file->begin / inode->chunk_size,
                          (blame->file->end - 1) / inode->chunk_size, find_losses, &search);
    for (size_t i = 0; !err && i < search.losses.count; i++)
        err = add_loss(blame, (struct dfs_loss *)search.losses.items + i);
    free(search.losses.items);
    return err;
}

static int blame_hurt_files(struct blame *blame)
{
    struct dfs_array inos = {0};
    int err = 0;
    for (struct dfs_cell *cell = NULL;
         !err && (cell = dfs_table_next(&blame->tally->run->coverage.hurt, cell));)
        err = dfs_array_push(&inos, &cell->key);
    dfs_array_sort(&inos, sizeof(uint64_t), dfs_compare_u64);
    for (size_t i = 0; !err && i < inos.count; i++)
        err = blame_file(blame, ((uint64_t *)inos.items)[i]);
    free(inos.items);
    return err;
}

static int mark_flawed(struct blame *blame, const char *path)
{
    struct dfs_inode inode;
    int err = dfs_lookup(&inode, blame->store, path, NULL);
    if (err)
        return err == -ENOENT ? 0 : err;
    return dfs_table_put(&blame->unsound, inode.ino) ? 0 : -ENOMEM;
}

/* Snapshots come newest first, so the first that has a sound version has the latest. */
static int offer(struct blame *blame, char **path)
{
    struct dfs_inode inode;
    int err = *path ? dfs_lookup(&inode, blame->store, *path, NULL) : -ENOENT;
    if (err || S_ISDIR(inode.mode) || dfs_table_find(&blame->unsound, inode.ino))
        return err == -ENOENT ? 0 : err;
    const struct dfs_tally *tally = blame->tally;
    dfs_run_report(tally->run,
                   (struct dfs_problem){.kind = DFS_NOTE_SOUND_VERSION,
                                        .path = *path,
                                        .snapshots = tally->names + tally->at,
                                        .snapshot_count = 1},
                   "this snapshot has the latest intact version of the damaged file");
    free(*path);
    *path = NULL;
    return 0;
}

int dfs_blame_files(struct dfs_tally *tally, struct dfs_store *store, const struct dfs_array *flawed_paths)
{
    struct blame blame = {.tally = tally, .store = store};
    int err = blame_hurt_files(&blame);
    for (size_t i = 0; !err && i < flawed_paths->count; i++)
        err = mark_flawed(&blame, ((char **)flawed_paths->items)[i]);
    for (size_t i = 0; !err && i < tally->run->hurt_paths.count; i++)
        err = offer(&blame, (char **)tally->run->hurt_paths.items + i);
    dfs_table_clear(&blame.unsound, NULL);
    return err;
}
