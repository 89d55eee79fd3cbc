/* The numbers of SQLite's file format, for the code that reads its pages directly. Pages count from 1. */
#pragma once

#include "fs/pages/ref.h"

enum {
    FIRST_POINTER_MAP = 2,
    POINTER_LEN = 5,
    POINTERS_PER_MAP = DFS_PAGE_SIZE / POINTER_LEN,
    POINTER_TO_ROOT = 1,
    POINTER_TO_FIRST_OVERFLOW = 3,
    POINTER_TO_LATER_OVERFLOW = 4,
    POINTER_TO_CHILD = 5,

    INDEX_INNER = 2,
    TABLE_INNER = 5,
    INDEX_LEAF = 10,
    TABLE_LEAF = 13,
    FIRST_FREE_BLOCK_OFF = 1,
    CELL_COUNT_OFF = 3,
    CONTENT_START_OFF = 5,
    FRAGMENTS_OFF = 7,
    RIGHT_CHILD_OFF = 8,
    LINK_LEN = 4,
    FREE_BLOCK_HEADER_LEN = 4,
    MIN_CELL_LEN = 4,

    MIN_LOCAL = (DFS_PAGE_SIZE - 12) * 32 / 255 - 23,
    MAX_INDEX_LOCAL = (DFS_PAGE_SIZE - 12) * 64 / 255 - 23,
    MAX_TABLE_LOCAL = DFS_PAGE_SIZE - 35,
    OVERFLOW_LEN = DFS_PAGE_SIZE - LINK_LEN,
    MAX_PAYLOAD = 1 << 17, /* The longest row is an extended attribute of 64 KiB. */
};

/* How much of a payload lies in its cell. The rest is on overflow pages. */
static inline size_t local_len(uint64_t len, size_t max_local)
{
    size_t local = len <= max_local ? len : MIN_LOCAL + (len - MIN_LOCAL) % OVERFLOW_LEN;
    return local > max_local ? MIN_LOCAL : local;
}

/* Reading past the end gives zeros and sets `overrun`. */
struct cursor {
    const uint8_t *bytes;
    size_t at, len;
    bool overrun;
};

static inline const uint8_t *take_bytes(struct cursor *cursor, uint64_t len)
{
    cursor->overrun |= cursor->at > cursor->len || len > cursor->len - cursor->at;
    if (cursor->overrun)
        return NULL;
    cursor->at += len;
    return cursor->bytes + cursor->at - len;
}

static inline uint64_t take_number(struct cursor *cursor, unsigned len)
{
    const uint8_t *bytes = take_bytes(cursor, len);
    uint64_t number = 0;
    for (unsigned i = 0; bytes && i < len; i++)
        number = number << 8 | bytes[i];
    return number;
}

static inline uint64_t take_varint(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned i = 0; i < 8; i++) {
        uint64_t byte = take_number(cursor, 1);
        number = number << 7 | (byte & 0x7f);
        if (byte < 0x80)
            return number;
    }
    return number << 8 | take_number(cursor, 1);
}

static inline struct cursor page_cursor(const uint8_t page[DFS_PAGE_SIZE], size_t at)
{
    return (struct cursor){page, at, DFS_PAGE_SIZE, false};
}

static inline uint32_t number_at(const uint8_t page[DFS_PAGE_SIZE], size_t at, unsigned len)
{
    struct cursor cursor = page_cursor(page, at);
    return take_number(&cursor, len);
}
