/* The known-answer test. The CPU supplies the answers, so its envelope's are OpenSSL's. */
#include "crypto/gpu_work.h"

#include "crypto/batch.h"
#include "crypto/cpu.h"

#include <stdlib.h>

/* Several tiles to a chunk, several blocks to a job, and a last chunk that ends within a word. */
enum { CHUNK_SIZE = 8192, CHUNKS = 5, TEST_LEN = CHUNKS * CHUNK_SIZE - 3013 };

struct trial {
    uint8_t plain[TEST_LEN], expected[TEST_LEN], text[TEST_LEN];
    uint8_t expected_tags[CHUNKS * DFS_MAX_TAGS_LEN], tags[CHUNKS * DFS_MAX_TAGS_LEN];
};

static bool suite_passes(struct dfs_gpu *gpu, struct trial *trial, struct dfs_file_keys *keys,
                         enum dfs_suite_id suite)
{
    struct dfs_batch batch = {
        keys,       trial->expected,        trial->plain,   TEST_LEN,
        CHUNK_SIZE, .first_chunk = 1000003, .suite = suite, .tags = trial->expected_tags};
    memset(&batch.nonce, 0xff, 8); /* The second chunk's nonce carries. */
    size_t done;
    if (dfs_cpu_run_batch(NULL, &batch, false))
        return false;
    batch.out = trial->text;
    batch.tags = trial->tags;
    if (dfs_gpu_run_batch(gpu, &done, &batch, false, true) ||
        memcmp(trial->text, trial->expected, TEST_LEN) != 0 ||
        memcmp(trial->tags, trial->expected_tags, CHUNKS * dfs_suite_tags_len(suite)) != 0)
        return false;
    batch.in = trial->expected;
    return !dfs_gpu_run_batch(gpu, &done, &batch, true, true) &&
           memcmp(trial->text, trial->plain, TEST_LEN) == 0;
}

const char *dfs_gpu_check(struct dfs_gpu *gpu)
{
    struct trial *trial = malloc(sizeof *trial);
    struct dfs_file_keys *keys = NULL;
    if (!trial || dfs_file_keys_new(&keys, &(struct dfs_master_key){{1}}, &(struct dfs_file_nonce){{2}})) {
        free(trial);
        return "out of memory";
    }
    for (size_t i = 0; i < TEST_LEN; i++)
        trial->plain[i] = dfs_splitmix(i);
    for (unsigned id = 1; dfs_suite_by_id(id); id++)
        if (dfs_suite_by_id(id)->on_gpu && !suite_passes(gpu, trial, keys, id))
            dfs_gpu_retire(gpu, "the GPU failed its known-answer test");
    dfs_file_keys_free(keys);
    free(trial);
    return dfs_gpu_failure(gpu);
}
