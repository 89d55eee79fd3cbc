/* What a page store consists of. Only the files of this folder, and tests, look inside. */
#pragma once

#include "fs/pages/clean.h"
#include "fs/pages/commit.h"
#include "fs/pages/pages.h"

struct dfs_pages {
    struct dfs_page_view view;
    struct dfs_recovery recovery;
    struct dfs_handles *own_handles; /* Unless the options gave a cache. */

    /* These are set by dfs_pages_attach(). */
    struct dfs_page_writer *_Atomic writer;
    struct dfs_meta_cleaner cleaner;
};
