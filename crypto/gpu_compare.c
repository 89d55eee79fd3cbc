/* Tags cover only ciphertext, so a GPU with a wrong keystream gives wrong bytes under valid tags. The one way
 * to know is to make the same bytes on the CPU. */
#include "crypto/gpu_work.h"

#include "crypto/batch.h"
#include "crypto/cpu.h"

#include <errno.h>

enum { SCRATCH_CHUNKS = DFS_MAX_CHUNK_SIZE / DFS_MIN_CHUNK_SIZE };

/* `count` chunks must fit in the scratch buffer. */
static int compare_some(const struct dfs_batch *chunks, const struct dfs_gpu_launch *launch, size_t first,
                        size_t count)
{
    uint8_t tags[SCRATCH_CHUNKS * DFS_MAX_TAGS_LEN];
    const bool open = launch->job.open;
    struct dfs_batch some = dfs_batch_part(chunks, first, count);
    const uint8_t *gpu_tags = some.tags;
    some.out = launch->scratch;
    if (!open)
        some.tags = tags;
    int err = dfs_cpu_run_batch(NULL, &some, open);
    if (err)
        return err == -EBADMSG ? -EILSEQ : err;
    /* This need not take constant time. Its timing could show only where a faulty GPU went wrong, and that
     * GPU is never used again. */
    bool same = memcmp(some.out, launch->result + first * some.chunk_size, some.len) == 0 &&
                memcmp(some.tags, gpu_tags, dfs_batch_chunks(&some) * dfs_suite_tags_len(some.suite)) == 0;
    return same ? 0 : -EILSEQ;
}

int dfs_gpu_compare(const struct dfs_batch *chunks, const struct dfs_gpu_launch *launch, bool whole)
{
    const size_t count = dfs_batch_chunks(chunks), step = DFS_MAX_CHUNK_SIZE / chunks->chunk_size;
    int err = 0;
    if (whole || count <= 2) {
        for (size_t first = 0; !err && first < count; first += step)
            err = compare_some(chunks, launch, first, step);
        return err;
    }
    /* The last chunk has the ragged edge, and shows that the copy came through to its end. */
    uint32_t drawn;
    err = dfs_random(&drawn, sizeof drawn);
    if (!err)
        err = compare_some(chunks, launch, drawn % (count - 1), 1);
    return err ? err : compare_some(chunks, launch, count - 1, 1);
}
