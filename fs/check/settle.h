/* Making the heads say all that a copy without the key must know. It is part of every repair. */
#pragma once

#include "fs/check/run.h"

/* Returns 1 if that takes a writer, as it does after a crash, or else 0 or an error. */
int dfs_settle_needs_writer(struct dfs_run *run);

/* Otherwise: adds the line of descent to heads that version 0.1.0 wrote. That makes no commit, so the volume
 * stays related to its copies as it was. */
int dfs_settle_heads(struct dfs_run *run);
