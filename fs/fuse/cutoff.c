#include "fs/fuse/cutoff.h"

#include <errno.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "fs/base/locked.h"
#include "fs/fuse/request.h"

void dfs_cutoff_destroy(struct dfs_cutoff *cutoff)
{
    dfs_table_clear(&cutoff->lookups, NULL);
    pthread_mutex_destroy(&cutoff->lock);
}

/* These requests neither read nor change a file. Some must not be answered at all, and refusing the others
 * would make our own commands take the mount for dead. */
static bool is_housekeeping(const struct fuse_in_header *request)
{
    switch (request->opcode) {
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR:
    case FUSE_STATFS:
        return true;
    default:
        return dfs_request_asks_for_status(request);
    }
}

/* The request is counted before it looks at the stage, and the main thread sets the stage before it looks
 * at the count. So a request is either refused or waited for. One that is refused does not stay counted, or
 * programs that keep trying could keep the count above zero.
 *
 * A store through a mapping has succeeded already, as far as its program knows, so it is never refused. */
bool dfs_cutoff_enter(struct dfs_cutoff *cutoff, const struct fuse_in_header *request, bool mapped)
{
    cutoff->under_way++;
    if (cutoff->stage == DFS_CUTOFF_NONE || mapped || is_housekeeping(request))
        return true;
    cutoff->under_way--;
    return false;
}

void dfs_cutoff_leave(struct dfs_cutoff *cutoff)
{
    cutoff->under_way--;
}

/* The error is the one that the kernel gives by itself once the daemon is gone. The mark stays valid for
 * good, so that the folder above the mount can still be listed without errors. */
void dfs_cutoff_refuse(const struct dfs_cutoff *cutoff, int device, const struct fuse_in_header *request)
{
    uint64_t now = time(NULL);
    struct {
        struct fuse_out_header header;
        struct fuse_attr_out mark;
    } reply = {{.len = sizeof reply, .unique = request->unique},
               {.attr_valid = INT32_MAX,
                .attr = {.ino = FUSE_ROOT_ID,
                         .mode = S_IFDIR,
                         .size = DFS_LOCKED_SIZE,
                         .nlink = 2,
                         .uid = getuid(),
                         .gid = getgid(),
                         .atime = now,
                         .mtime = now,
                         .ctime = now}}};
    if (cutoff->stage != DFS_CUTOFF_FINAL || request->opcode != FUSE_GETATTR ||
        request->nodeid != FUSE_ROOT_ID) {
        reply.header.len = sizeof reply.header;
        reply.header.error = -ENOTCONN;
    }
    dfs_device_send(device, &reply, reply.header.len);
}

int dfs_cutoff_remember(struct dfs_cutoff *cutoff, uint64_t ino)
{
    pthread_mutex_lock(&cutoff->lock);
    struct dfs_cell *cell = dfs_table_put(&cutoff->lookups, ino);
    if (cell)
        cell->count++;
    pthread_mutex_unlock(&cutoff->lock);
    return cell ? 0 : -ENOMEM;
}

void dfs_cutoff_forget(struct dfs_cutoff *cutoff, uint64_t ino, uint64_t count)
{
    pthread_mutex_lock(&cutoff->lock);
    struct dfs_cell *cell = dfs_table_find(&cutoff->lookups, ino);
    if (cell && cell->count > count)
        cell->count -= count;
    else if (cell)
        dfs_table_remove(&cutoff->lookups, cell);
    pthread_mutex_unlock(&cutoff->lock);
}

int dfs_cutoff_list(struct dfs_array *inos, struct dfs_cutoff *cutoff)
{
    int err = 0;
    pthread_mutex_lock(&cutoff->lock);
    for (struct dfs_cell *cell = NULL; !err && (cell = dfs_table_next(&cutoff->lookups, cell));)
        err = dfs_array_push(inos, &cell->key);
    pthread_mutex_unlock(&cutoff->lock);
    return err;
}
