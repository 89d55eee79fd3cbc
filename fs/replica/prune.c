#include "fs/replica/prune.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "fs/log/readers.h"

#define KEPT_HEAD_PREFIX DFS_INCOMING_PREFIX "head-"

static struct dfs_path kept_head_path(uint64_t generation)
{
    struct dfs_path path;
    snprintf(path.text, sizeof path.text, KEPT_HEAD_PREFIX "%" PRIu64, generation);
    return path;
}

int dfs_prune_remember(struct dfs_copy_job *job)
{
    const struct dfs_edition *old = &job->old;
    if (job->same_commit || !old->manifest.generation)
        return 0;
    struct dfs_path path = kept_head_path(old->manifest.generation);
    int err = dfs_storage_replace_file(job->dest->storage, path.text, old->head.items, old->head.count);
    return dfs_copy_dest_failed(job, err, path.text);
}

static void spare(struct dfs_array *doomed, const struct dfs_manifest *manifest)
{
    struct dfs_segment_file *files = doomed->items;
    size_t left = 0;
    for (size_t i = 0; i < doomed->count; i++) {
        if (!dfs_manifest_find(&manifest->rows, files[i].id, files[i].kind == DFS_DATA))
            files[left++] = files[i];
    }
    doomed->count = left;
}

/* A reader whose commit is not known may need anything. */
static void spare_for_reader(struct dfs_array *doomed, struct dfs_storage *storage, uint64_t generation)
{
    struct dfs_array head = {0};
    struct dfs_manifest manifest = {0};
    if (generation != DFS_ANY_GENERATION &&
        dfs_manifest_load(&head, storage, kept_head_path(generation).text) == 0 &&
        dfs_manifest_parse(&manifest, head.items, head.count) == 0 && manifest.generation == generation)
        spare(doomed, &manifest);
    else
        doomed->count = 0;
    dfs_manifest_free(&manifest);
    free(head.items);
}

/* Leaves only the marks of other commits than the new one. */
static int list_older_readers(struct dfs_array *generations, struct dfs_copy_job *job)
{
    int err = job->dest->list_readers(generations, job->dest->storage);
    uint64_t *marks = generations->items, current = job->source->edition->manifest.generation;
    size_t left = 0;
    for (size_t i = 0; i < generations->count; i++) {
        if (marks[i] == DFS_ANY_GENERATION || marks[i] != current)
            marks[left++] = marks[i];
    }
    generations->count = left;
    return err;
}

struct kept_heads {
    struct dfs_storage *storage;
    const struct dfs_array *generations;
};

static int forget_if_unread(void *context, const char *name)
{
    const struct kept_heads *kept = context;
    if (strncmp(name, KEPT_HEAD_PREFIX, strlen(KEPT_HEAD_PREFIX)) != 0)
        return 0;
    const uint64_t *marks = kept->generations->items;
    for (size_t i = 0; i < kept->generations->count; i++) {
        if (marks[i] == DFS_ANY_GENERATION || strcmp(name, kept_head_path(marks[i]).text) == 0)
            return 0;
    }
    return dfs_storage_remove(kept->storage, name);
}

/* A reader that is still opening the volume needs `incoming` itself, as it may have read the old heads. */
static int remove_unread(struct dfs_copy_job *job, struct dfs_array *doomed)
{
    struct dfs_storage *storage = job->dest->storage;
    struct dfs_array generations = {0};
    int err = list_older_readers(&generations, job);
    for (size_t i = 0; !err && i < generations.count; i++)
        spare_for_reader(doomed, storage, ((uint64_t *)generations.items)[i]);
    if (!err && !(err = dfs_incoming_remove(storage, doomed))) {
        job->result->deleted_files = doomed->count;
        job->result->kept_files -= doomed->count;
        err = generations.count ? storage->ops->list(storage, ".", forget_if_unread,
                                                     &(struct kept_heads){storage, &generations})
                                : dfs_incoming_end(storage);
    }
    free(generations.items);
    /* A writer that has taken the folder over does all this itself. */
    return err == -EBUSY ? 0 : err;
}

int dfs_prune(struct dfs_copy_job *job)
{
    struct dfs_array doomed = {0}, data = {0};
    int err = dfs_segment_list_meta(&doomed, job->dest->storage);
    if (!err && !(err = dfs_segment_list_data(&data, job->dest->storage)))
        err = dfs_array_append(&doomed, data.items, data.count, sizeof(struct dfs_segment_file));
    spare(&doomed, &job->source->edition->manifest);
    job->result->kept_files = doomed.count;
    if (!err && !job->result->source_damaged)
        err = remove_unread(job, &doomed);
    free(doomed.items);
    free(data.items);
    return dfs_copy_dest_failed(job, err, NULL);
}
