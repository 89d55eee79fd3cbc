/* A site is one URL at one endpoint, as one machine sees it. Caches and the memory of what has been seen are
 * named for it, since many machines may share a home folder. */
#pragma once

#include <limits.h>

#include "fs/base/address.h"
#include "fs/remote/s3.h"

struct dfs_site {
    struct dfs_s3_url url;
    char endpoint[1024]; /* Empty for AWS's own. */
    char machine[17];    /* Stands for /etc/machine-id, or where there is none for the host's name. */
    char name[96];       /* For a file: the end of the URL, and a hash of the three above. */
};

/* Reads AWS's settings, and makes no request. The caller frees the remote. */
int dfs_site_open(struct dfs_site *site, struct dfs_remote **remote, const char *url,
                  struct dfs_error *error);

struct dfs_address dfs_site_address(const struct dfs_site *site);

/* The endpoint, for a message. */
static inline const char *dfs_endpoint_name(const char *endpoint)
{
    return *endpoint ? endpoint : "AWS";
}
