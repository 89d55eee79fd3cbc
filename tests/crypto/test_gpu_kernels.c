/* Launches each kernel with no engine around it, so that a failure here is the kernel's own. This is also
 * what compute-sanitizer runs: it is short, no wait has a limit, and each buffer is an allocation of exactly
 * its size. */
#include "tests/crypto/support.h"

#include "crypto/memory.h"
#include "kernels/bytes.h"
#include "tests/emulator/emulator.h"

enum { TILE_SHIFT = 12, MAX_TILES = 16, MAX_LEN = MAX_TILES << TILE_SHIFT, STREAM = 0 };

/* One byte; one tile; a second block of threads whose last tile ends within a group; and chunks of several
 * tiles. */
static const struct shape {
    size_t len;
    unsigned chunk_shift;
} shapes[] = {{1, 12}, {4096, 12}, {5 * 4096 + 1041, 12}, {MAX_LEN - 4096 - 16, 14}, {MAX_LEN, 16}};

/* A job's memory on the host. Any bytes will do for keys and tables, since both devices get the same. */
struct sheet {
    struct dfs_gpu_keys keys;
    uint8_t tables[DFS_BOXES_LEN + DFS_SEEDS * DFS_WORD_LEN];
    uint8_t in[MAX_LEN], out[MAX_LEN];
    struct dfs_gpu_sums sums[MAX_TILES];
    uint32_t ran[MAX_TILES];
};

static void assert_done(const char *failure)
{
    if (failure)
        fail_msg("%s", failure);
}

static struct sheet *new_sheet(void)
{
    struct sheet *sheet = dfs_memory_map(sizeof *sheet);
    assert_non_null(sheet);
    uint64_t seed = 9;
    draw_bytes(&seed, sheet, offsetof(struct sheet, out));
    return sheet;
}

/* Device memory that holds `from`. Without that it is left as it comes, so that reading it is an error. */
static void *upload(struct dfs_device *device, const void *from, size_t len)
{
    void *memory;
    assert_done(device->ops->alloc(device, &memory, len));
    if (from)
        assert_done(device->ops->copy(device, STREAM, memory, from, len));
    return memory;
}

/* Fills the sheet's `out` and `sums`. Sealing goes from one buffer to another, and opening works in place. */
static void run_job(struct dfs_device *device, struct sheet *sheet, enum dfs_gpu_kernel kernel,
                    const struct shape *shape, bool open)
{
    const struct dfs_device_ops *ops = device->ops;
    struct dfs_gpu_job job = {
        .len = shape->len,
        .first_word = 1000,
        .nonce_low = UINT64_MAX - 1, /* The third chunk's nonce carries into the high word. */
        .nonce_high = 7,
        .chunk_shift = shape->chunk_shift,
        .tile_shift = TILE_SHIFT,
        .open = open,
    };
    const unsigned blocks = dfs_gpu_blocks(&job, kernel);
    const size_t padded_len = dfs_div_up(job.len, DFS_GROUP_LEN) * DFS_GROUP_LEN;
    const size_t sums_len = dfs_gpu_tiles(&job) * sizeof *job.sums, ran_len = blocks * sizeof *job.ran;
    void *mapped;
    assert_done(ops->pin(device, &mapped, sheet, sizeof *sheet));
    memset(sheet->out, 0, sizeof *sheet - offsetof(struct sheet, out));
    uint8_t *in = upload(device, sheet->in, padded_len);
    job.in = in;
    job.out = open ? in : upload(device, NULL, padded_len);
    job.keys = upload(device, &sheet->keys, sizeof sheet->keys);
    job.tables = upload(device, sheet->tables, sizeof sheet->tables);
    job.sums = upload(device, sheet->sums, sums_len);
    job.ran = upload(device, sheet->ran, ran_len);

    assert_done(ops->launch(device, STREAM, kernel, blocks, &job));
    assert_done(ops->copy(device, STREAM, sheet->out, job.out, job.len));
    assert_done(ops->copy(device, STREAM, sheet->sums, job.sums, sums_len));
    assert_done(ops->copy(device, STREAM, sheet->ran, job.ran, ran_len));
    assert_done(ops->drain(device, STREAM));

    void *buffers[] = {in, (void *)job.keys, (void *)job.tables, job.sums, job.ran, job.out};
    for (size_t i = 0; i < DFS_COUNT(buffers) - open; i++)
        ops->release(device, buffers[i]);
    ops->unpin(device, sheet);
    for (unsigned block = 0; block < blocks; block++)
        assert_int_equal(sheet->ran[block], 1);
}

static struct dfs_device *open_emulator(void)
{
    struct dfs_device *device = dfs_emulator_new();
    assert_non_null(device);
    assert_done(device->ops->open(device));
    return device;
}

static void close_device(struct dfs_device *device)
{
    device->ops->close(device);
    device->ops->destroy(device);
}

static void each_kernel_opens_what_it_sealed_with_the_same_sums(void **state)
{
    (void)state;
    struct dfs_device *device = open_emulator();
    struct sheet *sealing = new_sheet(), *opening = new_sheet();
    for (enum dfs_gpu_kernel kernel = 0; kernel < DFS_GPU_KERNELS; kernel++) {
        for (const struct shape *shape = shapes; shape < shapes + DFS_COUNT(shapes); shape++) {
            run_job(device, sealing, kernel, shape, false);
            assert_memory_not_equal(sealing->out, sealing->in, shape->len);
            memcpy(opening->in, sealing->out, shape->len);
            run_job(device, opening, kernel, shape, true);
            assert_memory_equal(opening->out, sealing->in, shape->len);
            assert_memory_equal(opening->sums, sealing->sums, sizeof sealing->sums);
        }
    }
    dfs_memory_unmap(sealing, sizeof *sealing);
    dfs_memory_unmap(opening, sizeof *opening);
    close_device(device);
}

static void compare_job(struct dfs_device *gpu, struct dfs_device *emulator, enum dfs_gpu_kernel kernel,
                        const struct shape *shape, bool open)
{
    struct sheet *real = new_sheet(), *emulated = new_sheet();
    run_job(gpu, real, kernel, shape, open);
    run_job(emulator, emulated, kernel, shape, open);
    bool same_bytes = memcmp(real->out, emulated->out, sizeof real->out) == 0;
    if (!same_bytes || memcmp(real->sums, emulated->sums, sizeof real->sums) != 0)
        fail_msg("kernel %d gave other %s when %s %zu bytes", kernel, same_bytes ? "sums" : "bytes",
                 open ? "opening" : "sealing", shape->len);
    dfs_memory_unmap(real, sizeof *real);
    dfs_memory_unmap(emulated, sizeof *emulated);
}

static void a_real_gpu_does_what_the_emulator_does(void **state)
{
    (void)state;
    struct dfs_device *gpu = NULL;
    const char *absence = dfs_cuda_find(&gpu);
    if (!absence)
        absence = gpu->ops->open(gpu);
    if (absence) {
        print_message("No GPU: %s\n", absence);
        if (gpu)
            gpu->ops->destroy(gpu);
        skip();
        return;
    }
    struct dfs_device *emulator = open_emulator();
    for (enum dfs_gpu_kernel kernel = 0; kernel < DFS_GPU_KERNELS; kernel++) {
        for (size_t i = 0; i < 2 * DFS_COUNT(shapes); i++)
            compare_job(gpu, emulator, kernel, &shapes[i / 2], i % 2);
    }
    close_device(emulator);
    close_device(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kernel_opens_what_it_sealed_with_the_same_sums),
        cmocka_unit_test(a_real_gpu_does_what_the_emulator_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
