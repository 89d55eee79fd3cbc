/* Numbers that users type, and words printed for them to paste. */
#include "fs/base/text.h"
#include "kernels/bytes.h"
#include "tests/cli/shell.h"
#include "tools/cli/cli.h"

struct example {
    const char *text;
    int err;
    uint64_t value;
};

static void check(int (*parse)(uint64_t *, const char *), const struct example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 0;
        assert_int_equal(parse(&value, examples[i].text), examples[i].err);
        assert_int_equal(value, examples[i].value);
    }
}

static void sizes_take_binary_units(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"4096", 0, 4096},         {"010", 0, 10},
        {"16k", 0, 16384},         {"16KiB", 0, 16384},
        {"1MB", 0, 1 << 20},       {"7B", 0, 7},
        {"2T", 0, 2ULL << 40},     {"", -EINVAL, 0},
        {"-1", -EINVAL, 0},        {"k", -EINVAL, 0},
        {"1.5M", -EINVAL, 0},      {"4iB", -EINVAL, 0},
        {"4kk", -EINVAL, 0},       {" 4", -EINVAL, 0},
        {"16777216T", -ERANGE, 0}, {"18446744073709551616", -ERANGE, 0},
    };
    check(dfs_parse_size, examples, DFS_COUNT(examples));
}

static void durations_take_units_or_seconds(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"90", 0, 90000},     {"500ms", 0, 500},     {"10m", 0, 600000},  {"10min", 0, 600000},
        {"2d", 0, 172800000}, {"1h30m", 0, 5400000}, {"", -EINVAL, 0},    {"1h30", -EINVAL, 0},
        {"5x", -EINVAL, 0},   {"1.5h", -EINVAL, 0},  {"-1s", -EINVAL, 0}, {"999999999999999d", -ERANGE, 0},
    };
    check(dfs_parse_duration, examples, DFS_COUNT(examples));
}

static void quoted_words_stay_one_word_on_one_line(void **state)
{
    (void)state;
    static const char *const examples[][2] = {
        {"/a/b-c.d", "/a/b-c.d"},
        {"", "''"},
        {"it's $(x)\\", "'it'\\''s $(x)\\'"},
        {"a\n'\\\xff", "$'a\\x0a\\'\\\\\\xff'"},
    };
    for (size_t i = 0; i < DFS_COUNT(examples); i++) {
        char text[64] = {0};
        FILE *out = fmemopen(text, sizeof text, "w");
        assert_non_null(out);
        dfs_text_print_quoted(out, examples[i][0]);
        fclose(out);
        assert_string_equal(text, examples[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_take_binary_units),
        cmocka_unit_test(durations_take_units_or_seconds),
        cmocka_unit_test(quoted_words_stay_one_word_on_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
