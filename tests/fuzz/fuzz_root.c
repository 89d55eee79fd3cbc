/* Roots, and what leads to them and hangs from them: heads, the table of segments, notes and patches. All are
 * sealed, so the input is their plaintext. The first byte chooses the parser. */
#include "fs/pages/state.h"
#include "fs/volume/note.h"
#include "tests/fuzz/fuzz.h"
#include "tests/sim/sim.h"

static struct dfs_identity identity;

static void parse_root(const uint8_t *data, size_t len)
{
    static const struct dfs_writer_keys keys;
    uint8_t plain[DFS_ROOT_PLAIN_LEN] = {0}, block[DFS_PAGE_SIZE];
    memcpy(plain, data, dfs_min(len, sizeof plain));
    struct dfs_root root, again;
    int err = dfs_root_decode(&root, plain);
    assert(!err || err == -EPROTO);
    if (err || dfs_features_unknown(&root.features, DFS_INCOMPATIBLE))
        return;
    /* A writer leaves room for records that the input may lack. */
    if (!root.checkpoint &&
        !dfs_root_room(&root, root.change_count, dfs_div_up(root.blob_len, DFS_PAGE_SIZE)))
        return;
    err = dfs_root_seal(block, &root, &keys);
    assert(!err && !dfs_root_open(&again, block, root.addr, &keys));
    assert(again.generation == root.generation && again.checkpoint == root.checkpoint &&
           again.change_count == root.change_count && again.blob_len == root.blob_len);
    assert(again.patches_len == root.patches_len && again.note_end_len == root.note_end_len &&
           memcmp(again.packed, root.packed, root.patches_len + root.note_end_len) == 0);
    assert(dfs_root_has_catalog(&again) == dfs_root_has_catalog(&root));
    assert(again.discount == root.discount && strcmp(again.stamp.host, root.stamp.host) == 0);
}

static void parse_table(const uint8_t *data, size_t len)
{
    struct dfs_array roster = {0}, bytes = {0};
    int err = dfs_roster_decode(&roster, data, len);
    assert(!err || err == -EPROTO);
    assert(err || (!dfs_roster_encode(&bytes, &roster) && bytes.count == len));
    free(roster.items);
    free(bytes.items);
}

static void parse_notes(const uint8_t *data, size_t len)
{
    struct sim *sim = sim_new();
    struct dfs_pages pages = {0};
    struct dfs_fs fs = {.pages = &pages};
    struct dfs_place tail;
    int err = dfs_array_append(&pages.recovery.notes, data, len, 1);
    struct dfs_datalog_options options = {0};
    if (err || dfs_handles_new(&options.handles, sim_storage(sim)) ||
        dfs_datalog_new(&fs.log, sim_storage(sim), &options))
        abort();
    err = dfs_note_restore(&tail, &fs);
    assert(!err || err == -EPROTO);
    if (!err && tail.segment.seq && dfs_datalog_pin(fs.log, tail.segment) == 0) {
        uint8_t out[16];
        err = dfs_datalog_read(fs.log, out, sizeof out, tail);
        assert(err ? err == -ENODATA : len > sizeof out);
    }
    dfs_datalog_free(fs.log);
    dfs_handles_free(options.handles);
    sim_free(sim);
}

static void ignore_line(int priority, const char *line)
{
    (void)priority, (void)line;
}

enum { PAGES = 3 };

static struct dfs_block_addr patching_root;

/* A store with a checkpoint, and then two commits with notes. The last one has patches. */
static struct sim *make_store(void)
{
    dfs_log_set_sink(ignore_line);
    struct sim *sim = sim_new();
    struct dfs_pages *pages;
    if (dfs_pages_open(&pages, sim_storage(sim), &identity,
                       &(struct dfs_pages_options){.start = DFS_START_EMPTY}, NULL) ||
        dfs_pages_attach(pages, 1, DFS_MIB, NULL))
        abort();
    for (uint8_t round = 0; round < 3; round++) {
        uint8_t page[DFS_PAGE_SIZE] = {round};
        int err = 0;
        for (uint32_t page_no = 0; !err && page_no < PAGES; page_no++)
            err = dfs_pages_write(pages, page_no, page);
        if (err || dfs_pages_freeze(pages) ||
            dfs_pages_commit(pages, &(struct dfs_commit){.note = round ? page : NULL, .note_len = round}))
            abort();
    }
    patching_root = pages->view.tip.addr;
    dfs_pages_free(pages);
    return sim;
}

static struct sim *clone_store(void)
{
    static struct sim *store;
    if (!store)
        store = make_store();
    return sim_clone(store);
}

static void open_and_read(struct sim *sim)
{
    struct dfs_pages *pages;
    struct dfs_error error = {""};
    if (dfs_pages_open(&pages, sim_storage(sim), &identity, &(struct dfs_pages_options){0}, &error)) {
        assert(*error.text);
    } else {
        for (uint32_t page_no = 0; page_no < PAGES; page_no++) {
            uint8_t page[DFS_PAGE_SIZE];
            int err = dfs_pages_read(page, pages, page_no);
            assert(!err || err == -EBADMSG);
        }
        dfs_pages_free(pages);
    }
    sim_free(sim);
}

static void mount_with_head(const uint8_t *data, size_t len)
{
    struct sim *sim = clone_store();
    struct dfs_head head;
    if (dfs_head_read(&head, sim_storage(sim), &identity, 0))
        abort();
    fuzz_patch((uint8_t *)&head, sizeof head, data, len);
    if (dfs_head_write(sim_storage(sim), &identity, &head, NULL))
        abort();
    sim_replace(sim, dfs_head_paths[1], data, len);
    open_and_read(sim);
}

/* Changes the fields at the start of the head's root or of the newest, and seals it again. */
static void mount_with_root(const uint8_t *data, size_t len, bool newest)
{
    enum { USED_LEN = 256 };
    struct sim *sim = clone_store();
    struct dfs_head head;
    struct dfs_writer_keys keys;
    if (dfs_head_read(&head, sim_storage(sim), &identity, 0) ||
        dfs_writer_keys_derive(&keys, &identity, head.addr.segment.mount))
        abort();
    struct dfs_block_addr addr = newest ? patching_root : head.addr;
    struct dfs_path path = dfs_segment_path(addr.segment, DFS_TWIN_A);
    size_t file_len;
    uint8_t plain[DFS_ROOT_PLAIN_LEN], ad[DFS_ADDR_LEN], *file = sim_read(sim, path.text, &file_len);
    uint8_t *block = file + (size_t)addr.block * DFS_PAGE_SIZE;
    dfs_addr_encode(ad, addr);
    if (dfs_box_open(plain, sizeof plain, block, &keys.root, ad, sizeof ad))
        abort();
    fuzz_patch(plain, USED_LEN, data, len);
    if (dfs_box_seal(block, plain, sizeof plain, &keys.root, ad, sizeof ad))
        abort();
    struct dfs_root root;
    if (!newest && dfs_root_open(&root, block, addr, &keys) == 0)
        head.hash = root.hash;
    sim_replace(sim, path.text, file, file_len);
    free(file);
    if (dfs_head_write(sim_storage(sim), &identity, &head, NULL))
        abort();
    open_and_read(sim);
}

static void mount_with_checkpoint(const uint8_t *data, size_t len)
{
    mount_with_root(data, len, false);
}

static void mount_with_patches(const uint8_t *data, size_t len)
{
    mount_with_root(data, len, true);
}

/* A manifest is in the clear, and anyone can give it a checksum that holds. */
static void parse_manifest(const uint8_t *data, size_t len)
{
    struct sim *sim = sim_new();
    struct dfs_array head = {0}, rows = {0};
    if (dfs_array_append(&head, data, len, 1) || dfs_manifest_append(&head, NULL))
        abort();
    sim_replace(sim, dfs_head_paths[0], head.items, head.count);
    int err = dfs_manifest_read(&rows, sim_storage(sim), 0);
    assert(err ? err == -EBADMSG : DFS_HEAD_BOX_LEN + rows.count * DFS_ADDR_LEN <= len);
    for (size_t i = 0; i < rows.count; i++) {
        const struct dfs_manifest_row *row = (struct dfs_manifest_row *)rows.items + i;
        assert(dfs_manifest_find(&rows, row->id, row->data));
    }
    free(head.items);
    free(rows.items);
    sim_free(sim);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    static void (*const parsers[])(const uint8_t *, size_t) = {
        parse_root,         parse_table,   parse_notes, mount_with_head, mount_with_checkpoint,
        mount_with_patches, parse_manifest};
    if (len)
        parsers[*data % DFS_COUNT(parsers)](data + 1, len - 1);
    return 0;
}
