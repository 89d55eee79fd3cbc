#include "fs/bucket/record.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/bytes.h"

#define MAGIC "dynafsb\n"

enum { MAGIC_LEN = sizeof MAGIC - 1, FORMAT = 1, PIECE_LEN = 24 };

int dfs_object_compare(const void *a, const void *b)
{
    const struct dfs_object_id *left = a, *right = b;
    return left->claim != right->claim ? DFS_ORDER(left->claim, right->claim)
                                       : DFS_ORDER(left->count, right->count);
}

bool dfs_object_listed(const struct dfs_array *ids, struct dfs_object_id id)
{
    return ids->count && bsearch(&id, ids->items, ids->count, sizeof id, dfs_object_compare);
}

struct dfs_object_key dfs_object_key(struct dfs_object_id id)
{
    struct dfs_object_key key;
    if (id.count)
        snprintf(key.text, sizeof key.text, DFS_OBJECTS_PREFIX "%016" PRIx64 "-%016" PRIx64, id.claim,
                 id.count);
    else
        snprintf(key.text, sizeof key.text, DFS_RECORDS_PREFIX "%016" PRIx64, ~id.claim);
    return key;
}

bool dfs_object_parse(struct dfs_object_id *id, const char *key)
{
    const char *slash = strchr(key, '/');
    if (!slash)
        return false;
    char *end;
    uint64_t first = strtoull(slash + 1, &end, 16);
    *id = *end ? (struct dfs_object_id){first, strtoull(end + 1, NULL, 16)} : dfs_record_id(~first);
    return id->claim && id->claim <= INT64_MAX && strcmp(dfs_object_key(*id).text, key) == 0;
}

int dfs_published_copy(struct dfs_published *to, const struct dfs_published *from)
{
    size_t count = from->pieces.count;
    struct dfs_piece *pieces = NULL;
    if (count) {
        if (!(pieces = malloc(count * sizeof *pieces)))
            return -ENOMEM;
        memcpy(pieces, from->pieces.items, count * sizeof *pieces);
    }
    free(to->pieces.items);
    *to = *from;
    to->pieces = (struct dfs_array){pieces, count, count};
    return 0;
}

bool dfs_row_path_is_valid(const char *path)
{
    size_t len = strlen(path);
    return len && len < DFS_ROW_PATH_MAX &&
           strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./") == len &&
           !strchr("./", *path) && path[len - 1] != '/' && !strstr(path, "//") && !strstr(path, "/.");
}

void dfs_record_free(struct dfs_record *record)
{
    for (size_t i = 0; i < record->rows.count; i++)
        free(((struct dfs_row *)record->rows.items)[i].contents.pieces.items);
    free(record->rows.items);
    free(record->fences.items);
    *record = (struct dfs_record){0};
}

int dfs_record_add_row(struct dfs_record *record, const char *path, uint64_t file_id,
                       const struct dfs_published *contents)
{
    struct dfs_row row = {.file_id = file_id};
    snprintf(row.path, sizeof row.path, "%s", path);
    int err = contents ? dfs_published_copy(&row.contents, contents) : 0;
    if (!err && (err = dfs_array_push(&record->rows, &row)))
        free(row.contents.pieces.items);
    return err;
}

/* One description of the layout serves both directions: with `out` the calls append, and otherwise they read.
 * After the first error they do nothing. */
struct coder {
    struct dfs_array *out;
    const uint8_t *in;
    size_t left;
    int err;
};

static void code_bytes(struct coder *coder, void *bytes, size_t len)
{
    if (coder->err || !len)
        return;
    if (coder->out) {
        coder->err = dfs_array_append(coder->out, bytes, len, 1);
    } else if (len > coder->left) {
        coder->err = -EBADMSG;
    } else {
        if (bytes)
            memcpy(bytes, coder->in, len);
        coder->in += len;
        coder->left -= len;
    }
}

/* Returns the value that was written or read. */
static uint64_t code_number(struct coder *coder, uint64_t value, size_t width)
{
    uint8_t bytes[sizeof value];
    dfs_store64(bytes, coder->out ? value : 0);
    code_bytes(coder, bytes, width);
    return dfs_load64(bytes);
}

static struct dfs_object_id code_id(struct coder *coder, struct dfs_object_id id)
{
    id.claim = code_number(coder, id.claim, 8);
    id.count = code_number(coder, id.count, 8);
    return id;
}

static void require(struct coder *coder, bool condition)
{
    if (!coder->err && !condition)
        coder->err = -EBADMSG;
}

static void code_head(struct coder *coder, struct dfs_record_head *head)
{
    char magic[] = MAGIC;
    code_bytes(coder, magic, MAGIC_LEN);
    require(coder, memcmp(magic, MAGIC, MAGIC_LEN) == 0);
    if (code_number(coder, FORMAT, 4) != FORMAT && !coder->err)
        coder->err = -ENOTSUP;
    head->flags = code_number(coder, head->flags, 4);
    if (head->flags & ~(DFS_RECORD_CLAIMED | DFS_RECORD_REPEAT) && !coder->err)
        coder->err = -ENOTSUP;
    uint64_t *numbers[] = {&head->number,     &head->lineage, &head->token,    &head->names_version,
                           &head->generation, &head->time,    &head->grace_ms, &head->index_len};
    for (size_t i = 0; i < DFS_COUNT(numbers); i++)
        *numbers[i] = code_number(coder, *numbers[i], 8);
    head->floor = code_id(coder, head->floor);
    head->index = code_id(coder, head->index);
    code_bytes(coder, head->host, sizeof head->host);
    require(coder, head->index_len <= DFS_MAX_RECORD_LEN && !head->index.count == !head->index_len);
}

static struct dfs_piece code_piece(struct coder *coder, struct dfs_piece piece)
{
    piece.object = code_id(coder, piece.object);
    piece.off = code_number(coder, piece.off, 4);
    piece.len = code_number(coder, piece.len, 4);
    require(coder, piece.object.claim && piece.len);
    return piece;
}

/* Returns the number of pieces, which follow. */
static size_t code_row(struct coder *coder, struct dfs_row *row)
{
    size_t path_len = code_number(coder, strlen(row->path), 1);
    require(coder, path_len < sizeof row->path);
    code_bytes(coder, row->path, path_len);
    require(coder, strlen(row->path) == path_len && dfs_row_path_is_valid(row->path));
    row->file_id = code_number(coder, row->file_id, 8);
    code_bytes(coder, row->contents.end, sizeof row->contents.end);
    return code_number(coder, row->contents.pieces.count, 4);
}

int dfs_record_encode(struct dfs_array *bytes, const struct dfs_record *record,
                      const struct dfs_array *carried)
{
    struct coder coder = {.out = bytes};
    struct dfs_record_head head = record->head;
    code_head(&coder, &head);
    size_t carried_len = code_number(&coder, carried ? carried->count : 0, 8);
    assert(coder.err || bytes->count == DFS_RECORD_HEAD_LEN);
    code_bytes(&coder, carried ? carried->items : NULL, carried_len);
    code_number(&coder, record->fences.count, 4);
    for (size_t i = 0; i < record->fences.count; i++)
        code_number(&coder, ((uint64_t *)record->fences.items)[i], 8);
    code_number(&coder, record->rows.count, 4);
    for (size_t i = 0; i < record->rows.count; i++) {
        struct dfs_row row = ((struct dfs_row *)record->rows.items)[i];
        size_t count = code_row(&coder, &row);
        for (size_t k = 0; k < count; k++)
            code_piece(&coder, ((struct dfs_piece *)row.contents.pieces.items)[k]);
    }
    uint8_t trailer[DFS_TRAILER_LEN];
    if (!coder.err)
        coder.err = dfs_checksum_bytes(trailer, bytes->items, bytes->count);
    code_bytes(&coder, trailer, sizeof trailer);
    return !coder.err && bytes->count > DFS_MAX_RECORD_LEN ? -EFBIG : coder.err;
}

static void parse_row(struct coder *coder, struct dfs_record *record)
{
    struct dfs_row row = {0};
    size_t count = code_row(coder, &row);
    const struct dfs_row *rows = record->rows.items;
    require(coder, !record->rows.count || strcmp(rows[record->rows.count - 1].path, row.path) < 0);
    require(coder, count <= coder->left / PIECE_LEN && (row.file_id || !count));
    if (!coder->err && count) {
        row.contents.pieces = (struct dfs_array){calloc(count, sizeof(struct dfs_piece)), count, count};
        coder->err = row.contents.pieces.items ? 0 : -ENOMEM;
    }
    struct dfs_piece *pieces = row.contents.pieces.items;
    for (size_t i = 0; !coder->err && i < count; i++) {
        pieces[i] = code_piece(coder, pieces[i]);
        row.contents.len += pieces[i].len;
    }
    require(coder, row.contents.len <= DFS_MAX_SEGMENT_LEN);
    if (coder->err || (coder->err = dfs_array_push(&record->rows, &row)))
        free(pieces);
}

int dfs_record_parse(struct dfs_record *record, const uint8_t *bytes, size_t len)
{
    if (len < DFS_TRAILER_LEN)
        return -EBADMSG;
    uint8_t trailer[DFS_TRAILER_LEN];
    struct coder coder = {.in = bytes, .left = len - sizeof trailer};
    coder.err = dfs_checksum_bytes(trailer, bytes, coder.left);
    require(&coder, !coder.err && memcmp(trailer, bytes + coder.left, sizeof trailer) == 0);
    code_head(&coder, &record->head);
    code_bytes(&coder, NULL, code_number(&coder, 0, 8));
    size_t fences = code_number(&coder, 0, 4);
    require(&coder, fences <= DFS_MAX_FENCES);
    for (size_t i = 0; !coder.err && i < fences; i++) {
        uint64_t number = code_number(&coder, 0, 8);
        coder.err = coder.err ? coder.err : dfs_array_push(&record->fences, &number);
    }
    for (size_t rows = code_number(&coder, 0, 4); !coder.err && rows; rows--)
        parse_row(&coder, record);
    require(&coder, !coder.left);
    return coder.err;
}
