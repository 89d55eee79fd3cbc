/* Copying a volume's tree into a folder. Nothing can lead out of it: the audit has left no name with a slash
 * or of dots alone, every name is made exclusively, none is followed, and each folder stays private until all
 * in it is written. Only one folder is open at a time, so any depth will do. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/check/attributes.h"
#include "fs/check/lookup.h"
#include "fs/check/reader.h"
#include "fs/file/file.h"
#include "fs/tree/acl.h"
#include "fs/tree/tree.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum { ENTRY_WEIGHT = 32 << 10 }; /* Making a file takes about as long as writing so many bytes. */

struct level {
    uint64_t ino, cookie; /* The listing goes on below this cookie. */
    dev_t device;         /* These two are the copy's, to know it again on the way up. */
    ino_t number;
};

struct extraction {
    struct dfs_run *run;
    struct dfs_store *store;
    struct dfs_reader reader;
    struct dfs_array levels;
    const char *way;      /* What is left of the path that was asked for. */
    int dir;              /* The copy of the last level. */
    uint64_t done, total; /* In bytes, with ENTRY_WEIGHT for each entry. */

    /* The entry in hand. */
    uint64_t parent;
    char name[DFS_NAME_MAX + 1];
    struct dfs_inode inode;
    int file;
    int target_err;       /* What the target said, as opposed to the volume. */
    struct dfs_loss loss; /* Not reported yet, as it may grow. */

    /* A file with several names waits in a private folder, under its number, for the rest of them. */
    char stage_name[32];
    int stage;
    struct dfs_table staged;

    uint64_t refusals[DFS_RESTORED_KINDS];
    int refusal_errs[DFS_RESTORED_KINDS];
};

static int target_failed(struct extraction *job)
{
    job->target_err = errno ? -errno : -EIO;
    return job->target_err;
}

static int apply_attributes(struct extraction *job, int fd, const char *name, const struct dfs_inode *inode)
{
    int errs[DFS_RESTORED_KINDS];
    int err = dfs_attributes_apply(errs, fd, name, job->store, inode);
    for (unsigned kind = 0; kind < DFS_RESTORED_KINDS; kind++) {
        job->refusals[kind] += errs[kind] != 0;
        job->refusal_errs[kind] = errs[kind] ? errs[kind] : job->refusal_errs[kind];
    }
    return err;
}

static void advance(struct extraction *job, uint64_t bytes)
{
    job->done += bytes;
    dfs_run_progress(job->run, "extract", job->done, job->total);
}

static int write_good(void *context, const uint8_t *bytes, size_t len, uint64_t off)
{
    struct extraction *job = context;
    for (size_t done = 0; done < len;) {
        ssize_t count = pwrite(job->file, bytes + done, len - done, (off_t)(off + done));
        if (count <= 0)
            return target_failed(job);
        done += count;
    }
    job->run->result->verified_bytes += len;
    advance(job, len);
    return 0;
}

static int flush_loss(struct extraction *job)
{
    if (!job->loss.len)
        return 0;
    char *path = dfs_lookup_entry_path(job->store, job->parent, job->name);
    if (!path)
        return -ENOMEM;
    dfs_run_report_loss(job->run, &job->loss, path);
    free(path);
    job->loss = (struct dfs_loss){0};
    return 0;
}

static int note_loss(void *context, const struct dfs_loss *loss)
{
    struct extraction *job = context;
    if (dfs_loss_join(&job->loss, loss))
        return 0;
    int err = flush_loss(job);
    job->loss = *loss;
    return err;
}

static int copy_extent(void *context, const struct dfs_extent *extent)
{
    struct extraction *job = context;
    int result = dfs_reader_add(&job->reader, &job->inode, extent);
    if (result == DFS_READER_FULL && !(result = dfs_reader_advance(&job->reader, false)))
        result = dfs_reader_add(&job->reader, &job->inode, extent);
    return result;
}

static int copy_file(struct extraction *job)
{
    job->file = openat(job->dir, job->name, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (job->file < 0)
        return target_failed(job);
    int err = dfs_extent_each(job->store, &job->inode, 0, INT64_MAX, copy_extent, job);
    if (!err)
        err = dfs_reader_advance(&job->reader, true);
    dfs_reader_clear(&job->reader);
    int loss_err = flush_loss(job);
    err = err ? err : loss_err;
    if (!err && ftruncate(job->file, (off_t)job->inode.size))
        err = target_failed(job);
    if (!err)
        err = apply_attributes(job, job->file, NULL, &job->inode);
    return close(job->file) && !err ? target_failed(job) : err;
}

static int copy_special(struct extraction *job)
{
    const struct dfs_inode *inode = &job->inode;
    char target[DFS_TARGET_MAX + 1] = "";
    ssize_t len = S_ISLNK(inode->mode) ? dfs_target_get(target, DFS_TARGET_MAX, job->store, inode->ino) : 0;
    if (len < 0)
        return (int)len;
    if (S_ISLNK(inode->mode) ? symlinkat(target, job->dir, job->name)
                             : mknodat(job->dir, job->name, (inode->mode & S_IFMT) | 0600, inode->rdev))
        return target_failed(job);
    return apply_attributes(job, job->dir, job->name, inode);
}

static void stage_key(char key[static 24], uint64_t ino)
{
    snprintf(key, 24, "%" PRIu64, ino);
}

/* Where the target has no hard links, each name gets a copy. */
static int copy_leaf(struct extraction *job)
{
    char key[24];
    stage_key(key, job->inode.ino);
    if (dfs_table_find(&job->staged, job->inode.ino) && linkat(job->stage, key, job->dir, job->name, 0) == 0)
        return 0;
    int err = S_ISREG(job->inode.mode) ? copy_file(job) : copy_special(job);
    if (err || job->inode.nlink < 2 || linkat(job->dir, job->name, job->stage, key, 0))
        return err;
    return dfs_table_put(&job->staged, job->inode.ino) ? 0 : -ENOMEM;
}

/* Takes over `dir`. */
static int enter(struct extraction *job, int dir, uint64_t ino)
{
    struct stat st;
    if (dir < 0)
        return target_failed(job);
    int err = fstat(dir, &st)
                  ? target_failed(job)
                  : dfs_array_push(&job->levels, (&(struct level){ino, INT64_MAX, st.st_dev, st.st_ino}));
    int unwanted = err ? dir : job->dir;
    if (unwanted >= 0)
        close(unwanted);
    job->dir = err ? job->dir : dir;
    return err;
}

static int copy_folder(struct extraction *job)
{
    if (mkdirat(job->dir, job->name, 0700))
        return target_failed(job);
    return enter(job, openat(job->dir, job->name, FOLDER_FLAGS), job->inode.ino);
}

static int open_stage(struct extraction *job)
{
    uint64_t random;
    int err = dfs_random(&random, sizeof random);
    if (err)
        return err;
    snprintf(job->stage_name, sizeof job->stage_name, ".links-%016" PRIx64, random);
    if (mkdirat(job->dir, job->stage_name, 0700) ||
        (job->stage = openat(job->dir, job->stage_name, FOLDER_FLAGS)) < 0)
        return target_failed(job);
    return 0;
}

static void remove_stage(struct extraction *job, int top)
{
    if (job->stage < 0)
        return;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&job->staged, cell));) {
        char key[24];
        stage_key(key, cell->key);
        unlinkat(job->stage, key, 0);
    }
    close(job->stage);
    job->stage = -1;
    unlinkat(top, job->stage_name, AT_REMOVEDIR);
}

/* The way up is opened first, since the folder's own mode may forbid it. */
static int leave(struct extraction *job)
{
    const struct level *level = (struct level *)job->levels.items + --job->levels.count;
    int above = -1;
    if (job->levels.count) {
        struct stat st;
        if ((above = openat(job->dir, "..", FOLDER_FLAGS)) < 0)
            return target_failed(job);
        if (fstat(above, &st) || st.st_dev != level[-1].device || st.st_ino != level[-1].number) {
            close(above);
            return dfs_fail(job->run->error, -ESTALE,
                            "a folder was moved during the extraction; extract again to an empty folder");
        }
    } else {
        remove_stage(job, job->dir);
    }
    struct dfs_inode inode;
    int err = dfs_inode_row_get(&inode, job->store, level->ino);
    if (!err)
        err = apply_attributes(job, job->dir, NULL, &inode);
    close(job->dir);
    job->dir = above;
    return err;
}

static int take_entry(void *context, const struct dfs_entry *entry)
{
    struct extraction *job = context;
    ((struct level *)job->levels.items)[job->levels.count - 1].cookie = entry->cookie;
    job->parent = entry->parent;
    snprintf(job->name, sizeof job->name, "%s", entry->name);
    int err = dfs_inode_row_get(&job->inode, job->store, entry->ino);
    return err ? err : 1;
}

/* These would fail every later file as well. */
static bool ends_all(int err)
{
    return err == -ENOSPC || err == -EDQUOT || err == -EROFS || err == -EIO;
}

static int copy_entry(struct extraction *job)
{
    advance(job, ENTRY_WEIGHT);
    int err = S_ISDIR(job->inode.mode) ? copy_folder(job) : copy_leaf(job);
    if (!job->target_err || ends_all(err))
        return err;
    job->target_err = 0;
    job->way = ""; /* Whatever it led to lay beneath this entry. */
    char *path = dfs_lookup_entry_path(job->store, job->parent, job->name);
    if (!path)
        return -ENOMEM;
    dfs_run_report(job->run, (struct dfs_problem){.kind = DFS_NOT_EXTRACTED, .path = path},
                   "the destination refuses it: %s", strerror(-err));
    free(path);
    return 0;
}

/* On the way to the path that was asked for, each folder has only the entry that leads there. Returns 1 if
 * there is an entry in hand, or else 0 or an error. */
static int next_entry(struct extraction *job)
{
    struct level *level = (struct level *)job->levels.items + job->levels.count - 1;
    char name[DFS_NAME_MAX + 1];
    if (dfs_lookup_next(name, &job->way) <= 0)
        return dfs_entry_list(job->store, level->ino, level->cookie, take_entry, job);
    struct dfs_entry entry = {.parent = level->ino, .name = name};
    int err = dfs_entry_find(&entry, job->store);
    entry.cookie = 0; /* The listing has nothing below this. */
    return err ? err : take_entry(job, &entry);
}

static int measure(struct extraction *job)
{
    struct dfs_inode inode;
    struct dfs_error why;
    int err = dfs_lookup(&inode, job->store, job->way, &why);
    if (err == -ENOENT)
        return dfs_fail(
            job->run->error, err,
            "cannot extract that path: %s; give a path from the volume's root, such as /docs/letter.txt",
            why.text);
    uint64_t entries = 0;
    if (!err)
        err = dfs_lookup_measure(&entries, &job->total, job->store, &inode);
    job->total += entries * ENTRY_WEIGHT;
    return err;
}

static int copy_tree(struct extraction *job, int top)
{
    int err = measure(job);
    if (!err)
        err = enter(job, openat(top, ".", FOLDER_FLAGS), DFS_ROOT_INO);
    if (!err) {
        /* Someone else's folder keeps its mode, and what is made in it is still private. */
        fchmod(top, 0700);
        /* These would open the copies to people whom the originals shut out. */
        fremovexattr(top, DFS_ACL_ACCESS);
        fremovexattr(top, DFS_ACL_DEFAULT);
        err = open_stage(job);
    }
    while (!err && job->levels.count) {
        int found = next_entry(job);
        err = found < 0 ? found : found ? copy_entry(job) : leave(job);
    }
    if (!err && syncfs(top))
        err = target_failed(job);
    if (err && job->target_err)
        dfs_error_set(job->run->error, "cannot write the copy: %s; extract to another folder",
                      strerror(-err));
    return err;
}

static void report_refusals(const struct extraction *job)
{
    static const char *const names[DFS_RESTORED_KINDS] = {"owner", "extended attributes", "mode", "times"};
    for (unsigned kind = 0; kind < DFS_RESTORED_KINDS; kind++) {
        if (job->refusals[kind])
            dfs_run_report(job->run, (struct dfs_problem){.kind = DFS_NOTE_NOT_KEPT},
                           "the destination refuses the %s of %" PRIu64 " of the files: %s", names[kind],
                           job->refusals[kind], strerror(-job->refusal_errs[kind]));
    }
}

int dfs_pass_extract(struct dfs_run *run, struct dfs_fs *fs, int dir)
{
    const char *path = run->options->path;
    struct extraction job = {.run = run, .store = fs->store, .way = path ? path : "", .dir = -1, .stage = -1};
    job.reader = (struct dfs_reader){.fs = fs, .good = write_good, .lost = note_loss, .context = &job};
    int err = copy_tree(&job, dir);
    report_refusals(&job);
    remove_stage(&job, dir);
    if (job.dir >= 0)
        close(job.dir);
    dfs_table_clear(&job.staged, NULL);
    free(job.levels.items);
    return err;
}
