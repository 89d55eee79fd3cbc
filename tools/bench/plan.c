/* What `speed` does unless it is told otherwise. */
#include "tools/bench/speed.h"

#include <sched.h>

#include "fs/base/clock.h"
#include "kernels/bytes.h"
#include "tools/bench/trial.h"

/* One of the papers' sizes, and several times a GPU's cache. */
enum { RESIDENT_LEN = 192 << 20 };

bool dfs_speed_list_add(struct dfs_speed_list *list, uint64_t value)
{
    size_t place = 0;
    while (place < list->count && list->values[place] < value)
        place++;
    if (place < list->count && list->values[place] == value)
        return true;
    if (list->count == DFS_SPEED_MAX_LIST)
        return false;
    memmove(list->values + place + 1, list->values + place, (list->count++ - place) * sizeof value);
    list->values[place] = value;
    return true;
}

static struct dfs_speed_list usual_cpu_threads(void)
{
    struct dfs_speed_list threads = {2, {1, 2}};
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        dfs_speed_list_add(&threads, dfs_min(CPU_COUNT(&cores), DFS_BENCH_MAX_THREADS));
    return threads;
}

static struct dfs_speed_list usual_resident_sizes(const struct dfs_speed_list *sizes)
{
    struct dfs_speed_list large = {0};
    for (size_t i = 0; i < sizes->count; i++) {
        if (sizes->values[i] > DFS_SPEED_BATCH_LEN)
            dfs_speed_list_add(&large, sizes->values[i]);
    }
    return large.count ? large : (struct dfs_speed_list){1, {RESIDENT_LEN}};
}

void dfs_speed_plan_complete(struct dfs_speed_plan *plan, const struct dfs_speed_list *threads,
                             enum dfs_engine_mode mode, bool have_gpu)
{
    if (!plan->subjects)
        plan->subjects = UINT32_MAX;
    if (!plan->slice_ns)
        plan->slice_ns = 4 * DFS_MS;
    const bool usual_sizes = !plan->sizes.count;
    if (usual_sizes)
        plan->sizes = (struct dfs_speed_list){3, {16 << 10, 128 << 10, DFS_SPEED_BATCH_LEN}};
    if (mode != DFS_ENGINE_GPU)
        plan->cpu_threads = threads->count ? *threads : usual_cpu_threads();
    if (!have_gpu)
        return;
    plan->gpu_threads = threads->count ? *threads : (struct dfs_speed_list){3, {1, 4, 8}};
    if (!plan->resident_sizes.count)
        plan->resident_sizes = usual_resident_sizes(&plan->sizes);
    if (usual_sizes)
        dfs_speed_list_add(&plan->sizes, DFS_SPEED_JOBS_LEN);
}
