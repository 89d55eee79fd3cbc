/* Deciding when a mount has been idle for long enough. It reads no clock, so a table can test it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct dfs_idle_sample {
    uint64_t activity; /* Changes whenever the mount is used. */
    uint64_t awake_ms; /* A clock that stands still while the machine is suspended. */
    uint64_t boot_ms;  /* One that goes on. */
};

struct dfs_idle {
    struct dfs_idle_sample last;
    uint64_t idle_ms;
};

/* Takes the next sample. Returns whether `limit_ms` have passed without use. */
bool dfs_idle_is_due(struct dfs_idle *idle, struct dfs_idle_sample now, uint64_t limit_ms);
