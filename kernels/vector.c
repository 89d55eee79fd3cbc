#include "kernels/vector.h"

#include "kernels/loops.h"

#include <stdatomic.h>

static _Atomic enum dfs_vector_level forced = DFS_VECTOR_COUNT;

const char *dfs_vector_name(enum dfs_vector_level level)
{
    static const char *const names[DFS_VECTOR_COUNT] = {"plain", "avx2", "avx512"};
    return names[level];
}

enum dfs_vector_level dfs_vector_best(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq"))
        return DFS_VECTOR_AVX512;
    if (__builtin_cpu_supports("avx2"))
        return DFS_VECTOR_AVX2;
#endif
    return DFS_VECTOR_PLAIN;
}

enum dfs_vector_level dfs_vector_current(void)
{
    enum dfs_vector_level level = forced;
    return level == DFS_VECTOR_COUNT ? dfs_vector_best() : level;
}

bool dfs_vector_force(enum dfs_vector_level level)
{
    if (level > dfs_vector_best())
        return false;
    forced = level;
    return true;
}

const struct dfs_loops *dfs_loops_current(void)
{
#ifdef __x86_64__
    enum dfs_vector_level level = dfs_vector_current();
    if (level != DFS_VECTOR_PLAIN)
        return level == DFS_VECTOR_AVX512 ? &dfs_loops_avx512 : &dfs_loops_avx2;
#endif
    return &dfs_loops_plain;
}
