/* After a compaction, someone who has the key and every stored byte finds nothing that was deleted. */
#include "crypto/aead.h"
#include "fs/store/extents.h"
#include "fs/upkeep/compaction.h"
#include "fs/volume/hold.h"
#include "fs/volume/snapshots.h"
#include "tests/core/rig.h"

#define NAME_MARK "DeletedName"
#define VALUE_MARK "DeletedValue"

enum { FILES = 600, SAMPLE_LEN = 32 };

enum trace { NAMES = 1, VALUES = 2, NONCES = 4, CONTENTS = 8, ALL_TRACES = 15 };

/* What some of the deleted files had, besides the marks: their nonces, and a sample of their ciphertext. */
static struct secrets {
    size_t count;
    struct dfs_file_nonce nonces[FILES];
    uint8_t samples[FILES][SAMPLE_LEN];
} secrets;

static const struct dfs_ref *own_ref(const struct dfs_root *root)
{
    return root->change_count ? &root->changes[0].ref : &root->blob[0];
}

/* A commit's nonces count up with its blocks, so one reference opens them all, dead ones too. GCM is a stream
 * cipher, so sealing a block again gives its plaintext without the tag. */
static void decrypt_commit(uint8_t *blocks, const struct dfs_root *root, const struct dfs_writer_keys *keys)
{
    const struct dfs_ref *ref = own_ref(root);
    uint32_t first = root->addr.block - root->own_blocks;
    struct dfs_nonce base = ref->nonce;
    dfs_store64(base.bytes, dfs_load64(base.bytes) - (ref->addr.block - first));
    for (uint32_t block = first; block < root->addr.block; block++) {
        struct dfs_aead_params params = {.key = &keys->page, .nonce = dfs_nonce_add(base, block - first)};
        uint8_t *bytes = blocks + (size_t)block * DFS_PAGE_SIZE, tag[DFS_TAG_LEN];
        assert_ok(block == ref->addr.block ? dfs_aead_open(bytes, bytes, DFS_PAGE_SIZE, ref->tag, &params)
                                           : dfs_aead_seal(bytes, tag, bytes, DFS_PAGE_SIZE, &params));
    }
    assert_true(!root->own_blocks || (ref->addr.block >= first && ref->addr.block < root->addr.block));
}

/* Decrypts a meta segment in place, and asserts that no block is left out. */
static void decrypt_segment(uint8_t *blocks, size_t len, struct rig *rig, struct dfs_segment_id id)
{
    struct dfs_writer_keys keys;
    assert_ok(dfs_writer_keys_derive(&keys, &rig->identity, id.mount));
    uint32_t done = 0;
    for (uint32_t block = 0; block < len / DFS_PAGE_SIZE; block++) {
        struct dfs_root root;
        uint8_t *bytes = blocks + (size_t)block * DFS_PAGE_SIZE, plain[DFS_ROOT_PLAIN_LEN], ad[DFS_ADDR_LEN];
        if (dfs_root_open(&root, bytes, (struct dfs_block_addr){id, block}, &keys))
            continue;
        assert_int_equal(done + root.own_blocks, block);
        decrypt_commit(blocks, &root, &keys);
        dfs_addr_encode(ad, root.addr);
        assert_ok(dfs_box_open(plain, sizeof plain, bytes, &keys.root, ad, sizeof ad));
        memcpy(bytes, plain, sizeof plain);
        done = block + 1;
    }
    assert_int_equal(done, len / DFS_PAGE_SIZE);
}

static unsigned traces_in(const uint8_t *bytes, size_t len)
{
    unsigned found = (memmem(bytes, len, NAME_MARK, strlen(NAME_MARK)) ? NAMES : 0) |
                     (memmem(bytes, len, VALUE_MARK, strlen(VALUE_MARK)) ? VALUES : 0);
    for (size_t i = 0; i < secrets.count; i++) {
        found |= memmem(bytes, len, &secrets.nonces[i], sizeof *secrets.nonces) ? NONCES : 0;
        found |= memmem(bytes, len, secrets.samples[i], SAMPLE_LEN) ? CONTENTS : 0;
    }
    return found;
}

static unsigned traces_stored(struct rig *rig)
{
    size_t count, len;
    struct sim_file *files = sim_files(rig->sim, &count);
    unsigned found = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t *bytes = sim_read(rig->sim, files[i].path, &len);
        struct dfs_segment_file twin;
        if (dfs_segment_parse(&twin, "meta", basename(files[i].path)))
            decrypt_segment(bytes, len, rig, twin.id);
        found |= len ? traces_in(bytes, len) : 0;
        free(bytes);
    }
    free(files);
    return found;
}

static unsigned traces_in_live_pages(struct rig *rig)
{
    unsigned found = 0;
    for (uint32_t page_no = 0; page_no < dfs_pages_count(rig->fs->pages); page_no++) {
        uint8_t page[DFS_PAGE_SIZE];
        assert_ok(dfs_pages_read(page, rig->fs->pages, page_no));
        found |= traces_in(page, sizeof page);
    }
    return found;
}

static int take_extent(void *out, const struct dfs_extent *extent)
{
    *(struct dfs_place *)out = extent->place;
    return 1;
}

static void remember(struct rig *rig, const char *path)
{
    rig_drain(rig);
    struct dfs_inode inode = rig_stat(rig, path);
    struct dfs_place place;
    assert_ok(dfs_fs_enter(rig->fs, DFS_TO_READ));
    assert_int_equal(
        dfs_fs_leave(rig->fs, dfs_extent_each(rig->fs->store, &inode, 0, 0, take_extent, &place)), 1);
    size_t len;
    uint8_t *segment = sim_read(rig->sim, dfs_segment_path(place.segment, DFS_DATA).text, &len);
    memcpy(secrets.samples[secrets.count], segment + place.off, SAMPLE_LEN);
    secrets.nonces[secrets.count++] = inode.nonce;
    free(segment);
}

struct name {
    char text[100];
};

/* Those that stay and those that go lie mixed in every tree and segment. */
static bool stays(unsigned index)
{
    return index % 3 == 1;
}

static struct name name_of(unsigned index)
{
    struct name name;
    uint64_t state = index;
    snprintf(name.text, sizeof name.text, "%08x-%s-%0*u", (unsigned)rig_roll(&state),
             stays(index) ? "kept" : NAME_MARK, index % 50, index);
    return name;
}

static size_t len_of(unsigned index)
{
    return index % 100 ? 100 + index : 70 * KIB;
}

/* Values in a cell, on one overflow page, and on several in the table for large ones. */
static void set_value(struct rig *rig, uint64_t ino, unsigned index)
{
    const char *mark = stays(index) ? "kept" : VALUE_MARK;
    char value[20000];
    size_t len = index % 47 == 0 ? sizeof value - index : index % 11 == 0 ? 1500 + 4 * index : 40;
    for (size_t i = 0; i < len; i++)
        value[i] = mark[i % strlen(mark)];
    assert_ok(dfs_xattr_set(rig->fs, ino, "user.note", value, len, 0));
}

static void make_files(struct rig *rig, unsigned from, unsigned to)
{
    for (unsigned i = from; i < to; i++) {
        set_value(rig, rig_put(rig, name_of(i).text, len_of(i), i), i);
        if (i % 30 == 0)
            remember(rig, name_of(i).text);
        if (i % 30 < 3) /* These commits have notes and patches. */
            rig_sync(rig);
    }
}

static void delete_files(struct rig *rig, unsigned from, unsigned to)
{
    for (unsigned i = from; i < to; i++)
        assert_ok(stays(i) ? 0 : rig_unlink(rig, name_of(i).text));
    rig_sync(rig);
}

/* The second half reuses pages that the first has freed, and a crash leaves unfinished segments. */
static void live_a_little(struct rig *rig, unsigned count)
{
    secrets.count = 0;
    make_files(rig, 0, count / 2);
    delete_files(rig, 0, count / 2);
    rig_kill(rig);
    rig_open(rig);
    make_files(rig, count / 2, count);
    delete_files(rig, count / 2, count);
}

static void assert_rest_is_whole(struct rig *rig, unsigned count)
{
    rig_remount(rig);
    for (unsigned i = 1; i < count; i += 3)
        assert_holds(rig, name_of(i).text, len_of(i), i);
    rig_close(rig);
    assert_clean(rig);
}

static int go_on(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    return done <= total ? 0 : -ERANGE;
}

/* Returns a bit for each keeper. */
static unsigned compact_with(struct dfs_compacted *result, struct rig *rig,
                             dfs_compaction_progress_fn *progress)
{
    assert_ok(dfs_compact(result, &rig->upkeep.cleaner, progress, rig, &rig->error));
    unsigned keepers = 0;
    for (unsigned i = 0; i < DFS_KEEPERS; i++)
        keepers |= result->kept[i].count ? 1u << i : 0;
    return keepers;
}

static unsigned compact(struct rig *rig)
{
    struct dfs_compacted result;
    return compact_with(&result, rig, go_on);
}

static void nothing_deleted_is_left_in_any_stored_block(void **state)
{
    struct rig *rig = *state;
    live_a_little(rig, FILES);
    assert_int_equal(traces_stored(rig), ALL_TRACES);
    assert_int_equal(traces_in_live_pages(rig) & (NAMES | VALUES), NAMES | VALUES);
    uint64_t digest = rig_digest(rig);
    struct dfs_compacted result;
    assert_int_equal(compact_with(&result, rig, go_on), 0);
    assert_int_equal(traces_stored(rig), 0);
    assert_true(result.bytes_after < result.bytes_before / 2);

    /* Only the random padding of syncs is left beside the live chunks. */
    struct dfs_array segments = {0};
    assert_ok(dfs_volume_segments(&segments, rig->volume));
    assert_true(rig_stored(rig->sim, "data/") <=
                rig_status(rig).live_bytes + segments.count * 2 * DFS_BLOCK_SIZE);
    free(segments.items);

    /* SQLite's cache must not bring any back. */
    assert_int_equal(rig_digest(rig), digest);
    for (unsigned i = 1; i < FILES; i += 3)
        assert_ok(rig_rename(rig, name_of(i).text, "away", 0) || rig_rename(rig, "away", name_of(i).text, 0));
    rig_sync(rig);
    assert_int_equal(traces_stored(rig), 0);
    assert_rest_is_whole(rig, FILES);
}

static int make_and_rename(void *context, uint64_t done, uint64_t total)
{
    static unsigned made;
    struct rig *rig = context;
    for (unsigned i = 0; i < 20; i++) {
        struct name name = name_of(1 + 3 * (FILES + made++));
        rig_put(rig, "new", 10, 1);
        assert_ok(rig_rename(rig, "new", name.text, 0));
    }
    return go_on(context, done, total);
}

static void users_go_on_meanwhile_and_move_no_remains_out_of_its_way(void **state)
{
    struct rig *rig = *state;
    rig->threads = true;
    rig_remount(rig);
    live_a_little(rig, FILES);
    rig_remount(rig); /* The writer is dormant. */
    struct dfs_compacted result;
    assert_int_equal(compact_with(&result, rig, make_and_rename), 0);
    rig_sync(rig);
    rig_kill(rig);
    assert_int_equal(traces_stored(rig), 0);
    rig_open(rig);
    assert_rest_is_whole(rig, FILES);
}

static void it_says_who_keeps_old_things_and_finishes_once_they_let_go(void **state)
{
    struct rig *rig = *state;
    secrets.count = 0;
    make_files(rig, 0, 60);
    struct dfs_inode open_file;
    struct dfs_snapshot snapshot;
    struct dfs_volume *view;
    struct dfs_hold *hold;
    assert_ok(dfs_inode_hold(&open_file, rig->fs, rig_stat(rig, name_of(0).text).ino));
    assert_ok(dfs_snapshot_create(&snapshot, rig->volume, NAME_MARK, NULL));
    assert_ok(dfs_snapshot_open(&view, rig->volume, snapshot.id, NULL));
    assert_ok(dfs_hold_take(&hold, rig->volume));
    delete_files(rig, 0, 60);

    const unsigned still_open = 1u << DFS_KEPT_BY_OPEN_FILE;
    assert_int_equal(compact(rig) & ~(1u << DFS_KEPT_BY_COPY), 1u << DFS_KEPT_BY_SNAPSHOT | still_open);
    assert_ok(dfs_snapshot_delete(rig->volume, NAME_MARK, NULL));
    assert_int_equal(compact(rig), 1u << DFS_KEPT_BY_COPY | still_open);
    dfs_hold_release(hold, rig->volume);
    assert_int_equal(compact(rig), 1u << DFS_KEPT_BY_READER | still_open);
    dfs_snapshot_close(view);
    assert_int_equal(compact(rig), still_open);
    assert_int_equal(traces_stored(rig), VALUES | NONCES | CONTENTS);
    assert_ok(dfs_inode_forget(rig->fs, open_file.ino, 1));
    assert_int_equal(compact(rig), 0);
    assert_int_equal(traces_stored(rig), 0);
    assert_rest_is_whole(rig, 60);
}

static void files_that_dynafs_does_not_use_are_named_and_left(void **state)
{
    struct rig *rig = *state;
    static const char *const paths[] = {"header.aside-1", "meta/0000000000000001-0000000000000007.a.aside-1",
                                        "data/00/0000000000000001-0000000000000007"};
    for (size_t i = 0; i < DFS_COUNT(paths); i++)
        sim_replace(rig->sim, paths[i], "old", 3);
    rig_put(rig, "file", 5000, 1);
    struct dfs_compacted result;
    assert_int_equal(compact_with(&result, rig, go_on), 0);
    assert_int_equal(result.strays.count, DFS_COUNT(paths));
    for (size_t i = 0; i < DFS_COUNT(paths); i++) {
        assert_string_equal(result.strays.paths[i], paths[i]);
        assert_true(sim_exists(rig->sim, paths[i]));
    }
}

static void a_damaged_segment_stays_and_is_reported(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, "rotten", 5000, 1);
    rig_drain(rig);
    rig_put(rig, "deleted", 5000, 2);
    rig_remount(rig);
    assert_ok(rig_unlink(rig, "deleted"));
    struct dfs_array segments = {0};
    assert_ok(dfs_volume_segments(&segments, rig->volume));
    struct dfs_path path = dfs_segment_path(((struct dfs_usage *)segments.items)->id, DFS_DATA);
    free(segments.items);
    sim_flip(rig->sim, path.text, 10, 0);
    assert_int_equal(compact(rig), 1u << DFS_KEPT_BY_DAMAGE);
    sim_flip(rig->sim, path.text, 10, 0);
    assert_holds(rig, "rotten", 5000, 1);
}

static void it_works_on_a_disk_that_refuses_writes(void **state)
{
    struct rig *rig = *state;
    rig_close(rig);
    sim_set_space(rig->sim, 16 * DFS_MIB, 0);
    rig->options.sizes = (struct dfs_sizes){0};
    rig->threads = true;
    rig_open(rig);
    live_a_little(rig, FILES / 2);
    uint64_t filler = rig_make(rig, "filler", S_IFREG | 0600), len = 0;
    while (rig_write(rig, filler, 64 * KIB, len, 1) == 0)
        len += 64 * KIB;
    assert_true(dfs_volume_is_full(rig->volume));
    assert_int_equal(compact(rig), 0);
    assert_int_equal(dfs_health_get(&rig->fs->health).condition, DFS_HEALTHY);
    rig_close(rig);
    assert_int_equal(traces_stored(rig), 0);
    rig_open(rig);
    assert_rest_is_whole(rig, FILES / 2);
}

struct cuts {
    struct rig *rig;
    uint64_t digest, count;
};

static void cut_power_here(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)call, (void)path;
    struct cuts *cuts = context;
    if (cuts->count++ % (2 * RIG_STRIDE + 1))
        return;
    struct rig after;
    rig_like(&after, cuts->rig, sim_power_cut(sim, cuts->count));
    assert_clean(&after);
    rig_open(&after);
    assert_int_equal(rig_digest(&after), cuts->digest);
    rig_free(&after);
}

static void a_power_cut_anywhere_in_it_loses_nothing(void **state)
{
    struct rig *rig = *state;
    live_a_little(rig, 90);
    struct cuts cuts = {rig, rig_digest(rig), 0};
    sim_set_hook(rig->sim, cut_power_here, &cuts);
    assert_int_equal(compact(rig), 0);
    sim_set_hook(rig->sim, NULL, NULL);
    assert_true(cuts.count > 50);
}

static int stop_in_the_sweep(void *context, uint64_t done, uint64_t total)
{
    struct rig *rig = context;
    struct dfs_compacted result;
    assert_int_equal(dfs_compact(&result, &rig->upkeep.cleaner, go_on, NULL, NULL), -EBUSY);
    return done > total / 3 ? -ECANCELED : 0;
}

static void one_that_was_cancelled_can_be_made_again(void **state)
{
    struct rig *rig = *state;
    live_a_little(rig, FILES / 2);
    struct dfs_compacted result;
    assert_int_equal(dfs_compact(&result, &rig->upkeep.cleaner, stop_in_the_sweep, rig, NULL), -ECANCELED);
    rig_put(rig, "later", 5000, 1);
    assert_int_equal(compact(rig), 0);
    assert_int_equal(traces_stored(rig), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(nothing_deleted_is_left_in_any_stored_block),
        rig_test(users_go_on_meanwhile_and_move_no_remains_out_of_its_way),
        rig_test(it_says_who_keeps_old_things_and_finishes_once_they_let_go),
        rig_test(files_that_dynafs_does_not_use_are_named_and_left),
        rig_test(a_damaged_segment_stays_and_is_reported),
        rig_test(it_works_on_a_disk_that_refuses_writes),
        rig_test(a_power_cut_anywhere_in_it_loses_nothing),
        rig_test(one_that_was_cancelled_can_be_made_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
