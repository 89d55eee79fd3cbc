/* The normal form of passwords: NFC as of Unicode 15.0, for good.
 *
 * A library's NFC changes whenever Unicode assigns a character that composes or reorders, and a password
 * with such a character would then give another key. NFC never changes for characters that are already
 * assigned. So the library gets only those, and all others pass through as they are. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* How many bytes either call below needs in `out`. `text` must be valid UTF-8. */
size_t dfs_nfc_room(const uint8_t *text, size_t len);

/* These leave UTF-8 at the start of `out`, and return its length. They make no copy anywhere else. */
size_t dfs_nfc_fixed(int32_t *out, const uint8_t *text, size_t len);
/* The form that the linked utf8proc gives, which the first release used. */
size_t dfs_nfc_of_library(int32_t *out, const uint8_t *text, size_t len);
