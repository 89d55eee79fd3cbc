/* The catalog of snapshots. It is sealed, so the input is changes to its plaintext: to an entry and a run, or
 * to the root's record. */
#include "fs/pages/state.h"
#include "tests/fuzz/fuzz.h"
#include "tests/sim/sim.h"

enum { SNAPSHOTS = 3 };

static struct dfs_identity identity;

static void ignore_line(int priority, const char *line)
{
    (void)priority, (void)line;
}

static void commit(struct dfs_pages *pages)
{
    if (dfs_pages_freeze(pages) || dfs_pages_commit(pages, &(struct dfs_commit){.kind = DFS_COMMIT_HEAD}))
        abort();
}

static struct dfs_pages *make_store(void)
{
    static struct sim *sim;
    struct dfs_pages *pages;
    dfs_log_set_sink(ignore_line);
    sim = sim_new();
    if (dfs_pages_open(&pages, sim_storage(sim), &identity,
                       &(struct dfs_pages_options){.start = DFS_START_EMPTY}, NULL) ||
        dfs_pages_attach(pages, 1, 8 * DFS_PAGE_SIZE, NULL))
        abort();
    for (unsigned round = 0; round < SNAPSHOTS; round++) {
        struct dfs_catalog_entry entry;
        struct dfs_array uses = {0};
        struct dfs_catalog *catalog;
        if (dfs_pages_write(pages, round, (uint8_t[DFS_PAGE_SIZE]){(uint8_t)round}))
            abort();
        commit(pages);
        if (dfs_pages_draft_entry(&entry, &uses, pages))
            abort();
        entry.name[0] = (char)('a' + round);
        if (dfs_catalog_with(&catalog, pages->view.shelf.catalog, &entry, &uses))
            abort();
        dfs_pages_stage_catalog(pages, catalog);
        commit(pages);
        dfs_catalog_release(catalog);
        free(uses.items);
    }
    return pages;
}

static void use_catalog(const struct dfs_catalog *catalog)
{
    for (size_t i = 0; i < dfs_catalog_count(catalog); i++) {
        const struct dfs_catalog_entry *entry = (struct dfs_catalog_entry *)catalog->entries.items + i;
        assert(dfs_catalog_by_id(catalog, entry->id) == entry && !strchr(entry->name, '/'));
        struct dfs_array uses = {0};
        struct dfs_catalog *shorter;
        if (dfs_catalog_uses(&uses, catalog, entry->id) || dfs_catalog_without(&shorter, catalog, entry->id))
            abort();
        for (size_t k = 0; k < uses.count; k++) {
            const struct dfs_segment_use *use = (struct dfs_segment_use *)uses.items + k;
            assert(dfs_catalog_pinned(catalog, use->id, use->data));
        }
        assert(dfs_catalog_count(shorter) == dfs_catalog_count(catalog) - 1);
        dfs_catalog_release(shorter);
        free(uses.items);
    }
}

static void parse_rows(struct dfs_pages *store, const uint8_t *data, size_t len)
{
    const struct dfs_shelf *shelf = &store->view.shelf;
    uint8_t bytes[DFS_CATALOG_PARTS * DFS_PAGE_SIZE];
    size_t used = 0, begins[DFS_CATALOG_PARTS];
    for (unsigned part = 0; part < DFS_CATALOG_PARTS; part++) {
        size_t part_len = shelf->record.parts[part].rows * dfs_shelf_row_len(part);
        memcpy(bytes + (begins[part] = used), dfs_sheaf_at(&shelf->sheaves[part], 0)->bytes, part_len);
        used += part_len;
    }
    fuzz_patch(bytes, used, data, len);
    struct dfs_array rows[DFS_CATALOG_PARTS] = {0};
    struct dfs_catalog *catalog = NULL;
    int err = 0;
    for (unsigned part = 0; !err && part < DFS_CATALOG_PARTS; part++)
        err = dfs_shelf_decode(&rows[part], part, bytes + begins[part], shelf->record.parts[part].rows);
    if (err) {
        free(rows[DFS_CATALOG_ENTRIES].items);
        free(rows[DFS_CATALOG_RUNS].items);
    } else {
        err = dfs_catalog_new(&catalog, rows[DFS_CATALOG_ENTRIES], rows[DFS_CATALOG_RUNS]);
    }
    assert(!err || err == -EPROTO);
    use_catalog(catalog);
    dfs_catalog_release(catalog);
}

static void follow_record(struct dfs_pages *store, const uint8_t *data, size_t len)
{
    struct dfs_catalog_record record = store->view.shelf.record;
    fuzz_patch((uint8_t *)&record, sizeof record, data, len);
    for (unsigned part = 0; part < DFS_CATALOG_PARTS; part++)
        record.parts[part].rows %= 512; /* Enough for two levels of the index. */
    struct dfs_shelf shelf = {0};
    int err = dfs_shelf_read(&shelf, &store->view.twins, &record);
    assert(!err || err == -EPROTO);
    use_catalog(shelf.catalog);
    dfs_shelf_clear(&shelf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    static struct dfs_pages *store;
    if (!store)
        store = make_store();
    if (len)
        (*data % 8 ? parse_rows : follow_record)(store, data + 1, len - 1);
    return 0;
}
