#include "fs/replica/stream.h"

#include <stdlib.h>
#include <string.h>

/* A piece stays in the processor's cache from its reading, through its checksum, to its writing. Writeback
 * starts as the file grows, so that the disk works alongside and the sync finds little left. */
enum { PIECE_LEN = 256 << 10, WRITEBACK_STEP = 4 << 20 };

/* A power cut can leave zeros in place of what was not synced, but never so many in a row. More are the hole
 * of a sparse file, which would fill the destination. */
enum { MAX_BLANK_LEN = 64 << 20 };

struct dfs_stored dfs_stored_at(struct dfs_storage *storage, struct dfs_segment_file file, const char *suffix)
{
    struct dfs_stored stored = {storage, file.id, ""};
    snprintf(stored.path, sizeof stored.path, "%s%s", dfs_segment_path(file.id, file.kind).text, suffix);
    return stored;
}

static int read_exactly(struct dfs_storage *storage, struct dfs_handle *handle, void *out, size_t len,
                        uint64_t off)
{
    ssize_t got = storage->ops->read(storage, handle, out, len, off);
    return got < 0 ? (int)got : (size_t)got < len ? -ENODATA : 0;
}

/* Leaves the file open unless the glance has an error. */
static struct dfs_file_glance open_with_glance(struct dfs_handle **handle, const struct dfs_stored *file)
{
    struct dfs_storage *storage = file->storage;
    struct dfs_file_glance glance = {.err = storage->ops->open(storage, handle, file->path)};
    if (glance.err)
        return glance;
    glance.err = storage->ops->size(storage, *handle, &glance.len);
    if (!glance.err && glance.len > DFS_MAX_SEGMENT_LEN)
        glance.err = -EBADMSG;
    if (!glance.err && glance.len >= DFS_TRAILER_LEN)
        glance.err =
            read_exactly(storage, *handle, glance.end, DFS_TRAILER_LEN, glance.len - DFS_TRAILER_LEN);
    if (glance.err)
        storage->ops->close(storage, *handle);
    return glance;
}

struct dfs_file_glance dfs_stored_glance(const struct dfs_stored *file)
{
    struct dfs_handle *handle;
    struct dfs_file_glance glance = open_with_glance(&handle, file);
    if (!glance.err)
        file->storage->ops->close(file->storage, handle);
    return glance;
}

struct stream {
    struct dfs_copy_job *job;
    const struct dfs_stored *from;
    bool checked;
    const char *draft;      /* NULL to only read. */
    struct dfs_handle *out; /* The draft. */
    uint64_t len, started;  /* How much has been written, and how much of that handed to the disk. */
};

static int write_piece(struct stream *stream, const void *piece, size_t len)
{
    struct dfs_storage *storage = stream->job->dest->storage;
    int err = stream->out ? storage->ops->append(storage, stream->out, piece, len) : 0;
    stream->len += len;
    if (!err && stream->out && stream->len - stream->started >= WRITEBACK_STEP) {
        storage->ops->start_sync(storage, stream->out, stream->started, stream->len - stream->started);
        stream->started = stream->len;
    }
    return err ? dfs_copy_dest_failed(stream->job, err, stream->draft) : dfs_copy_advance(stream->job, len);
}

static int pump(struct stream *stream, struct dfs_handle *in, const struct dfs_file_glance *glance)
{
    uint8_t *piece = malloc(PIECE_LEN), trailer[DFS_TRAILER_LEN];
    struct dfs_checksum *checksum = dfs_checksum_new(stream->from->id);
    if (!piece || !checksum) {
        dfs_checksum_free(checksum);
        free(piece);
        return dfs_copy_dest_failed(stream->job, -ENOMEM, NULL);
    }
    int err = 0;
    uint64_t body_len = glance->len - (stream->checked ? DFS_TRAILER_LEN : 0), blank_len = 0;
    while (!err && stream->len < body_len) {
        size_t len = dfs_min(PIECE_LEN, body_len - stream->len);
        if ((err = read_exactly(stream->from->storage, in, piece, len, stream->len)))
            break;
        blank_len = !piece[0] && memcmp(piece, piece + 1, len - 1) == 0 ? blank_len + len : 0;
        dfs_checksum_add(checksum, piece, len);
        err = blank_len > MAX_BLANK_LEN ? -EBADMSG : write_piece(stream, piece, len);
    }
    if (!err && stream->checked) {
        dfs_checksum_trailer(trailer, checksum);
        err = memcmp(trailer, glance->end, sizeof trailer) ? -EBADMSG
                                                           : write_piece(stream, trailer, sizeof trailer);
    }
    dfs_checksum_free(checksum);
    free(piece);
    return err;
}

static int pump_into_draft(struct stream *stream, struct dfs_handle *in, const struct dfs_file_glance *glance)
{
    struct dfs_storage *storage = stream->job->dest->storage;
    int err = storage->ops->create(storage, &stream->out, stream->draft);
    if (err)
        return dfs_copy_dest_failed(stream->job, err, stream->draft);
    if (!(err = pump(stream, in, glance)))
        err = dfs_copy_dest_failed(stream->job, storage->ops->sync(storage, stream->out), stream->draft);
    storage->ops->close(storage, stream->out);
    if (err)
        dfs_copy_dest_failed(stream->job, dfs_storage_remove(storage, stream->draft), stream->draft);
    return err;
}

static int read_through(struct stream *stream)
{
    struct dfs_handle *in;
    struct dfs_file_glance glance = open_with_glance(&in, stream->from);
    if (glance.err)
        return glance.err;
    int err = stream->checked && !dfs_checksum_is_trailer(glance.end) ? -ENODATA
              : stream->draft                                         ? pump_into_draft(stream, in, &glance)
                                                                      : pump(stream, in, &glance);
    stream->from->storage->ops->close(stream->from->storage, in);
    return err;
}

int dfs_stored_verify(struct dfs_copy_job *job, const struct dfs_stored *file)
{
    return read_through(&(struct stream){.job = job, .from = file, .checked = true});
}

int dfs_stored_send(struct dfs_copy_job *job, const struct dfs_stored *from, const char *draft,
                    const char *to, bool checked)
{
    struct dfs_storage *storage = job->dest->storage;
    struct stream stream = {.job = job, .from = from, .checked = checked, .draft = draft};
    int err = read_through(&stream);
    if (err || (err = dfs_copy_dest_failed(job, storage->ops->rename(storage, draft, to), to)))
        return err;
    pthread_mutex_lock(&job->lock);
    job->result->sent_files++;
    job->result->sent_bytes += stream.len;
    job->result->unverified_files += !checked;
    pthread_mutex_unlock(&job->lock);
    return 0;
}

int dfs_stored_compare(const struct dfs_stored *a, const struct dfs_stored *b, uint64_t len)
{
    const struct dfs_stored *files[] = {a, b};
    struct dfs_handle *handles[2];
    uint8_t(*pieces)[PIECE_LEN] = malloc(2 * sizeof *pieces);
    int err = pieces ? 0 : -ENOMEM;
    size_t opened = 0;
    while (!err && opened < 2 &&
           !(err = files[opened]->storage->ops->open(files[opened]->storage, &handles[opened],
                                                     files[opened]->path)))
        opened++;
    for (uint64_t off = 0; !err && off < len; off += PIECE_LEN) {
        size_t wanted = dfs_min(PIECE_LEN, len - off);
        for (size_t i = 0; !err && i < 2; i++)
            err = read_exactly(files[i]->storage, handles[i], pieces[i], wanted, off);
        if (!err && memcmp(pieces[0], pieces[1], wanted) != 0)
            err = -EILSEQ;
    }
    while (opened--)
        files[opened]->storage->ops->close(files[opened]->storage, handles[opened]);
    free(pieces);
    return err;
}
