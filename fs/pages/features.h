/* Feature bits, which every root carries. A bit's class says what a dynafs that does not know it may do. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum dfs_feature_class {
    DFS_COMPATIBLE,   /* It may write, and then clears the bit. */
    DFS_READ_ONLY,    /* It may only read. */
    DFS_INCOMPATIBLE, /* It may not even read. */
    DFS_FEATURE_CLASSES
};

struct dfs_feature {
    const char *name;
    enum dfs_feature_class class;
    unsigned bit;
};

/* A new feature is a name here and a row in features.c. */
enum {
    DFS_FEATURE_PATCHES,      /* Set in just those roots that hold patches, or bytes of their note. */
    DFS_FEATURE_LARGE_XATTRS, /* The store has the table `large_xattr`. */
    DFS_FEATURE_SNAPSHOTS,    /* The last checkpoint has a catalog of snapshots. */
    DFS_KNOWN_FEATURES
};

extern const struct dfs_feature dfs_known_features[DFS_KNOWN_FEATURES];

struct dfs_features {
    uint32_t bits[DFS_FEATURE_CLASSES];
};

bool dfs_features_has(const struct dfs_features *features, const struct dfs_feature *feature);
void dfs_features_set(struct dfs_features *features, const struct dfs_feature *feature, bool on);

/* The bits of that class that are set, and that this dynafs does not know. */
uint32_t dfs_features_unknown(const struct dfs_features *features, enum dfs_feature_class class);
