/* Runs the checker on a closed rig as the command does, header included, and keeps all that it reports. */
#pragma once

#include "fs/check/check.h"
#include "tests/core/rig.h"

struct finding {
    enum dfs_problem_kind kind;
    char file[SIM_PATH_LEN], path[512]; /* Empty where the problem has none. */
    uint64_t off, len, line;
    char snapshots[64]; /* Their names, each with a space after it. */
};

/* One serves a whole test program, and each run replaces what the last one found. */
struct findings {
    int err;
    struct dfs_error error;
    struct dfs_check_result result;
    size_t count;
    struct finding items[2048];
};

extern struct findings found;

/* All but run_repair() assert that they did not even try to change the volume. Each returns `found.err`. */
int run_check(struct rig *rig, uint64_t keep);
int run_repair(struct rig *rig, uint64_t keep);
int run_without_key(struct rig *rig);
int run_extract(struct rig *rig, const char *folder, uint64_t keep);

/* The first finding of that kind about that user's path or stored file, or about anything for NULL. */
const struct finding *find(enum dfs_problem_kind kind, const char *object);
const struct finding *assert_found(enum dfs_problem_kind kind, const char *object);
void assert_lost(const char *path, uint64_t off, uint64_t len);

/* A check has not even a note to make, and a repair changes no byte. */
void assert_spotless(struct rig *rig);
/* A repair leaves the volume so. `found` then holds what that repair reported. */
void assert_repairs(struct rig *rig, uint64_t keep);
