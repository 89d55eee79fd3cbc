#include "tests/format/loading.h"

#include <ftw.h>

#include "fs/header/copies.h"

static struct sim *loading;
static size_t prefix_len;

char *read_whole(size_t *len, const char *path)
{
    struct stat status;
    assert_ok(stat(path, &status));
    FILE *file = fopen(path, "r");
    char *bytes = calloc(1, status.st_size + 1);
    if (!file || !bytes)
        abort();
    *len = fread(bytes, 1, status.st_size, file);
    assert_int_equal(*len, status.st_size);
    assert_ok(fclose(file));
    return bytes;
}

static int load_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)place;
    if (kind == FTW_F) {
        size_t len;
        char *bytes = read_whole(&len, path);
        sim_replace(loading, path + prefix_len, bytes, len);
        free(bytes);
    }
    return 0;
}

void load_files(struct rig *rig, const char *name, struct dfs_engine *engine)
{
    *rig = (struct rig){
        .sim = loading = sim_new(),
        .options = {.engine = engine, .sizes = {.ballast_piece = 4 * KIB}},
    };
    prefix_len = strlen(name) + 1;
    assert_ok(nftw(name, load_file, 8, FTW_PHYS));
}

void unlock_sample(struct rig *rig)
{
    size_t len;
    char *text = read_whole(&len, "password");
    struct dfs_secret password;
    struct dfs_headers headers;
    assert_ok(dfs_password_parse(&password, text, len, NULL));
    assert_ok(dfs_headers_read(&headers, rig_storage(rig), NULL));
    assert_ok(dfs_headers_unlock(&rig->identity, &headers, &password, NULL));
    dfs_secret_free(&password);
    free(text);
}

void load_sample(struct rig *rig, const char *name, struct dfs_engine *engine)
{
    load_files(rig, name, engine);
    unlock_sample(rig);
}
