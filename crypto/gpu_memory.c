#include "crypto/gpu_memory.h"

#include "crypto/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Pinning faults in every page, which is allowed to go as slowly as this. */
enum { PIN_BYTES_PER_MS = 256 << 10 };

void *dfs_gpu_alloc(struct dfs_gpu *gpu, size_t len)
{
    struct dfs_gpu_region *region = gpu->retired ? NULL : malloc(sizeof *region);
    void *memory, *alias;
    if (!region || !dfs_memory_map_twice(&memory, &alias, len)) {
        free(region);
        return dfs_memory_map(len);
    }
    *region = (struct dfs_gpu_region){.memory = memory, .alias = alias, .len = len};
    pthread_mutex_lock(&gpu->lock);
    LIST_INSERT_HEAD(&gpu->regions, region, link);
    pthread_cond_signal(&gpu->for_keeper);
    pthread_mutex_unlock(&gpu->lock);
    return memory;
}

static struct dfs_gpu_region *find(struct dfs_gpu *gpu, const void *memory, size_t len)
{
    struct dfs_gpu_region *region;
    LIST_FOREACH(region, &gpu->regions, link)
    {
        uintptr_t start = (uintptr_t)region->memory;
        if (start && (uintptr_t)memory >= start && (uintptr_t)memory + len <= start + region->len)
            break;
    }
    return region;
}

const struct dfs_gpu_region *dfs_gpu_find_pinned(struct dfs_gpu *gpu, const void *memory, size_t len)
{
    const struct dfs_gpu_region *region = find(gpu, memory, len);
    return region && region->state == DFS_REGION_PINNED ? region : NULL;
}

/* The alias normally has the same pages as the owner's mapping, and the owner wipes those. After the GPU has
 * failed, the two may have been detached, so the alias is wiped too. */
static void forget(struct dfs_gpu *gpu, struct dfs_gpu_region *region)
{
    LIST_REMOVE(region, link);
    if (gpu->retired)
        dfs_memory_unmap(region->alias, region->len);
    else
        munmap(region->alias, region->len);
    free(region);
}

void dfs_gpu_release(struct dfs_gpu *gpu, void *memory, size_t len)
{
    pthread_mutex_lock(&gpu->lock);
    struct dfs_gpu_region *region = find(gpu, memory, len);
    if (region && (region->state == DFS_REGION_LOOSE || region->state == DFS_REGION_REFUSED)) {
        forget(gpu, region);
    } else if (region) {
        region->memory = NULL;
        pthread_cond_signal(&gpu->for_keeper);
    }
    pthread_mutex_unlock(&gpu->lock);
    dfs_memory_unmap(memory, len);
}

void dfs_gpu_await_pin(struct dfs_gpu *gpu, const void *memory)
{
    pthread_mutex_lock(&gpu->lock);
    const struct dfs_gpu_region *region = find(gpu, memory, 1);
    while (region && !gpu->retired &&
           (region->state == DFS_REGION_LOOSE || region->state == DFS_REGION_PINNING))
        dfs_gpu_wait(gpu, &gpu->for_callers);
    pthread_mutex_unlock(&gpu->lock);
}

static void enter_driver_for(struct dfs_gpu *gpu, const struct dfs_gpu_region *region)
{
    dfs_gpu_enter_driver(gpu, DFS_GPU_KEEPER, DFS_GPU_PIN_LIMIT_MS + region->len / PIN_BYTES_PER_MS);
}

static void pin(struct dfs_gpu *gpu, struct dfs_gpu_region *region)
{
    void *mapped;
    region->state = DFS_REGION_PINNING;
    enter_driver_for(gpu, region);
    const char *refusal = gpu->device->ops->pin(gpu->device, &mapped, region->alias, region->len);
    dfs_gpu_leave_driver(gpu, DFS_GPU_KEEPER);
    region->state = refusal ? DFS_REGION_REFUSED : DFS_REGION_PINNED; /* Refused memory is only slower. */
    if (refusal && !region->memory)
        forget(gpu, region);
    pthread_cond_broadcast(&gpu->for_callers);
}

static void unpin(struct dfs_gpu *gpu, struct dfs_gpu_region *region)
{
    enter_driver_for(gpu, region);
    gpu->device->ops->unpin(gpu->device, region->alias);
    dfs_gpu_leave_driver(gpu, DFS_GPU_KEEPER);
    region->state = DFS_REGION_LOOSE;
    if (!region->memory)
        forget(gpu, region);
}

bool dfs_gpu_tend_memory(struct dfs_gpu *gpu)
{
    struct dfs_gpu_region *region = LIST_FIRST(&gpu->regions);
    while (region && region->memory && region->state != DFS_REGION_LOOSE)
        region = LIST_NEXT(region, link);
    if (!region)
        return false;
    (region->memory ? pin : unpin)(gpu, region);
    return true;
}

static struct dfs_gpu_region *any_pinned(struct dfs_gpu *gpu)
{
    struct dfs_gpu_region *region = LIST_FIRST(&gpu->regions);
    while (region && region->state != DFS_REGION_PINNED)
        region = LIST_NEXT(region, link);
    return region;
}

/* The list can change during each call to the driver, so every search starts from its head. */
void dfs_gpu_unpin_all(struct dfs_gpu *gpu)
{
    for (struct dfs_gpu_region *region; (region = any_pinned(gpu));)
        unpin(gpu, region);
}
