/* What follows from each write(2) reaching the daemon, and from stores through a mapping that do not. */
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <time.h>

#include "kernels/bytes.h"
#include "tests/mount/files.h"

static uint8_t model[8 * MIB];

static uint8_t *map_file(int fd, size_t len)
{
    uint8_t *map = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(map != MAP_FAILED);
    return map;
}

static void mount_small_disk(void)
{
    use_loop_disk("ext4", 128);
    mount_volume("");
}

/* Returns how much write(2) accepted, down to the last page. */
static off_t fill_volume(const char *path)
{
    int fd = open_file(path, O_WRONLY | O_CREAT | O_APPEND);
    fill(model, MIB, 1);
    off_t accepted = 0;
    for (size_t step = MIB; step >= PAGE; step /= 16) {
        for (ssize_t len; (len = write(fd, model + accepted % MIB, dfs_min(step, MIB - accepted % MIB))) > 0;)
            accepted += len;
        assert_int_equal(errno, ENOSPC);
    }
    succeeds(close(fd));
    return accepted;
}

static void on_a_full_disk_write_fails_and_all_that_it_accepted_is_kept(void **state)
{
    (void)state;
    mount_small_disk();
    struct statvfs offer;
    succeeds(statvfs("mnt", &offer));
    off_t accepted = fill_volume("mnt/file");
    assert_true((uint64_t)accepted >= offer.f_bavail * offer.f_frsize);
    expect(0, "read-write", "dynafs --status mnt");
    remount();
    assert_int_equal(stat_of("mnt/file").st_size, accepted);
    int fd = open_file("mnt/file", O_RDONLY);
    for (off_t off = 0; off < accepted; off += MIB)
        assert_true(range_holds(fd, model, dfs_min(MIB, accepted - off), off));
    succeeds(close(fd));
    succeeds(unlink("mnt/file"));
    assert_true(fill_volume("mnt/next") > accepted / 2);
    unmount_volume();
}

static void mv_onto_a_full_volume_fails_and_keeps_its_source(void **state)
{
    (void)state;
    mount_small_disk();
    off_t accepted = fill_volume("mnt/filler");
    succeeds(truncate("mnt/filler", accepted - MIB));
    fill(model, sizeof model, 2);
    write_file("source", model, sizeof model);
    expect(1, "No space left", "mv source mnt");
    assert_true(file_holds("source", model, sizeof model));
    unmount_volume();
}

static void mapped_stores_into_allocated_room_survive_a_full_disk(void **state)
{
    (void)state;
    mount_small_disk();
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    succeeds(fallocate(fd, 0, 0, sizeof model));
    uint8_t *map = map_file(fd, sizeof model);
    fill_volume("mnt/filler");
    for (unsigned pass = 0; pass < 3; pass++) {
        fill(model, sizeof model, pass);
        memcpy(map, model, sizeof model);
        succeeds(msync(map, sizeof model, MS_SYNC));
    }
    succeeds(munmap(map, sizeof model));
    succeeds(close(fd));
    assert_lasting("mnt/file", model, sizeof model);
}

static void seeks_and_st_blocks_follow_writes_to_an_open_file(void **state)
{
    (void)state;
    mount_volume("");
    fill(model, CHUNK, 1);
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    succeeds(ftruncate(fd, (off_t)4 * MIB));
    fails_with(ENXIO, lseek(fd, 0, SEEK_DATA));
    for (off_t count = 1; count <= 3; count++) {
        write_at(fd, model, CHUNK, count * MIB);
        assert_int_equal(stat_of("mnt/file").st_blocks * 512, count * CHUNK);
        assert_int_equal(lseek(fd, (count - 1) * MIB + CHUNK, SEEK_DATA), count * MIB);
        assert_int_equal(lseek(fd, count * MIB, SEEK_HOLE), count * MIB + CHUNK);
    }
    succeeds(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, MIB, MIB));
    assert_int_equal(stat_of("mnt/file").st_blocks * 512, 2 * CHUNK);
    assert_int_equal(lseek(fd, 0, SEEK_DATA), 2 * MIB);
    fails_with(ENXIO, lseek(fd, (off_t)4 * MIB, SEEK_HOLE));
}

/* cp and tar do not read what they are told is a hole. */
static void a_mapped_store_is_never_taken_for_a_hole(void **state)
{
    (void)state;
    const off_t off = MIB;
    mount_volume("");
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    succeeds(ftruncate(fd, sizeof model));
    uint8_t *map = map_file(fd, sizeof model);
    memset(model, 0, sizeof model);
    map[off] = model[off] = 'x';
    assert_in_range(lseek(fd, 0, SEEK_DATA), 0, off);
    map[2 * off] = model[2 * off] = 'y';
    assert_true(lseek(fd, 2 * off, SEEK_HOLE) > 2 * off);
    map[3 * off] = model[3 * off] = 'z';
    shell("cp mnt/file copy && tar -cSf - -C mnt file | tar -xf -");
    assert_true(file_holds("copy", model, sizeof model) && file_holds("file", model, sizeof model));
    succeeds(munmap(map, sizeof model));
}

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void change_contents(int fd, unsigned how)
{
    if (how == 0) {
        write_at(fd, "x", 1, 0);
    } else if (how == 1) {
        succeeds(ftruncate(fd, CHUNK));
    } else if (how == 2) {
        succeeds(ftruncate(fd, CHUNK)); /* As on ext4, the same size counts too. */
    } else if (how == 3) {
        succeeds(fallocate(fd, 0, 0, MIB));
    } else if (how == 4) {
        succeeds(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, PAGE));
    } else if (how == 5) {
        uint8_t *map = map_file(fd, PAGE);
        *map = 'x';
        succeeds(msync(map, PAGE, MS_SYNC));
        succeeds(munmap(map, PAGE));
    } else {
        succeeds(close(open_file("mnt/file", O_WRONLY | O_TRUNC)));
    }
}

static void each_change_stamps_mtime_and_ctime_while_the_file_is_open(void **state)
{
    (void)state;
    mount_volume("");
    int fd = open_file("mnt/file", O_RDWR | O_CREAT);
    struct stat after = {0};
    for (unsigned how = 0; how <= 6; how++) {
        succeeds(futimens(fd, (struct timespec[]){{1, 0}, {1, 0}}));
        int64_t before = nanoseconds(stat_of("mnt/file").st_ctim);
        for (struct timespec now = {0}; nanoseconds(now) <= before; usleep(1000))
            clock_gettime(CLOCK_REALTIME_COARSE, &now);
        change_contents(fd, how);
        after = stat_of("mnt/file");
        if (nanoseconds(after.st_mtim) <= before || nanoseconds(after.st_ctim) <= before)
            fail_msg("change %u left a time as it was", how);
    }
    succeeds(close(fd));
    remount();
    assert_int_equal(nanoseconds(stat_of("mnt/file").st_mtim), nanoseconds(after.st_mtim));
    assert_int_equal(nanoseconds(stat_of("mnt/file").st_ctim), nanoseconds(after.st_ctim));
}

/* There are more of them than the daemon has threads, and none can end until the lookups have. */
static void lookups_and_reads_go_on_while_many_fsyncs_wait(void **state)
{
    (void)state;
    enum { SYNCERS = 40 };
    need_root();
    shell("mkdir connections && mount -t fusectl none connections");
    mount_volume("");
    shell("echo words >mnt/cold");
    unmount_volume();
    mount_rigged("");
    shell("cd mnt && for i in $(seq %d); do echo >$i; done && sync . && touch ../hold-sync", SYNCERS);
    shell("for i in $(seq %d); do { echo more >>mnt/$i && sync mnt/$i && touch synced$i; } >/dev/null 2>&1 & "
          "done",
          SYNCERS);
    eventually("test -e held && [ $(cat connections/$(mountpoint -d mnt | cut -d: -f2)/waiting) -ge 40 ]");
    shell("ls mnt && grep words mnt/cold && ! stat mnt/absent && ! ls synced*");
    succeeds(unlink("hold-sync"));
    eventually("[ $(ls synced* | wc -l) = 40 ]");
    unmount_volume();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(on_a_full_disk_write_fails_and_all_that_it_accepted_is_kept),
        mount_test(mv_onto_a_full_volume_fails_and_keeps_its_source),
        mount_test(mapped_stores_into_allocated_room_survive_a_full_disk),
        mount_test(seeks_and_st_blocks_follow_writes_to_an_open_file),
        mount_test(a_mapped_store_is_never_taken_for_a_hole),
        mount_test(each_change_stamps_mtime_and_ctime_while_the_file_is_open),
        mount_test(lookups_and_reads_go_on_while_many_fsyncs_wait),
    };
    return run_mount_tests(tests);
}
