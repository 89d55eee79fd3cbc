#include "fs/log/writer.h"

#include <assert.h>
#include <stdlib.h>

struct copy {
    struct dfs_segment_file file;
    struct dfs_handle *handle;
    int sync_err;
};

struct dfs_segment_writer {
    struct dfs_handles *handles;
    struct dfs_storage *storage;
    struct copy copies[2];
    unsigned copy_count;
    bool made_folder;

    /* These three belong to the thread that appends. */
    struct dfs_checksum *checksum;
    uint64_t len;
    int append_err;

    bool names_durable; /* This belongs to the thread that syncs. */
};

/* A copy of the volume may have lost its empty folders. The first sync makes these durable. */
static int make_folders(struct dfs_segment_writer *writer, struct dfs_segment_file file)
{
    struct dfs_storage *storage = writer->storage;
    writer->made_folder = true;
    int err = file.kind == DFS_DATA ? storage->ops->mkdir(storage, "data") : 0;
    if (!err || err == -EEXIST)
        err = storage->ops->mkdir(storage, dfs_segment_folder(file.id, file.kind).text);
    return err == -EEXIST ? 0 : err;
}

static int create_file(struct dfs_handle **handle, struct dfs_segment_writer *writer,
                       struct dfs_segment_file file)
{
    struct dfs_storage *storage = writer->storage;
    struct dfs_path path = dfs_segment_path(file.id, file.kind);
    int err = storage->ops->create(storage, handle, path.text);
    if (err == -ENOENT && !(err = make_folders(writer, file)))
        err = storage->ops->create(storage, handle, path.text);
    return err;
}

static int add_copy(struct dfs_segment_writer *writer, struct dfs_segment_file file)
{
    struct dfs_handle *handle;
    int err;
    do
        err = create_file(&handle, writer, file);
    while (dfs_handles_relieve(writer->handles, err));
    if (err)
        return err;
    err = dfs_handles_lend(writer->handles, file, handle);
    if (err)
        writer->storage->ops->close(writer->storage, handle);
    else
        writer->copies[writer->copy_count++] = (struct copy){file, handle, 0};
    return err;
}

int dfs_segment_writer_new(struct dfs_segment_writer **out, struct dfs_handles *handles,
                           struct dfs_segment_id id, enum dfs_log_kind log)
{
    struct dfs_segment_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return -ENOMEM;
    writer->handles = handles;
    writer->storage = dfs_handles_storage(handles);
    writer->checksum = dfs_checksum_new(id);
    int err = writer->checksum ? 0 : -ENOMEM;
    if (!err)
        err = add_copy(writer, (struct dfs_segment_file){id, log == DFS_DATA_LOG ? DFS_DATA : DFS_TWIN_A});
    if (!err && log == DFS_META_LOG)
        err = add_copy(writer, (struct dfs_segment_file){id, DFS_TWIN_B});
    if (err)
        dfs_segment_writer_free(writer);
    else
        *out = writer;
    return err;
}

void dfs_segment_writer_free(struct dfs_segment_writer *writer)
{
    if (!writer)
        return;
    for (unsigned i = 0; i < writer->copy_count; i++)
        dfs_handles_end_loan(writer->handles, writer->copies[i].file);
    dfs_checksum_free(writer->checksum);
    free(writer);
}

int dfs_segment_writer_append(struct dfs_segment_writer *writer, const void *data, size_t len)
{
    struct dfs_storage *storage = writer->storage;
    if (!writer->append_err && len > DFS_MAX_SEGMENT_LEN - writer->len)
        writer->append_err = -EFBIG;
    dfs_checksum_add(writer->checksum, data, len);
    for (unsigned i = 0; !writer->append_err && i < writer->copy_count; i++)
        writer->append_err = storage->ops->append(storage, writer->copies[i].handle, data, len);
    if (!writer->append_err)
        writer->len += len;
    return writer->append_err;
}

int dfs_segment_writer_finish(struct dfs_segment_writer *writer)
{
    uint8_t trailer[DFS_TRAILER_LEN];
    dfs_checksum_trailer(trailer, writer->checksum);
    return dfs_segment_writer_append(writer, trailer, sizeof trailer);
}

static int sync_folder(struct dfs_segment_writer *writer, const char *path)
{
    int err;
    do
        err = writer->storage->ops->sync_dir(writer->storage, path);
    while (dfs_handles_relieve(writer->handles, err));
    return err;
}

/* A data folder that exists may have been made by a writer that was killed before its name was durable. The
 * folder "meta" is durable once it holds a commit. */
static int sync_names(struct dfs_segment_writer *writer)
{
    struct dfs_segment_file file = writer->copies[0].file;
    int err = sync_folder(writer, dfs_segment_folder(file.id, file.kind).text);
    if (!err && file.kind == DFS_DATA)
        err = sync_folder(writer, "data");
    if (!err && (file.kind == DFS_DATA || writer->made_folder))
        err = sync_folder(writer, ".");
    writer->names_durable = !err;
    return err;
}

int dfs_segment_writer_sync(struct dfs_segment_writer *writer, enum dfs_segment_kind copy)
{
    struct copy *chosen = &writer->copies[copy == DFS_TWIN_B];
    assert(chosen->handle && chosen->file.kind == copy);
    if (!chosen->sync_err)
        chosen->sync_err = writer->storage->ops->sync(writer->storage, chosen->handle);
    if (!chosen->sync_err && !writer->names_durable)
        chosen->sync_err = sync_names(writer);
    return chosen->sync_err;
}

void dfs_segment_writer_start_sync(struct dfs_segment_writer *writer, uint64_t off, uint64_t len)
{
    for (unsigned i = 0; i < writer->copy_count; i++)
        writer->storage->ops->start_sync(writer->storage, writer->copies[i].handle, off, len);
}
