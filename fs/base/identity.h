/* What an unlocked header says of its volume: all that the layers which hold files need from it. */
#pragma once

#include "crypto/keys.h"
#include "crypto/suite.h"

enum { DFS_FORMAT_VERSION = 1, DFS_VOLUME_ID_LEN = 16, DFS_DEFAULT_CHUNK_SIZE = 4096 };

struct dfs_identity {
    uint8_t id[DFS_VOLUME_ID_LEN];
    const struct dfs_cipher *cipher;
    uint32_t chunk_size; /* For new files. */
    struct dfs_master_key master;
};
