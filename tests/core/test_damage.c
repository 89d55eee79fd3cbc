/* Promises 2 and 4: whatever happens to a stored file, a read gives the right bytes or EIO, and the loss is
 * no more than the chunks that were hit. */
#include "fs/header/copies.h"
#include "fs/store/extents.h"
#include "tests/core/rig.h"

enum { CHUNK = DFS_MIN_CHUNK_SIZE, FILES = 4, FILE_CHUNKS = 9, FILE_LEN = FILE_CHUNKS * CHUNK - 1000 };

enum harm { FLIP, ZERO, CUT, DELETE, SWAP, REVERT, BREAK_END, BREAK_ALL, HARMS };

static const char *const harm_names[] = {
    "flip", "zero", "cut", "delete", "swap", "revert", "break the end of", "break"};
static const char *const names[FILES] = {"one", "dir/two", "dir/three", "four"};

struct sample {
    struct rig rig;
    struct sim *older; /* Some commits ago, and under a header with a lower serial. */
    uint64_t tree;
    uint8_t contents[FILES][FILE_LEN];
    struct dfs_extent chunks[FILES][FILE_CHUNKS];
    char what[2 * SIM_PATH_LEN];
    bool hidden; /* The harm may be in bytes of a segment that a mount has no reason to read. */
};

static void require(const struct sample *sample, bool holds, const char *what, const char *detail)
{
    if (!holds)
        fail_msg("%s, %s: %s %s", sample->rig.identity.cipher->name, sample->what, what, detail);
}

static int unlock(struct dfs_headers *headers, struct rig *rig)
{
    struct dfs_secret secret;
    assert_ok(dfs_password_parse(&secret, RIG_PASSWORD, strlen(RIG_PASSWORD), NULL));
    int err = dfs_headers_read(headers, sim_storage(rig->sim), &rig->error);
    if (!err)
        err = dfs_headers_unlock(&rig->identity, headers, &secret, &rig->error);
    dfs_secret_free(&secret);
    return err;
}

static void overwrite(struct sample *sample, unsigned file, size_t len, size_t off)
{
    uint8_t *bytes = sample->contents[file] + off;
    rig_fill(bytes, len, len * FILES + file);
    assert_ok(dfs_file_write(sample->rig.fs, rig_stat(&sample->rig, names[file]).ino, bytes, len, off));
    rig_sync(&sample->rig);
}

static int keep_extent(void *context, const struct dfs_extent *extent)
{
    *(struct dfs_extent *)context = *extent;
    return 0;
}

static void locate_chunks(struct sample *sample)
{
    struct rig *rig = &sample->rig;
    bool from_gpu = false, from_cpu = false;
    for (unsigned file = 0; file < FILES; file++) {
        struct dfs_inode inode = rig_stat(rig, names[file]);
        for (unsigned chunk = 0; chunk < FILE_CHUNKS; chunk++) {
            struct dfs_extent *extent = &sample->chunks[file][chunk];
            assert_ok(dfs_extent_each(rig->fs->store, &inode, chunk, chunk, keep_extent, extent));
            from_gpu |= extent->suite == rig->identity.cipher->gpu_suite;
            from_cpu |= extent->suite == rig->identity.cipher->cpu_suite;
        }
    }
    assert_true(from_cpu && (from_gpu || !rig->identity.cipher->gpu_suite));
}

static void make_sample(struct sample *sample, const struct dfs_cipher *cipher)
{
    struct rig *rig = &sample->rig;
    rig_format(rig, cipher, CHUNK);
    rig->options.sizes = (struct dfs_sizes){64 * KIB, 1024 * KIB, 512};
    rig->options.engine = rig_gpu();
    rig_open(rig);
    rig_make(rig, "dir", S_IFDIR | 0755);
    for (unsigned file = 0; file < FILES; file++) {
        uint64_t ino = rig_make(rig, names[file], S_IFREG | 0600);
        /* Enough that this mount's segment of the store stays in use. */
        assert_ok(dfs_xattr_set(rig->fs, ino, "user.bulk", sample->contents[0], FILE_LEN, 0));
        overwrite(sample, file, FILE_LEN, 0);
    }
    rig_close(rig);
    rig->options.engine = rig_cpu();
    rig_open(rig);
    overwrite(sample, 1, 3 * CHUNK, 100);
    sample->older = sim_clone(rig->sim);
    overwrite(sample, 2, 2 * CHUNK, CHUNK);
    sample->tree = rig_digest(rig);
    locate_chunks(sample);
    rig_close(rig);

    struct dfs_headers headers;
    assert_ok(unlock(&headers, rig));
    struct dfs_header next = *dfs_headers_best(&headers);
    assert_ok(dfs_headers_replace(&headers, sim_storage(rig->sim), &next, &rig->identity.master, NULL));
}

static bool is_hit(struct sample *sample, struct sim *sim, const struct dfs_extent *chunk)
{
    struct dfs_path path = dfs_segment_path(chunk->place.segment, DFS_DATA);
    struct dfs_storage *storage = sim_storage(sim);
    struct dfs_handle *file;
    if (storage->ops->open(storage, &file, path.text))
        return true;
    size_t true_len, off = chunk->place.off;
    uint8_t bytes[CHUNK], *truth = sim_read(sample->rig.sim, path.text, &true_len);
    bool hit = storage->ops->read(storage, file, bytes, chunk->len, off) != chunk->len ||
               memcmp(bytes, truth + off, chunk->len) != 0;
    storage->ops->close(storage, file);
    free(truth);
    return hit;
}

/* Returns a bit for each file that has lost a chunk. */
static unsigned read_every_chunk(struct sample *sample, struct rig *rig)
{
    unsigned hurt = 0;
    for (unsigned file = 0; file < FILES; file++) {
        uint64_t ino = rig_stat(rig, names[file]).ino;
        uint8_t got[FILE_LEN];
        for (unsigned chunk = 0; chunk < FILE_CHUNKS; chunk++) {
            const struct dfs_extent *extent = &sample->chunks[file][chunk];
            ssize_t len = dfs_file_read(got, CHUNK, rig->fs, ino, chunk * CHUNK);
            if (is_hit(sample, rig->sim, extent)) {
                require(sample, len == -EIO, "a damaged chunk reads, in", names[file]);
                hurt |= 1u << file;
            } else {
                require(sample,
                        len == extent->len && !memcmp(got, sample->contents[file] + chunk * CHUNK, len),
                        "a sound chunk does not read, in", names[file]);
            }
        }
        ssize_t whole = dfs_file_read(got, FILE_LEN, rig->fs, ino, 0);
        require(sample, whole == (hurt >> file & 1 ? -EIO : FILE_LEN), "a read is cut short, in",
                names[file]);
    }
    return hurt;
}

static void replace_or_remove(struct sample *sample, struct rig *rig, unsigned hurt, bool remove)
{
    for (unsigned file = 0; file < FILES; file++) {
        if (!(hurt >> file & 1))
            continue;
        uint64_t ino = rig_stat(rig, names[file]).ino;
        if ((remove = !remove)) {
            assert_ok(rig_unlink(rig, names[file]));
        } else {
            assert_ok(dfs_file_write(rig->fs, ino, sample->contents[file], FILE_LEN, 0));
            assert_contents(rig, ino, sample->contents[file], FILE_LEN);
        }
    }
}

static void examine(struct sample *sample, struct rig *rig, bool remove)
{
    struct dfs_headers headers;
    require(sample, unlock(&headers, rig) == 0, "it does not unlock:", rig->error.text);
    /* A copy that the disk will not read is left to the user, who is told to move it away. */
    if (dfs_headers_unreadable(&headers)) {
        sim_delete(rig->sim, dfs_headers_unreadable(&headers)->name);
        assert_ok(unlock(&headers, rig));
    }
    assert_ok(dfs_headers_heal(&headers, sim_storage(rig->sim), &rig->error));
    assert_ok(unlock(&headers, rig));
    require(sample, dfs_headers_are_good(&headers), "the header is not healed", "");

    rig->options.read_only = true;
    require(sample, rig_try_open(rig) == 0, "it does not open to read:", rig->error.text);
    unsigned hurt = read_every_chunk(sample, rig);
    require(sample, hurt || rig_digest(rig) == sample->tree, "the tree has changed", "");
    rig_close(rig);
    require(sample, !hurt || !rig_checks_clean(rig), "the checker misses it", "");

    rig->options.read_only = false;
    int err = rig_try_open(rig);
    rig->options.degraded = hurt && err == -ENXIO;
    require(sample, !(rig->options.degraded ? rig_try_open(rig) : err), "it does not open:", rig->error.text);
    rig->options.degraded = false;
    replace_or_remove(sample, rig, hurt, remove);
    rig_settle(rig, DFS_TIDY_IDLE);
    uint64_t tree = rig_digest(rig);
    rig_close(rig);

    /* A mount mends what it meets. The rest is for the checker to find. */
    if (!rig_checks_clean(rig)) {
        require(sample, sample->hidden, "a mount leaves it damaged:", rig->error.text);
        require(sample, rig_try_repair(rig) == 0, "it cannot be repaired:", rig->error.text);
        require(sample, rig_checks_clean(rig), "it is not healed:", rig->error.text);
    }
    require(sample, rig_try_open(rig) == 0, "it does not open when healed:", rig->error.text);
    require(sample, rig_digest(rig) == tree, "healing has changed the tree", "");
}

/* Copies of one thing, of which promise 4 lets only one be lost. */
static bool are_copies(const char *a, const char *b)
{
    size_t len = strcspn(a, ".");
    return len == strcspn(b, ".") && strncmp(a, b, len) == 0;
}

static bool is_segment(const char *path)
{
    return strncmp(path, "meta/", 5) == 0 || strncmp(path, "data/", 5) == 0;
}

static bool do_harm(struct sample *sample, struct sim *sim, enum harm harm, const struct sim_file *file,
                    const struct sim_file *other, uint64_t dice)
{
    size_t off = file->len ? dice % file->len : 0;
    snprintf(sample->what, sizeof sample->what, "%s %.60s at %zu (%.60s)", harm_names[harm], file->path, off,
             harm == SWAP ? other->path : "");
    sample->hidden = harm != DELETE && (is_segment(file->path) || (harm == SWAP && is_segment(other->path)));
    sample->hidden &= (harm != CUT && harm != REVERT) || strncmp(file->path, "meta/", 5) != 0;
    if (harm == FLIP && file->len)
        sim_flip(sim, file->path, off, dice >> 61);
    else if (harm == ZERO)
        sim_zero(sim, file->path, off - off % DFS_BLOCK_SIZE, DFS_BLOCK_SIZE);
    else if (harm == CUT)
        sim_cut(sim, file->path, off);
    else if (harm == DELETE)
        sim_delete(sim, file->path);
    else if (harm == SWAP && !are_copies(file->path, other->path))
        sim_swap(sim, file->path, other->path);
    else if (harm == REVERT && sim_exists(sample->older, file->path))
        sim_copy_file(sim, sample->older, file->path);
    else if (harm == BREAK_END && file->len)
        sim_break(sim, file->path, file->len - 1, 1);
    else if (harm == BREAK_ALL)
        sim_break(sim, file->path, 0, SIZE_MAX);
    else
        return false;
    return true;
}

static void free_sample(struct sample *sample)
{
    sim_free(sample->older);
    rig_free(&sample->rig);
}

static void no_harm_to_a_file_costs_more_than_the_chunks_hit(void **state)
{
    (void)state;
    static struct sample sample;
    uint64_t dice = 1;
    unsigned cases = 0;
    for (size_t cipher = 0; dfs_cipher_at(cipher); cipher++) {
        make_sample(&sample, dfs_cipher_at(cipher));
        size_t count;
        struct sim_file *files = sim_files(sample.rig.sim, &count);
        for (size_t i = 0; i < count * HARMS; i++) {
            const struct sim_file *file = &files[i / HARMS], *other = &files[rig_roll(&dice) % count];
            struct rig rig;
            rig_like(&rig, &sample.rig, sim_clone(sample.rig.sim));
            if (do_harm(&sample, rig.sim, i % HARMS, file, other, rig_roll(&dice)))
                examine(&sample, &rig, cases++ % 2);
            rig_free(&rig);
        }
        free(files);
        free_sample(&sample);
    }
    print_message("%u damaged volumes\n", cases);
    assert_true(cases > 500);
}

/* Beyond promise 4, but not beyond promise 2. */
static void the_loss_of_a_block_in_both_twins_gives_an_error_and_never_an_older_tree(void **state)
{
    (void)state;
    static struct sample sample;
    make_sample(&sample, dfs_cipher_at(0));
    size_t count, refused = 0, failed = 0;
    struct sim_file *files = sim_files(sample.rig.sim, &count);
    for (size_t i = 0; i + 1 < count; i++) {
        bool twins = strncmp(files[i].path, "meta/", 5) == 0 && are_copies(files[i].path, files[i + 1].path);
        for (size_t off = 0; twins && off < files[i].len; off += DFS_BLOCK_SIZE) {
            struct rig rig;
            rig_like(&rig, &sample.rig, sim_clone(sample.rig.sim));
            sim_flip(rig.sim, files[i].path, off, 0);
            sim_flip(rig.sim, files[i + 1].path, off, 0);
            uint64_t tree = sample.tree;
            if (rig_try_open(&rig)) {
                assert_says(&rig.error, "dynafs-fsck");
                refused++;
            } else {
                int err = rig_try_digest(&tree, &rig);
                assert_true(err ? err == -EIO : tree == sample.tree);
                failed += err != 0;
            }
            rig_free(&rig);
        }
    }
    assert_true(refused && failed);
    free(files);
    free_sample(&sample);
}

/* Leaves commits beyond the head, and returns the first twin of their segment. */
static struct sim_file kill_after_syncs(struct rig *rig)
{
    for (unsigned i = 0; i < FILES - 1; i++) {
        rig_put(rig, (const char[]){(char)('a' + i), 0}, 100, i);
        rig_sync(rig);
    }
    rig_kill(rig);
    size_t count;
    struct sim_file *files = sim_files(rig->sim, &count), twin = {0};
    for (size_t i = 0; i < count; i++) {
        if (strncmp(files[i].path, "meta/", 5) == 0 && strstr(files[i].path, ".a"))
            twin = files[i];
    }
    free(files);
    return twin;
}

static void a_bad_sector_in_one_twin_costs_nothing_after_a_kill(void **state)
{
    struct rig *rig = *state, copy;
    struct sim_file twin = kill_after_syncs(rig);
    for (size_t off = 0; off < 2 * twin.len; off += DFS_BLOCK_SIZE) {
        twin.path[strlen(twin.path) - 1] = off < twin.len ? 'a' : 'b';
        rig_like(&copy, rig, sim_clone(rig->sim));
        sim_break(copy.sim, twin.path, off % twin.len, 1);
        rig_open(&copy);
        assert_holds(&copy, "c", 100, 2);
        rig_free(&copy);
    }
}

static void a_bad_sector_that_may_hide_a_commit_stops_a_mount_and_a_repair(void **state)
{
    struct rig *rig = *state;
    struct sim_file twin = kill_after_syncs(rig);
    sim_break(rig->sim, twin.path, twin.len - 1, 1);
    twin.path[strlen(twin.path) - 1] = 'b';
    sim_zero(rig->sim, twin.path, twin.len - DFS_BLOCK_SIZE, DFS_BLOCK_SIZE);
    assert_int_equal(rig_try_open(rig), -EIO);
    assert_says(&rig->error, "ddrescue");
    assert_int_equal(rig_try_repair(rig), -EIO);
}

static void a_mount_heals_a_twin_that_it_finds_damaged(void **state)
{
    (void)state;
    static struct sample sample;
    struct rig *rig = &sample.rig;
    make_sample(&sample, dfs_cipher_at(0));
    for (const char *suffix = "abab"; *suffix; suffix++) {
        size_t count;
        struct sim_file *files = sim_files(rig->sim, &count);
        for (size_t i = 0; i < count; i++) {
            const char *path = files[i].path;
            if (strncmp(path, "meta/", 5) != 0 || path[strlen(path) - 1] != *suffix)
                continue;
            if (*suffix == 'a')
                sim_zero(rig->sim, path, 0, files[i].len);
            else
                sim_delete(rig->sim, path);
        }
        free(files);
        rig_open(rig);
        assert_int_equal(rig_digest(rig), sample.tree);
        rig_settle(rig, DFS_TIDY_BUSY);
        rig_close(rig);
        assert_clean(rig);
    }
    free_sample(&sample);
}

static void a_damaged_chunk_is_logged_by_its_inode_and_keeps_its_segment_in_place(void **state)
{
    (void)state;
    static struct sample sample;
    struct rig *rig = &sample.rig;
    make_sample(&sample, dfs_cipher_at(0));
    struct dfs_place place = sample.chunks[2][FILE_CHUNKS - 1].place;
    struct dfs_path path = dfs_segment_path(place.segment, DFS_DATA);
    sim_flip(rig->sim, path.text, place.off, 3);
    rig_open(rig);
    assert_ok(rig_unlink(rig, names[3]));
    rig_settle(rig, DFS_TIDY_URGENT);
    assert_true(sim_exists(rig->sim, path.text));

    uint8_t got[FILE_LEN];
    uint64_t ino = rig_stat(rig, names[2]).ino;
    assert_int_equal(dfs_file_read(got, FILE_LEN, rig->fs, ino, 0), -EIO);
    char words[64];
    snprintf(words, sizeof words, "inode %llu: cannot read", (unsigned long long)ino);
    assert_true(rig_logged(words));
    assert_ok(dfs_file_truncate(rig->fs, ino, (FILE_CHUNKS - 1) * CHUNK));
    assert_contents(rig, ino, sample.contents[2], (FILE_CHUNKS - 1) * CHUNK);
    free_sample(&sample);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_harm_to_a_file_costs_more_than_the_chunks_hit),
        cmocka_unit_test(the_loss_of_a_block_in_both_twins_gives_an_error_and_never_an_older_tree),
        rig_test(a_bad_sector_in_one_twin_costs_nothing_after_a_kill),
        rig_test(a_bad_sector_that_may_hide_a_commit_stops_a_mount_and_a_repair),
        cmocka_unit_test(a_mount_heals_a_twin_that_it_finds_damaged),
        cmocka_unit_test(a_damaged_chunk_is_logged_by_its_inode_and_keeps_its_segment_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
