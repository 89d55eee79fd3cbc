/* A patch replaces a range of bytes in one page. A small fsync changes a few dozen bytes in each of about
 * five pages, so its commit stores patches in its root instead of those pages. */
#pragma once

#include "fs/pages/ref.h"

struct dfs_patch {
    uint32_t page_no;
    uint16_t off, len;
    const uint8_t *bytes;
};

/* Encodes the patches that turn `old` into `new`. Returns their length, or -1 if it exceeds `capacity`. */
ssize_t dfs_patches_make(uint8_t *out, size_t capacity, uint32_t page_no, const uint8_t old[DFS_PAGE_SIZE],
                         const uint8_t new[DFS_PAGE_SIZE]);

/* Decodes the patch at `*at`, and moves past it. Returns false at the end, and at a malformed patch. */
bool dfs_patches_next(struct dfs_patch *patch, size_t *at, const uint8_t *patches, size_t len);
