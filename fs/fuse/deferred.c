#include "fs/fuse/deferred.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

int dfs_deferrals_add(struct dfs_deferrals *backlog, const struct fuse_in_header *request, struct dfs_wait *wait)
{
    struct dfs_deferred *deferred = malloc(sizeof *deferred + request->len);
    if (!deferred)
        return -ENOMEM;
    *deferred = (struct dfs_deferred){.wait = wait};
    memcpy((char *)deferred + offsetof(struct dfs_deferred, request), request, request->len);
    *(backlog->first ? &backlog->last->next : &backlog->first) = deferred;
    backlog->last = deferred;
    return 0;
}

struct dfs_deferred *dfs_deferrals_take(struct dfs_deferrals *backlog)
{
    struct dfs_deferred *deferred = backlog->first;
    if (deferred)
        backlog->first = deferred->next;
    return deferred;
}
