#include "tools/bench/measures.h"

#include <math.h>
#include <string.h>

void dfs_count_bytes(uint32_t counts[DFS_BYTE_VALUES], const uint8_t *bytes, size_t len)
{
    memset(counts, 0, DFS_BYTE_VALUES * sizeof *counts);
    for (size_t i = 0; i < len; i++)
        counts[bytes[i]]++;
}

double dfs_entropy(const uint8_t *bytes, size_t len)
{
    uint32_t counts[DFS_BYTE_VALUES];
    dfs_count_bytes(counts, bytes, len);
    double bits = 0;
    for (size_t value = 0; value < DFS_BYTE_VALUES; value++) {
        double share = counts[value] / (double)len;
        bits -= counts[value] ? share * log2(share) : 0;
    }
    return bits;
}

double dfs_chi_square(const uint8_t *bytes, size_t len)
{
    uint32_t counts[DFS_BYTE_VALUES];
    dfs_count_bytes(counts, bytes, len);
    double expected = (double)len / DFS_BYTE_VALUES, sum = 0;
    for (size_t value = 0; value < DFS_BYTE_VALUES; value++)
        sum += (counts[value] - expected) * (counts[value] - expected);
    return sum / expected;
}

unsigned dfs_distinct_bytes(const uint8_t *bytes, size_t len)
{
    uint32_t counts[DFS_BYTE_VALUES];
    dfs_count_bytes(counts, bytes, len);
    unsigned distinct = 0;
    for (size_t value = 0; value < DFS_BYTE_VALUES; value++)
        distinct += counts[value] > 0;
    return distinct;
}

double dfs_bit_difference(const uint8_t *left, const uint8_t *right, size_t len)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < len; i++)
        bits += __builtin_popcount(left[i] ^ right[i]);
    return 100.0 * (double)bits / (double)(8 * len);
}

unsigned dfs_equal_bytes(const uint8_t *left, const uint8_t *right, size_t len)
{
    unsigned equal = 0;
    for (size_t i = 0; i < len; i++)
        equal += left[i] == right[i];
    return equal;
}

double dfs_correlation(const uint8_t *left, const uint8_t *right, size_t len)
{
    double x = 0, y = 0, xx = 0, yy = 0, xy = 0, count = (double)len;
    for (size_t i = 0; i < len; i++) {
        x += left[i];
        y += right[i];
        xx += left[i] * left[i];
        yy += right[i] * right[i];
        xy += left[i] * right[i];
    }
    return (count * xy - x * y) / sqrt((count * xx - x * x) * (count * yy - y * y));
}

struct dfs_summary dfs_summarize(const double *values, size_t count)
{
    struct dfs_summary summary = {INFINITY, 0, -INFINITY, 0};
    for (size_t i = 0; i < count; i++) {
        summary.min = fmin(summary.min, values[i]);
        summary.max = fmax(summary.max, values[i]);
        summary.mean += values[i];
    }
    summary.mean /= (double)count;
    for (size_t i = 0; i < count; i++)
        summary.deviation += (values[i] - summary.mean) * (values[i] - summary.mean);
    summary.deviation = sqrt(summary.deviation / (double)(count - 1));
    return summary;
}
