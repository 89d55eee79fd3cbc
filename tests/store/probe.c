#include "tests/store/probe.h"

#include <xxhash.h>

struct probe probe;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names. */
__typeof__(dfs_pages_read) __real_dfs_pages_read, __wrap_dfs_pages_read;
__typeof__(dfs_pages_write) __real_dfs_pages_write, __wrap_dfs_pages_write;

int __wrap_dfs_pages_read(uint8_t page[DFS_PAGE_SIZE], struct dfs_pages *pages, uint32_t page_no)
{
    probe.reads++;
    bool fails = pages == probe.victim && probe.read_err && (!probe.page_no || probe.page_no == page_no) &&
                 (!probe.one_in || rig_roll(&probe.seed) % probe.one_in == 0);
    probe.failures += fails;
    return fails ? probe.read_err : __real_dfs_pages_read(page, pages, page_no);
}

int __wrap_dfs_pages_write(struct dfs_pages *pages, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE])
{
    probe.writes++;
    return pages == probe.victim && probe.write_err ? probe.write_err
                                                    : __real_dfs_pages_write(pages, page_no, page);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void probe_shrink_cache(struct dfs_store *store, unsigned pages)
{
    char sql[64];
    snprintf(sql, sizeof sql, "PRAGMA cache_size = %u; PRAGMA shrink_memory", pages);
    assert_ok(sqlite3_exec(store->db, sql, NULL, NULL, NULL));
}

bool probe_has_feature(struct rig *rig, const struct dfs_feature *feature)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, rig->fs->pages);
    return dfs_features_has(&status.features, feature);
}

uint64_t probe_number(struct dfs_store *store, const char *sql)
{
    uint64_t number;
    assert_ok(dfs_sql_numbers(&number, store, sql, DFS_NO_ARGS));
    return number;
}

uint32_t probe_root(struct dfs_store *store, const char *name)
{
    uint64_t number;
    assert_ok(dfs_sql_numbers(&number, store,
                              "SELECT rootpage FROM sqlite_schema WHERE name = CAST(? AS TEXT)",
                              DFS_ARGS(DFS_NAME(name))));
    return number - 1;
}

static int digest_row(void *context, sqlite3_stmt *row)
{
    uint64_t *digest = context;
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        const void *bytes = sqlite3_column_blob(row, i);
        *digest = XXH3_64bits_withSeed(bytes, sqlite3_column_bytes(row, i), *digest);
    }
    return 0;
}

uint64_t probe_digest(struct dfs_store *store, const char *sql)
{
    uint64_t digest = 0;
    assert_ok(dfs_sql_each(store, sql, DFS_NO_ARGS, digest_row, &digest));
    return digest;
}
