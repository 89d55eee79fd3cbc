/* Little-endian fields at any alignment, and the arithmetic that every layer does on lengths. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define DFS_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline uint32_t dfs_load32(const uint8_t *in)
{
    uint32_t value;
    memcpy(&value, in, sizeof value);
    return le32toh(value);
}

static inline uint64_t dfs_load64(const uint8_t *in)
{
    uint64_t value;
    memcpy(&value, in, sizeof value);
    return le64toh(value);
}

static inline void dfs_store32(uint8_t *out, uint32_t value)
{
    value = htole32(value);
    memcpy(out, &value, sizeof value);
}

static inline void dfs_store64(uint8_t *out, uint64_t value)
{
    value = htole64(value);
    memcpy(out, &value, sizeof value);
}

static inline uint64_t dfs_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t dfs_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t dfs_div_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit != 0);
}
