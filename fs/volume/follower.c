#include "fs/volume/follower.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/base/clock.h"
#include "fs/base/interrupt.h"
#include "fs/base/text.h"
#include "fs/log/readers.h"
#include "fs/node/node.h"
#include "fs/volume/lines.h"
#include "fs/volume/state.h"
#include "fs/volume/successor.h"

enum {
    MAX_PAUSE = 3,       /* Steps that are skipped between two tries at one commit. */
    INODES_A_STEP = 512, /* Then the caller may attend to other things. */
    /* A move shuts new readers out while it waits for a slow one, but no longer than this. */
    GATE_WAIT_S = 5,
    /* A commit's stamp is the time at which it was written, which is soon after its contents were fixed. So
     * an inode whose ctime is this much older than the stamp cannot have changed again within the same tick
     * of the clock. */
    SETTLED_S = 600,
    ANNOUNCE_EVERY_S = 60, /* A bucket may have a new commit every few seconds. */
    KEPT_CACHE_KIB = 1024,
};

/* An earlier commit that is still open. */
struct kept {
    struct dfs_volume *volume;
    struct dfs_array files; /* uint64_t: the held inodes that it was the last to have. */
    bool files_unknown;     /* Memory ran out for that list. */
};

/* What the listener has yet to hear of the last move. Comparing an inode's row is quick and shows nearly
 * every change, so all the inodes in `held` get that first. Those that may have changed all the same go to
 * `doubtful`, and have their contents compared afterwards. */
struct telling {
    bool active;
    struct dfs_array held, doubtful; /* uint64_t. Each is used up from its end. */
    int64_t settled_before;          /* An inode with the same row and an older ctime is surely the same. */
};

struct dfs_follower {
    struct dfs_follower_options options;

    pthread_rwlock_t gate; /* The stepping thread changes the next three only while it has this alone. */
    struct dfs_volume *current;
    struct kept kept[DFS_MAX_KEPT_IN_BUCKET + 1]; /* The oldest first. Readers use only their volumes. */
    size_t kept_count, max_kept;

    struct telling telling;
    struct dfs_head head;     /* The last that was read. */
    uint64_t record;          /* In a bucket, the last record takes the place of the head. */
    bool settled;             /* Nothing more is to be done about that head. */
    bool complained;          /* The log says why it has not been followed. */
    bool heads_unread;        /* The log says why the heads cannot be read. */
    unsigned failures, pause; /* The tries at it so far, and the steps to skip before the next. */
    bool marks_work;
    uint64_t settled_record, next_announcement_ns;
};

static uint64_t generation_of(struct dfs_volume *volume)
{
    return dfs_line_of(volume).newest.generation;
}

int dfs_follower_new(struct dfs_follower **out, struct dfs_volume *volume,
                     const struct dfs_follower_options *options)
{
    struct dfs_follower *follower = *out = calloc(1, sizeof *follower);
    if (!follower)
        return -ENOMEM;
    follower->options = *options;
    follower->current = volume;
    follower->max_kept = volume->bucket ? DFS_MAX_KEPT_IN_BUCKET : DFS_MAX_KEPT_COMMITS;
    follower->marks_work = options->mark && options->mark(volume->storage, generation_of(volume)) == 0;
    follower->settled = !volume->bucket && dfs_successor_peek(&follower->head, volume, NULL) == 0 &&
                        follower->head.generation <= generation_of(volume);
    pthread_rwlockattr_t fair;
    pthread_rwlockattr_init(&fair);
    pthread_rwlockattr_setkind_np(&fair, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&follower->gate, &fair);
    pthread_rwlockattr_destroy(&fair);
    return 0;
}

static void close_kept(struct dfs_follower *follower, struct kept *kept)
{
    uint64_t generation = generation_of(kept->volume);
    dfs_volume_abandon(kept->volume);
    free(kept->files.items);
    if (follower->options.unmark)
        follower->options.unmark(follower->current->storage, generation);
}

static void end_telling(struct telling *telling)
{
    free(telling->held.items);
    free(telling->doubtful.items);
    *telling = (struct telling){0};
}

void dfs_follower_free(struct dfs_follower *follower)
{
    if (!follower)
        return;
    for (size_t i = 0; i < follower->kept_count; i++)
        close_kept(follower, &follower->kept[i]);
    end_telling(&follower->telling);
    pthread_rwlock_destroy(&follower->gate);
    free(follower);
}

void dfs_follower_enter(struct dfs_follower *follower)
{
    pthread_rwlock_rdlock(&follower->gate);
}

void dfs_follower_leave(struct dfs_follower *follower)
{
    pthread_rwlock_unlock(&follower->gate);
}

static int enter_alone(struct dfs_follower *follower)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += GATE_WAIT_S;
    return -pthread_rwlock_timedwrlock(&follower->gate, &deadline);
}

/* Only -ENOENT makes us look in an older commit. After any other error the reader must meet that error too,
 * and not be given older bytes. */
struct dfs_fs *dfs_follower_find(struct dfs_follower *follower, uint64_t ino)
{
    struct dfs_inode inode;
    if (dfs_inode_get_named(&inode, &follower->current->fs, ino) != -ENOENT)
        return &follower->current->fs;
    for (size_t i = follower->kept_count; i--;) {
        struct dfs_fs *fs = &follower->kept[i].volume->fs;
        int err = dfs_inode_get_named(&inode, fs, ino);
        if (err != -ENOENT)
            return !err && S_ISDIR(inode.mode) ? NULL : fs;
    }
    return NULL;
}

/* The root is always listed, and last, since the kernel knows it without holding it. */
static int list_held(struct dfs_array *inos, struct dfs_fs *fs)
{
    int err = 0;
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&fs->nodes.holds, cell));)
        err = cell->key == DFS_ROOT_INO ? 0 : dfs_array_push(inos, &cell->key);
    return err ? err : dfs_array_push(inos, &(uint64_t){DFS_ROOT_INO});
}

static int swap(struct dfs_follower *follower, struct dfs_volume *next, struct dfs_error *error)
{
    struct dfs_volume *old = follower->current;
    struct dfs_array held = {0};
    if (enter_alone(follower))
        return dfs_fail(error, -EBUSY, "a request is taking very long; check the disk");
    int err = list_held(&held, &old->fs);
    if (err) {
        dfs_follower_leave(follower);
        free(held.items);
        return dfs_fail(error, err, "out of memory");
    }
    struct dfs_table none = next->fs.nodes.holds;
    next->fs.nodes.holds = old->fs.nodes.holds;
    old->fs.nodes.holds = none;
    dfs_health_inherit(&next->fs.health, &old->fs.health);
    follower->kept[follower->kept_count++] = (struct kept){.volume = old};
    follower->current = next;
    follower->options.moved(follower->options.listener.context, next);
    dfs_follower_leave(follower);

    /* Inodes with neighbouring numbers share pages in both stores, so they are compared in order. The list is
     * used up from its end, where the root stays so that it comes first. */
    qsort(held.items, held.count - 1, sizeof(uint64_t), dfs_compare_u64);
    /* A repair or a rollback can change an inode and leave it an old ctime. Each of those is a writer of its
     * own, so an old ctime is trusted only if one writer made both commits. */
    struct dfs_line before = dfs_line_of(old);
    bool same_writer = before.id == dfs_line_of(next).id;
    follower->telling =
        (struct telling){.active = true,
                         .held = held,
                         .settled_before = same_writer ? before.newest.stamp.time - SETTLED_S : INT64_MIN};
    return 0;
}

/* Until the new commit has its own mark, the mark for any generation keeps a copy from deleting it. Where
 * marks do not work at all, a copy deletes nothing. */
static int move(struct dfs_follower *follower, struct dfs_error *error)
{
    const struct dfs_follower_options *options = &follower->options;
    struct dfs_storage *storage = follower->current->storage;
    if (options->mark && options->mark(storage, DFS_ANY_GENERATION) && follower->marks_work)
        return dfs_fail(error, -ENOLCK, "cannot lock the volume's lock file; check the disk");
    struct dfs_volume *next = NULL;
    int err = dfs_successor_open(&next, follower->current, error);
    if (!err && options->mark && options->mark(storage, generation_of(next)) && follower->marks_work)
        err = dfs_fail(error, -ENOLCK, "cannot lock the volume's lock file; check the disk");
    if (follower->marks_work)
        options->unmark(storage, DFS_ANY_GENERATION);
    if (!err)
        err = swap(follower, next, error);
    if (err && next)
        close_kept(follower, &(struct kept){.volume = next});
    return err;
}

static void complain(bool *done, const struct dfs_follower *follower, const struct dfs_error *why)
{
    if (!*done)
        dfs_log(LOG_WARNING, "%s: staying at generation %" PRIu64 ": %s", follower->options.name,
                dfs_line_of(follower->current).newest.contents_generation, why->text);
    *done = true;
}

static void announce(struct dfs_follower *follower)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, follower->current->fs.pages);
    if (follower->current->bucket)
        dfs_bucket_note_generation(follower->current->bucket, status.contents_generation);
    if (dfs_now_ns() < follower->next_announcement_ns && !follower->complained)
        return;
    dfs_log(LOG_INFO, "%s: moved to generation %" PRIu64 ", root hash %s", follower->options.name,
            status.contents_generation, dfs_text_hash(status.hash.bytes).text);
    if (follower->current->bucket)
        follower->next_announcement_ns = dfs_now_ns() + ANNOUNCE_EVERY_S * DFS_SECOND;
}

/* Returns false if they cannot be read. */
static bool look_at_heads(struct dfs_follower *follower)
{
    struct dfs_error why;
    struct dfs_head head;
    if (dfs_successor_peek(&head, follower->current, &why)) {
        complain(&follower->heads_unread, follower, &why);
        return false;
    }
    follower->heads_unread = false;
    bool same = dfs_hash_same(&head.hash, &follower->head.hash);
    struct dfs_line line = dfs_line_of(follower->current);
    if (!same) {
        /* After a crash, or while a writer runs elsewhere, our view may be of a later commit than the heads
         * name. If the heads only catch up with that commit, there is nothing to move to. */
        follower->settled = head.addr.segment.mount == line.id && head.generation <= line.newest.generation &&
                            head.generation > follower->head.generation;
        follower->head = head;
        follower->complained = false;
        follower->failures = follower->pause = 0;
    }
    return true;
}

/* A record may bring commits that the heads do not name yet. Returns whether there is a new one. */
static bool look_at_record(struct dfs_follower *follower)
{
    struct dfs_bucket_status status;
    dfs_bucket_status(&status, follower->current->bucket);
    if (status.mark.record == follower->record)
        return false;
    follower->record = status.mark.record;
    follower->settled = false;
    follower->failures = follower->pause = 0;
    return true;
}

static void look(struct dfs_follower *follower)
{
    bool in_bucket = follower->current->bucket != NULL;
    if (in_bucket)
        look_at_record(follower);
    else if (!look_at_heads(follower))
        return;
    if (follower->settled || (follower->pause && follower->pause--))
        return;
    struct dfs_error why;
    int err = move(follower, &why);
    /* If a new record has appeared meanwhile, the bucket's writer may have deleted files that this attempt
     * needed. The failure then means nothing, so it is not logged. */
    if (err && in_bucket && (look_at_record(follower) || dfs_interrupt_asked()))
        return;
    follower->settled = !err || err == -EALREADY || err == -ESTALE || err == -ENOTUNIQ || err == -ENOTSUP;
    if (follower->settled)
        follower->settled_record = follower->record;
    if (!err) {
        announce(follower);
        follower->complained = false;
    } else if (err != -EALREADY) {
        complain(&follower->complained, follower, &why);
        follower->pause = dfs_min(follower->failures, MAX_PAUSE);
        follower->failures++;
    }
}

uint64_t dfs_follower_settled_record(const struct dfs_follower *follower)
{
    return follower->settled_record;
}

static uint64_t pop(struct dfs_array *inos)
{
    return ((uint64_t *)inos->items)[--inos->count];
}

static void tell_one(struct dfs_follower *follower)
{
    struct telling *telling = &follower->telling;
    struct kept *last = &follower->kept[follower->kept_count - 1];
    struct dfs_changes changes = {&last->volume->fs, &follower->current->fs, follower->options.listener};
    if (!telling->held.count) {
        dfs_changes_examine(&changes, pop(&telling->doubtful));
        return;
    }
    uint64_t ino = pop(&telling->held);
    struct timespec ctime;
    enum dfs_glance glance = dfs_changes_glance(&ctime, &changes, ino);
    if (glance == DFS_GLANCE_GONE && dfs_array_push(&last->files, &ino))
        last->files_unknown = true;
    if (glance == DFS_GLANCE_ALIKE && ctime.tv_sec >= telling->settled_before &&
        dfs_array_push(&telling->doubtful, &ino))
        dfs_changes_examine(&changes, ino);
}

/* Is this commit still the one to read some held file from? It may have stopped being that although the file
 * is still held: a rollback may have brought the file back, and a later commit may then be the last to have
 * it. */
static bool is_needed(struct dfs_follower *follower, struct kept *kept)
{
    struct dfs_fs *fs = &follower->current->fs;
    for (; kept->files.count; pop(&kept->files)) {
        uint64_t ino = ((uint64_t *)kept->files.items)[kept->files.count - 1];
        pthread_mutex_lock(&fs->lock);
        bool held = dfs_node_is_held(fs, ino);
        pthread_mutex_unlock(&fs->lock);
        if (held && dfs_follower_find(follower, ino) == &kept->volume->fs)
            return true;
    }
    return kept->files_unknown;
}

/* Closes the kept commits that no held file needs. If there are too many, it closes the oldest although it is
 * needed. Closing any other would let its files fall back to an older commit, with older contents. */
static void close_unneeded(struct dfs_follower *follower)
{
    for (size_t i = follower->kept_count; i--;) {
        bool too_many = i == 0 && follower->kept_count > follower->max_kept;
        if ((is_needed(follower, &follower->kept[i]) && !too_many) || enter_alone(follower))
            continue;
        struct kept kept = follower->kept[i];
        memmove(&follower->kept[i], &follower->kept[i + 1], (--follower->kept_count - i) * sizeof kept);
        dfs_follower_leave(follower);
        close_kept(follower, &kept);
    }
}

bool dfs_follower_step(struct dfs_follower *follower)
{
    struct telling *telling = &follower->telling;
    if (!telling->active) {
        close_unneeded(follower);
        if (follower->kept_count <= follower->max_kept)
            look(follower);
        return telling->active;
    }
    for (unsigned i = 0; i < INODES_A_STEP && (telling->held.count || telling->doubtful.count); i++)
        tell_one(follower);
    if (telling->held.count || telling->doubtful.count)
        return true;
    end_telling(telling);
    /* From here on, the commit before serves at most a few deleted files. */
    struct dfs_fs *before = &follower->kept[follower->kept_count - 1].volume->fs;
    pthread_mutex_lock(&before->lock);
    dfs_store_limit_cache(before->store, KEPT_CACHE_KIB);
    pthread_mutex_unlock(&before->lock);
    return false;
}
