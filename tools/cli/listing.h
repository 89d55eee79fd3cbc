/* What a header shows without a key, for people and as JSON. */
#pragma once

#include "fs/base/json.h"
#include "fs/header/copies.h"

void dfs_listing_print(FILE *out, const struct dfs_headers *headers);
/* Returns 0 or -ENOMEM. */
int dfs_listing_print_json(FILE *out, const struct dfs_headers *headers);

/* The part of those two that lists the slots in use. */
void dfs_listing_print_slots(FILE *out, const struct dfs_header *header);
json_t *dfs_listing_slots_json(const struct dfs_header *header);
