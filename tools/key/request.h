/* What the command line of dynafs-key asks for. */
#pragma once

#include "tools/cli/bucket_options.h"
#include "tools/cli/kdf.h"
#include "tools/cli/source.h"

struct dfs_key_request {
    const char *path;
    struct dfs_key_source key, new_key;
    struct dfs_kdf_request kdf;
    struct dfs_bucket_settings bucket;
    int slot; /* -1 unless given. */
    bool json;
};
