#include "fs/upkeep/upkeep.h"

#include <errno.h>

#include "fs/file/file.h"
#include "fs/volume/commit.h"
#include "fs/volume/writing.h"

/* About 1 GiB of moves. Writers wait for the cleaner long before they are that far ahead of it, so only a
 * large deletion leaves more, which the next writer cleans. */
enum { MAX_CLOSING_ROUNDS = 16 };

void dfs_upkeep_init(struct dfs_upkeep *upkeep, struct dfs_volume *volume)
{
    *upkeep = (struct dfs_upkeep){.committer.volume = volume, .cleaner.volume = volume};
}

int dfs_upkeep_start(struct dfs_upkeep *upkeep)
{
    struct dfs_fs *fs = dfs_volume_fs(upkeep->cleaner.volume);
    int err = dfs_files_start(fs);
    if (err || fs->read_only)
        return err;
    err = dfs_committer_start(&upkeep->committer);
    return err ? err : dfs_cleaner_start(&upkeep->cleaner);
}

int dfs_upkeep_tidy(struct dfs_upkeep *upkeep, enum dfs_effort effort)
{
    return dfs_volume_fs(upkeep->cleaner.volume)->read_only
               ? -EROFS
               : dfs_cleaner_round(&upkeep->cleaner, effort, true);
}

static void stop(struct dfs_upkeep *upkeep)
{
    dfs_cleaner_stop(&upkeep->cleaner);
    dfs_committer_stop(&upkeep->committer);
}

/* A job that mounts, copies and unmounts never leaves the cleaner an idle moment, so some cleaning is done
 * here. The users' changes are committed first, so that it cannot put them at risk. */
static void clean_before_closing(struct dfs_upkeep *upkeep)
{
    struct dfs_volume *volume = upkeep->cleaner.volume;
    if (dfs_files_drain(dfs_volume_fs(volume)))
        return;
    dfs_volume_finish_segment(volume, 0);
    if (dfs_volume_commit(volume, DFS_COMMIT_QUICK))
        return;
    dfs_writing_reap_all(volume);
    for (unsigned round = 0; round < MAX_CLOSING_ROUNDS && dfs_upkeep_tidy(upkeep, DFS_TIDY_CLOSING) > 0;
         round++)
        continue;
}

int dfs_upkeep_close(struct dfs_upkeep *upkeep)
{
    struct dfs_volume *volume = upkeep->cleaner.volume;
    const struct dfs_fs *fs = dfs_volume_fs(volume);
    stop(upkeep);
    if (!fs->read_only && !fs->pace.dormant)
        clean_before_closing(upkeep);
    dfs_cleaner_clear(&upkeep->cleaner);
    return dfs_volume_close(volume);
}

void dfs_upkeep_abandon(struct dfs_upkeep *upkeep)
{
    stop(upkeep);
    dfs_cleaner_clear(&upkeep->cleaner);
    dfs_volume_abandon(upkeep->cleaner.volume);
}
