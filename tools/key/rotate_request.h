/* The command line of dynafs-key rotate. */
#pragma once

#include "crypto/engine.h"
#include "tools/cli/bucket_options.h"
#include "tools/cli/kdf.h"
#include "tools/cli/source.h"

/* What was not given is zero. */
struct dfs_rotate_request {
    const char *old_path, *new_path;
    struct dfs_key_source key, new_key;
    struct dfs_kdf_request kdf;
    struct dfs_bucket_settings bucket;
    const struct dfs_cipher *cipher;
    uint32_t chunk_size;
    enum dfs_engine_mode engine;
    bool allow_weak, json;
};

/* Returns false, with the exit code in `status`, once it has printed the help, the version or a complaint. */
bool dfs_rotate_request_parse(int *status, struct dfs_rotate_request *request, int argc, char **argv,
                              const char *help);

/* The options after -o, which are for those of the two volumes that are in a bucket. */
const struct dfs_bucket_settings *dfs_rotate_request_settings(const struct dfs_rotate_request *request,
                                                              const char *path);

/* The first operand, or NULL. It leaves getopt ready to start again. */
const char *dfs_rotate_request_action(int argc, char **argv);
