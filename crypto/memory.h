/* Zeroed, page-aligned memory for plaintext and keys, which core dumps and children never see. */
#pragma once

#include <stddef.h>

/* NULL without memory. */
void *dfs_memory_map(size_t len);

/* Wipes it first. */
void dfs_memory_unmap(void *memory, size_t len);
