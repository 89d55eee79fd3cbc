/* A bucket's record, which every reader acts on although anyone can give it a checksum that holds. */
#include "fs/bucket/files.h"
#include "tests/fuzz/fuzz.h"

static struct dfs_array encode(const struct dfs_record *record, const struct dfs_array *carried)
{
    struct dfs_array bytes = {0};
    if (dfs_record_encode(&bytes, record, carried))
        abort();
    return bytes;
}

static struct dfs_piece model_pieces[] = {{{3, 7}, 0, 5000}, {{9, 0}, DFS_RECORD_HEAD_LEN, 4}};
static struct dfs_row model_rows[] = {
    {"data/00/a", 5, {5004, {model_pieces, 2, 2}, "end"}},
    {"data/00/gone", 0, {0}},
    {"head", 6, {5000, {model_pieces, 1, 1}, "end"}},
};
static uint64_t model_fences[] = {3};
static const struct dfs_record model = {
    {.number = 9, .lineage = 1, .floor = {3, 20}, .index = {3, 10}, .index_len = 300},
    {model_fences, 1, 1},
    {model_rows, 3, 3},
};

static void assert_round_trip(const struct dfs_record *record)
{
    struct dfs_record again = {0};
    struct dfs_array first = encode(record, NULL);
    assert(dfs_record_parse(&again, first.items, first.count) == 0);
    struct dfs_array second = encode(&again, NULL);
    assert(first.count == second.count && memcmp(first.items, second.items, first.count) == 0);
    dfs_record_free(&again);
    free(first.items);
    free(second.items);
}

/* As a reader does that moves from the model to this record, and then to one that has it for its index. */
static void apply(const struct dfs_record *record)
{
    struct dfs_bucket_files files = {0};
    assert(dfs_bucket_files_apply(&files, &model, NULL) == 0);
    assert(dfs_bucket_files_apply(&files, record, &model) == 0);
    for (size_t i = 0; i < record->rows.count; i++) {
        const struct dfs_row *row = (struct dfs_row *)record->rows.items + i;
        const struct dfs_bucket_file *file = dfs_bucket_entry_file(dfs_bucket_entry_find(&files, row->path));
        assert(dfs_row_path_is_valid(row->path) && (file ? file->id : 0) == row->file_id);
    }
    assert(dfs_bucket_files_apply(&files, &model, record) == 0);
    assert(dfs_bucket_files_apply(&files, &(struct dfs_record){0}, &(struct dfs_record){0}) == 0);
    dfs_bucket_files_prune(&files, 0, UINT64_MAX);
    assert(files.entries.count == 0 && dfs_bucket_files_len(&files) == 0);
    dfs_bucket_files_destroy(&files);
}

static void parse_with_checksum(const uint8_t *body, size_t len)
{
    uint8_t *bytes = malloc(len + DFS_TRAILER_LEN);
    struct dfs_checksum *checksum = dfs_checksum_new((struct dfs_segment_id){0});
    if (!bytes || !checksum)
        abort();
    memcpy(bytes, body, len);
    dfs_checksum_add(checksum, bytes, len);
    dfs_checksum_trailer(bytes + len, checksum);
    dfs_checksum_free(checksum);

    struct dfs_record record = {0};
    int err = dfs_record_parse(&record, bytes, len + DFS_TRAILER_LEN);
    assert(!err || err == -EBADMSG || err == -ENOTSUP);
    if (!err) {
        assert_round_trip(&record);
        apply(&record);
    }
    dfs_record_free(&record);
    free(bytes);
}

/* A sweep deletes what this accepts, so it must accept only keys of our own. */
static void parse_key(const uint8_t *data, size_t len)
{
    struct dfs_object_id id;
    struct dfs_object_key key = dfs_object_key((struct dfs_object_id){3, len % 2});
    fuzz_patch((uint8_t *)key.text, sizeof key.text - 1, data, dfs_min(len, 6));
    key.text[sizeof key.text - 1] = '\0';
    assert(!dfs_object_parse(&id, key.text) || strcmp(dfs_object_key(id).text, key.text) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    parse_key(data, len);
    parse_with_checksum(data, len);
    struct dfs_array bytes = encode(&model, &(struct dfs_array){"abcd", 4, 4});
    size_t body_len = bytes.count - DFS_TRAILER_LEN;
    fuzz_patch(bytes.items, body_len, data, len);
    parse_with_checksum(bytes.items, body_len);
    free(bytes.items);
    return 0;
}
