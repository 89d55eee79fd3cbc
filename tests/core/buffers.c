/* The linker sends the core's requests for buffers here. The engine would map and wipe a megabyte for each,
 * which is a quarter of the cost of a short mount; and on the heap, AddressSanitizer watches them. */
#include <stdlib.h>

#include "crypto/engine.h"

void *__wrap_dfs_engine_alloc(struct dfs_engine *engine, size_t len);
void __wrap_dfs_engine_release(struct dfs_engine *engine, void *memory, size_t len);

void *__wrap_dfs_engine_alloc(struct dfs_engine *engine, size_t len)
{
    (void)engine;
    return malloc(len);
}

void __wrap_dfs_engine_release(struct dfs_engine *engine, void *memory, size_t len)
{
    (void)engine, (void)len;
    free(memory);
}
