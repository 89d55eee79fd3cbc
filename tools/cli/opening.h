/* What a command wants of its VOLUME: a folder, a URL, or the folder of a bucket's cache. */
#pragma once

#include "fs/log/folder.h"
#include "tools/cli/bucket_options.h"

/* It matters only for a volume in a bucket. */
enum dfs_purpose {
    /* A command that needs little of the volume. A signal that ends it releases its claim first. */
    DFS_TO_MANAGE,
    /* The same for a check or a copy, which must see the bucket itself, and leaves nothing cached. */
    DFS_TO_SWEEP,
    /* The same for making a volume, where this machine may have seen another. */
    DFS_TO_CREATE,
    /* The cache stays for the next time. The caller sees to signals, and gives each contents_generation that
     * it commits or follows to dfs_bucket_note_generation(), for the machine to remember. */
    DFS_TO_MOUNT,
};

struct dfs_opening {
    const char *path;
    enum dfs_folder_access access;
    const struct dfs_bucket_settings *settings; /* NULL for the defaults. */
    enum dfs_purpose purpose;
};

static inline bool dfs_opening_writes(const struct dfs_opening *opening)
{
    return opening->access == DFS_FOLDER_WRITE || opening->access == DFS_FOLDER_RECEIVE;
}

/* Whether the volume need not exist yet. */
static inline bool dfs_opening_makes(const struct dfs_opening *opening)
{
    return opening->purpose == DFS_TO_CREATE || opening->access == DFS_FOLDER_RECEIVE;
}
