/* Where a volume is: its folder's path, or else its URL, a newline and the endpoint. The mount table shows
 * the path or the URL as a mount's source. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <string.h>

struct dfs_address {
    char text[PATH_MAX];
};

static inline bool dfs_address_is_url(const char *address)
{
    return strncmp(address, "s3://", strlen("s3://")) == 0;
}
