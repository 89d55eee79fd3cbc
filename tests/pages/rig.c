#include "tests/pages/rig.h"

#include "fs/pages/verify.h"

static void ignore_line(int priority, const char *line)
{
    (void)priority, (void)line;
}

struct rig *rig_new(uint64_t seed)
{
    struct rig *rig = calloc(1, sizeof *rig);
    if (!rig)
        abort();
    dfs_log_set_sink(ignore_line);
    rig->sim = sim_new();
    rig->dice = seed;
    rig->segment_size = 64 * (uint64_t)DFS_PAGE_SIZE;
    dfs_health_init(&rig->health);
    assert_ok(dfs_storage_ensure_dir(sim_storage(rig->sim), "meta", "."));
    assert_ok(rig_try_view(rig, (struct dfs_pages_options){.start = DFS_START_EMPTY}));
    assert_ok(rig_try_attach(rig));
    rig_fill(rig, 0, 20);
    rig_commit(rig, DFS_COMMIT_HEAD);
    return rig;
}

void rig_free(struct rig *rig)
{
    rig_close(rig);
    sim_free(rig->sim);
    dfs_health_destroy(&rig->health);
    free(rig);
}

int rig_setup(void **state)
{
    *state = rig_new(1);
    return 0;
}

int rig_teardown(void **state)
{
    rig_free(*state);
    return 0;
}

uint32_t rig_roll(struct rig *rig, uint32_t limit)
{
    rig->dice = rig->dice * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (rig->dice >> 33) % limit;
}

static void scramble(uint8_t *bytes, size_t len, struct rig *rig)
{
    for (size_t i = 0; i < len; i++)
        bytes[i] = rig_roll(rig, 256);
}

void rig_close(struct rig *rig)
{
    dfs_pages_free(rig->pages);
    rig->pages = NULL;
}

int rig_try_view(struct rig *rig, struct dfs_pages_options options)
{
    rig_close(rig);
    dfs_health_destroy(&rig->health);
    dfs_health_init(&rig->health);
    options.health = &rig->health;
    return dfs_pages_open(&rig->pages, sim_storage(rig->sim), &rig->identity, &options, &rig->error);
}

int rig_try_attach(struct rig *rig)
{
    return dfs_pages_attach(rig->pages, ++rig->writer_id, rig->segment_size, &rig->error);
}

void rig_open(struct rig *rig)
{
    assert_ok(rig_try_view(rig, (struct dfs_pages_options){0}));
    assert_true(rig_holds(rig, &rig->acknowledged));
    struct dfs_array notes;
    dfs_pages_take_notes(&notes, rig->pages);
    assert_int_equal(notes.count, rig->acknowledged.notes_len);
    assert_memory_equal(notes.items, rig->acknowledged.notes, notes.count);
    free(notes.items);
    assert_ok(rig_try_attach(rig));
    rig->now = rig->acknowledged;
}

void rig_cut_power(struct rig *rig, uint64_t seed)
{
    struct sim *after = sim_power_cut(rig->sim, seed);
    rig_close(rig);
    sim_free(rig->sim);
    rig->sim = after;
}

void rig_change(struct rig *rig, uint32_t page_no, size_t len)
{
    struct model *now = &rig->now;
    for (; now->count <= page_no; now->count++) {
        memset(now->pages[now->count], 0, DFS_PAGE_SIZE);
        assert_ok(dfs_pages_write(rig->pages, now->count, now->pages[now->count]));
    }
    scramble(now->pages[page_no] + rig_roll(rig, DFS_PAGE_SIZE - len + 1), len, rig);
    assert_ok(dfs_pages_write(rig->pages, page_no, now->pages[page_no]));
}

void rig_fill(struct rig *rig, uint32_t first, uint32_t end)
{
    while (first < end)
        rig_change(rig, first++, DFS_PAGE_SIZE);
}

static uint64_t meta_bytes(struct sim *sim)
{
    size_t count;
    uint64_t total = 0;
    struct sim_file *files = sim_files(sim, &count);
    for (size_t i = 0; i < count; i++)
        total += strncmp(files[i].path, "meta/", 5) == 0 ? files[i].len : 0;
    free(files);
    return total;
}

static int commit(struct rig *rig, const struct dfs_commit *request)
{
    assert_ok(dfs_pages_freeze(rig->pages));
    uint64_t limit = meta_bytes(rig->sim) + dfs_pages_commit_len(rig->pages);
    int err = dfs_pages_commit(rig->pages, request);
    assert_true(meta_bytes(rig->sim) <= limit);
    if (err)
        return err;
    rig->now.notes_len = request->note ? rig->now.notes_len + request->note_len : 0;
    rig->acknowledged = rig->now;
    return 0;
}

int rig_try_commit(struct rig *rig, enum dfs_commit_kind kind)
{
    return commit(rig, &(struct dfs_commit){.kind = kind});
}

int rig_try_note(struct rig *rig, size_t len)
{
    if (rig->now.notes_len + len > MODEL_NOTES)
        return -EMSGSIZE;
    uint8_t *note = rig->now.notes + rig->now.notes_len;
    scramble(note, len, rig);
    return commit(rig, &(struct dfs_commit){.note = note, .note_len = len});
}

void rig_commit(struct rig *rig, enum dfs_commit_kind kind)
{
    assert_ok(rig_try_commit(rig, kind));
}

void rig_unlink_unneeded(struct rig *rig)
{
    struct dfs_array segments = {0};
    assert_ok(dfs_pages_segments(&segments, rig->pages));
    for (size_t i = 0; i < segments.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&segments, i);
        for (enum dfs_segment_kind twin = DFS_TWIN_A; !segment->needed && twin <= DFS_TWIN_B; twin++) {
            struct dfs_path path = dfs_segment_path(segment->id, twin);
            if (sim_exists(rig->sim, path.text))
                sim_delete(rig->sim, path.text);
        }
        if (!segment->needed)
            dfs_pages_forget(rig->pages, segment->id);
    }
    free(segments.items);
}

void rig_settle(struct rig *rig, unsigned live_percent)
{
    int more;
    for (unsigned round = 0;
         (more = dfs_pages_clean(rig->pages, &(struct dfs_meta_cleaning){50, live_percent, false})) > 0;
         round++) {
        assert_true(round < 100);
        rig_commit(rig, DFS_COMMIT_HEAD);
        rig_unlink_unneeded(rig);
    }
    assert_ok(more);
}

struct dfs_pages_status rig_status(struct rig *rig)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, rig->pages);
    return status;
}

struct dfs_ref rig_ref(struct rig *rig, unsigned level, uint32_t page_no)
{
    struct dfs_map_item item = {.level = level, .page_no = page_no};
    assert_ok(dfs_page_view_find(&item, &rig->pages->view));
    return item.ref;
}

struct dfs_path rig_path(struct dfs_block_addr addr, enum dfs_segment_kind twin)
{
    return dfs_segment_path(addr.segment, twin);
}

void rig_lose_block(struct rig *rig, struct dfs_block_addr addr)
{
    for (enum dfs_segment_kind twin = DFS_TWIN_A; twin <= DFS_TWIN_B; twin++)
        sim_zero(rig->sim, rig_path(addr, twin).text, (size_t)addr.block * DFS_PAGE_SIZE, DFS_PAGE_SIZE);
}

bool rig_holds(struct rig *rig, const struct model *model)
{
    bool same = dfs_pages_count(rig->pages) == model->count;
    for (uint32_t page_no = 0; same && page_no < model->count; page_no++) {
        uint8_t page[DFS_PAGE_SIZE];
        assert_ok(dfs_pages_read(page, rig->pages, page_no));
        same = memcmp(page, model->pages[page_no], sizeof page) == 0;
    }
    return same;
}

static void ignore_progress(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)done, (void)total;
}

void assert_sound(struct rig *rig)
{
    struct dfs_page_findings findings;
    assert_ok(dfs_pages_verify(&findings, rig->pages, ignore_progress, NULL));
    assert_false(findings.miscounted || findings.lost_pages || findings.lost_nodes);
    for (size_t i = 0; i < findings.segments.count; i++) {
        const struct dfs_twin_findings *found = (struct dfs_twin_findings *)findings.segments.items + i;
        assert_false(found->bad[DFS_TWIN_A] || found->bad[DFS_TWIN_B]);
    }
    dfs_page_findings_free(&findings);
}
