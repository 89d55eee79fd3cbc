#include "fs/check/settle.h"

#include <stdlib.h>
#include <string.h>

#include "fs/replica/edition.h"
#include "fs/volume/hold.h"

int dfs_settle_needs_writer(struct dfs_run *run)
{
    struct dfs_edition edition = {0};
    int err = dfs_edition_read_commit(&edition, run->storage);
    bool known = edition.head.count != 0;
    dfs_edition_free(&edition);
    return err ? err : !known;
}

int dfs_settle_heads(struct dfs_run *run)
{
    struct dfs_edition edition = {0};
    struct dfs_hold *hold = NULL;
    int err = dfs_edition_read_commit(&edition, run->storage);
    if (!err && !edition.manifest.generation && !(err = dfs_hold_take(&hold, run->volume)) &&
        hold->head.count)
        err = dfs_head_store(run->storage, &hold->head);
    dfs_hold_release(hold, run->volume);
    dfs_edition_free(&edition);
    return err ? dfs_fail(run->error, err,
                          "cannot write head and head.bak: %s; check the disk, and try again", strerror(-err))
               : 0;
}
