#include "fs/fuse/waits.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/base/interrupt.h"
#include "fs/base/table.h"
#include "fs/fuse/caller.h"
#include "fs/fuse/request.h"

/* Few programs expect EINTR from a file, so one that handles its signal gets that only from a long wait. */
#define PATIENCE_NS DFS_SECOND
#define INTERRUPTED_PAUSE_NS (50 * DFS_MS)

enum ending { NOT_ENDING, INTERRUPTED, MOOT, OVERDUE };

struct dfs_wait {
    struct dfs_waits *waits;
    struct dfs_interrupt interrupt;
    uint64_t unique, ino, began_ns;
    pid_t thread;
    bool for_one_inode; /* It changes no name, so the kernel's caches can be put right without waiting. */
    /* The kernel reads ahead and does direct I/O in the background, and tells of no signal there, although
     * the caller waits for it. */
    bool maybe_unheard;

    /* The table's lock guards these. */
    _Atomic enum ending ending;
    unsigned references;
    bool signalled, answered;
    bool changing, changed;
};

struct dfs_waits {
    int device;
    pthread_mutex_t lock; /* Guards the rest. No other lock is taken under it. */
    pthread_cond_t wake;
    struct dfs_table by_unique;
    struct dfs_table sync_writers; /* For each thread whose write under O_SYNC awaits its FSYNC, the inode. */
    size_t signalled_count;
    bool closed;
};

static _Thread_local struct dfs_wait *current;

static void drop_attributes(int device, uint64_t ino)
{
    struct {
        struct fuse_out_header header;
        struct fuse_notify_inval_inode_out inode;
    } notice = {{.len = sizeof notice, .error = FUSE_NOTIFY_INVAL_INODE}, {.ino = ino, .off = -1}};
    dfs_device_send(device, &notice, sizeof notice);
}

int dfs_waits_new(struct dfs_waits **out, int device)
{
    struct dfs_waits *waits = *out = calloc(1, sizeof *waits);
    if (!waits)
        return -ENOMEM;
    waits->device = device;
    pthread_mutex_init(&waits->lock, NULL);
    dfs_cond_init(&waits->wake);
    return 0;
}

void dfs_waits_free(struct dfs_waits *waits)
{
    if (!waits)
        return;
    dfs_table_clear(&waits->by_unique, NULL);
    dfs_table_clear(&waits->sync_writers, NULL);
    pthread_cond_destroy(&waits->wake);
    pthread_mutex_destroy(&waits->lock);
    free(waits);
}

static bool is_ending(void *context)
{
    const struct dfs_wait *wait = context;
    return wait->ending != NOT_ENDING;
}

static bool begin_change(void *context)
{
    struct dfs_wait *wait = context;
    pthread_mutex_lock(&wait->waits->lock);
    bool may = wait->changing = !wait->answered;
    pthread_mutex_unlock(&wait->waits->lock);
    return may;
}

/* An interrupt that came too late for the first step of a change must not cut off the others. */
static void end_change(void *context, bool made)
{
    struct dfs_wait *wait = context;
    pthread_mutex_lock(&wait->waits->lock);
    wait->changed |= wait->changing && made;
    wait->changing = false;
    if (wait->changed && wait->ending == INTERRUPTED)
        wait->ending = NOT_ENDING;
    pthread_mutex_unlock(&wait->waits->lock);
}

/* Under O_SYNC one write(2) is a WRITE and then an FSYNC, and by the second the bytes have been changed. */
static void pair_sync_write(struct dfs_wait *wait, const struct fuse_in_header *request)
{
    struct dfs_table *writers = &wait->waits->sync_writers;
    uint64_t key = (uint64_t)request->pid + 1;
    struct dfs_cell *cell;
    if (request->opcode == FUSE_WRITE && (((const struct fuse_write_in *)(request + 1))->flags & O_DSYNC)) {
        if ((cell = dfs_table_put(writers, key)))
            cell->count = request->nodeid;
    } else if (request->opcode == FUSE_FSYNC && (cell = dfs_table_find(writers, key))) {
        wait->changed = wait->for_one_inode = cell->count == request->nodeid;
        dfs_table_remove(writers, cell);
    }
}

struct dfs_wait *dfs_waits_add(struct dfs_waits *waits, const struct fuse_in_header *request)
{
    uint32_t op = request->opcode;
    bool unawaited =
        op == FUSE_INIT || op == FUSE_FORGET || op == FUSE_BATCH_FORGET || dfs_request_is_mapped(request);
    struct dfs_wait *wait = unawaited ? NULL : malloc(sizeof *wait);
    if (!wait)
        return NULL;
    *wait = (struct dfs_wait){.waits = waits,
                              .interrupt = {is_ending, wait, begin_change, end_change},
                              .unique = request->unique,
                              .ino = request->nodeid,
                              .began_ns = dfs_now_ns(),
                              .thread = (pid_t)request->pid,
                              .for_one_inode = dfs_request_changes_one_inode(request),
                              .maybe_unheard = op == FUSE_READ || op == FUSE_WRITE,
                              .references = 1};
    pthread_mutex_lock(&waits->lock);
    pair_sync_write(wait, request);
    struct dfs_cell *cell = dfs_table_put(&waits->by_unique, request->unique);
    if (cell)
        cell->item = wait;
    pthread_mutex_unlock(&waits->lock);
    if (cell)
        return wait;
    free(wait);
    return NULL;
}

void dfs_waits_interrupt(struct dfs_waits *waits, uint64_t unique)
{
    pthread_mutex_lock(&waits->lock);
    struct dfs_wait *wait = dfs_table_item(&waits->by_unique, unique);
    if (wait && !wait->signalled && !wait->answered) {
        wait->signalled = true;
        if (!waits->signalled_count++)
            pthread_cond_signal(&waits->wake);
    }
    pthread_mutex_unlock(&waits->lock);
}

/* The kernel tells only of a request's first signal, so the callers that have had one are looked at often. */
bool dfs_waits_pause(struct dfs_waits *waits)
{
    pthread_mutex_lock(&waits->lock);
    if (!waits->closed)
        dfs_cond_wait_until(&waits->wake, &waits->lock,
                            dfs_now_ns() + (waits->signalled_count ? INTERRUPTED_PAUSE_NS : DFS_SECOND));
    bool open = !waits->closed;
    pthread_mutex_unlock(&waits->lock);
    return open;
}

void dfs_waits_close(struct dfs_waits *waits)
{
    pthread_mutex_lock(&waits->lock);
    waits->closed = true;
    pthread_cond_signal(&waits->wake);
    pthread_mutex_unlock(&waits->lock);
}

static enum ending judge(const struct dfs_wait *wait, const struct dfs_bucket_status *bucket)
{
    uint64_t waited_ns = dfs_now_ns() - wait->began_ns;
    bool suspect = wait->signalled || (wait->maybe_unheard && waited_ns >= PATIENCE_NS);
    enum dfs_urge urge = suspect ? dfs_caller_urge(wait->thread) : DFS_URGE_NONE;
    if (urge == DFS_URGE_UNKNOWN && wait->signalled)
        urge = DFS_URGE_STOP;
    if (urge == DFS_URGE_DYING)
        return MOOT;
    if (!wait->changed && waited_ns >= PATIENCE_NS &&
        urge >= (bucket->failing_ms ? DFS_URGE_MAYBE : DFS_URGE_STOP))
        return INTERRUPTED;
    bool overdue = bucket->failing_ms && waited_ns / DFS_MS >= bucket->outage_ms;
    return overdue ? OVERDUE : NOT_ENDING;
}

static void stop_watching(struct dfs_wait *wait)
{
    wait->waits->signalled_count -= wait->signalled;
    wait->signalled = false;
}

/* Answers for a request whose wait must end, with two exceptions. A handler that is in the middle of a change
 * has the filesystem's lock, and so notices by itself. One that has changed a name must give its own answer,
 * or the kernel would keep the old name. */
static void review(struct dfs_wait *wait, const struct dfs_bucket_status *bucket)
{
    if (wait->ending == NOT_ENDING || wait->ending == INTERRUPTED)
        wait->ending = dfs_max(wait->ending, judge(wait, bucket));
    if (wait->ending == NOT_ENDING || wait->changing || (wait->changed && !wait->for_one_inode))
        return;
    wait->answered = true;
    stop_watching(wait);
    if (wait->changed)
        drop_attributes(wait->waits->device, wait->ino);
    dfs_request_refuse(wait->waits->device, wait->unique,
                       wait->changed || wait->ending == OVERDUE ? EIO : EINTR);
}

void dfs_waits_review(struct dfs_waits *waits, const struct dfs_bucket_status *bucket)
{
    pthread_mutex_lock(&waits->lock);
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&waits->by_unique, cell));) {
        struct dfs_wait *wait = cell->item;
        if (!wait->answered)
            review(wait, bucket);
    }
    pthread_mutex_unlock(&waits->lock);
}

bool dfs_wait_enter(struct dfs_wait *wait)
{
    current = wait;
    dfs_interrupt_set(wait ? &wait->interrupt : NULL);
    if (!wait || !is_ending(wait))
        return true;
    pthread_mutex_lock(&wait->waits->lock);
    bool answered = wait->answered;
    pthread_mutex_unlock(&wait->waits->lock);
    return !answered;
}

struct dfs_wait *dfs_wait_keep(void)
{
    if (current) {
        pthread_mutex_lock(&current->waits->lock);
        current->references++;
        pthread_mutex_unlock(&current->waits->lock);
    }
    return current;
}

void dfs_wait_drop(struct dfs_wait *wait)
{
    if (!wait)
        return;
    struct dfs_waits *waits = wait->waits;
    pthread_mutex_lock(&waits->lock);
    bool last = !--wait->references;
    if (last) {
        stop_watching(wait);
        dfs_table_remove(&waits->by_unique, dfs_table_find(&waits->by_unique, wait->unique));
    }
    pthread_mutex_unlock(&waits->lock);
    if (last)
        free(wait);
}

bool dfs_wait_was_interrupted(void)
{
    return current && current->ending == INTERRUPTED;
}

bool dfs_wait_is_moot(void)
{
    return current && current->ending == MOOT;
}
