/* The hash table, escaping, and storage in a real folder. */
#include <unistd.h>

#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/log/folder.h"
#include "tests/core/rig.h"

static void a_table_holds_what_an_array_would(void **state)
{
    (void)state;
    enum { KEYS = 200, SHIFT = 40 };
    uint64_t counts[KEYS + 1] = {0}, dice = 1;
    struct dfs_table table = {0};
    for (unsigned step = 0; step < 20000; step++) {
        uint64_t index = 1 + rig_roll(&dice) % KEYS;
        struct dfs_cell *cell = dfs_table_find(&table, index << SHIFT);
        assert_int_equal(cell ? cell->count : 0, counts[index]);
        if (cell && rig_roll(&dice) % 2) {
            dfs_table_remove(&table, cell);
            counts[index] = 0;
        } else {
            dfs_table_put(&table, index << SHIFT)->count++;
            counts[index]++;
        }
    }
    size_t visited = 0;
    for (struct dfs_cell *cell = NULL; (cell = dfs_table_next(&table, cell)); visited++) {
        assert_int_equal(cell->count, counts[cell->key >> SHIFT]);
        counts[cell->key >> SHIFT] = 0;
    }
    assert_int_equal(visited, table.count);
    for (unsigned index = 0; index <= KEYS; index++)
        assert_int_equal(counts[index], 0);
    dfs_table_clear(&table, NULL);
    assert_null(dfs_table_find(&table, UINT64_C(1) << SHIFT));
}

static void a_name_cannot_act_on_a_terminal_or_break_json(void **state)
{
    (void)state;
    static const struct {
        const char *name, *escaped, *json;
    } cases[] = {
        {"", "", "\"\""},
        {"caf\xc3\xa9", "caf\xc3\xa9", "\"caf\xc3\xa9\""},
        {"\x1b[2J\n", "\\x1b[2J\\x0a", "\"\\u001B[2J\\n\""},
        {"a\xe2\x80\xac", "a\\xe2\\x80\\xac", "\"a\xe2\x80\xac\""},
        {"\xc2\x9b", "\\xc2\\x9b", "\"\\u009b\""},
        {"\xff-\xe2\x82", "\\xff-\\xe2\\x82", "\"\\udcff-\\udce2\\udc82\""},
        {"\"\\", "\"\\", "\"\\\"\\\\\""},
        {"\x7f\xed\xb3\xbf", "\\x7f\\xed\\xb3\\xbf", "\"\\u007f\\udced\\udcb3\\udcbf\""},
        {"\\u0000\\udcff", "\\u0000\\udcff", "\"\\\\u0000\\\\udcff\""},
        {"\"\\u0000#1\\\xff", "\"\\u0000#1\\\\xff", "\"\\\"\\\\u0000#1\\\\\\udcff\""},
    };
    for (size_t i = 0; i < DFS_COUNT(cases); i++) {
        char *escaped = dfs_text_escape(cases[i].name), *json = dfs_json_line(dfs_json_text(cases[i].name));
        assert_string_equal(escaped, cases[i].escaped);
        assert_string_equal(json, cases[i].json);
        json_t *parsed = dfs_json_parse(json, strlen(json));
        char *bytes = dfs_json_bytes(parsed);
        assert_string_equal(bytes, cases[i].name);
        json_decref(parsed);
        free(bytes);
        free(escaped);
        free(json);
    }
}

static void json_keeps_its_layout_and_all_64_bits(void **state)
{
    (void)state;
    json_t *reals = json_array();
    const double numbers[] = {3, 0.123456789, 1 / 0.0};
    for (size_t i = 0; i < DFS_COUNT(numbers); i++)
        dfs_json_append(&reals, dfs_json_real(numbers[i]));
    json_t *inner = DFS_JSON_OBJECT({"most", dfs_json_u64(UINT64_MAX)}, {"none", dfs_json_text(NULL)});
    char *text;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    assert_int_equal(dfs_json_print(out, DFS_JSON_OBJECT({"z", inner}, {"a", reals})), 0);
    assert_int_equal(dfs_json_print(out, DFS_JSON_OBJECT({"kept", json_array()}, {"lost", NULL})), -ENOMEM);
    fclose(out);
    assert_string_equal(text, "{\n  \"z\": {\"most\": 18446744073709551615, \"none\": null},\n"
                              "  \"a\": [\n    3,\n    0.12345679,\n    null\n  ]\n}\n");
    free(text);
}

static void what_root_makes_in_a_users_volume_is_that_users(void **state)
{
    (void)state;
    char folder[] = "/tmp/dynafs-test-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    if (geteuid() != 0 || chown(folder, 1234, 5678)) {
        rmdir(folder);
        skip();
    }
    struct dfs_storage *storage;
    struct dfs_handle *file;
    assert_ok(dfs_folder_open(&storage, folder, DFS_FOLDER_WRITE, NULL));
    assert_ok(storage->ops->mkdir(storage, "data"));
    assert_ok(storage->ops->create(storage, &file, "data/file"));
    storage->ops->close(storage, file);
    storage->ops->free(storage);
    const char *const made[] = {"data/file", "data", ""};
    for (size_t i = 0; i < DFS_COUNT(made); i++) {
        struct stat st;
        snprintf(path, sizeof path, "%s/%s", folder, made[i]);
        assert_ok(stat(path, &st));
        assert_ok(remove(path));
        assert_int_equal(st.st_uid, 1234);
        assert_int_equal(st.st_gid, 5678);
    }
}

static void intervals_hold_what_a_bitmap_would(void **state)
{
    (void)state;
    enum { NUMBERS = 60 };
    struct dfs_intervals set = {0};
    bool model[NUMBERS] = {0};
    uint64_t dice = 1;
    for (unsigned step = 0; step < 3000; step++) {
        uint64_t from = rig_roll(&dice) % NUMBERS, to = dfs_min(NUMBERS, from + 1 + rig_roll(&dice) % 9);
        bool add = rig_roll(&dice) % 2;
        assert_ok((add ? dfs_intervals_add : dfs_intervals_remove)(&set, (struct dfs_interval){from, to}));
        memset(model + from, add, to - from);
        size_t runs = 0;
        for (uint64_t number = 0; number < NUMBERS; number++) {
            struct dfs_interval part;
            assert_int_equal(dfs_intervals_first(&part, &set, (struct dfs_interval){number, number + 1}),
                             model[number]);
            runs += model[number] && (!number || !model[number - 1]);
        }
        assert_int_equal(set.items.count, runs);
    }
    free(set.items.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_holds_what_an_array_would),
        cmocka_unit_test(intervals_hold_what_a_bitmap_would),
        cmocka_unit_test(a_name_cannot_act_on_a_terminal_or_break_json),
        cmocka_unit_test(json_keeps_its_layout_and_all_64_bits),
        cmocka_unit_test(what_root_makes_in_a_users_volume_is_that_users),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
