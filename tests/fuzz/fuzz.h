/* What the libFuzzer programs share. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "kernels/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

/* Reads the input as patches of an offset and four bytes, so that a few bytes of it reach any field of
 * something that is valid otherwise. */
static inline void fuzz_patch(uint8_t *bytes, size_t bytes_len, const uint8_t *data, size_t len)
{
    for (; len >= 6; data += 6, len -= 6)
        memcpy(bytes + (data[0] | data[1] << 8) % (bytes_len - 3), data + 2, 4);
}
