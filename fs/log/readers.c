#include "fs/log/readers.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "fs/log/beneath.h"
#include "fs/log/folder_calls.h"

/* The kernel joins one reader's marks of consecutive generations into one lock. A lock that is longer than
 * this cannot be made of marks. It is a flock, which NFS turns into a lock on the whole file. */
enum { MAX_JOINED = 1024 };

static int set_lock(struct dfs_storage *storage, short type, uint64_t generation)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)generation, .l_len = 1};
    return fcntl(((struct dfs_folder *)storage)->lock_fd, F_OFD_SETLK, &lock) ? -ENOLCK : 0;
}

int dfs_readers_mark(struct dfs_storage *storage, uint64_t generation)
{
    return set_lock(storage, F_RDLCK, generation);
}

void dfs_readers_unmark(struct dfs_storage *storage, uint64_t generation)
{
    set_lock(storage, F_UNLCK, generation);
}

void dfs_readers_narrow(struct dfs_storage *storage, uint64_t generation)
{
    if (generation != DFS_ANY_GENERATION && dfs_readers_mark(storage, generation) == 0)
        dfs_readers_unmark(storage, DFS_ANY_GENERATION);
}

int dfs_readers_exclude_copies(struct dfs_storage *storage, const char *path)
{
    struct dfs_folder *folder = (struct dfs_folder *)storage;
    if (folder->copy_fd >= 0)
        return 0;
    int fd = dfs_beneath_file(folder->fd, path, O_RDWR);
    if (fd < 0)
        return fd;
    if (flock(fd, LOCK_EX | LOCK_NB)) {
        int err = errno == EWOULDBLOCK ? -EBUSY : dfs_file_error();
        close(fd);
        return err;
    }
    folder->copy_fd = fd;
    return 0;
}

static int add_any(struct dfs_array *generations)
{
    return dfs_array_push(generations, &(uint64_t){DFS_ANY_GENERATION});
}

/* The kernel names just one of the locks in a range, and not always the first. */
static int list_range(struct dfs_array *generations, int fd, off_t begin, off_t end)
{
    if (begin >= end)
        return 0;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = begin, .l_len = end - begin};
    if (fcntl(fd, F_OFD_GETLK, &lock))
        return add_any(generations);
    if (lock.l_type == F_UNLCK)
        return 0;
    if (lock.l_len <= 0 || lock.l_len > MAX_JOINED || lock.l_start >= end ||
        lock.l_start <= begin - lock.l_len)
        return add_any(generations);
    int err = 0;
    for (off_t i = 0; !err && i < lock.l_len; i++)
        err = dfs_array_push(generations, &(uint64_t){lock.l_start + i});
    if (!err)
        err = list_range(generations, fd, begin, lock.l_start);
    return err ? err : list_range(generations, fd, lock.l_start + lock.l_len, end);
}

/* Returns 1 if nobody shares the lock on `fd`, or else 0 or -EBUSY. A conversion that fails drops the shared
 * lock, so it is taken again either way. */
static int is_alone(int fd)
{
    bool alone = flock(fd, LOCK_EX | LOCK_NB) == 0;
    return flock(fd, LOCK_SH | LOCK_NB) ? -EBUSY : alone;
}

/* A reader may replace DFS_ANY_GENERATION with its own generation while we look. It sets the new mark before
 * it drops the old, and we ask for the old before the new, so we see at least one of them. */
int dfs_readers_list(struct dfs_array *generations, struct dfs_storage *storage)
{
    const struct dfs_folder *folder = (struct dfs_folder *)storage;
    int alone = folder->folder_locked ? is_alone(folder->fd) : 1;
    if (alone > 0 && folder->file_locked)
        alone = is_alone(folder->lock_fd);
    if (alone)
        return alone < 0 ? alone : 0;
    size_t before = generations->count;
    int err = list_range(generations, folder->lock_fd, 0, 1);
    if (!err)
        err = list_range(generations, folder->lock_fd, 1, INT64_MAX - MAX_JOINED);
    return err || generations->count > before ? err : add_any(generations);
}
