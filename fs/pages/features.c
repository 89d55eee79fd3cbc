#include "fs/pages/features.h"

const struct dfs_feature dfs_known_features[DFS_KNOWN_FEATURES] = {
    [DFS_FEATURE_PATCHES] = {"patches", DFS_INCOMPATIBLE, 0},
    [DFS_FEATURE_LARGE_XATTRS] = {"large_xattrs", DFS_INCOMPATIBLE, 1},
    [DFS_FEATURE_SNAPSHOTS] = {"snapshots", DFS_READ_ONLY, 0},
};

bool dfs_features_has(const struct dfs_features *features, const struct dfs_feature *feature)
{
    return features->bits[feature->class] >> feature->bit & 1;
}

void dfs_features_set(struct dfs_features *features, const struct dfs_feature *feature, bool on)
{
    uint32_t *bits = &features->bits[feature->class], mask = UINT32_C(1) << feature->bit;
    *bits = on ? *bits | mask : *bits & ~mask;
}

uint32_t dfs_features_unknown(const struct dfs_features *features, enum dfs_feature_class class)
{
    struct dfs_features unknown = *features;
    for (unsigned i = 0; i < DFS_KNOWN_FEATURES; i++)
        dfs_features_set(&unknown, &dfs_known_features[i], false);
    return unknown.bits[class];
}
