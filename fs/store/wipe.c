/* First the free pages are given back, and from then on SQLite zeroes those that it frees. Then every page of
 * a tree is read, and written again with zeros in all that it does not use. SQLite swaps whole pages when it
 * balances a tree, so each page that it writes meanwhile is wiped again. */
#include "fs/store/wipe.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/store/layout.h"
#include "fs/store/sql.h"

enum { PAGES_PER_STEP = 128 };

struct step {
    struct dfs_store *store;
    size_t read, changed;
};

static int read_page(uint8_t page[DFS_PAGE_SIZE], struct step *step, uint32_t number)
{
    struct dfs_pages *pages = step->store->pages;
    step->read++;
    return number && number <= dfs_pages_count(pages) ? dfs_pages_read(page, pages, number - 1) : -EUCLEAN;
}

static int write_if_changed(struct step *step, uint32_t number, const uint8_t old[DFS_PAGE_SIZE],
                            const uint8_t page[DFS_PAGE_SIZE])
{
    if (memcmp(old, page, DFS_PAGE_SIZE) == 0)
        return 0;
    step->changed++;
    return dfs_pages_write(step->store->pages, number - 1, page);
}

/* Wipes the end of the last of the overflow pages that hold `len` bytes. */
static int wipe_overflow(struct step *step, uint32_t number, size_t len)
{
    uint8_t old[DFS_PAGE_SIZE], page[DFS_PAGE_SIZE] = {0};
    int err;
    for (; !(err = read_page(old, step, number)) && len > OVERFLOW_LEN; len -= OVERFLOW_LEN)
        number = number_at(old, 0, LINK_LEN);
    if (err || number_at(old, 0, LINK_LEN))
        return err ? err : -EUCLEAN;
    memcpy(page, old, LINK_LEN + len);
    return write_if_changed(step, number, old, page);
}

struct cell {
    size_t off, len;
    uint32_t overflow; /* Its first overflow page, if `overflow_len` is not 0. */
    size_t overflow_len;
};

static bool parse_cell(struct cell *cell, const uint8_t page[DFS_PAGE_SIZE], size_t pointer_off)
{
    uint8_t type = page[0];
    *cell = (struct cell){.off = number_at(page, pointer_off, 2)};
    struct cursor cursor = page_cursor(page, cell->off);
    if (type == INDEX_INNER || type == TABLE_INNER)
        take_bytes(&cursor, LINK_LEN);
    uint64_t len = type == TABLE_INNER ? 0 : take_varint(&cursor);
    if (type == TABLE_INNER || type == TABLE_LEAF)
        take_varint(&cursor);
    size_t local = local_len(len, type == TABLE_LEAF ? MAX_TABLE_LOCAL : MAX_INDEX_LOCAL);
    take_bytes(&cursor, local);
    cell->overflow_len = len - local;
    cell->overflow = cell->overflow_len ? take_number(&cursor, LINK_LEN) : 0;
    cell->len = dfs_max(cursor.at - cell->off, MIN_CELL_LEN);
    return !cursor.overrun && len <= MAX_PAYLOAD && cell->off + cell->len <= DFS_PAGE_SIZE;
}

static size_t header_len(const uint8_t page[DFS_PAGE_SIZE])
{
    return RIGHT_CHILD_OFF + (page[0] == INDEX_INNER || page[0] == TABLE_INNER ? LINK_LEN : 0);
}

/* Copies what a tree's page uses onto zeros. Returns false unless every byte of it is accounted for, since a
 * page that is not understood must be left alone. */
static bool copy_used(uint8_t page[DFS_PAGE_SIZE], const uint8_t old[DFS_PAGE_SIZE])
{
    size_t pointers_end = header_len(old) + 2 * (size_t)number_at(old, CELL_COUNT_OFF, 2);
    size_t start = number_at(old, CONTENT_START_OFF, 2), accounted = start + old[FRAGMENTS_OFF];
    bool known =
        old[0] == INDEX_INNER || old[0] == TABLE_INNER || old[0] == INDEX_LEAF || old[0] == TABLE_LEAF;
    if (!known || pointers_end > start || start > DFS_PAGE_SIZE)
        return false;
    memcpy(page, old, pointers_end);
    for (size_t at = header_len(old); at < pointers_end; at += 2) {
        struct cell cell;
        if (!parse_cell(&cell, old, at))
            return false;
        memcpy(page + cell.off, old + cell.off, cell.len);
        accounted += cell.len;
    }
    for (size_t at = number_at(old, FIRST_FREE_BLOCK_OFF, 2), last = 0; at;
         last = at, at = number_at(old, at, 2)) {
        if (at <= last || at + FREE_BLOCK_HEADER_LEN > DFS_PAGE_SIZE)
            return false;
        memcpy(page + at, old + at, FREE_BLOCK_HEADER_LEN);
        accounted += number_at(old, at + 2, 2);
    }
    return accounted == DFS_PAGE_SIZE;
}

static int wipe_tree_page(struct step *step, uint32_t number)
{
    uint8_t old[DFS_PAGE_SIZE], page[DFS_PAGE_SIZE] = {0};
    int err = read_page(old, step, number);
    if (err || !copy_used(page, old))
        return err ? err : -EUCLEAN;
    for (size_t i = 0; !err && i < number_at(old, CELL_COUNT_OFF, 2); i++) {
        struct cell cell;
        parse_cell(&cell, old, header_len(old) + 2 * i);
        err = cell.overflow_len ? wipe_overflow(step, cell.overflow, cell.overflow_len) : 0;
    }
    return err ? err : write_if_changed(step, number, old, page);
}

/* The first page holds only the schema, and an overflow page is wiped with the page of its cell. */
static int wipe_page(struct step *step, uint32_t number)
{
    if (number <= FIRST_POINTER_MAP || number > dfs_pages_count(step->store->pages))
        return 0;
    uint32_t index = (number - FIRST_POINTER_MAP) % (POINTERS_PER_MAP + 1);
    uint8_t map[DFS_PAGE_SIZE];
    int err = index ? read_page(map, step, number - index) : 0;
    if (err || !index)
        return err;
    uint8_t use = map[(index - 1) * POINTER_LEN];
    return use == POINTER_TO_ROOT || use == POINTER_TO_CHILD ? wipe_tree_page(step, number) : 0;
}

/* Returns the next page to wipe, or 0 at the end. Pages that SQLite has written since the sweep passed them
 * come first. Those that the sweep has yet to reach are left to it. */
static uint32_t take_page(struct dfs_wipe *wipe)
{
    struct dfs_array *written = &wipe->written.pages;
    while (written->count) {
        uint32_t number = ((uint32_t *)written->items)[--written->count] + 1;
        if (number > wipe->next)
            return number;
    }
    return wipe->next ? wipe->next-- : 0;
}

static int sweep(struct dfs_wipe *wipe, struct dfs_store *store, size_t max_pages)
{
    struct step step = {.store = store};
    int err = dfs_sql_spill(store);
    if (!err && wipe->written.incomplete)
        err = -ENOMEM;
    /* Each step reads up to two more pages for each that SQLite has written, so that the sweep gains on users
     * who keep writing. */
    size_t max_read = PAGES_PER_STEP + 2 * dfs_min(wipe->written.pages.count, PAGES_PER_STEP);
    uint32_t number = 1;
    while (!err && step.read < max_read && step.changed < max_pages && (number = take_page(wipe)))
        err = wipe_page(&step, number);
    if (step.changed) {
        /* SQLite would write its cached copies back, remains and all, when it next changed them. */
        sqlite3_db_release_memory(store->db);
        store->spilled_pages += step.changed;
    }
    return err ? err : number != 0;
}

static int set_zeroing(struct dfs_store *store, const char *pragma)
{
    return sqlite3_exec(store->db, pragma, NULL, NULL, NULL) == SQLITE_OK ? 0 : -ENOMEM;
}

int dfs_wipe_step(struct dfs_wipe *wipe, struct dfs_store *store, size_t max_pages)
{
    int result = wipe->begun ? 0 : set_zeroing(store, "PRAGMA secure_delete = ON");
    wipe->begun = true;
    if (result || wipe->sweeping)
        return result ? result : sweep(wipe, store, max_pages);
    result = dfs_store_shrink(store, true);
    if (result || (result = dfs_sql_spill(store)))
        return result;
    wipe->sweeping = true;
    wipe->next = wipe->total = dfs_pages_count(store->pages);
    dfs_vfs_watch(store->db, &wipe->written);
    return 1;
}

void dfs_wipe_end(struct dfs_wipe *wipe, struct dfs_store *store)
{
    if (store->db) {
        dfs_vfs_watch(store->db, NULL);
        set_zeroing(store, "PRAGMA secure_delete = FAST"); /* A failure costs only some speed. */
    }
    free(wipe->written.pages.items);
}
