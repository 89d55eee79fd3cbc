/* What the engine knows of its GPU, and how anyone waits for it. docs/gpu.md has the rules.
 *
 * A call to a driver may never return, so no caller of the engine makes one. The keeper, one thread, opens,
 * tests and closes the device and pins memory. A feeder for each stream gives it work. Each notes when it
 * enters the driver, and whoever waits for them retires the GPU when one has been there too long. */
#pragma once

#include "crypto/engine.h"
#include "kernels/device.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum { DFS_GPU_KEEPER = DFS_DEVICE_STREAMS, DFS_GPU_THREAD_COUNT };

/* Limits, in milliseconds. */
enum {
    DFS_GPU_PIECE_LIMIT_MS = 500,  /* A piece should take under one. */
    DFS_GPU_PIN_LIMIT_MS = 2000,   /* Large ranges get longer. */
    DFS_GPU_OPEN_LIMIT_MS = 60000, /* A driver may have to start the GPU, and to compile the kernels. */
    DFS_GPU_STOP_LIMIT_MS = 2000,  /* For any call, once the engine is being freed. */
    DFS_GPU_IDLE_MS = 30000,       /* Then `auto` closes the device. */
    DFS_GPU_REST_MS = 600000, /* For this long, `auto` leaves alone a GPU that was slower than the CPU. */
};

/* Where the GPU was no slower than the CPU, for sealing or for opening. */
struct dfs_gpu_terms {
    size_t least_job_len; /* 0: nowhere. */
    size_t least_batch_len;
    uint64_t cpu_ns_per_mib;
};

/* What the open device has shown for one suite at one chunk size. The arrays are for sealing, then
 * opening. */
struct dfs_gpu_record {
    bool wanted, passed; /* The keeper tests what is wanted. */
    struct dfs_gpu_terms terms[2];
    _Atomic uint64_t compared_len[2]; /* Users' bytes that the CPU has confirmed. Needs no lock. */
};

enum { DFS_GPU_CHUNK_SIZES = 9 };
_Static_assert(DFS_MIN_CHUNK_SIZE << (DFS_GPU_CHUNK_SIZES - 1) == DFS_MAX_CHUNK_SIZE, "a record for each");

struct dfs_gpu {
    struct dfs_device *device;
    enum dfs_engine_mode mode;
    unsigned cpu_threads;
    bool confirm_all;
    atomic_bool retired;   /* Set under the lock, and for good. */
    atomic_size_t job_len; /* What `auto` wants in a job; 0 while it has no use for the GPU. */

    pthread_mutex_t lock; /* Guards all that follows. */
    pthread_cond_t for_callers, for_feeders, for_keeper;

    /* gpu.c */
    void (*warn)(const char *line);
    char failure[256];
    bool stopping;
    struct dfs_gpu_call {
        uint64_t entered_ns, limit_ms; /* No limit: the thread is not in the driver. */
    } calls[DFS_GPU_THREAD_COUNT];

    /* gpu_memory.c */
    LIST_HEAD(, dfs_gpu_region) regions;

    /* gpu_queue.c */
    struct dfs_gpu_feeder *feeders; /* NULL unless they take work. */
    TAILQ_HEAD(, dfs_gpu_work) queue;
    unsigned users; /* Works with parts to do, and callers who are about to submit one. */
    uint64_t last_used_ns;

    /* gpu_choice.c */
    struct dfs_gpu_record records[DFS_SUITE_COUNT][DFS_GPU_CHUNK_SIZES];
    uint64_t demand_len, demand_since_ns; /* Bulk work that the CPU has had to do. */
    uint64_t lost_ns;                     /* How much longer callers have waited than the CPU would take. */
    uint64_t rests_until_ns;
    bool served; /* It has been given users' data since it was opened. */

    /* gpu_keeper.c */
    pthread_t keeper;
    bool keeper_ended, abandoned;
    void (*errand)(struct dfs_device *device, void *arg); /* NULL once it is done. */
    void *errand_arg;
};

static inline uint64_t dfs_gpu_ms_to_ns(uint64_t ms)
{
    return ms * 1000000;
}

static inline uint64_t dfs_gpu_now(struct dfs_gpu *gpu)
{
    return gpu->device->ops->clock(gpu->device);
}

/* `suite` and `chunk_size` must be valid. */
static inline struct dfs_gpu_record *dfs_gpu_record_for(struct dfs_gpu *gpu, enum dfs_suite_id suite,
                                                        uint32_t chunk_size)
{
    return &gpu->records[suite - 1][__builtin_ctz(chunk_size / DFS_MIN_CHUNK_SIZE)];
}

/* Takes the GPU out of service for good, and says so once. It takes the lock. */
void dfs_gpu_retire(struct dfs_gpu *gpu, const char *reason);

/* All the rest need the lock. */

/* As dfs_gpu_retire(), with the status reading `preface` and then `reason`. */
void dfs_gpu_retire_as(struct dfs_gpu *gpu, const char *preface, const char *reason);
#define DFS_GPU_FAILED "the GPU failed: "

/* The keeper and the feeders call the driver only between these two. The first drops the lock, and the second
 * takes it again. */
void dfs_gpu_enter_driver(struct dfs_gpu *gpu, unsigned thread, uint64_t limit_ms);
void dfs_gpu_leave_driver(struct dfs_gpu *gpu, unsigned thread);

/* Returns whether a thread is in the driver beyond its limit, in which case the GPU is now retired. */
bool dfs_gpu_watch(struct dfs_gpu *gpu);

/* Sleeps until `cond` is signalled or a short time has passed, and then does dfs_gpu_watch(). */
bool dfs_gpu_wait(struct dfs_gpu *gpu, pthread_cond_t *cond);
