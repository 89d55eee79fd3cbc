/* Changing keys without a lock that lasts while the user types: a command reads the header, prepares the next
 * one, and offers it to whoever may write, which may be a daemon. No secret is in either message. */
#pragma once

#include "fs/header/copies.h"

/* The result of an offer that was prepared from a header which has been replaced since. */
#define DFS_HEADER_CHANGED (-ERESTART)

/* What a daemon says of its header. It has only bytes, so it has no padding. */
struct dfs_header_report {
    uint8_t bytes[DFS_HEADER_LEN]; /* Of the copy that counts. */
    uint8_t best, states[DFS_HEADER_COPIES];
    uint8_t errnos[DFS_HEADER_COPIES];
    char why[DFS_HEADER_COPIES][128];
    uint8_t writable; /* 1 if the daemon takes offers. */
};

struct dfs_header_offer {
    uint8_t base[DFS_HEADER_LEN], next[DFS_HEADER_LEN];
};

void dfs_header_report_make(struct dfs_header_report *report, const struct dfs_headers *headers,
                            bool writable);

/* The result is as that of dfs_headers_read(), but both copies have the bytes of the one that counts. */
DFS_MUST_CHECK int dfs_header_report_read(struct dfs_headers *headers, const struct dfs_header_report *report,
                                          struct dfs_error *error);

/* Prepares the header that follows the present one, with `slot` at `index`. */
DFS_MUST_CHECK int dfs_header_offer_make(struct dfs_header_offer *offer, const struct dfs_headers *headers,
                                         int index, const struct dfs_slot *slot,
                                         const struct dfs_master_key *master, struct dfs_error *error);

/* Durably replaces both copies, if the stored header is still the offer's base, and the offer was made with
 * the master key. The caller keeps others from writing the header meanwhile. After DFS_HEADER_CHANGED or
 * -EKEYREJECTED nothing has changed. After any other failure, or a crash, the volume has either header. */
DFS_MUST_CHECK int dfs_header_offer_take(struct dfs_storage *storage, const struct dfs_header_offer *offer,
                                         const struct dfs_master_key *master, struct dfs_error *error);
