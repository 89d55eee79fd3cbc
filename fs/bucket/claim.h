/* Becoming a bucket's writer, and ceasing to be. bucket.h has the calls for that. */
#pragma once

#include "fs/bucket/state.h"

/* Waits for the writer's threads, once `writer.ending` or `given_up` is set. */
void dfs_claim_join(struct dfs_bucket *bucket);
