/* The copy. It replays the old volume's trees in order on the new volume's live files, and makes a snapshot
 * after each but the last. Only what differs from the tree before is changed, down to single chunks, so the
 * new snapshots share what the old ones do.
 *
 * Every change follows from two old trees alone and may be made twice. So after a kill it is enough to start
 * again at the last position that was recorded. */
#pragma once

#include "fs/rotate/job.h"

/* Goes on from `job->record.next` to the end, closes the new volume, and records that. It fills `error` only
 * where it knows more than the error's number says. */
int dfs_replay(struct dfs_rotation_job *job, struct dfs_error *error);
