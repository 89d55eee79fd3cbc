#include "crypto/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static void *map_hidden(void *place, size_t len, int flags, int fd)
{
    void *memory = mmap(place, len, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (madvise(memory, len, MADV_DONTDUMP) || madvise(memory, len, MADV_DONTFORK)) {
        munmap(memory, len);
        return NULL;
    }
    return memory;
}

void *dfs_memory_map(size_t len)
{
    return map_hidden(NULL, len, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

void dfs_memory_unmap(void *memory, size_t len)
{
    explicit_bzero(memory, len);
    munmap(memory, len);
}

bool dfs_memory_map_twice(void **memory, void **alias, size_t len)
{
    /* The pages are a file's, and growing one beyond this limit would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < len)
        return false;
    int fd = memfd_create("dynafs", MFD_CLOEXEC);
    if (fd < 0)
        return false;
    *memory = ftruncate(fd, len) ? NULL : map_hidden(NULL, len, MAP_SHARED, fd);
    *alias = *memory ? map_hidden(NULL, len, MAP_SHARED, fd) : NULL;
    close(fd);
    if (*memory && !*alias)
        munmap(*memory, len);
    return *alias;
}

void dfs_memory_detach_from_alias(void *memory, size_t len)
{
    if (map_hidden(memory, len, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1))
        return;
    /* The owner's pages are now either gone or still within the GPU's reach. A crash loses less than going on
     * with them could. */
    perror("dynafs: cannot take memory back from a failed GPU");
    abort();
}

size_t dfs_memory_page_len(void)
{
    return sysconf(_SC_PAGESIZE);
}
