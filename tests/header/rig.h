/* A header in simulated storage, with the cheapest password hash. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "fs/header/copies.h"
#include "tests/sim/sim.h"

/* As docs/format-header.md gives them. */
enum {
    VERSION_OFF = 8,
    COMPATIBLE_OFF = 12,
    READ_ONLY_OFF = 16,
    INCOMPATIBLE_OFF = 20,
    CIPHER_OFF = 24,
    CHUNK_SIZE_OFF = 28,
    ID_OFF = 32,
    SERIAL_OFF = 48,
    RESERVED_OFF = 56,
    SLOTS_OFF = 64,
    MAC_OFF = 2112,
    CHECKSUM_OFF = 2144,
};

struct rig {
    struct sim *sim;
    struct dfs_identity identity; /* As it was made. */
    struct dfs_headers headers;   /* As last read. */
    struct dfs_error error;
};

void rig_new(struct rig *rig, const char *password);
void rig_seal(struct dfs_slot *slot, const struct rig *rig, const char *password);

/* Reads and unlocks the header in `sim`. Asserts that success gives the identity that was made. */
int rig_unlock(struct rig *rig, struct sim *sim, const char *password);

/* Gives slot 0 of the header last unlocked to a new password. */
int rig_change(struct rig *rig, struct sim *sim, const char *password);

/* Sets a field and mends the checksum, as anyone can without a key. */
void rig_forge(struct sim *sim, const char *name, size_t off, uint32_t value);

void assert_says(const struct dfs_error *error, const char *words);
