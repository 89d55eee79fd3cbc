#include "fs/log/segment.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>
#ifdef DYNAFS_HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h> /* The same checksums, on the widest vectors that the processor has. */
#endif

#include "kernels/bytes.h"

enum { MAGIC_LEN = 8, SEGMENTS_PER_FOLDER = 256, VERIFY_PIECE_LEN = 1 << 20 };

static const char trailer_magic[MAGIC_LEN] = "dynafs\r\n";

struct dfs_path dfs_segment_folder(struct dfs_segment_id id, enum dfs_segment_kind kind)
{
    struct dfs_path path = {"meta"};
    if (kind == DFS_DATA)
        snprintf(path.text, sizeof path.text, "data/%02x", (uint8_t)(id.seq / SEGMENTS_PER_FOLDER));
    return path;
}

struct dfs_path dfs_segment_path(struct dfs_segment_id id, enum dfs_segment_kind kind)
{
    static const char suffixes[][3] = {[DFS_TWIN_A] = ".a", [DFS_TWIN_B] = ".b", [DFS_DATA] = ""};
    struct dfs_path path = dfs_segment_folder(id, kind);
    size_t len = strlen(path.text);
    snprintf(path.text + len, sizeof path.text - len, "/%016" PRIx64 "-%016" PRIx64 "%s", id.seq, id.mount,
             suffixes[kind]);
    return path;
}

int dfs_segment_file_compare(const void *a, const void *b)
{
    const struct dfs_segment_file *left = a, *right = b;
    if (left->id.seq != right->id.seq)
        return DFS_ORDER(left->id.seq, right->id.seq);
    if (left->id.mount != right->id.mount)
        return DFS_ORDER(left->id.mount, right->id.mount);
    return DFS_ORDER(left->kind, right->kind);
}

struct listing {
    struct dfs_array *files;
    struct dfs_storage *storage;
    struct dfs_path folder;
};

bool dfs_segment_parse(struct dfs_segment_file *file, const char *folder, const char *name)
{
    char *end, path[sizeof(struct dfs_path) + 64];
    *file = (struct dfs_segment_file){.id.seq = strtoull(name, &end, 16)};
    if (*end != '-' || !file->id.seq || file->id.seq > INT64_MAX)
        return false;
    file->id.mount = strtoull(end + 1, NULL, 16);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    for (file->kind = DFS_TWIN_A; file->kind <= DFS_DATA; file->kind++) {
        if (strcmp(path, dfs_segment_path(file->id, file->kind).text) == 0)
            return true;
    }
    return false;
}

static int list_file(void *context, const char *name)
{
    struct listing *listing = context;
    struct dfs_segment_file file;
    return dfs_segment_parse(&file, listing->folder.text, name) ? dfs_array_push(listing->files, &file) : 0;
}

/* A folder that is gone holds no segments; whoever needs them says so. */
static int list_folder(struct listing *listing, dfs_list_fn *visit)
{
    return dfs_storage_list_if_there(listing->storage, listing->folder.text, visit, listing);
}

bool dfs_segment_is_subfolder(const char *name)
{
    return strspn(name, "0123456789abcdef") == 2 && !name[2];
}

static int list_subfolder(void *context, const char *name)
{
    struct listing inner = *(struct listing *)context;
    if (!dfs_segment_is_subfolder(name))
        return 0;
    snprintf(inner.folder.text, sizeof inner.folder.text, "data/%.2s", name);
    return list_folder(&inner, list_file);
}

static int list_sorted(struct listing listing, dfs_list_fn *visit)
{
    int err = list_folder(&listing, visit);
    dfs_array_sort(listing.files, sizeof(struct dfs_segment_file), dfs_segment_file_compare);
    return err;
}

int dfs_segment_list_meta(struct dfs_array *files, struct dfs_storage *storage)
{
    return list_sorted((struct listing){files, storage, {"meta"}}, list_file);
}

int dfs_segment_list_data(struct dfs_array *files, struct dfs_storage *storage)
{
    return list_sorted((struct listing){files, storage, {"data"}}, list_subfolder);
}

bool dfs_segment_listed(const struct dfs_array *files, struct dfs_segment_id id, enum dfs_segment_kind kind)
{
    struct dfs_segment_file key = {id, kind};
    return files->count && bsearch(&key, files->items, files->count, sizeof key, dfs_segment_file_compare);
}

struct dfs_checksum *dfs_checksum_new(struct dfs_segment_id id)
{
    XXH3_state_t *state = XXH3_createState();
    /* The segment's id seeds the checksum, so a sound segment under another's name fails it. */
    if (state)
        XXH3_64bits_reset_withSeed(state, id.seq ^ id.mount);
    return (struct dfs_checksum *)state;
}

void dfs_checksum_add(struct dfs_checksum *checksum, const void *data, size_t len)
{
    XXH3_64bits_update((XXH3_state_t *)checksum, data, len);
}

void dfs_checksum_trailer(uint8_t trailer[DFS_TRAILER_LEN], const struct dfs_checksum *checksum)
{
    memcpy(trailer, trailer_magic, MAGIC_LEN);
    dfs_store64(trailer + MAGIC_LEN, XXH3_64bits_digest((const XXH3_state_t *)checksum));
}

bool dfs_checksum_is_trailer(const uint8_t bytes[DFS_TRAILER_LEN])
{
    return memcmp(bytes, trailer_magic, MAGIC_LEN) == 0;
}

void dfs_checksum_free(struct dfs_checksum *checksum)
{
    XXH3_freeState((XXH3_state_t *)checksum);
}

int dfs_checksum_bytes(uint8_t trailer[DFS_TRAILER_LEN], const void *bytes, size_t len)
{
    struct dfs_checksum *checksum = dfs_checksum_new((struct dfs_segment_id){0});
    if (!checksum)
        return -ENOMEM;
    dfs_checksum_add(checksum, bytes, len);
    dfs_checksum_trailer(trailer, checksum);
    dfs_checksum_free(checksum);
    return 0;
}

/* Ciphertext never has a whole MiB of zeros, so such a piece is damage. Stopping there spares us reading all
 * of a huge sparse file. */
static int checksum_prefix(struct dfs_checksum *checksum, struct dfs_storage *storage,
                           struct dfs_handle *handle, uint64_t len)
{
    uint8_t *piece = malloc(VERIFY_PIECE_LEN);
    int err = piece ? 0 : -ENOMEM;
    for (uint64_t off = 0; !err && off < len; off += VERIFY_PIECE_LEN) {
        size_t wanted = dfs_min(VERIFY_PIECE_LEN, len - off);
        ssize_t got = storage->ops->read(storage, handle, piece, wanted, off);
        if (got != (ssize_t)wanted)
            err = got < 0 ? (int)got : -ENODATA;
        else if (wanted == VERIFY_PIECE_LEN && !piece[0] && memcmp(piece, piece + 1, wanted - 1) == 0)
            err = -EBADMSG;
        else
            dfs_checksum_add(checksum, piece, wanted);
    }
    free(piece);
    return err;
}

static int verify_handle(struct dfs_storage *storage, struct dfs_handle *handle, struct dfs_segment_id id)
{
    uint64_t size;
    int err = storage->ops->size(storage, handle, &size);
    if (err || size < DFS_TRAILER_LEN)
        return err ? err : -ENODATA;
    uint8_t stored[DFS_TRAILER_LEN] = {0}, expected[DFS_TRAILER_LEN];
    ssize_t got = storage->ops->read(storage, handle, stored, sizeof stored, size - sizeof stored);
    if (got < 0)
        return (int)got;
    if (!dfs_checksum_is_trailer(stored))
        return -ENODATA;
    if (size > DFS_MAX_SEGMENT_LEN)
        return -EBADMSG;

    struct dfs_checksum *checksum = dfs_checksum_new(id);
    if (!checksum)
        return -ENOMEM;
    err = checksum_prefix(checksum, storage, handle, size - sizeof stored);
    dfs_checksum_trailer(expected, checksum);
    dfs_checksum_free(checksum);
    return err ? err : memcmp(stored, expected, sizeof stored) == 0 ? 0 : -EBADMSG;
}

int dfs_segment_verify(struct dfs_storage *storage, const struct dfs_segment_file *file)
{
    struct dfs_handle *handle;
    int err = storage->ops->open(storage, &handle, dfs_segment_path(file->id, file->kind).text);
    if (err)
        return err;
    err = verify_handle(storage, handle, file->id);
    storage->ops->close(storage, handle);
    return err;
}

int dfs_segment_verify_patiently(struct dfs_storage *storage, const struct dfs_segment_file *file)
{
    int err = dfs_segment_verify(storage, file);
    return err && !dfs_is_loss(err) ? dfs_segment_verify(storage, file) : err;
}
