/* The rules of an audit. Each may rely on those before it. */
#pragma once

#include "fs/store/audit.h"

struct dfs_rule {
    enum dfs_flaw_kind kind;
    enum { DFS_RULE_ALWAYS, DFS_RULE_AFTER_LOSS } when;
    const char *text;
    const char *find; /* A row for each flaw: the inode, and then a name in it, or an offset and a length. */
    const char *mend; /* Statements that remove every such flaw, or NULL. */
};

extern const struct dfs_rule dfs_rules[];
extern const size_t dfs_rule_count;

/* Fills the temporary table `named`, which gives one entry of each inode and how many it has. */
extern const char dfs_rules_index[];
