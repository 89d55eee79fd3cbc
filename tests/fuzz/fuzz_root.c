/* Roots, and what leads to them and hangs from them: heads, the table of segments and notes. All are sealed,
 * so the input is their plaintext. The first byte chooses the parser. */
#include "fs/pages/state.h"
#include "fs/volume/state.h"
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
    if (err || root.incompatible)
        return;
    err = dfs_root_seal(block, &root, &keys);
    assert(!err && !dfs_root_open(&again, block, root.addr, &keys));
    assert(again.generation == root.generation && again.checkpoint == root.checkpoint &&
           again.change_count == root.change_count && again.blob_len == root.blob_len);
}

static void parse_table(const uint8_t *data, size_t len)
{
    struct dfs_twins twins = {0};
    int err = dfs_twins_table_decode(&twins, data, len);
    assert(!err || err == -EPROTO);
    assert(err || dfs_twins_table_len(&twins) == len);
    dfs_twins_clear(&twins);
}

static void parse_notes(const uint8_t *data, size_t len)
{
    struct sim *sim = sim_new();
    struct dfs_pages pages = {0};
    struct dfs_fs fs = {.pages = &pages};
    struct dfs_place tail;
    int err = dfs_array_append(&pages.notes, data, len, 1);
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

static struct sim *clone_empty_volume(void)
{
    static struct sim *empty;
    if (!empty) {
        dfs_log_set_sink(ignore_line);
        identity = (struct dfs_identity){.cipher = dfs_cipher_at(0), .chunk_size = DFS_DEFAULT_CHUNK_SIZE};
        empty = sim_new();
        if (dfs_volume_format(sim_storage(empty), &identity, NULL))
            abort();
    }
    return sim_clone(empty);
}

static void open_and_read(struct sim *sim)
{
    struct dfs_pages *pages;
    struct dfs_error error = {""};
    struct dfs_pages_options options = {0};
    if (dfs_handles_new(&options.handles, sim_storage(sim)))
        abort();
    if (dfs_pages_open(&pages, sim_storage(sim), &identity, &options, &error)) {
        assert(*error.text);
    } else {
        uint8_t page[DFS_PAGE_SIZE];
        int err = dfs_pages_read(page, pages, 0);
        assert(!err || err == -EBADMSG);
        dfs_pages_free(pages);
    }
    dfs_handles_free(options.handles);
    sim_free(sim);
}

static void mount_with_head(const uint8_t *data, size_t len)
{
    struct sim *sim = clone_empty_volume();
    struct dfs_head head;
    if (dfs_head_read(&head, sim_storage(sim), &identity, 0))
        abort();
    fuzz_patch((uint8_t *)&head, sizeof head, data, len);
    if (dfs_head_write(sim_storage(sim), &identity, &head, NULL))
        abort();
    sim_replace(sim, dfs_head_paths[1], data, len);
    open_and_read(sim);
}

/* Patches the fields at the start of the newest root, and seals it again. */
static void mount_with_root(const uint8_t *data, size_t len)
{
    enum { USED_LEN = 256 };
    struct sim *sim = clone_empty_volume();
    struct dfs_head head;
    struct dfs_writer_keys keys;
    if (dfs_head_read(&head, sim_storage(sim), &identity, 0) ||
        dfs_writer_keys_derive(&keys, &identity, head.addr.segment.mount))
        abort();
    struct dfs_path path = dfs_segment_path(head.addr.segment, DFS_TWIN_A);
    size_t file_len;
    uint8_t plain[DFS_ROOT_PLAIN_LEN], ad[DFS_ADDR_LEN], *file = sim_read(sim, path.text, &file_len);
    uint8_t *block = file + (size_t)head.addr.block * DFS_PAGE_SIZE;
    dfs_addr_encode(ad, head.addr);
    if (dfs_box_open(plain, sizeof plain, block, &keys.root, ad, sizeof ad))
        abort();
    fuzz_patch(plain, USED_LEN, data, len);
    if (dfs_box_seal(block, plain, sizeof plain, &keys.root, ad, sizeof ad))
        abort();
    struct dfs_root root;
    if (dfs_root_open(&root, block, head.addr, &keys) == 0)
        head.hash = root.hash;
    sim_replace(sim, path.text, file, file_len);
    free(file);
    if (dfs_head_write(sim_storage(sim), &identity, &head, NULL))
        abort();
    open_and_read(sim);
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
    assert(err ? err == -EBADMSG : DFS_HEAD_BOX_LEN + rows.count * DFS_ADDR_LEN == len);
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
        parse_root, parse_table, parse_notes, mount_with_head, mount_with_root, parse_manifest};
    if (len)
        parsers[*data % DFS_COUNT(parsers)](data + 1, len - 1);
    return 0;
}
