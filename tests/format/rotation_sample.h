/* The sample of an unfinished rotation. Its old volume is the sample "snapshots". */
#pragma once

#include "fs/rotate/record.h"
#include "tests/rotate/rotor.h"

/* Where it was killed: in the second snapshot, after the first MiB of the file "changing". */
#define ROTATION_SAMPLE_POSITION ((struct dfs_position){.tree = 1, .ino = 2, .window = 1})

/* The old volume must be in the current folder. The caller frees the result. */
struct sim *rotation_sample_make(void);
