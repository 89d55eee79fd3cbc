/* A page is in use if it is a root, if a page in use points to it, or if a pointer map says so. The pointer
 * maps, which auto_vacuum keeps, are what finds the leaves beneath a lost inner page. */
#include "fs/store/btree.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/store/layout.h"

struct scan {
    struct dfs_pages *pages;
    uint32_t page_count;
    bool *seen;             /* The pages that are queued already, or NULL if the scan follows no pointers. */
    bool whole;             /* No page may be lost. */
    struct dfs_array queue; /* uint32_t: the pages in use. */
    uint8_t *payload;
    int (*visit)(void *context, const struct dfs_record *record);
    void *context;
};

static struct dfs_column take_column(struct cursor *body, uint64_t serial_type)
{
    static const unsigned integer_lens[] = {0, 1, 2, 3, 4, 6, 8};
    if (serial_type == 0)
        return (struct dfs_column){.type = 'n'};
    if (serial_type < DFS_COUNT(integer_lens)) {
        uint64_t sign = UINT64_C(1) << (8 * integer_lens[serial_type] - 1);
        uint64_t number = (take_number(body, integer_lens[serial_type]) ^ sign) - sign;
        return (struct dfs_column){'i', (int64_t)number, NULL};
    }
    if (serial_type == 8 || serial_type == 9)
        return (struct dfs_column){'i', serial_type == 9, NULL};
    uint64_t len = serial_type < 12 ? 8 : (serial_type - 12) / 2;
    return (struct dfs_column){serial_type < 12 || serial_type % 2 ? '?' : 'b', (int64_t)len,
                               take_bytes(body, len)};
}

static bool parse_record(struct dfs_record *record, const uint8_t *payload, size_t len)
{
    struct cursor head = {payload, 0, len, false};
    uint64_t head_len = take_varint(&head);
    struct cursor body = {payload, head_len, len, head_len > len};
    for (record->count = 0; !body.overrun && !head.overrun && head.at < head_len; record->count++) {
        struct dfs_column column = take_column(&body, take_varint(&head));
        if (record->count < DFS_MAX_COLUMNS)
            record->columns[record->count] = column;
    }
    return record->count && head.at == head_len && !head.overrun && !body.overrun;
}

static int read_page(uint8_t page[DFS_PAGE_SIZE], const struct scan *scan, uint32_t number)
{
    return number && number <= scan->page_count ? dfs_pages_read(page, scan->pages, number - 1) : -EBADMSG;
}

/* Joins a cell's bytes with those on its overflow pages. Returns -EUCLEAN if the cell cannot be. */
static int fetch_payload(const struct scan *scan, struct cursor *cell, uint64_t len, size_t max_local)
{
    size_t local = local_len(len, max_local);
    const uint8_t *bytes = take_bytes(cell, local);
    if (!bytes || len > MAX_PAYLOAD)
        return -EUCLEAN;
    memcpy(scan->payload, bytes, local);
    uint32_t next = local < len ? take_number(cell, LINK_LEN) : 0;
    for (size_t at = local; at < len; at += DFS_PAGE_SIZE - LINK_LEN) {
        uint8_t page[DFS_PAGE_SIZE];
        int err = read_page(page, scan, next);
        if (err)
            return err;
        memcpy(scan->payload + at, page + LINK_LEN, dfs_min(len - at, DFS_PAGE_SIZE - LINK_LEN));
        next = number_at(page, 0, LINK_LEN);
    }
    return 0;
}

static int mark_in_use(struct scan *scan, uint32_t number)
{
    if (!scan->seen || number <= FIRST_POINTER_MAP || number > scan->page_count || scan->seen[number])
        return 0;
    scan->seen[number] = true;
    return dfs_array_push(&scan->queue, &number);
}

static int pass_over(const struct scan *scan, int err)
{
    return !dfs_is_loss(err) ? err : scan->whole ? -EUCLEAN : 0;
}

static int scan_cell(struct scan *scan, struct cursor cell, uint8_t type)
{
    bool inner = type == INDEX_INNER || type == TABLE_INNER;
    int err = inner ? mark_in_use(scan, take_number(&cell, LINK_LEN)) : 0;
    if (err || type == TABLE_INNER)
        return err;
    struct dfs_record record = {.in_index = type != TABLE_LEAF};
    uint64_t len = take_varint(&cell), rowid = record.in_index ? 0 : take_varint(&cell);
    err = fetch_payload(scan, &cell, len, record.in_index ? MAX_INDEX_LOCAL : MAX_TABLE_LOCAL);
    if (err && err != -EUCLEAN)
        return pass_over(scan, err);
    if (err || !parse_record(&record, scan->payload, len))
        record.count = 0;
    if (!record.in_index && record.columns[0].type == 'n')
        record.columns[0] = (struct dfs_column){'i', (int64_t)rowid, NULL};
    return scan->visit(scan->context, &record);
}

static int scan_page(struct scan *scan, uint32_t number)
{
    uint8_t page[DFS_PAGE_SIZE];
    int err = read_page(page, scan, number);
    if (err)
        return pass_over(scan, err);
    uint8_t type = page[0];
    bool inner = type == INDEX_INNER || type == TABLE_INNER;
    if (!inner && type != INDEX_LEAF && type != TABLE_LEAF)
        return 0;
    struct cursor offsets = page_cursor(page, RIGHT_CHILD_OFF);
    if (inner)
        err = mark_in_use(scan, take_number(&offsets, LINK_LEN));
    for (uint32_t left = number_at(page, CELL_COUNT_OFF, 2); !err && left; left--) {
        size_t off = take_number(&offsets, 2);
        if (offsets.overrun)
            break;
        err = scan_cell(scan, page_cursor(page, off), type);
    }
    return err;
}

static int scan_pointer_map(struct scan *scan, uint32_t number)
{
    uint8_t page[DFS_PAGE_SIZE];
    int err = read_page(page, scan, number);
    for (uint32_t i = 0; !err && i < POINTERS_PER_MAP && number + i < scan->page_count; i++) {
        if (page[i * POINTER_LEN] != POINTER_TO_CHILD)
            continue;
        err = mark_in_use(scan, number + 1 + i);
        if (!err)
            err = mark_in_use(scan, number_at(page, i * POINTER_LEN + 1, LINK_LEN));
    }
    return dfs_is_loss(err) ? 0 : err;
}

int dfs_btree_scan(struct dfs_pages *pages, uint32_t last_root,
                   int (*visit)(void *context, const struct dfs_record *record), void *context)
{
    struct scan scan = {
        .pages = pages, .page_count = dfs_pages_count(pages), .visit = visit, .context = context};
    scan.seen = calloc(scan.page_count + 1, sizeof *scan.seen);
    scan.payload = malloc(MAX_PAYLOAD);
    int err = scan.seen && scan.payload ? 0 : -ENOMEM;
    for (uint32_t root = 1; !err && root <= last_root; root++)
        err = mark_in_use(&scan, root);
    for (uint32_t map = FIRST_POINTER_MAP; !err && map <= scan.page_count; map += POINTERS_PER_MAP + 1)
        err = scan_pointer_map(&scan, map);
    for (size_t i = 0; !err && i < scan.queue.count; i++)
        err = scan_page(&scan, ((uint32_t *)scan.queue.items)[i]);
    free(scan.seen);
    free(scan.payload);
    free(scan.queue.items);
    return err;
}

/* One of two stores that are compared. */
struct side {
    struct scan scan;
    bool gained;
    uint32_t map_number; /* Of the pointer map in `map`, or 0. */
    uint8_t map[DFS_PAGE_SIZE];
    int (*visit)(void *context, const struct dfs_record *record, bool gained);
    void *context;
};

static uint32_t pointer_map_of(uint32_t number)
{
    return number - (number - FIRST_POINTER_MAP) % (POINTERS_PER_MAP + 1);
}

/* Returns what the pointer map says that a page is, or 0 if it has no entry there, or an error. */
static int read_pointer(uint32_t *parent, struct side *side, uint32_t number)
{
    if (number <= FIRST_POINTER_MAP || number > side->scan.page_count || number == pointer_map_of(number))
        return 0;
    uint32_t map = pointer_map_of(number);
    int err = side->map_number == map ? 0 : read_page(side->map, &side->scan, map);
    side->map_number = err ? 0 : map;
    if (err)
        return err;
    const uint8_t *pointer = side->map + (number - map - 1) * POINTER_LEN;
    *parent = (uint32_t)pointer[1] << 24 | pointer[2] << 16 | pointer[3] << 8 | pointer[4];
    return pointer[0];
}

/* Returns 1 if that is a page of a table or an index, or else 0 or an error. */
static int is_in_tree(struct side *side, uint32_t number)
{
    int type = read_pointer(&(uint32_t){0}, side, number);
    return type < 0 ? type : type == POINTER_TO_ROOT || type == POINTER_TO_CHILD;
}

/* A long record may change in its overflow pages alone, so this adds the page on which it begins. */
static int add_owner(struct dfs_array *page_nos, struct side *side, uint32_t number)
{
    int type = POINTER_TO_LATER_OVERFLOW;
    for (unsigned steps = 0; type == POINTER_TO_LATER_OVERFLOW && steps <= MAX_PAYLOAD / DFS_PAGE_SIZE + 1;
         steps++)
        type = read_pointer(&number, side, number);
    if (type == POINTER_TO_FIRST_OVERFLOW)
        return dfs_array_push(page_nos, &(uint32_t){number - 1});
    return type < 0 ? type : 0;
}

/* A page that is freed may keep its bytes, and then only its pointer map differs. */
static int add_freed(struct dfs_array *page_nos, struct side sides[2], uint32_t map)
{
    for (uint32_t number = map + 1; number <= map + POINTERS_PER_MAP; number++) {
        int one = is_in_tree(&sides[0], number), other = is_in_tree(&sides[1], number);
        if (one < 0 || other < 0)
            return one < 0 ? one : other;
        if (one != other && dfs_array_push(page_nos, &(uint32_t){number - 1}))
            return -ENOMEM;
    }
    return 0;
}

static int visit_side(void *context, const struct dfs_record *record)
{
    const struct side *side = context;
    return side->visit(side->context, record, side->gained);
}

static int by_number(const void *a, const void *b)
{
    return DFS_ORDER(*(const uint32_t *)a, *(const uint32_t *)b);
}

static int scan_side(struct side *side, const struct dfs_array *page_nos)
{
    const uint32_t *all = page_nos->items;
    int err = 0;
    for (size_t i = 0; !err && i < page_nos->count; i++) {
        err = i && all[i] == all[i - 1] ? 0 : is_in_tree(side, all[i] + 1);
        err = err > 0 ? scan_page(&side->scan, all[i] + 1) : err;
    }
    return err;
}

int dfs_btree_compare(struct dfs_pages *pages, struct dfs_pages *base, struct dfs_array *page_nos,
                      int (*visit)(void *context, const struct dfs_record *record, bool gained),
                      void *context)
{
    uint8_t *payload = malloc(MAX_PAYLOAD);
    struct side sides[2];
    for (unsigned i = 0; i < 2; i++) {
        struct dfs_pages *own = i ? base : pages;
        sides[i] = (struct side){.gained = !i, .visit = visit, .context = context};
        sides[i].scan = (struct scan){.pages = own,
                                      .page_count = dfs_pages_count(own),
                                      .whole = true,
                                      .payload = payload,
                                      .visit = visit_side,
                                      .context = &sides[i]};
    }
    int err = payload ? 0 : -ENOMEM;
    for (size_t i = 0, count = page_nos->count; !err && i < count; i++) {
        uint32_t number = ((uint32_t *)page_nos->items)[i] + 1;
        if (number >= FIRST_POINTER_MAP && number == pointer_map_of(number))
            err = add_freed(page_nos, sides, number);
        if (!err)
            err = add_owner(page_nos, &sides[0], number);
    }
    dfs_array_sort(page_nos, sizeof(uint32_t), by_number);
    for (unsigned i = 0; !err && i < 2; i++)
        err = scan_side(&sides[i], page_nos);
    free(payload);
    return err;
}

const struct dfs_shape *dfs_btree_shape(const struct dfs_array *shapes, const struct dfs_record *record)
{
    const struct dfs_shape *all = shapes->items;
    for (const struct dfs_shape *shape = all; shape < all + shapes->count; shape++) {
        bool fits = shape->in_index == record->in_index && strlen(shape->types) == record->count;
        for (unsigned i = 0; fits && i < record->count; i++)
            fits = record->columns[i].type == shape->types[i];
        if (fits)
            return shape;
    }
    return NULL;
}

const struct dfs_column *dfs_btree_column(const struct dfs_record *record, const struct dfs_table_spec *table,
                                          const char *name)
{
    unsigned i = 0;
    while (strcmp(table->columns[i].name, name) != 0)
        i++;
    return &record->columns[i];
}
