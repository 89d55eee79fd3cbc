#include "fs/volume/strays.h"

#include <stdlib.h>

#include "fs/volume/retention.h"
#include "fs/volume/state.h"

struct search {
    struct dfs_strays *strays;
    struct dfs_volume *volume;
    const struct dfs_array
        *known; /* struct dfs_segment_file, sorted. Its first twin stands for a meta segment. */
    const char *folder;
};

static int add_stray(const struct search *search, const char *name)
{
    struct dfs_strays *strays = search->strays;
    bool top = strcmp(search->folder, ".") == 0;
    if (strays->count < DFS_MAX_STRAYS)
        snprintf(strays->paths[strays->count], sizeof *strays->paths, "%s%s%s", top ? "" : search->folder,
                 top ? "" : "/", name);
    strays->count++;
    return 0;
}

static int list(struct search search, const char *folder, dfs_list_fn *visit)
{
    search.folder = folder;
    return dfs_storage_list_if_there(search.volume->storage, folder, visit, &search);
}

/* This writer's segments come and go meanwhile, and it leaves none that it does not know. */
static int visit_segment(void *context, const char *name)
{
    const struct search *search = context;
    struct dfs_segment_file file;
    bool ours = dfs_segment_parse(&file, search->folder, name) &&
                (file.id.mount == search->volume->writing->id ||
                 dfs_segment_listed(search->known, file.id, file.kind == DFS_DATA ? DFS_DATA : DFS_TWIN_A));
    return ours ? 0 : add_stray(search, name);
}

static int visit_data(void *context, const char *name)
{
    if (!dfs_segment_is_subfolder(name))
        return add_stray(context, name);
    char folder[sizeof "data/00"];
    snprintf(folder, sizeof folder, "data/%.2s", name);
    return list(*(struct search *)context, folder, visit_segment);
}

static int visit_top(void *search, const char *name)
{
    return strstr(name, ".aside-") ? add_stray(search, name) : 0;
}

int dfs_strays_find(struct dfs_strays *strays, struct dfs_volume *volume)
{
    strays->count = 0;
    struct dfs_array segments = {0}, known = {0};
    int err = dfs_retention_list(&segments, volume);
    for (size_t i = 0; !err && i < segments.count; i++) {
        const struct dfs_retained *segment = (struct dfs_retained *)segments.items + i;
        err = dfs_array_push(
            &known, (&(struct dfs_segment_file){segment->id, segment->data ? DFS_DATA : DFS_TWIN_A}));
    }
    dfs_array_sort(&known, sizeof(struct dfs_segment_file), dfs_segment_file_compare);
    struct search search = {strays, volume, &known, NULL};
    if (!err)
        err = list(search, ".", visit_top);
    if (!err)
        err = list(search, "meta", visit_segment);
    if (!err)
        err = list(search, "data", visit_data);
    free(segments.items);
    free(known.items);
    return err;
}
