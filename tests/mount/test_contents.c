/* File contents through the kernel's cache, with the faults that users of similar filesystems have met. */
#include <sqlite3.h>
#include <sys/mman.h>

#include "crypto/suite.h"
#include "tests/mount/files.h"

static _Alignas(PAGE) uint8_t model[3 * MIB];

/* The kernel writes back whole pages, so only a chunk of several can be written or lost in part. */
static void mount_with_large_chunks(void)
{
    shell("rm -r vol && " MKFS "--chunk-size %d vol", CHUNK);
    mount_volume("");
}

static void every_cipher_mounts_and_reads_back(void **state)
{
    (void)state;
    const struct dfs_cipher *cipher;
    for (size_t i = 0; (cipher = dfs_cipher_at(i)); i++) {
        shell("rm -r vol && " MKFS "--allow-weak-cipher --cipher %s vol", cipher->name);
        mount_volume("");
        expect(0, cipher->name, "dynafs --status mnt");
        fill(model, sizeof model, i);
        write_file("mnt/file", model, 2 * MIB + 13);
        assert_lasting("mnt/file", model, 2 * MIB + 13);
        unmount_volume();
    }
}

static void what_the_gpu_sealed_opens_with_either_engine(void **state)
{
    (void)state;
    need_gpu();
    mount_volume("--engine gpu");
    fill(model, sizeof model, 1);
    write_file("mnt/file", model, sizeof model - 13);
    assert_true(status_number("gpu_sealed_bytes") > 0);
    assert_lasting("mnt/file", model, sizeof model - 13);
    assert_true(status_number("gpu_opened_bytes") > 0);
    unmount_volume();
    mount_volume("--engine cpu");
    assert_true(file_holds("mnt/file", model, sizeof model - 13));
}

static void the_smallest_and_largest_chunks_take_ragged_writes(void **state)
{
    (void)state;
    static const char *const sizes[] = {"4K", "1M"};
    for (size_t i = 0; i < 2; i++) {
        shell("rm -r vol && " MKFS "--chunk-size %s vol", sizes[i]);
        mount_volume("");
        fill(model, sizeof model, i);
        write_file("mnt/file", model, sizeof model);
        remount();
        int fd = open_file("mnt/file", O_WRONLY);
        fill(model + MIB - 7, MIB + 99, 5);
        write_at(fd, model + MIB - 7, MIB + 99, MIB - 7);
        succeeds(close(fd));
        assert_lasting("mnt/file", model, sizeof model);
        unmount_volume();
    }
}

static void cut_bytes_do_not_come_back_in_a_hole(void **state)
{
    (void)state;
    static const size_t cuts[] = {0, 1, PAGE, CHUNK - 1, CHUNK, CHUNK + 100};
    mount_with_large_chunks();
    for (size_t i = 0; i < 2 * sizeof cuts / sizeof *cuts; i++) {
        size_t cut = cuts[i / 2], len = 3 * CHUNK;
        fill(model, len, i);
        write_file("mnt/file", model, len);
        memset(model + cut, 0, len - cut - i % 2);
        int fd = open_file("mnt/file", O_WRONLY);
        succeeds(ftruncate(fd, cut));
        if (i % 2)
            write_at(fd, model + len - 1, 1, len - 1);
        else
            succeeds(ftruncate(fd, len));
        succeeds(close(fd));
        assert_lasting("mnt/file", model, len);
    }
}

enum { WRITERS = 4, LINES = 500, LINE_LEN = 37 };

static bool append_lines(unsigned writer)
{
    for (unsigned i = 0; i < LINES; i++) {
        struct stat st;
        int fd = open("mnt/file", O_WRONLY | O_APPEND | O_CLOEXEC);
        if (fd < 0 || dprintf(fd, "%0*u\n", LINE_LEN - 1, writer * LINES + i) != LINE_LEN || fstat(fd, &st) ||
            close(fd))
            return false;
    }
    return true;
}

static void no_append_is_lost(void **state)
{
    (void)state;
    mount_volume("");
    shell("echo first >mnt/file");
    remount();
    in_parallel(WRITERS, append_lines);
    shell("{ seq -f %%0%d.0f 0 %d; echo first; } >lines", LINE_LEN - 1, WRITERS * LINES - 1);
    shell("sort mnt/file | cmp - lines");
    remount();
    shell("sort mnt/file | cmp - lines");
}

/* Each owns one page of every chunk. Half of them go around the cache. */
static bool write_own_pages(unsigned writer)
{
    int fd = open("mnt/file", O_WRONLY | O_CLOEXEC | (writer % 2 ? O_DIRECT : O_SYNC));
    for (size_t off = writer * PAGE; fd >= 0 && off < MIB; off += CHUNK) {
        if (pwrite(fd, model + off, PAGE, off) != PAGE)
            return false;
    }
    return fd >= 0 && close(fd) == 0;
}

static void writers_within_one_chunk_keep_each_others_bytes(void **state)
{
    (void)state;
    mount_with_large_chunks();
    write_file("mnt/file", "", 0);
    for (unsigned pass = 0; pass < 2; pass++) {
        fill(model, MIB, pass);
        in_parallel(CHUNK / PAGE, write_own_pages);
        assert_lasting("mnt/file", model, MIB);
    }
}

static void mapped_writes_and_truncation_apply_in_order(void **state)
{
    (void)state;
    enum { LEN = 8 * CHUNK, STRIDE = 9001 };
    mount_with_large_chunks();
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    succeeds(ftruncate(fd, LEN));
    uint8_t *map = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(map != MAP_FAILED);
    for (size_t round = 0, cut = LEN - 1; round < LEN / STRIDE; round++, cut -= STRIDE) {
        fill(model, LEN, round);
        memcpy(map, model, LEN);
        if (round % 2)
            succeeds(msync(map, LEN, MS_SYNC));
        succeeds(ftruncate(fd, cut));
        succeeds(ftruncate(fd, LEN));
        memset(model + cut, 0, LEN - cut);
        assert_memory_equal(map, model, LEN);
    }
    succeeds(close(fd));
    map[LEN - CHUNK] = model[LEN - CHUNK] = 'z'; /* A mapping outlives its descriptor. */
    succeeds(munmap(map, LEN));
    assert_lasting("mnt/file", model, LEN);
}

enum { ROWS = 40 };

static bool insert_rows(unsigned writer)
{
    (void)writer;
    sqlite3 *db;
    int code = sqlite3_open("mnt/db", &db);
    sqlite3_busy_timeout(db, 60000);
    for (unsigned i = 0; i < ROWS && code == SQLITE_OK; i++)
        code = sqlite3_exec(db, "INSERT INTO rows VALUES (randomblob(5000))", NULL, NULL, NULL);
    return sqlite3_close(db) == SQLITE_OK && code == SQLITE_OK;
}

static int keep_answer(void *answer, int count, char **values, char **names)
{
    (void)count, (void)names;
    snprintf(answer, 64, "%s", values[0]);
    return 0;
}

static void assert_answer(const char *sql, const char *expected)
{
    char answer[64] = "";
    sqlite3 *db;
    assert_int_equal(sqlite3_open("mnt/db", &db), SQLITE_OK);
    int code = sqlite3_exec(db, sql, keep_answer, answer, NULL);
    sqlite3_close(db);
    assert_int_equal(code, SQLITE_OK);
    assert_string_equal(answer, expected);
}

/* It relies on locks, a shared mapping and fsync all at once. */
static void sqlite_takes_two_writers_in_wal_mode(void **state)
{
    (void)state;
    mount_volume("");
    assert_answer("CREATE TABLE rows (bytes); PRAGMA journal_mode = WAL", "wal");
    in_parallel(2, insert_rows);
    remount();
    assert_answer("PRAGMA integrity_check", "ok");
    assert_answer("SELECT count(DISTINCT bytes) FROM rows", "80");
}

static void direct_and_cached_access_agree(void **state)
{
    (void)state;
    mount_volume("");
    fill(model, sizeof model, 1);
    int direct = open_file("mnt/file", O_RDWR | O_CREAT | O_DIRECT), cached = open_file("mnt/file", O_RDWR);
    write_at(direct, model, sizeof model, 0);
    assert_true(range_holds(cached, model, sizeof model, 0));
    fill(model + 100, CHUNK, 2);
    write_at(cached, model + 100, CHUNK, 100);
    assert_true(range_holds(direct, model, sizeof model, 0));
    fill(model + MIB - 3, MIB + 9, 3);
    write_at(direct, model + MIB - 3, MIB + 9, MIB - 3);
    uint8_t tail[PAGE];
    assert_int_equal(pread(direct, tail, PAGE, sizeof model - 5), 5);
    succeeds(close(direct));
    succeeds(close(cached));
    assert_lasting("mnt/file", model, sizeof model);
}

static void fallocate_grows_zeroes_and_punches(void **state)
{
    (void)state;
    mount_with_large_chunks();
    memset(model, 0, sizeof model);
    fill(model, MIB, 1);
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    write_at(fd, model, MIB, 0);
    succeeds(fallocate(fd, 0, 0, 100));
    succeeds(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 2 * MIB));
    assert_int_equal(stat_of("mnt/file").st_size, MIB);
    succeeds(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 1000, 5 * CHUNK));
    memset(model + 1000, 0, 5 * CHUNK);
    succeeds(fallocate(fd, FALLOC_FL_ZERO_RANGE, MIB - 10, 20));
    memset(model + MIB - 10, 0, 20);
    assert_int_equal(stat_of("mnt/file").st_size, MIB + 10);
    succeeds(fallocate(fd, 0, MIB, MIB));
    fails_with(EOPNOTSUPP, fallocate(fd, FALLOC_FL_COLLAPSE_RANGE, 0, CHUNK));
    fails_with(ENOSPC, fallocate(fd, 0, 0, INT64_C(1) << 60));
    succeeds(close(fd));
    assert_lasting("mnt/file", model, 2 * MIB);
}

static void st_blocks_counts_what_is_stored(void **state)
{
    (void)state;
    const off_t far = INT64_C(1) << 40;
    mount_volume("");
    fill(model, MIB, 1);
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    write_at(fd, model, MIB, far);
    succeeds(close(fd));
    assert_int_equal(stat_of("mnt/file").st_blocks * 512, MIB);
    shell("fallocate --punch-hole -o %lld -l %d mnt/file", (long long)far, MIB / 4);
    assert_int_equal(stat_of("mnt/file").st_blocks * 512, MIB - MIB / 4);
    remount();
    assert_int_equal(stat_of("mnt/file").st_blocks * 512, MIB - MIB / 4);
    assert_int_equal(stat_of("mnt/file").st_size, far + MIB);
    succeeds(truncate("mnt/file", far));
    assert_int_equal(stat_of("mnt/file").st_blocks, 1);
}

static void an_unlinked_file_works_until_it_is_closed(void **state)
{
    (void)state;
    mount_volume("");
    fill(model, 2 * MIB, 1);
    write_file("mnt/file", model, MIB);
    remount();
    int fd = open_file("mnt/file", O_RDWR | O_DIRECT);
    succeeds(unlink("mnt/file"));
    write_at(fd, model + MIB, MIB, MIB);
    succeeds(fchmod(fd, 0600));
    succeeds(fsync(fd));
    struct stat st;
    succeeds(fstat(fd, &st));
    assert_int_equal(st.st_nlink, 0);
    assert_true(range_holds(fd, model, 2 * MIB, 0));
    expect(1, "", "ls -A mnt | grep .");
    succeeds(close(fd));
    eventually("dynafs --status --json mnt | grep '\"live_bytes\": 0,'");
    unmount_volume();
}

static void a_bad_chunk_gives_eio_and_a_log_line_with_its_inode(void **state)
{
    (void)state;
    mount_with_large_chunks();
    fill(model, MIB, 1);
    succeeds(mkdir("mnt/folder", 0755));
    write_file("mnt/folder/victim", model, MIB);
    unmount_volume();
    shell("printf 'sixteen bad bytes' | dd of=$(find vol/data -type f -size +500k) bs=1 seek=%d conv=notrunc",
          MIB / 2 + 100);
    mount_logged("");
    int fd = open_file("mnt/folder/victim", O_RDWR);
    unsigned lost = 0;
    for (size_t off = 0; off < MIB; off += PAGE) {
        errno = 0;
        if (!range_holds(fd, model + off, PAGE, off)) {
            assert_int_equal(errno, EIO);
            lost++;
        }
    }
    assert_int_equal(lost, CHUNK / PAGE);
    shell("grep 'inode [0-9]*: cannot read' log && ! grep victim log");
    succeeds(close(fd));
    write_file("mnt/folder/victim", model, MIB);
    assert_lasting("mnt/folder/victim", model, MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(every_cipher_mounts_and_reads_back),
        mount_test(what_the_gpu_sealed_opens_with_either_engine),
        mount_test(the_smallest_and_largest_chunks_take_ragged_writes),
        mount_test(cut_bytes_do_not_come_back_in_a_hole),
        mount_test(no_append_is_lost),
        mount_test(writers_within_one_chunk_keep_each_others_bytes),
        mount_test(mapped_writes_and_truncation_apply_in_order),
        mount_test(sqlite_takes_two_writers_in_wal_mode),
        mount_test(direct_and_cached_access_agree),
        mount_test(fallocate_grows_zeroes_and_punches),
        mount_test(st_blocks_counts_what_is_stored),
        mount_test(an_unlinked_file_works_until_it_is_closed),
        mount_test(a_bad_chunk_gives_eio_and_a_log_line_with_its_inode),
    };
    return run_mount_tests(tests);
}
