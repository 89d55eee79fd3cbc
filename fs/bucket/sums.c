#include "fs/bucket/sums.h"

#include <stdlib.h>
#include <xxhash.h>
#ifdef DYNAFS_HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include "kernels/bytes.h"

/* Mixing in the position catches bytes that have landed in the wrong place. */
static uint64_t sum_of(const uint8_t *unit, size_t len, uint64_t file_id, uint64_t off)
{
    return XXH3_64bits(unit, dfs_min(len, DFS_UNIT_LEN)) ^ (file_id * UINT64_C(0x9e3779b97f4a7c15) + off);
}

int dfs_sums_add(struct dfs_array *sums, const void *data, size_t len, uint64_t file_id, uint64_t off)
{
    int err = 0;
    for (size_t done = 0; !err && done < len; done += DFS_UNIT_LEN) {
        uint8_t sum[DFS_SUM_LEN];
        dfs_store64(sum, sum_of((const uint8_t *)data + done, len - done, file_id, off + done));
        err = dfs_array_append(sums, sum, sizeof sum, 1);
    }
    return err;
}

struct dfs_sum_range dfs_sums_for(uint64_t len, uint64_t off)
{
    uint64_t first = off / DFS_UNIT_LEN;
    return (struct dfs_sum_range){first * DFS_SUM_LEN,
                                  (dfs_div_up(off + len, DFS_UNIT_LEN) - first) * DFS_SUM_LEN};
}

int dfs_local_read(struct dfs_storage *storage, void *out, size_t len, const char *path, uint64_t off)
{
    struct dfs_handle *file;
    int err = storage->ops->open(storage, &file, path);
    if (err)
        return err;
    ssize_t got = storage->ops->read(storage, file, out, len, off);
    storage->ops->close(storage, file);
    return got < 0 ? (int)got : (size_t)got < len ? -ENODATA : 0;
}

int dfs_summed_read(const struct dfs_summed *local, void *out, size_t len, uint64_t off, const uint8_t *sums)
{
    uint64_t begin = off - off % DFS_UNIT_LEN;
    size_t span = dfs_min(dfs_div_up(off + len, DFS_UNIT_LEN) * DFS_UNIT_LEN, local->len) - begin;
    uint8_t *units = span == len ? out : malloc(span);
    int err = units ? dfs_local_read(local->storage, units, span, local->path, begin) : -ENOMEM;
    for (size_t done = 0; !err && done < span; done += DFS_UNIT_LEN, sums += DFS_SUM_LEN) {
        if (sum_of(units + done, span - done, local->file_id, local->off + begin + done) != dfs_load64(sums))
            err = -EBADMSG;
    }
    if (units == out)
        return err;
    if (!err)
        memcpy(out, units + (off - begin), len);
    free(units);
    return err;
}
