/* The name of a writer's host, which its records carry encrypted. */
#pragma once

#include "fs/base/identity.h"
#include "fs/bucket/record.h"

/* Encrypts this host's name. With no identity, it gives zeros. */
int dfs_host_seal(uint8_t box[DFS_HOST_BOX_LEN], const struct dfs_identity *identity);

/* Says who has the claim of that record and what it last published, for a message. `identity` may be NULL. */
void dfs_host_describe(struct dfs_error *text, const struct dfs_record_head *head,
                       const struct dfs_identity *identity);
