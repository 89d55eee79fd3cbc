#include "tests/mount/files.h"

void fill(uint8_t *bytes, size_t len, uint64_t seed)
{
    uint64_t state = seed * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t i = 0; i < len; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        bytes[i] = state >> 56 | 1;
    }
}

int open_file(const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC, 0644);
    if (fd < 0)
        fail_msg("cannot open %s: %s", path, strerror(errno));
    return fd;
}

void write_at(int fd, const void *data, size_t len, off_t off)
{
    assert_int_equal(pwrite(fd, data, len, off), len);
}

void write_file(const char *path, const void *data, size_t len)
{
    int fd = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
    write_at(fd, data, len, 0);
    succeeds(close(fd));
}

bool range_holds(int fd, const void *data, size_t len, off_t off)
{
    uint8_t *found = malloc(len + 1);
    bool same = found && pread(fd, found, len, off) == (ssize_t)len && memcmp(found, data, len) == 0;
    free(found);
    return same;
}

bool file_holds(const char *path, const void *data, size_t len)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool same = lseek(fd, 0, SEEK_END) == (off_t)len && range_holds(fd, data, len, 0);
    close(fd);
    return same;
}

void assert_lasting(const char *path, const void *data, size_t len)
{
    assert_true(file_holds(path, data, len));
    remount();
    assert_true(file_holds(path, data, len));
}

struct stat stat_of(const char *path)
{
    struct stat st;
    if (lstat(path, &st))
        fail_msg("cannot stat %s: %s", path, strerror(errno));
    return st;
}
