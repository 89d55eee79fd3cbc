#include "crypto/keys.h"

#include <errno.h>
#include <limits.h>
#include <openssl/rand.h>
#include <sys/random.h>
#include <unistd.h>

/* Up to here, getrandom(2) never comes back short. */
enum { MAX_KERNEL_LEN = 256 };

int dfs_random(void *out, size_t len)
{
    if (len <= MAX_KERNEL_LEN)
        return TEMP_FAILURE_RETRY(getrandom(out, len, 0)) == (ssize_t)len ? 0 : -EIO;
    return len <= INT_MAX && RAND_bytes(out, (int)len) == 1 ? 0 : -EIO;
}
