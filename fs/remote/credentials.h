/* Keeps a remote's key current: it is renewed before it expires, and looked up again when the store refuses
 * it. Every call is safe from any thread. */
#pragma once

#include "fs/remote/sources.h"

struct dfs_credentials;

/* `cancelled` must outlive it. */
int dfs_credentials_open(struct dfs_credentials **out, const struct dfs_aws_files *files,
                         const atomic_bool *cancelled, struct dfs_error *error);
void dfs_credentials_free(struct dfs_credentials *credentials);

/* Copies the key to sign with, for the caller to wipe. Returns 0 or one of a remote's errors. */
int dfs_credentials_get(struct dfs_aws_found *out, struct dfs_credentials *credentials,
                        struct dfs_error *error);

/* Says that the store did not refuse a request. */
void dfs_credentials_accepted(struct dfs_credentials *credentials);

/* Says that the store refused `key`. Returns true if there is now another that is worth an attempt. */
bool dfs_credentials_refused(struct dfs_credentials *credentials, const struct dfs_aws_key *key);
