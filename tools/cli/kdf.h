/* What dynafs-mkfs and dynafs-key share: the options that set the cost of a new key, and making its slot. */
#pragma once

#include <getopt.h>

#include "fs/header/copies.h"

enum dfs_kdf_option { DFS_OPT_KDF_MEMORY = 1056, DFS_OPT_KDF_TIME };

/* clang-format off */
/* Rows for a getopt_long() table. */
#define DFS_KDF_OPTIONS \
    {"kdf-memory", required_argument, NULL, DFS_OPT_KDF_MEMORY}, \
    {"kdf-time", required_argument, NULL, DFS_OPT_KDF_TIME}
/* clang-format on */

/* Zero asks for the default. */
struct dfs_kdf_request {
    uint32_t memory_mib, time_ms;
};

/* Returns -EINVAL, which is wrong usage, for a bad value. */
DFS_MUST_CHECK int dfs_kdf_request_set(struct dfs_kdf_request *request, enum dfs_kdf_option option,
                                       const char *argument, struct dfs_error *error);

/* The default memory for a new key of an unlocked volume: that of its present password or key file. Whoever
 * chose less than the usual default may have a machine that has no more. */
uint32_t dfs_cli_present_memory_mib(const struct dfs_headers *headers);

/* Tunes the password hash to this machine, and wraps the master key under `secret`. */
DFS_MUST_CHECK int dfs_cli_make_slot(struct dfs_slot *slot, const struct dfs_identity *identity,
                                     const struct dfs_secret *secret, const struct dfs_kdf_request *request,
                                     struct dfs_error *error);

/* Draws a recovery key and wraps the master key under it. The caller wipes `text`. */
DFS_MUST_CHECK int dfs_cli_make_recovery_slot(struct dfs_slot *slot, char text[static DFS_RECOVERY_TEXT_LEN],
                                              const struct dfs_identity *identity, struct dfs_error *error);
