/* Finding the chain of commits. A writer moves the head to its opening commit before it makes another, so all
 * the commits after the head's are that same writer's, each the child of the one before. */
#pragma once

#include "fs/pages/head.h"
#include "fs/pages/map.h"

/* Enough of a root to find its position in a chain. */
struct dfs_link {
    struct dfs_head self;
    struct dfs_hash parent;
    bool checkpoint, noted;
};

struct dfs_chain {
    struct dfs_map_nodes *nodes;
    struct dfs_array found; /* struct dfs_link: the roots that a scan found, in the order of the log. */
    struct dfs_array links; /* struct dfs_link, from a checkpoint to the tip. */
    bool broken;            /* The tip's writer has later commits, but one on the way to them is lost. */
};

void dfs_chain_free(struct dfs_chain *chain);

/* Collects the roots from `start` on in its writer's segments, or for NULL all that there are. */
int dfs_chain_scan(struct dfs_chain *chain, const struct dfs_block_addr *start);

/* Sets the links, from the found root with that index on. */
int dfs_chain_follow(struct dfs_chain *chain, size_t index);

/* Finds the newest checkpoint that was written whole, of that writer or for 0 of any, or returns -ENOENT. The
 * one that `head` names is known to have been. */
int dfs_chain_newest_checkpoint(size_t *index, struct dfs_chain *chain, uint64_t writer_id,
                                const struct dfs_head *head);

/* Forgets the roots that the writer made from that generation on. */
void dfs_chain_drop(struct dfs_chain *chain, uint64_t writer_id, uint64_t generation);

/* The last checkpoint among the links. */
const struct dfs_link *dfs_chain_last_checkpoint(const struct dfs_chain *chain);
