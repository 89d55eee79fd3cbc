/* Which CPU code runs the papers' ciphers. The best that the processor has is the default. */
#pragma once

#include <stdbool.h>

enum dfs_vector_level { DFS_VECTOR_PLAIN, DFS_VECTOR_AVX2, DFS_VECTOR_AVX512, DFS_VECTOR_COUNT };

/* "plain", "avx2" or "avx512". */
const char *dfs_vector_name(enum dfs_vector_level level);

enum dfs_vector_level dfs_vector_best(void);
enum dfs_vector_level dfs_vector_current(void);

/* Sets the level for the whole process. Returns false, and changes nothing, if the processor lacks it. */
bool dfs_vector_force(enum dfs_vector_level level);
