/* Which pages differ between two commits of one volume, as their maps tell. */
#pragma once

#include "fs/pages/pages.h"

/* Adds the uint32_t number of each page that may differ, in no order and perhaps twice. It reads only the
 * nodes that the two maps do not share. Both must be views without a writer, with no other call under way. */
int dfs_pages_compare(struct dfs_array *page_nos, struct dfs_pages *one, struct dfs_pages *other);
