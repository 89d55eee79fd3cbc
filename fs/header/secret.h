/* What a user holds: a password, the bytes of a key file, or a recovery key. */
#pragma once

#include "crypto/keys.h"
#include "fs/base/report.h"

enum {
    DFS_MAX_PASSWORD_LEN = 4096, /* In NFC. */
    /* Room for the longest password fully decomposed, with a byte order mark and a line ending. */
    DFS_MAX_PASSWORD_SOURCE_LEN = 4 * DFS_MAX_PASSWORD_LEN,
    DFS_MAX_KEYFILE_LEN = 8 << 20,
    DFS_RECOVERY_LEN = 40,      /* Characters of five bits each. */
    DFS_RECOVERY_TEXT_LEN = 48, /* The same in groups of five, and a terminator. */
};

/* Stored in key slots. */
enum dfs_secret_kind {
    DFS_SECRET_NONE = 0,
    DFS_SECRET_PASSWORD = 1,
    DFS_SECRET_KEYFILE = 2,
    DFS_SECRET_RECOVERY = 3,
};

/* The bytes are hidden from core dumps and children and, where the limit allows, locked out of swap. */
struct dfs_secret {
    enum dfs_secret_kind kind;
    uint8_t *bytes;
    size_t len, capacity;
    /* A password as the first release would hash it with the linked utf8proc, in the rare case that this
     * differs; or NULL. It lies in the same memory. It opens slots, and never makes one. */
    uint8_t *other_form;
    size_t other_len;
};

/* "password", "key file" or "recovery key". */
const char *dfs_secret_kind_name(enum dfs_secret_kind kind);

/* Makes an empty secret with room for `capacity` bytes. On failure, this and the calls below leave a secret
 * that is safe to free. */
DFS_MUST_CHECK int dfs_secret_new(struct dfs_secret *secret, enum dfs_secret_kind kind, size_t capacity);

/* Wipes it. Accepts one that is all zero. */
void dfs_secret_free(struct dfs_secret *secret);

/* Takes the first line of `source`, less its ending and a byte order mark, in NFC. Returns -EINVAL if that is
 * empty or too long, or if `source` is not UTF-8 text. `source` may stop anywhere after the first line. */
DFS_MUST_CHECK int dfs_password_parse(struct dfs_secret *password, const void *source, size_t len,
                                      struct dfs_error *error);

DFS_MUST_CHECK int dfs_recovery_generate(struct dfs_secret *recovery);

/* Reads a password as a recovery key, whatever its case, spaces and dashes. -EINVAL if it cannot be one. */
DFS_MUST_CHECK int dfs_recovery_parse(struct dfs_secret *recovery, const struct dfs_secret *password);

void dfs_recovery_format(char text[static DFS_RECOVERY_TEXT_LEN], const struct dfs_secret *recovery);
