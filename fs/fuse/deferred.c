#include "fs/fuse/deferred.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

int dfs_deferrals_add(struct dfs_deferrals *deferrals, const struct fuse_in_header *request,
                      struct dfs_wait *wait)
{
    struct dfs_deferred *deferred = malloc(sizeof *deferred + request->len);
    if (!deferred)
        return -ENOMEM;
    *deferred = (struct dfs_deferred){.wait = wait};
    memcpy((char *)deferred + offsetof(struct dfs_deferred, request), request, request->len);
    *(deferrals->first ? &deferrals->last->next : &deferrals->first) = deferred;
    deferrals->last = deferred;
    return 0;
}

struct dfs_deferred *dfs_deferrals_take(struct dfs_deferrals *deferrals)
{
    struct dfs_deferred *deferred = deferrals->first;
    if (deferred)
        deferrals->first = deferred->next;
    return deferred;
}
