#include "fs/pages/shelf.h"

#include <stdlib.h>

enum {
    ENTRY_GENERATION_OFF = 8,
    ENTRY_TIME_OFF = 16,
    ENTRY_NANOSECONDS_OFF = 24,
    ENTRY_PAGE_COUNT_OFF = 28,
    ENTRY_WRITER_OFF = 32,
    ENTRY_FILE_BYTES_OFF = 40,
    ENTRY_FEATURES_OFF = 48,
    ENTRY_TOP_OFF = ENTRY_FEATURES_OFF + 4 * DFS_FEATURE_CLASSES,
    ENTRY_NAME_OFF = ENTRY_TOP_OFF + DFS_REF_LEN,
    ENTRY_LEN = ENTRY_NAME_OFF + DFS_MAX_SNAPSHOT_NAME + 1,

    /* A run begins like a block address, with its log in place of the block. */
    RUN_FIRST_OFF = DFS_ADDR_LEN,
    RUN_LAST_OFF = RUN_FIRST_OFF + 8,
    RUN_SIZE_OFF = RUN_LAST_OFF + 8,
    RUN_LIVE_OFF = RUN_SIZE_OFF + 8,
    RUN_LEN = RUN_LIVE_OFF + 8,
};

static void encode_entry(uint8_t *out, const struct dfs_catalog *catalog, size_t index)
{
    const struct dfs_catalog_entry *entry = (struct dfs_catalog_entry *)catalog->entries.items + index;
    dfs_store64(out, entry->id);
    dfs_store64(out + ENTRY_GENERATION_OFF, entry->generation);
    dfs_store64(out + ENTRY_TIME_OFF, entry->time.tv_sec);
    dfs_store32(out + ENTRY_NANOSECONDS_OFF, entry->time.tv_nsec);
    dfs_store32(out + ENTRY_PAGE_COUNT_OFF, entry->page_count);
    dfs_store64(out + ENTRY_WRITER_OFF, entry->writer_id);
    dfs_store64(out + ENTRY_FILE_BYTES_OFF, entry->file_bytes);
    for (unsigned i = 0; i < DFS_FEATURE_CLASSES; i++)
        dfs_store32(out + ENTRY_FEATURES_OFF + 4 * i, entry->features.bits[i]);
    dfs_ref_encode(out + ENTRY_TOP_OFF, &entry->top);
    memcpy(out + ENTRY_NAME_OFF, entry->name, strlen(entry->name));
}

static int decode_entry(struct dfs_array *entries, const uint8_t *in)
{
    uint32_t nanoseconds = dfs_load32(in + ENTRY_NANOSECONDS_OFF);
    struct dfs_catalog_entry entry = {
        .id = dfs_load64(in),
        .generation = dfs_load64(in + ENTRY_GENERATION_OFF),
        .time = {(int64_t)dfs_load64(in + ENTRY_TIME_OFF), nanoseconds},
        .page_count = dfs_load32(in + ENTRY_PAGE_COUNT_OFF),
        .writer_id = dfs_load64(in + ENTRY_WRITER_OFF),
        .file_bytes = dfs_load64(in + ENTRY_FILE_BYTES_OFF),
        .top = dfs_ref_decode(in + ENTRY_TOP_OFF),
    };
    for (unsigned i = 0; i < DFS_FEATURE_CLASSES; i++)
        entry.features.bits[i] = dfs_load32(in + ENTRY_FEATURES_OFF + 4 * i);
    memcpy(entry.name, in + ENTRY_NAME_OFF, sizeof entry.name);
    bool sound = nanoseconds < 1000000000 && entry.generation <= entry.id && entry.page_count &&
                 dfs_ref_is_set(&entry.top) && !entry.name[DFS_MAX_SNAPSHOT_NAME] &&
                 !dfs_catalog_name_fault(entry.name);
    return sound ? dfs_array_push(entries, &entry) : -EPROTO;
}

static void encode_run(uint8_t *out, const struct dfs_catalog *catalog, size_t index)
{
    const struct dfs_catalog_run *run = (struct dfs_catalog_run *)catalog->runs.items + index;
    dfs_addr_encode(out, (struct dfs_block_addr){run->use.id, run->use.data});
    dfs_store64(out + RUN_FIRST_OFF, run->first);
    dfs_store64(out + RUN_LAST_OFF, run->last);
    dfs_store64(out + RUN_SIZE_OFF, run->use.size);
    dfs_store64(out + RUN_LIVE_OFF, run->use.live);
}

static int decode_run(struct dfs_array *runs, const uint8_t *in)
{
    struct dfs_block_addr start = dfs_addr_decode(in);
    struct dfs_catalog_run run = {
        {start.segment, start.block, dfs_load64(in + RUN_SIZE_OFF), dfs_load64(in + RUN_LIVE_OFF)},
        dfs_load64(in + RUN_FIRST_OFF),
        dfs_load64(in + RUN_LAST_OFF)};
    return start.block > 1 || run.use.size > DFS_MAX_SEGMENT_LEN ? -EPROTO : dfs_array_push(runs, &run);
}

static const struct part {
    size_t row_len;
    void (*encode)(uint8_t *out, const struct dfs_catalog *catalog, size_t index);
    int (*decode)(struct dfs_array *rows, const uint8_t *in);
} parts[DFS_CATALOG_PARTS] = {
    [DFS_CATALOG_ENTRIES] = {ENTRY_LEN, encode_entry, decode_entry},
    [DFS_CATALOG_RUNS] = {RUN_LEN, encode_run, decode_run},
};

size_t dfs_shelf_row_len(enum dfs_catalog_part part)
{
    return parts[part].row_len;
}

/* No row crosses the end of a page, so a page that is lost costs only its own. */
static size_t rows_per_page(enum dfs_catalog_part part)
{
    return DFS_PAGE_SIZE / parts[part].row_len;
}

static size_t count_rows(const struct dfs_catalog *catalog, enum dfs_catalog_part part)
{
    return !catalog ? 0 : part == DFS_CATALOG_ENTRIES ? catalog->entries.count : catalog->runs.count;
}

int dfs_shelf_decode(struct dfs_array *rows, enum dfs_catalog_part part, const uint8_t *in, size_t count)
{
    int err = 0;
    for (size_t i = 0; !err && i < count; i++)
        err = parts[part].decode(rows, in + i * parts[part].row_len);
    return err;
}

static int read_part(struct dfs_array *rows, struct dfs_shelf *shelf, struct dfs_twins *twins,
                     enum dfs_catalog_part part)
{
    struct dfs_sheaf *sheaf = &shelf->sheaves[part];
    size_t count = shelf->record.parts[part].rows, per_page = rows_per_page(part);
    int err = dfs_sheaf_read(sheaf, twins, &shelf->record.parts[part].top, dfs_div_up(count, per_page));
    for (size_t i = 0; !err && i < sheaf->pages.count; i++) {
        const struct dfs_sheaf_page *page = dfs_sheaf_at(sheaf, i);
        shelf->worn |= page->found != DFS_BOTH_BLOCKS;
        if (page->found == DFS_NO_BLOCK)
            shelf->lost[part] = true;
        else if (i < sheaf->count)
            err = dfs_shelf_decode(rows, part, page->bytes, dfs_min(per_page, count - i * per_page));
    }
    return err;
}

int dfs_shelf_read(struct dfs_shelf *shelf, struct dfs_twins *twins, const struct dfs_catalog_record *record)
{
    struct dfs_array entries = {0}, runs = {0};
    shelf->record = *record;
    int err = read_part(&entries, shelf, twins, DFS_CATALOG_ENTRIES);
    if (!err && !(err = read_part(&runs, shelf, twins, DFS_CATALOG_RUNS)))
        return dfs_catalog_new(&shelf->catalog, entries, runs);
    free(entries.items);
    free(runs.items);
    return err;
}

static int write_part(struct dfs_shelf *shelf, const struct dfs_shelf *old, enum dfs_catalog_part part,
                      const struct dfs_sheaf_sink *sink)
{
    size_t count = count_rows(shelf->catalog, part), per_page = rows_per_page(part);
    if (!count)
        return 0;
    if (count > DFS_MAX_CATALOG_ROWS)
        return -EFBIG;
    uint8_t *pages = calloc(dfs_div_up(count, per_page), DFS_PAGE_SIZE);
    if (!pages)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        parts[part].encode(pages + i / per_page * DFS_PAGE_SIZE + i % per_page * parts[part].row_len,
                           shelf->catalog, i);
    struct dfs_sheaf *sheaf = &shelf->sheaves[part];
    int err = dfs_sheaf_write(sheaf, &old->sheaves[part], pages, dfs_div_up(count, per_page), sink);
    free(pages);
    shelf->record.parts[part].rows = count;
    shelf->record.parts[part].top = dfs_sheaf_top(sheaf);
    return err;
}

int dfs_shelf_write(struct dfs_shelf *shelf, const struct dfs_shelf *old, struct dfs_catalog *catalog,
                    const struct dfs_sheaf_sink *sink)
{
    shelf->catalog = dfs_catalog_share(catalog);
    int err = write_part(shelf, old, DFS_CATALOG_ENTRIES, sink);
    return err ? err : write_part(shelf, old, DFS_CATALOG_RUNS, sink);
}

void dfs_shelf_clear(struct dfs_shelf *shelf)
{
    dfs_catalog_release(shelf->catalog);
    for (unsigned part = 0; part < DFS_CATALOG_PARTS; part++)
        dfs_sheaf_clear(&shelf->sheaves[part]);
    *shelf = (struct dfs_shelf){0};
}

int dfs_shelf_each_block(const struct dfs_shelf *shelf,
                         int (*visit)(void *context, const struct dfs_ref *ref,
                                      const struct dfs_sheaf_page *page),
                         void *context)
{
    int err = 0;
    for (unsigned part = 0; part < DFS_CATALOG_PARTS; part++) {
        for (size_t i = 0; err >= 0 && i < 2 * shelf->sheaves[part].pages.count; i++) {
            const struct dfs_sheaf_page *page = dfs_sheaf_at(&shelf->sheaves[part], i / 2);
            const struct dfs_ref *ref = &page->pair.refs[i % 2];
            err = dfs_ref_is_set(ref) ? visit(context, ref, page) : 0;
        }
    }
    return err < 0 ? err : 0;
}

uint64_t dfs_shelf_max_blocks(const struct dfs_catalog *catalog)
{
    uint64_t blocks = 0;
    for (unsigned part = 0; catalog && part < DFS_CATALOG_PARTS; part++) {
        uint64_t pages = dfs_div_up(count_rows(catalog, part), rows_per_page(part));
        blocks += 2 * (pages + pages / 32 + 3); /* With the index. */
    }
    return blocks;
}
