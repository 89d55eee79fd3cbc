/* A mixed workload in steps, for interrupting. Each step is atomic, and a manual volume commits only in the
 * steps that say so; so the trees that an interruption may leave are known exactly. */
#pragma once

#include "tests/core/rig.h"

enum workload_kind { WORKLOAD_PLAIN, WORKLOAD_SNAPSHOTS };

struct workload {
    const struct script *script;
    struct rig rig;
    size_t next;      /* The step under way, or about to be. */
    uint64_t durable; /* The digest of the tree at the last commit that was answered. */
    unsigned key;     /* The number of the password at the last change of it that was answered. */
    unsigned mounts;
};

/* Every other mount seals on the emulated GPU. Leaves the volume closed. */
void workload_new(struct workload *workload, enum workload_kind kind, const struct dfs_cipher *cipher);
/* Of a workload whose volume is closed. */
void workload_copy(struct workload *copy, const struct workload *workload);
/* Frees `rig` as it is. */
void workload_free(struct workload *workload);

bool workload_done(const struct workload *workload);
/* Moves on only if the step succeeds. */
int workload_step(struct workload *workload);
const char *workload_step_name(const struct workload *workload);

/* As rig_try_digest(), but with every snapshot's name and tree. The trees below are such digests. */
int workload_try_digest(uint64_t *digest, struct rig *rig);

/* The tree that users saw before the present step. */
uint64_t workload_tree(const struct workload *workload);

/* May an interruption of the present step leave this tree? */
bool workload_may_leave(const struct workload *workload, uint64_t digest);

/* Does the password open this copy; or, while it is being changed, the old or the new one? */
bool workload_unlocks(const struct workload *workload, struct sim *sim);

/* Whether the present step is a repair, so that its damage may remain after an interruption. */
bool workload_is_damaged(const struct workload *workload);
