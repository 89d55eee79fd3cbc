#include "tests/core/rig.h"

#include <malloc.h>
#include <xxhash.h>

#include "crypto/seam.h"
#include "fs/header/copies.h"
#include "tests/emulator/emulator.h"

static struct dfs_engine *cpu_engine, *gpu_engine;

static void free_cpu_engine(void)
{
    dfs_engine_free(cpu_engine);
}

static void free_gpu_engine(void)
{
    dfs_engine_free(gpu_engine);
}

struct dfs_engine *rig_cpu(void)
{
    char why[256];
    if (!cpu_engine) {
        struct dfs_engine_options options = {DFS_ENGINE_CPU, .threads = 1};
        assert_ok(dfs_engine_new(&cpu_engine, why, sizeof why, &options));
        atexit(free_cpu_engine);
    }
    return cpu_engine;
}

struct dfs_engine *rig_gpu(void)
{
    char why[256];
    if (!gpu_engine) {
        struct dfs_engine_options options = {DFS_ENGINE_GPU, .threads = 1};
        assert_ok(dfs_engine_new_on(&gpu_engine, why, sizeof why, &options, dfs_emulator_new()));
        atexit(free_gpu_engine);
    }
    return gpu_engine;
}

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[16384];

static void keep_line(int priority, const char *line)
{
    if (getenv("RIG_LOG"))
        fprintf(stderr, "<%d> %s\n", priority, line);
    pthread_mutex_lock(&log_lock);
    size_t len = strlen(log_text);
    if (len + strlen(line) + 2 > sizeof log_text)
        len = 0;
    snprintf(log_text + len, sizeof log_text - len, "%s\n", line);
    pthread_mutex_unlock(&log_lock);
}

bool rig_logged(const char *words)
{
    pthread_mutex_lock(&log_lock);
    bool found = *log_text && strstr(log_text, words);
    *log_text = '\0';
    pthread_mutex_unlock(&log_lock);
    return found;
}

void assert_says(const struct dfs_error *error, const char *words)
{
    if (!strstr(error->text, words))
        fail_msg("\"%s\" does not say \"%s\"", error->text, words);
}

static void write_header(struct rig *rig)
{
    struct dfs_header header;
    struct dfs_secret secret;
    dfs_header_init(&header, &rig->identity);
    assert_ok(dfs_password_parse(&secret, RIG_PASSWORD, strlen(RIG_PASSWORD), NULL));
    assert_ok(dfs_slot_seal(&header.slots[0], &rig->identity, &secret, &DFS_KDF_LEAST, NULL));
    dfs_secret_free(&secret);
    assert_ok(dfs_headers_create(sim_storage(rig->sim), &header, &rig->identity.master, NULL));
}

void rig_format(struct rig *rig, const struct dfs_cipher *cipher, uint32_t chunk_size)
{
    /* Thousands of short mounts would otherwise grow and shrink the heap as often. */
    mallopt(M_TOP_PAD, 16 * DFS_MIB);
    dfs_log_set_sink(keep_line);
    *rig = (struct rig){
        .sim = sim_new(),
        .options = {.engine = rig_cpu(), .sizes = {256 * KIB, 256 * KIB, 16 * KIB}},
    };
    assert_ok(dfs_identity_generate(&rig->identity, cipher, chunk_size));
    assert_ok(dfs_volume_format(sim_storage(rig->sim), &rig->identity, &rig->error));
    write_header(rig);
}

void rig_new(struct rig *rig)
{
    rig_format(rig, dfs_cipher_by_id(DFS_CIPHER_MEAA), DFS_MIN_CHUNK_SIZE);
    rig_open(rig);
}

void rig_like(struct rig *rig, const struct rig *model, struct sim *sim)
{
    *rig = (struct rig){
        .sim = sim, .identity = model->identity, .options = model->options, .threads = model->threads};
}

void rig_free(struct rig *rig)
{
    rig_kill(rig);
    sim_free(rig->sim);
    rig->sim = NULL;
}

struct dfs_storage *rig_storage(const struct rig *rig)
{
    return rig->storage ? rig->storage : sim_storage(rig->sim);
}

int rig_setup(void **state)
{
    *state = malloc(sizeof(struct rig));
    if (*state)
        rig_new(*state);
    return *state ? 0 : -1;
}

int rig_teardown(void **state)
{
    rig_free(*state);
    free(*state);
    return 0;
}

int rig_try_open(struct rig *rig)
{
    assert_null(rig->volume);
    rig->options.lazy = rig->threads;
    int err = dfs_volume_open(&rig->volume, rig_storage(rig), &rig->identity, &rig->options, &rig->error);
    rig->fs = err ? NULL : dfs_volume_fs(rig->volume);
    if (!err)
        dfs_upkeep_init(&rig->upkeep, rig->volume);
    if (!err && rig->threads)
        assert_ok(dfs_upkeep_start(&rig->upkeep));
    return err;
}

int rig_try_close(struct rig *rig)
{
    int err = dfs_upkeep_close(&rig->upkeep);
    rig->volume = NULL;
    rig->fs = NULL;
    return err;
}

void rig_open(struct rig *rig)
{
    if (rig_try_open(rig))
        fail_msg("the volume does not open: %s", rig->error.text);
}

void rig_close(struct rig *rig)
{
    assert_ok(rig_try_close(rig));
}

void rig_remount(struct rig *rig)
{
    rig_close(rig);
    rig_open(rig);
}

void rig_kill(struct rig *rig)
{
    if (rig->volume)
        dfs_upkeep_abandon(&rig->upkeep);
    rig->volume = NULL;
    rig->fs = NULL;
}

void rig_cut_power(struct rig *rig, uint64_t seed)
{
    struct sim *after = sim_power_cut(rig->sim, seed);
    rig_free(rig);
    rig->sim = after;
}

void rig_sync(struct rig *rig)
{
    assert_ok(dfs_volume_sync(rig->volume));
}

void rig_drain(struct rig *rig)
{
    assert_ok(dfs_files_drain(rig->fs));
}

void rig_settle(struct rig *rig, enum dfs_effort effort)
{
    int more = 1;
    for (unsigned round = 0; more > 0 && round < 1000; round++)
        more = dfs_upkeep_tidy(&rig->upkeep, effort);
    assert_ok(more);
}

struct dfs_volume_status rig_status(struct rig *rig)
{
    struct dfs_volume_status status;
    assert_ok(dfs_volume_status(&status, rig->volume));
    return status;
}

uint64_t rig_stored(struct sim *sim, const char *prefix)
{
    size_t count;
    uint64_t total = 0;
    struct sim_file *files = sim_files(sim, &count);
    for (size_t i = 0; i < count; i++)
        total += strncmp(files[i].path, prefix, strlen(prefix)) == 0 ? files[i].len : 0;
    free(files);
    return total;
}

uint64_t rig_stored_digest(struct sim *sim)
{
    size_t count, len;
    uint64_t digest = 0;
    struct sim_file *files = sim_files(sim, &count);
    for (size_t i = 0; i < count; i++) {
        uint8_t *bytes = sim_read(sim, files[i].path, &len);
        digest = XXH3_64bits_withSeed(files[i].path, strlen(files[i].path), digest);
        digest = XXH3_64bits_withSeed(bytes, len, digest);
        free(bytes);
    }
    free(files);
    return digest;
}

/* SplitMix64. */
uint64_t rig_roll(uint64_t *state)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

void rig_fill(void *out, size_t len, uint64_t seed)
{
    uint64_t state = rig_roll(&seed), word;
    size_t off = 0;
    for (; off + sizeof word <= len; off += sizeof word) {
        word = rig_roll(&state);
        memcpy((uint8_t *)out + off, &word, sizeof word);
    }
    word = rig_roll(&state);
    memcpy((uint8_t *)out + off, &word, len - off);
}

uint8_t *rig_bytes(size_t len, uint64_t seed)
{
    uint8_t *bytes = malloc(len + 1);
    if (!bytes)
        abort();
    rig_fill(bytes, len, seed);
    return bytes;
}
