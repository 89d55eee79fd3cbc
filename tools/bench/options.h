/* The command line of dynafs-bench. */
#pragma once

#include "kernels/vector.h"
#include "tools/bench/keystream.h"
#include "tools/bench/speed.h"

enum dfs_bench_command { DFS_BENCH_SPEED, DFS_BENCH_STATS, DFS_BENCH_KEYSTREAM };

struct dfs_bench_options {
    enum dfs_bench_command command;
    enum dfs_engine_mode engine;
    enum dfs_vector_level vector;
    bool json;

    struct dfs_speed_plan plan;
    struct dfs_speed_list threads;

    uint32_t papers; /* A bit for each dfs_paper_id. */
    uint64_t keys, seed;
    bool seeded;

    struct dfs_keystream keystream;
};

/* Returns true to go on. Otherwise it has printed the help, the version or an error, and `status` is the exit
 * code. It cuts up the lists in `argv`. */
bool dfs_bench_parse(struct dfs_bench_options *options, int *status, int argc, char **argv);
