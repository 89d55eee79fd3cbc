/* What the cipher tests share. */
#pragma once

#include "crypto/paper.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Returns the number of bytes. */
size_t from_hex(void *out, size_t capacity, const char *hex);
void assert_hex_equal(const void *bytes, size_t len, const char *hex);
void assert_sha256_equal(const void *bytes, size_t len, const char *hex);
void assert_zeroed(const uint8_t *bytes, size_t len);

/* A repeatable generator. */
uint64_t draw(uint64_t *seed);
void draw_bytes(uint64_t *seed, void *out, size_t len);

/* Exactly `len` bytes from malloc, so that AddressSanitizer sees an overrun. Byte i is i mod 251. */
uint8_t *new_pattern(size_t len);

/* Runs the known answers of the papers' ciphers both ways. An engine on a GPU leaves out MAA. */
void check_paper_answers(struct dfs_engine *engine);
