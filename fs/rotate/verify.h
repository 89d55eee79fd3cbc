/* Comparing the new volume with the old one: every tree, every row and every byte. */
#pragma once

#include "fs/rotate/job.h"

/* `new` is open read-only. Returns -EPROTO if they differ. It fills `error` only then. */
int dfs_verify(struct dfs_rotation_job *job, struct dfs_volume *new, struct dfs_error *error);
