/* Zeroed, page-aligned memory for plaintext and keys, which core dumps and children never see. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* NULL without memory. */
void *dfs_memory_map(size_t len);

/* Wipes it first. */
void dfs_memory_unmap(void *memory, size_t len);

/* Two addresses for the same pages. A GPU is told only of the alias, so that the owner of `memory` can be
 * parted from a GPU that may still write, whatever its driver does. Returns false if they cannot be made. */
bool dfs_memory_map_twice(void **memory, void **alias, size_t len);

/* Puts fresh pages, full of zeros, in the place of these whole pages. The alias keeps the old ones. */
void dfs_memory_detach_from_alias(void *memory, size_t len);

size_t dfs_memory_page_len(void);
