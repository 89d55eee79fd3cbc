/* The sample of a volume in a bucket. */
#pragma once

#include "tests/bucket/machine.h"

/* Goes on from a closed volume. The caller frees the result, and the listing of its last commit. */
struct cloud *bucket_sample_make(char **listing, const struct rig *start);
