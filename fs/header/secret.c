#include "fs/header/secret.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <utf8proc.h>

#include "fs/header/nfc.h"

enum { RECOVERY_GROUP_LEN = 5, MAX_CHARACTER_LEN = 4 };

/* Crockford's base 32, which leaves out the letters that pass for digits. */
static const char recovery_alphabet[] = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

const char *dfs_secret_kind_name(enum dfs_secret_kind kind)
{
    return kind == DFS_SECRET_KEYFILE    ? "key file"
           : kind == DFS_SECRET_RECOVERY ? "recovery key"
                                         : "password";
}

int dfs_secret_new(struct dfs_secret *secret, enum dfs_secret_kind kind, size_t capacity)
{
    *secret = (struct dfs_secret){0};
    void *bytes = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return -ENOMEM;
    madvise(bytes, capacity, MADV_DONTDUMP);
    madvise(bytes, capacity, MADV_WIPEONFORK);
    mlock(bytes, capacity);
    *secret = (struct dfs_secret){.kind = kind, .bytes = bytes, .capacity = capacity};
    return 0;
}

void dfs_secret_free(struct dfs_secret *secret)
{
    if (secret->bytes) {
        OPENSSL_cleanse(secret->bytes, secret->capacity);
        munmap(secret->bytes, secret->capacity);
    }
    *secret = (struct dfs_secret){0};
}

static bool starts_with(const uint8_t *text, size_t len, const char *prefix)
{
    return len >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

/* The lines after the first are looked at too: random bytes often start with a short run of text and a line
 * feed, which would make a password of a letter or two. */
static int check_text(const uint8_t *text, size_t len, size_t line_len, struct dfs_error *error)
{
    static const char remedy[] =
        "save it as UTF-8 text, or give the file with --keyfile to use its raw bytes";
    if (starts_with(text, len, "\xff\xfe") || starts_with(text, len, "\xfe\xff"))
        return dfs_fail(error, -EINVAL, "the password is in UTF-16; %s", remedy);
    if (memchr(text, 0, len))
        return dfs_fail(error, -EINVAL, "the password has zero bytes, so it is binary or UTF-16; %s", remedy);
    for (size_t off = 0; off < len;) {
        int32_t code;
        utf8proc_ssize_t step = utf8proc_iterate(text + off, len - off, &code);
        bool cut_by_reader = len >= DFS_MAX_PASSWORD_SOURCE_LEN && len - off < MAX_CHARACTER_LEN;
        if (step < 0 && cut_by_reader)
            break;
        if (step < 0)
            return dfs_fail(error, -EINVAL, "the password is binary or not UTF-8 (at byte %zu); %s", off + 1,
                            remedy);
        if (off < line_len && code != '\t' && utf8proc_category(code) == UTF8PROC_CATEGORY_CC)
            return dfs_fail(error, -EINVAL,
                            "the password has a binary control character (at byte %zu); remove it, or give "
                            "the file with --keyfile to use its raw bytes",
                            off + 1);
        off += step;
    }
    return 0;
}

static int normalise(struct dfs_secret *password, const uint8_t *line, size_t len)
{
    size_t room = dfs_nfc_room(line, len);
    int err = dfs_secret_new(password, DFS_SECRET_PASSWORD, 2 * room);
    if (err)
        return err;
    uint8_t *other = password->bytes + room;
    password->len = dfs_nfc_fixed((int32_t *)password->bytes, line, len);
    size_t other_len = dfs_nfc_of_library((int32_t *)other, line, len);
    if (other_len != password->len || !dfs_secrets_equal(other, password->bytes, other_len)) {
        password->other_form = other;
        password->other_len = other_len;
    }
    return 0;
}

int dfs_password_parse(struct dfs_secret *password, const void *source, size_t len, struct dfs_error *error)
{
    static const char bom[] = "\xef\xbb\xbf";
    *password = (struct dfs_secret){0};
    const uint8_t *text = source, *feed = memchr(text, '\n', len);
    size_t start = starts_with(text, len, bom) ? strlen(bom) : 0;
    size_t end = feed ? (size_t)(feed - text) : len;
    while (end > start && text[end - 1] == '\r')
        end--;
    int err = check_text(text, len, end, error);
    if (err)
        return err;
    if (end == start)
        return dfs_fail(error, -EINVAL,
                        "the password is empty; give at least one character on the first line");

    bool may_fit = end < DFS_MAX_PASSWORD_SOURCE_LEN - MAX_CHARACTER_LEN;
    err = may_fit ? normalise(password, text + start, end - start) : 0;
    if (err)
        return dfs_fail(error, err, "cannot normalise the password: %s", strerror(-err));
    if (may_fit && password->len <= DFS_MAX_PASSWORD_LEN)
        return 0;
    dfs_secret_free(password);
    return dfs_fail(error, -EINVAL, "the password is longer than 4 KiB; shorten it, or use --keyfile");
}

int dfs_recovery_generate(struct dfs_secret *recovery)
{
    int err = dfs_secret_new(recovery, DFS_SECRET_RECOVERY, DFS_RECOVERY_LEN);
    if (!err)
        err = dfs_random(recovery->bytes, DFS_RECOVERY_LEN);
    if (err) {
        dfs_secret_free(recovery);
        return err;
    }
    for (size_t i = 0; i < DFS_RECOVERY_LEN; i++)
        recovery->bytes[i] = recovery_alphabet[recovery->bytes[i] % (sizeof recovery_alphabet - 1)];
    recovery->len = DFS_RECOVERY_LEN;
    return 0;
}

/* A recovery key may have been kept in a word processor, which replaces spaces and hyphens with other kinds.
 * All of those separate its groups too. */
static bool is_separator(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return code == '\t' || category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_PD;
}

/* Returns 0 for a character that stands for no digit. */
static uint8_t recovery_digit(int32_t code)
{
    code = utf8proc_toupper(code);
    if (code == 'O')
        return '0';
    if (code == 'I' || code == 'L')
        return '1';
    return code > 0 && code <= 'Z' && strchr(recovery_alphabet, code) ? code : 0;
}

int dfs_recovery_parse(struct dfs_secret *recovery, const struct dfs_secret *password)
{
    int err = dfs_secret_new(recovery, DFS_SECRET_RECOVERY, DFS_RECOVERY_LEN);
    if (err)
        return err;
    size_t off = 0;
    while (off < password->len) {
        int32_t code;
        utf8proc_ssize_t step = utf8proc_iterate(password->bytes + off, password->len - off, &code);
        if (step < 0)
            break;
        if (!is_separator(code)) {
            if (!recovery_digit(code) || recovery->len == DFS_RECOVERY_LEN)
                break;
            recovery->bytes[recovery->len++] = recovery_digit(code);
        }
        off += step;
    }
    if (off == password->len && recovery->len == DFS_RECOVERY_LEN)
        return 0;
    dfs_secret_free(recovery);
    return -EINVAL;
}

void dfs_recovery_format(char text[static DFS_RECOVERY_TEXT_LEN], const struct dfs_secret *recovery)
{
    for (size_t i = 0; i < DFS_RECOVERY_LEN; i++) {
        if (i && i % RECOVERY_GROUP_LEN == 0)
            *text++ = '-';
        *text++ = (char)recovery->bytes[i];
    }
    *text = '\0';
}
