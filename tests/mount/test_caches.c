/* What the kernel keeps stays right, and what it has forgotten can be found again by its file handle. */
#include <dirent.h>
#include <limits.h>

#include "tests/mount/files.h"

/* The caller frees it. */
static struct file_handle *handle_of(const char *path)
{
    struct file_handle *handle = malloc(sizeof *handle + MAX_HANDLE_SZ);
    assert_non_null(handle);
    handle->handle_bytes = MAX_HANDLE_SZ;
    succeeds(name_to_handle_at(AT_FDCWD, path, handle, &(int){0}, 0));
    return handle;
}

static int open_handle(struct file_handle *handle)
{
    int root = open_file("mnt", O_RDONLY);
    int fd = open_by_handle_at(root, handle, O_RDONLY | O_CLOEXEC), err = errno;
    succeeds(close(root));
    errno = err;
    return fd;
}

static void handles_outlive_the_cache_and_renames_but_not_their_files(void **state)
{
    (void)state;
    need_root();
    mount_volume("");
    shell("cd mnt && mkdir -p a/b/c other && printf words >a/b/c/file && touch gone");
    struct file_handle *file = handle_of("mnt/a/b/c/file"), *folder = handle_of("mnt/a/b/c"),
                       *gone = handle_of("mnt/gone");
    shell("cd mnt && mv a/b other && rm gone && touch gone");
    remount();
    int fd = open_handle(file);
    assert_true(range_holds(fd, "words", 5, 0));
    /* The handle's hold keeps the file as a name's would. */
    succeeds(unlink("mnt/other/b/c/file"));
    succeeds(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
    assert_true(range_holds(fd, "words", 5, 0));
    succeeds(close(fd));
    remount();
    succeeds(fd = open_handle(folder));
    shell("readlink /proc/%d/fd/%d | grep '/mnt/other/b/c$'", getpid(), fd);
    succeeds(close(fd));
    fails_with(ESTALE, open_handle(gone));
    fails_with(ESTALE, open_handle(file));
    free(file), free(folder), free(gone);
    unmount_volume();
}

static void a_handle_does_not_lead_to_a_file_that_took_its_number(void **state)
{
    (void)state;
    need_root();
    shell("cp -r vol before");
    mount_volume("");
    write_file("mnt/lost", "", 0);
    ino_t ino = stat_of("mnt/lost").st_ino;
    struct file_handle *lost = handle_of("mnt/lost");
    unmount_volume();
    shell("rm -r vol && mv before vol");
    mount_volume("");
    write_file("mnt/newcomer", "", 0);
    assert_int_equal(stat_of("mnt/newcomer").st_ino, ino);
    fails_with(ESTALE, open_handle(lost));
    free(lost);
}

/* It reads to the end, or the kernel would not cache the listing. */
static void assert_listed_under(const char *path, const char *parent)
{
    DIR *dir = opendir(path);
    assert_non_null(dir);
    ino_t above = 0;
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        above = strcmp(entry->d_name, "..") == 0 ? entry->d_ino : above;
    if (dir)
        closedir(dir);
    assert_int_equal(above, stat_of(parent).st_ino);
}

static void listings_and_link_counts_follow_a_rename(void **state)
{
    (void)state;
    mount_volume("");
    shell("cd mnt && mkdir -p a/one b/two c && touch c/old c/new && ln c/old kept");
    assert_listed_under("mnt/a/one", "mnt/a");
    assert_listed_under("mnt/b/two", "mnt/b");
    succeeds(renameat2(AT_FDCWD, "mnt/a/one", AT_FDCWD, "mnt/b/two", RENAME_EXCHANGE));
    assert_listed_under("mnt/a/one", "mnt/a");
    assert_listed_under("mnt/b/two", "mnt/b");
    shell("ls -lR mnt && cd mnt && mv a/one c && mv c/new c/old");
    assert_listed_under("mnt/c/one", "mnt/c");
    shell("find mnt -printf '%%p %%i %%n %%C@ %%T@\\n' >cached");
    remount();
    shell("find mnt -printf '%%p %%i %%n %%C@ %%T@\\n' | diff cached -");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(handles_outlive_the_cache_and_renames_but_not_their_files),
        mount_test(a_handle_does_not_lead_to_a_file_that_took_its_number),
        mount_test(listings_and_link_counts_follow_a_rename),
    };
    return run_mount_tests(tests);
}
