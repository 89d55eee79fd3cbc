#include "kernels/emulator.h"

#include "kernels/gpu_block.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { QUEUE_LEN = 16, RUBBISH = 0xa5, ALIGNMENT = 256 };

static const char injected[] = "injected fault";

struct operation {
    enum { COPY, CLEAR, LAUNCH } kind;
    void *to;
    const void *from;
    size_t len;
    enum dfs_gpu_kernel kernel;
    unsigned blocks;
    struct dfs_gpu_job job;
};

struct queue {
    struct operation operations[QUEUE_LEN];
    size_t count;
};

struct allocation {
    LIST_ENTRY(allocation) link;
    uint8_t *memory;
    size_t len;
};

struct emulator {
    struct dfs_device device;
    struct queue queues[DFS_DEVICE_STREAMS];
    _Atomic enum dfs_emulator_fault fault;
    atomic_llong sound_calls; /* Left before the fault. */
    pthread_mutex_t lock;
    LIST_HEAD(, allocation) allocations; /* Under the lock. */
};

static struct emulator *self(struct dfs_device *device)
{
    return (struct emulator *)device;
}

/* Counts a call, and returns the fault that it meets. */
static enum dfs_emulator_fault next_fault(struct emulator *emulator)
{
    return emulator->sound_calls-- > 0 ? DFS_FAULT_NONE : emulator->fault;
}

static void run_block(unsigned block, enum dfs_gpu_kernel kernel, const struct dfs_gpu_job *job)
{
    union {
        struct dfs_gpu_gcm gcm;
        uint8_t boxes[DFS_BOXES_LEN];
    } shared;
    memset(&shared, RUBBISH, sizeof shared);
    if (kernel == DFS_GPU_ORSCA)
        dfs_gpu_orsca_block(block, job, shared.boxes);
    else if (dfs_gpu_has_gcm(kernel))
        dfs_gpu_gcm_block(block, job, kernel, &shared.gcm);
    else
        dfs_gpu_bare_block(block, job, kernel);
}

static void run_queue(struct queue *queue, enum dfs_emulator_fault fault)
{
    for (const struct operation *op = queue->operations; op < queue->operations + queue->count; op++) {
        if (op->kind == CLEAR)
            memset(op->to, 0, op->len);
        else if (op->kind == COPY && fault == DFS_FAULT_ERROR)
            memset(op->to, RUBBISH, op->len);
        else if (op->kind == COPY)
            memcpy(op->to, op->from, op->len);
        else if (fault == DFS_FAULT_SILENT)
            op->job.out[0]++;
        /* A GPU promises no order of blocks, so take the least natural one. */
        for (unsigned block = op->blocks; block-- > 0;)
            run_block(block, op->kernel, &op->job);
    }
    queue->count = 0;
}

static const char *enqueue(struct dfs_device *device, unsigned stream, struct operation operation)
{
    struct queue *queue = &self(device)->queues[stream];
    enum dfs_emulator_fault fault = next_fault(self(device));
    if (fault == DFS_FAULT_ERROR)
        return injected;
    if (queue->count == QUEUE_LEN)
        run_queue(queue, fault);
    queue->operations[queue->count++] = operation;
    return NULL;
}

static const char *copy(struct dfs_device *device, unsigned stream, void *to, const void *from, size_t len)
{
    return enqueue(device, stream, (struct operation){COPY, .to = to, .from = from, .len = len});
}

static const char *clear(struct dfs_device *device, unsigned stream, void *memory, size_t len)
{
    return enqueue(device, stream, (struct operation){CLEAR, .to = memory, .len = len});
}

static const char *launch(struct dfs_device *device, unsigned stream, enum dfs_gpu_kernel kernel,
                          unsigned blocks, const struct dfs_gpu_job *job)
{
    return enqueue(device, stream,
                   (struct operation){LAUNCH, .kernel = kernel, .blocks = blocks, .job = *job});
}

static const char *mark(struct dfs_device *device, unsigned stream)
{
    (void)stream;
    return next_fault(self(device)) == DFS_FAULT_ERROR ? injected : NULL;
}

static const char *drain(struct dfs_device *device, unsigned stream)
{
    enum dfs_emulator_fault fault = next_fault(self(device));
    run_queue(&self(device)->queues[stream], fault);
    return fault == DFS_FAULT_ERROR ? injected : NULL;
}

static const char *alloc(struct dfs_device *device, void **memory, size_t len)
{
    struct allocation *made = malloc(sizeof *made);
    if (!made || posix_memalign(memory, ALIGNMENT, len)) {
        free(made);
        return "out of memory";
    }
    *made = (struct allocation){.memory = memset(*memory, RUBBISH, len), .len = len};
    pthread_mutex_lock(&self(device)->lock);
    LIST_INSERT_HEAD(&self(device)->allocations, made, link);
    pthread_mutex_unlock(&self(device)->lock);
    return NULL;
}

static void release(struct dfs_device *device, void *memory)
{
    pthread_mutex_lock(&self(device)->lock);
    struct allocation *found = LIST_FIRST(&self(device)->allocations);
    while (found->memory != memory)
        found = LIST_NEXT(found, link);
    LIST_REMOVE(found, link);
    pthread_mutex_unlock(&self(device)->lock);
    free(memory);
    free(found);
}

static const char *pin(struct dfs_device *device, void **mapped, void *memory, size_t len)
{
    (void)device;
    (void)len;
    *mapped = memory;
    return NULL;
}

static void unpin(struct dfs_device *device, void *memory)
{
    (void)device;
    (void)memory;
}

static void close_emulator(struct dfs_device *device)
{
    pthread_mutex_destroy(&self(device)->lock);
    free(device);
}

struct dfs_device *dfs_emulator_new(void)
{
    static const struct dfs_device_ops ops = {alloc,  release, pin,   unpin, copy,          clear,
                                              launch, mark,    drain, drain, close_emulator};
    struct emulator *emulator = calloc(1, sizeof *emulator);
    if (!emulator)
        return NULL;
    emulator->device = (struct dfs_device){&ops, "emulated GPU"};
    pthread_mutex_init(&emulator->lock, NULL);
    return &emulator->device;
}

void dfs_emulator_fail_after(struct dfs_device *device, enum dfs_emulator_fault fault, unsigned calls)
{
    self(device)->sound_calls = calls;
    self(device)->fault = fault;
}

bool dfs_emulator_is_blank(struct dfs_device *device)
{
    const struct allocation *each = LIST_FIRST(&self(device)->allocations);
    while (each && each->memory[0] == 0 && memcmp(each->memory, each->memory + 1, each->len - 1) == 0)
        each = LIST_NEXT(each, link);
    return !each;
}
