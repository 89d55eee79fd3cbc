/* The statistics that the papers take of bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { DFS_BYTE_VALUES = 256 };

void dfs_count_bytes(uint32_t counts[DFS_BYTE_VALUES], const uint8_t *bytes, size_t len);

/* Shannon's, in bits for each byte. */
double dfs_entropy(const uint8_t *bytes, size_t len);

/* Against equal counts. Uniform bytes give 255 on average. */
double dfs_chi_square(const uint8_t *bytes, size_t len);

unsigned dfs_distinct_bytes(const uint8_t *bytes, size_t len);

/* The percentage of bits that differ. */
double dfs_bit_difference(const uint8_t *left, const uint8_t *right, size_t len);

/* The places that hold the same byte in both. */
unsigned dfs_equal_bytes(const uint8_t *left, const uint8_t *right, size_t len);

/* Pearson's. */
double dfs_correlation(const uint8_t *left, const uint8_t *right, size_t len);

struct dfs_summary {
    double min, mean, max, deviation; /* The deviation is the sample's, over `count - 1`. */
};

struct dfs_summary dfs_summarize(const double *values, size_t count);
