/* What a header shows without a key, for people and as JSON. */
#pragma once

#include "fs/header/copies.h"

void dfs_listing_print(FILE *out, const struct dfs_headers *headers);
/* Returns 0 or -ENOMEM. */
int dfs_listing_print_json(FILE *out, const struct dfs_headers *headers);
