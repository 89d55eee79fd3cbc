/* Rotating a volume on simulated storage as the command does, and judging the result. */
#pragma once

#include "fs/rotate/pending.h"
#include "fs/rotate/rotate.h"
#include "tests/core/rig.h"

#define NEW_PASSWORD "battery staple"

struct rotor {
    struct rig *old; /* It must be closed for a run. */
    struct rig new;
    const struct dfs_cipher *cipher;
    uint32_t chunk_size;
    struct dfs_rotation rotation; /* A test may set the engine, and the fields that may be zero. */
    struct dfs_rotation_result result;
    struct dfs_error error;
};

/* It takes over `sim`, which is the new volume's. */
void rotor_init(struct rotor *rotor, struct rig *old, struct sim *sim, uint32_t chunk_size);
void rotor_free(struct rotor *rotor);

/* Begins or resumes, and finishes. */
int rotor_try_run(struct rotor *rotor);
void rotor_run(struct rotor *rotor);

/* The new volume is sound, has no file left over from the rotation, and is the same as the old one. */
void assert_rotated(struct rotor *rotor);

/* same.c. Compares all that a user can see of two open volumes and their snapshots, through the calls that a
 * mount uses. */
void assert_same_volumes(struct dfs_volume *old, struct dfs_volume *new);

/* history.c. Takes an open volume through so many seeded steps of every kind, with snapshots, rollbacks and
 * cleaning among them, and closes it. */
void make_history(struct rig *rig, uint64_t seed, unsigned steps);
void roll_back(struct rig *rig, const char *name, const char *saved_name);
