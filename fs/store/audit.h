/* What must hold between the store's rows, and how to make it hold. */
#pragma once

#include "fs/store/extents.h"

enum dfs_flaw_kind {
    DFS_FLAW_TREE,
    DFS_FLAW_COUNT,
    DFS_FLAW_ORPHAN,
    DFS_FLAW_LOST_FILE,
    DFS_FLAW_LOST_ATTRIBUTES,
    DFS_FLAW_LOST_BYTES,
};

struct dfs_flaw {
    enum dfs_flaw_kind kind;
    const char *text;
    uint64_t ino;      /* What it is about, or 0. */
    const char *name;  /* If not NULL, it is about this entry of the directory `ino`. */
    uint64_t off, len; /* The bytes that are hit, if `len` is not 0. */
};

struct dfs_auditor {
    /* It may call dfs_audit_path(). A nonzero answer ends the audit and becomes its result. */
    int (*flaw)(void *context, const struct dfs_flaw *flaw);
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
    bool after_loss; /* Pages were lost, so what is merely absent is suspect too. */
};

/* SQLite's own check of its pages and indexes. Returns -EUCLEAN, with its first complaint, if that fails. */
int dfs_audit_integrity(struct dfs_store *store, struct dfs_error *error);

/* Returns -EUCLEAN at the first flaw, without reporting it. Changes nothing. */
int dfs_audit_check(struct dfs_store *store, const struct dfs_auditor *auditor);

/* For a salvaged store: reports each flaw, and mends it before looking for the next kind. */
int dfs_audit_mend(struct dfs_store *store, const struct dfs_auditor *auditor);

/* Prepares for dfs_audit_path() a store that has been through neither of those. It reads every entry. */
int dfs_audit_index(struct dfs_store *store);

/* After or during any of those: a path of the inode for the caller to free, or NULL without memory. */
char *dfs_audit_path(struct dfs_store *store, uint64_t ino);

/* After an audit: visits a segment's extents from the row after `*cursor`, which starts at 0 and follows each
 * visit that answers 0. Of `inode`, only the number, chunk size and nonce are set. */
int dfs_audit_extents(uint64_t *cursor, struct dfs_store *store, uint64_t seq,
                      int (*visit)(void *context, const struct dfs_inode *inode,
                                   const struct dfs_extent *extent),
                      void *context);
