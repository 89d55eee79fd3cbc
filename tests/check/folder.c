#include "tests/check/folder.h"

static void *scratch;

int folder_setup(void **state)
{
    return scratch_enter(&scratch) || sample_setup(state);
}

int folder_teardown(void **state)
{
    return rig_teardown(state) || scratch_leave(&scratch);
}

void export_volume(struct rig *rig)
{
    expect(0, "", "rm -rf vol && echo '" RIG_PASSWORD "' >pass");
    size_t count, len;
    struct sim_file *files = sim_files(rig->sim, &count);
    for (size_t i = 0; i < count; i++) {
        char path[SIM_PATH_LEN + 8];
        snprintf(path, sizeof path, "vol/%s", files[i].path);
        for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
            *slash = '\0';
            assert_true(mkdir(path, 0700) == 0 || errno == EEXIST);
        }
        uint8_t *bytes = sim_read(rig->sim, files[i].path, &len);
        FILE *file = fopen(path, "w");
        assert_true(file && fwrite(bytes, 1, len, file) == len && fclose(file) == 0);
        free(bytes);
    }
    free(files);
}
