/* Loading the samples in the current folder into simulated storage. */
#pragma once

#include "tests/core/rig.h"

/* With a zero byte after it, for the caller to free. */
char *read_whole(size_t *len, const char *path);

/* The third does what the first two do. None opens the volume. */
void load_files(struct rig *rig, const char *name, struct dfs_engine *engine);
void unlock_sample(struct rig *rig);
void load_sample(struct rig *rig, const char *name, struct dfs_engine *engine);
