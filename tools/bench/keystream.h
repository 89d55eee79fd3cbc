/* A paper's bare keystream, for test batteries such as PractRand and dieharder. */
#pragma once

#include "crypto/paper.h"
#include "fs/base/report.h"

#define DFS_KEYSTREAM_ENDLESS UINT64_MAX

/* ORSCA's keystream depends on the length of its message. Up to the first of these it is one message. A
 * longer one is a series of messages of the second length, each under the next nonce. */
enum { DFS_ORSCA_WHOLE_LEN = 1 << 30, DFS_ORSCA_SERIES_LEN = 16 << 20 };

struct dfs_keystream {
    enum dfs_paper_id cipher;
    struct dfs_paper_secret secret;
    struct dfs_paper_nonce nonce;
    uint64_t len;
};

/* `engine` is as for dfs_paper_run(). A reader that leaves is no error, if SIGPIPE is ignored. */
DFS_MUST_CHECK int dfs_keystream_write(int fd, struct dfs_engine *engine, const struct dfs_keystream *request,
                                       struct dfs_error *error);
