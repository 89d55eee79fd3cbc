#include "crypto/memory.h"

#include <string.h>
#include <sys/mman.h>

void *dfs_memory_map(size_t len)
{
    void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (madvise(memory, len, MADV_DONTDUMP) || madvise(memory, len, MADV_DONTFORK)) {
        munmap(memory, len);
        return NULL;
    }
    return memory;
}

void dfs_memory_unmap(void *memory, size_t len)
{
    explicit_bzero(memory, len);
    munmap(memory, len);
}
