/* Segments' names and trailers, which anyone who can write to the volume's folder may choose. */
#include "fs/log/segment.h"
#include "tests/fuzz/fuzz.h"
#include "tests/sim/sim.h"

static const struct dfs_segment_file model = {{0x101, 0xfedcba9876543210}, DFS_DATA};

/* Whatever is listed must be the very file that the name leads back to. */
static void list_name(const char *folder, const char *name, size_t len)
{
    char path[SIM_PATH_LEN];
    if (!len || !*name || memchr(name, '/', len))
        return;
    snprintf(path, sizeof path, "%s/%.*s", folder, (int)len, name);
    struct sim *sim = sim_new();
    sim_replace(sim, path, "", 0);
    struct dfs_array files = {0};
    if (dfs_segment_list_meta(&files, sim_storage(sim)) || dfs_segment_list_data(&files, sim_storage(sim)))
        abort();
    const struct dfs_segment_file *file = files.items;
    assert(files.count <= 1);
    assert(!file || (file->id.seq && strcmp(path, dfs_segment_path(file->id, file->kind).text) == 0));
    free(files.items);
    sim_free(sim);
}

static void list_names(const uint8_t *data, size_t len)
{
    for (enum dfs_segment_kind kind = DFS_TWIN_A; kind <= DFS_DATA; kind++) {
        struct dfs_path path = dfs_segment_path(model.id, kind), folder = dfs_segment_folder(model.id, kind);
        char *name = path.text + strlen(folder.text) + 1;
        size_t name_len = strlen(name);
        fuzz_patch((uint8_t *)name, name_len, data, len);
        list_name(folder.text, name, name_len);
        list_name(folder.text, (const char *)data, len);
    }
}

static void verify_contents(const uint8_t *data, size_t len)
{
    struct dfs_path path = dfs_segment_path(model.id, model.kind);
    struct sim *sim = sim_new();
    sim_replace(sim, path.text, data, len);
    int err = dfs_segment_verify(sim_storage(sim), &model);
    assert(!err || err == -EBADMSG || err == -ENODATA);

    uint8_t *finished = malloc(len + DFS_TRAILER_LEN);
    struct dfs_checksum *checksum = dfs_checksum_new(model.id);
    if (!finished || !checksum)
        abort();
    memcpy(finished, data, len);
    dfs_checksum_add(checksum, data, len);
    dfs_checksum_trailer(finished + len, checksum);
    sim_replace(sim, path.text, finished, len + DFS_TRAILER_LEN);
    assert(dfs_segment_verify(sim_storage(sim), &model) == 0);
    size_t choice = len >= 4 ? dfs_load32(data) : 0;
    sim_flip(sim, path.text, choice / 8 % (len + DFS_TRAILER_LEN), choice % 8);
    assert(dfs_segment_verify(sim_storage(sim), &model) != 0);
    dfs_checksum_free(checksum);
    free(finished);
    sim_free(sim);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    list_names(data, len);
    verify_contents(data, len);
    return 0;
}
