/* An array of pages that lasts only as long as the process, for a store that is being rebuilt. The first
 * pages stay in memory. The rest go to a nameless file, sealed under a key that is never stored; if no such
 * file can be written, they stay in memory too. It has no lock. */
#pragma once

#include "fs/pages/ref.h"

struct dfs_scratch;

struct dfs_scratch_options {
    const char *folder; /* Where the file is made once it is needed, or NULL. Must outlive the scratch. */
    uint32_t resident_pages; /* 0 for 64 MiB of them. */
};

int dfs_scratch_new(struct dfs_scratch **out, const struct dfs_scratch_options *options);
void dfs_scratch_free(struct dfs_scratch *scratch);

uint32_t dfs_scratch_count(const struct dfs_scratch *scratch);

/* A page that was never written reads as zeros. Returns -EIO if the file has changed. */
int dfs_scratch_read(uint8_t page[DFS_PAGE_SIZE], const struct dfs_scratch *scratch, uint32_t page_no);
int dfs_scratch_write(struct dfs_scratch *scratch, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE]);
void dfs_scratch_truncate(struct dfs_scratch *scratch, uint32_t page_count);
