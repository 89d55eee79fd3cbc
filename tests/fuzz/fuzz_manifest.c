/* A head's manifest and line of descent, which a copy acts on although anyone can give them a checksum that
 * holds. */
#include "fs/replica/edition.h"
#include "tests/fuzz/fuzz.h"

static struct dfs_array encode(const struct dfs_manifest *manifest)
{
    static const uint8_t box[DFS_HEAD_BOX_LEN];
    struct dfs_array head = {0};
    if (dfs_array_append(&head, box, sizeof box, 1) || dfs_manifest_append(&head, manifest))
        abort();
    return head;
}

static struct dfs_manifest_row model_rows[] = {
    {{2, 0xa}, false, true}, {{3, 0xb}, true, false}, {{5, 0xc}, false, true}};
static struct dfs_ancestor model_ancestors[] = {{0xa, DFS_ALL_GENERATIONS}, {0xb, 7}};
static const struct dfs_manifest model = {{model_rows, 3, 3}, 12, 11, {model_ancestors, 2, 2}};

static void assert_round_trip(const struct dfs_manifest *manifest)
{
    struct dfs_array head = encode(manifest);
    struct dfs_manifest again = {0};
    assert(dfs_manifest_parse(&again, head.items, head.count) == 0);
    assert(again.generation == manifest->generation &&
           again.contents_generation == manifest->contents_generation);
    assert(again.rows.count == manifest->rows.count && again.ancestors.count == manifest->ancestors.count);
    assert(!again.ancestors.count || memcmp(again.ancestors.items, manifest->ancestors.items,
                                            again.ancestors.count * sizeof(struct dfs_ancestor)) == 0);
    for (size_t i = 0; i < again.rows.count; i++) {
        const struct dfs_manifest_row *row = (struct dfs_manifest_row *)manifest->rows.items + i;
        assert(dfs_manifest_find(&again.rows, row->id, row->data)->finished == row->finished);
    }
    dfs_manifest_free(&again);
    free(head.items);
}

/* No two commits may each be allowed to replace the other. */
static void compare_with_model(const struct dfs_manifest *manifest)
{
    enum dfs_kinship there = dfs_kinship_of(manifest, &model), back = dfs_kinship_of(&model, manifest);
    assert((there == DFS_KIN_SAME) == (back == DFS_KIN_SAME));
    assert((there == DFS_KIN_OLDER) == (back == DFS_KIN_NEWER) &&
           (there == DFS_KIN_NEWER) == (back == DFS_KIN_OLDER));
    assert(dfs_descent_has(manifest, dfs_manifest_tip(manifest)->id.mount));
}

static void parse_with_checksum(const uint8_t *body, size_t len)
{
    struct dfs_array head = {0};
    if ((len && dfs_array_append(&head, body, len, 1)) || dfs_manifest_append(&head, NULL))
        abort();
    struct dfs_edition edition = {0};
    int err = dfs_edition_take_commit(&edition, head.items, head.count);
    assert(!err || err == -EBADMSG);
    if (!err) {
        assert_round_trip(&edition.manifest);
        compare_with_model(&edition.manifest);
    }
    dfs_edition_free(&edition);
    free(head.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    parse_with_checksum(data, len);
    struct dfs_array head = encode(&model);
    size_t body_len = head.count - DFS_TRAILER_LEN;
    fuzz_patch(head.items, body_len, data, len);
    parse_with_checksum(head.items, body_len);
    free(head.items);
    return 0;
}
