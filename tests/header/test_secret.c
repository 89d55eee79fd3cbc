/* Passwords as people save them, and recovery keys as people copy them. */
#include <utf8proc.h>

#include "fs/header/nfc.h"
#include "kernels/bytes.h"
#include "tests/header/rig.h"

#define BYTES(text) text, sizeof(text) - 1

static void assert_password(const char *source, const char *expected)
{
    struct dfs_secret password;
    assert_int_equal(dfs_password_parse(&password, source, strlen(source), NULL), 0);
    assert_int_equal(password.len, strlen(expected));
    assert_memory_equal(password.bytes, expected, password.len);
    dfs_secret_free(&password);
}

static void endings_marks_and_accents_make_no_difference(void **state)
{
    (void)state;
    static const char *const sources[] = {
        "caf\u00e9",       "caf\u00e9\n",  "caf\u00e9\r\n",        "caf\u00e9\r",
        "\ufeffcaf\u00e9", "cafe\u0301\n", "\ufeffcafe\u0301\r\n", "caf\u00e9\nlogin: me\n",
    };
    for (size_t i = 0; i < DFS_COUNT(sources); i++)
        assert_password(sources[i], "caf\u00e9");
    assert_password("\u1112\u1161\u11ab", "\ud55c");
}

static void spaces_case_and_ligatures_count(void **state)
{
    (void)state;
    assert_password(" A  b\t \n", " A  b\t ");
    assert_password(" \n", " ");
    assert_password("\ufb01\u00a0", "\ufb01\u00a0");
}

/* Later versions of utf8proc keep U+11A7, compose U+105D2 with the dot, and move U+0897 behind U+0323. */
static void the_form_does_not_follow_the_library(void **state)
{
    (void)state;
    assert_password("\uac00\u11a7", "\uac00");
    assert_password("\uac00\u11a7\u11a8", "\uac01");
    assert_password("\uac01\u11a7", "\uac01\u11a7");
    assert_password("e\u0301\U000105d2\u0307", "\u00e9\U000105d2\u0307");
    assert_password("a\u0897\u0323", "a\u0897\u0323");
}

/* The digest is of what utf8proc 2.8, and so the first release, makes of the same texts. */
static void every_character_keeps_the_form_that_it_had(void **state)
{
    (void)state;
    uint64_t digest = 0;
    for (int32_t code = 1; code < 0x30000; code++) {
        const int32_t codes[] = {'a', 0x301, code, 0x323, code, 0x301, code, 0x307};
        uint8_t text[sizeof codes];
        size_t len = 0;
        for (size_t i = 0; utf8proc_codepoint_valid(code) && i < DFS_COUNT(codes); i++)
            len += utf8proc_encode_char(codes[i], text + len);
        int32_t form[32];
        assert_in_range(dfs_nfc_room(text, len), 1, sizeof form);
        len = dfs_nfc_fixed(form, text, len);
        for (size_t i = 0; i < len; i++)
            digest = digest * 1000003 + ((uint8_t *)form)[i];
    }
    assert_int_equal(digest, UINT64_C(0x8cb86a92097f916c));
}

static void a_slot_made_with_the_librarys_form_still_opens(void **state)
{
    (void)state;
    struct dfs_identity identity = {0};
    struct dfs_master_key master;
    struct dfs_slot slot;
    uint8_t fixed[] = "fixed", library[] = "library";
    struct dfs_secret secret = {DFS_SECRET_PASSWORD, library, .len = sizeof library};
    assert_int_equal(dfs_slot_seal(&slot, &identity, &secret, &DFS_KDF_LEAST, NULL), 0);
    secret = (struct dfs_secret){DFS_SECRET_PASSWORD, fixed, .len = sizeof fixed};
    assert_int_equal(dfs_slot_open(&master, &slot, identity.id, &secret, NULL), -EKEYREJECTED);
    secret.other_form = library;
    secret.other_len = sizeof library;
    assert_int_equal(dfs_slot_open(&master, &slot, identity.id, &secret, NULL), 0);
}

static void what_is_not_text_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const struct {
        const char *source;
        size_t len;
        const char *words;
    } cases[] = {
        {BYTES(""), "empty"},
        {BYTES("\ufeff\r\n"), "empty"},
        {BYTES("\nsecond"), "empty"},
        {BYTES("\xff\xfep\0w\0"), "in UTF-16"},
        {BYTES("\xfe\xff\0p\0w"), "in UTF-16"},
        {BYTES("p\0w\0"), "UTF-16"},
        {BYTES("caf\xe9\n"), "not UTF-8"},
        {BYTES("k\n\x93\xf1\x07"), "binary"},
        {BYTES("one\rtwo"), "control character"},
    };
    for (size_t i = 0; i < DFS_COUNT(cases); i++) {
        struct dfs_secret password;
        struct dfs_error error;
        assert_int_equal(dfs_password_parse(&password, cases[i].source, cases[i].len, &error), -EINVAL);
        assert_says(&error, cases[i].words);
        if (strcmp(cases[i].words, "empty") != 0)
            assert_says(&error, "--keyfile");
    }
}

static void the_length_limit_is_the_same_in_every_form(void **state)
{
    (void)state;
    static const char *const forms[] = {"ab", "\u00e9", "e\u0301"};
    static char source[2 * DFS_MAX_PASSWORD_SOURCE_LEN];
    for (size_t i = 0; i < DFS_COUNT(forms); i++) {
        char *end = source;
        for (size_t len = 0; len < DFS_MAX_PASSWORD_LEN; len += 2)
            end = stpcpy(end, forms[i]);
        struct dfs_secret password;
        struct dfs_error error;
        assert_int_equal(dfs_password_parse(&password, source, end - source, NULL), 0);
        assert_int_equal(password.len, DFS_MAX_PASSWORD_LEN);
        dfs_secret_free(&password);
        *end++ = 'x';
        assert_int_equal(dfs_password_parse(&password, source, end - source, &error), -EINVAL);
        assert_says(&error, "longer than 4 KiB");
    }
}

static int open_with(const struct dfs_slot *slot, const struct dfs_identity *identity, const char *text)
{
    struct dfs_secret password;
    struct dfs_master_key master;
    assert_int_equal(dfs_password_parse(&password, text, strlen(text), NULL), 0);
    int err = dfs_slot_open(&master, slot, identity->id, &password, NULL);
    dfs_secret_free(&password);
    if (!err)
        assert_memory_equal(&master, &identity->master, sizeof master);
    return err;
}

static void a_recovery_key_opens_however_it_is_copied(void **state)
{
    (void)state;
    struct dfs_identity identity;
    struct dfs_secret recovery;
    struct dfs_slot slot;
    char text[DFS_RECOVERY_TEXT_LEN];
    assert_int_equal(dfs_identity_generate(&identity, dfs_cipher_at(0), 4096), 0);
    assert_int_equal(dfs_recovery_generate(&recovery), 0);
    memcpy(recovery.bytes, "0123456789ABCDEFGHJKMNPQRSTVWXYZ0011AABB", recovery.len);
    assert_int_equal(dfs_slot_seal(&slot, &identity, &recovery, &DFS_KDF_LEAST, NULL), 0);
    dfs_recovery_format(text, &recovery);
    dfs_secret_free(&recovery);
    assert_string_equal(text, "01234-56789-ABCDE-FGHJK-MNPQR-STVWX-YZ001-1AABB");

    assert_int_equal(open_with(&slot, &identity, text), 0);
    assert_int_equal(open_with(&slot, &identity, "0123456789abcdefghjkmnpqrstvwxyz0011aabb"), 0);
    assert_int_equal(
        open_with(&slot, &identity, "  Ol234\u201356789\u00a0abcde\tFGHJK MNPQR stvwx yzoOI 1aabb "), 0);
    assert_int_equal(open_with(&slot, &identity, "0123456789abcdefghjkmnpqrstvwxyz0011aabc"), -EKEYREJECTED);
    assert_int_equal(open_with(&slot, &identity, "0123456789abcdefghjkmnpqrstvwxyz0011aab"), -EKEYREJECTED);
    assert_int_equal(open_with(&slot, &identity, "0123456789abcdefghjkmnpqrstvwxyz0011aabbb"), -EKEYREJECTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endings_marks_and_accents_make_no_difference),
        cmocka_unit_test(spaces_case_and_ligatures_count),
        cmocka_unit_test(the_form_does_not_follow_the_library),
        cmocka_unit_test(every_character_keeps_the_form_that_it_had),
        cmocka_unit_test(a_slot_made_with_the_librarys_form_still_opens),
        cmocka_unit_test(what_is_not_text_is_refused_with_its_cause),
        cmocka_unit_test(the_length_limit_is_the_same_in_every_form),
        cmocka_unit_test(a_recovery_key_opens_however_it_is_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
