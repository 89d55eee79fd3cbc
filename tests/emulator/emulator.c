#include "tests/emulator/emulator.h"

#include "kernels/gpu_block.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { QUEUE_LEN = 16, RUBBISH = 0xa5, ALIGNMENT = 256, TRIAL_LEN = 64 << 10 };
enum { NO_STREAM = DFS_DEVICE_STREAMS, SECOND_NS = 1000000000, SLOW_KERNEL_NS = SECOND_NS / 100 };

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

/* Memory that the device can reach: its own, or the host's that is pinned. */
struct range {
    LIST_ENTRY(range) link;
    uint8_t *memory;
    size_t len;
    bool pinned;
};

struct emulator {
    struct dfs_device device;
    struct queue queues[DFS_DEVICE_STREAMS];

    pthread_mutex_t lock; /* Guards all that follows. */
    pthread_cond_t fault_changed;
    enum dfs_emulator_fault fault;
    unsigned sound_calls; /* Left before the fault. */
    unsigned only_stream; /* NO_STREAM: faults are not confined. */
    uint64_t now_ns;
    struct dfs_emulator_status status;
    LIST_HEAD(, range) ranges;
    bool released_dirty;
};

static struct emulator *self(struct dfs_device *device)
{
    return (struct emulator *)device;
}

static struct emulator *lock(struct dfs_device *device)
{
    pthread_mutex_lock(&self(device)->lock);
    return self(device);
}

/* Every call that a driver would answer starts here, with the lock held. Returns the fault that it meets. */
static enum dfs_emulator_fault meet_fault(struct emulator *emulator, unsigned stream)
{
    if (emulator->sound_calls) {
        emulator->sound_calls -= stream != NO_STREAM;
        return DFS_FAULT_NONE;
    }
    if (emulator->only_stream != NO_STREAM && emulator->only_stream != stream)
        return DFS_FAULT_NONE;
    emulator->status.blocked_calls++;
    while (emulator->fault == DFS_FAULT_HANG)
        pthread_cond_wait(&emulator->fault_changed, &emulator->lock);
    emulator->status.blocked_calls--;
    return emulator->fault;
}

/* The lock must be held. */
static struct range *find_range(struct emulator *emulator, const void *memory, size_t len)
{
    struct range *range = LIST_FIRST(&emulator->ranges);
    while (range && ((uintptr_t)memory < (uintptr_t)range->memory ||
                     (uintptr_t)memory + len > (uintptr_t)range->memory + range->len))
        range = LIST_NEXT(range, link);
    return range;
}

/* ThreadSanitizer still sees every copy to and from the device. Watching the kernels' table lookups as well
 * would take most of a test's time. */
__attribute__((no_sanitize("thread"))) static void run_block(unsigned block, enum dfs_gpu_kernel kernel,
                                                             const struct dfs_gpu_job *job)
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
    job->ran[block] = 1;
}

/* Changes one seed in each 4 KiB of data that the kernel will see, so that every chunk is wrong. */
static void spoil_seeds(const struct operation *op)
{
    enum { TILE_WORDS = 4096 / DFS_WORD_LEN };
    uint8_t *seeds = (uint8_t *)op->job.tables + DFS_BOXES_LEN;
    size_t first = op->kernel == DFS_GPU_ORSCA ? 0 : op->job.first_word % DFS_SEEDS;
    seeds[first * DFS_WORD_LEN]++;
    if (op->kernel != DFS_GPU_ORSCA && op->job.len > 4096)
        seeds[(first + TILE_WORDS) % DFS_SEEDS * DFS_WORD_LEN]++;
}

static void run_kernel(const struct operation *op, enum dfs_emulator_fault fault)
{
    if (fault == DFS_FAULT_SILENT)
        ((uint8_t *)op->job.in)[0]++;
    if (fault == DFS_FAULT_WRONG_PAD && op->kernel != DFS_GPU_GCM)
        spoil_seeds(op);
    if (fault == DFS_FAULT_WRONG_KEYSTREAM && dfs_gpu_has_gcm(op->kernel))
        ((struct dfs_gpu_keys *)op->job.keys)->round_keys[DFS_GPU_ROUND_KEYS / 2]++;
    /* A GPU promises no order of blocks, so take the least natural one. */
    for (unsigned block = op->blocks; block-- > (fault == DFS_FAULT_SKIPPED_BLOCK);)
        run_block(block, op->kernel, &op->job);
    if (fault == DFS_FAULT_WRONG_BYTE)
        op->job.out[0]++;
}

static void run_queue(struct queue *queue, enum dfs_emulator_fault fault)
{
    for (const struct operation *op = queue->operations; op < queue->operations + queue->count; op++) {
        if (op->kind == CLEAR)
            memset(op->to, 0, op->len);
        else if (op->kind == LAUNCH)
            run_kernel(op, fault);
        else if (fault == DFS_FAULT_ERROR)
            memset(op->to, RUBBISH, op->len);
        else
            memcpy(op->to, op->from, op->len);
    }
    queue->count = 0;
}

static const char *enqueue(struct dfs_device *device, unsigned stream, struct operation op)
{
    struct emulator *emulator = lock(device);
    enum dfs_emulator_fault fault = meet_fault(emulator, stream);
    assert(emulator->status.open);
    assert(op.kind == LAUNCH || find_range(emulator, op.to, op.len));
    assert(op.kind != COPY || find_range(emulator, op.from, op.len));
    if (fault == DFS_FAULT_SLOW && op.kind == LAUNCH)
        emulator->now_ns += SLOW_KERNEL_NS;
    pthread_mutex_unlock(&emulator->lock);
    if (fault == DFS_FAULT_ERROR)
        return injected;

    struct queue *queue = &emulator->queues[stream];
    if (queue->count == QUEUE_LEN)
        run_queue(queue, fault);
    queue->operations[queue->count++] = op;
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

static enum dfs_emulator_fault call_on(struct dfs_device *device, unsigned stream)
{
    enum dfs_emulator_fault fault = meet_fault(lock(device), stream);
    pthread_mutex_unlock(&self(device)->lock);
    return fault;
}

static const char *mark(struct dfs_device *device, unsigned stream)
{
    return call_on(device, stream) == DFS_FAULT_ERROR ? injected : NULL;
}

static const char *drain(struct dfs_device *device, unsigned stream)
{
    enum dfs_emulator_fault fault = call_on(device, stream);
    run_queue(&self(device)->queues[stream], fault);
    return fault == DFS_FAULT_ERROR ? injected : NULL;
}

static const char *add_range(struct dfs_device *device, void *memory, size_t len, bool pinned)
{
    struct range *made = malloc(sizeof *made);
    if (!made)
        return "out of memory";
    *made = (struct range){.memory = memory, .len = len, .pinned = pinned};
    struct emulator *emulator = lock(device);
    meet_fault(emulator, NO_STREAM);
    assert(emulator->status.open && !find_range(emulator, memory, 1));
    LIST_INSERT_HEAD(&emulator->ranges, made, link);
    emulator->status.pinned_len += pinned ? len : 0;
    pthread_mutex_unlock(&emulator->lock);
    return NULL;
}

static bool is_blank(const struct range *range)
{
    return range->pinned ||
           (range->memory[0] == 0 && memcmp(range->memory, range->memory + 1, range->len - 1) == 0);
}

static void remove_range(struct dfs_device *device, void *memory)
{
    struct emulator *emulator = lock(device);
    meet_fault(emulator, NO_STREAM);
    struct range *found = find_range(emulator, memory, 1);
    assert(found && found->memory == memory);
    LIST_REMOVE(found, link);
    emulator->status.pinned_len -= found->pinned ? found->len : 0;
    emulator->released_dirty |= !is_blank(found);
    pthread_mutex_unlock(&emulator->lock);
    free(found);
}

static const char *alloc(struct dfs_device *device, void **memory, size_t len)
{
    if (posix_memalign(memory, ALIGNMENT, len))
        return "out of memory";
    const char *failure = add_range(device, memset(*memory, RUBBISH, len), len, false);
    if (failure)
        free(*memory);
    return failure;
}

static void release(struct dfs_device *device, void *memory)
{
    remove_range(device, memory);
    free(memory);
}

static const char *pin(struct dfs_device *device, void **mapped, void *memory, size_t len)
{
    *mapped = memory;
    return add_range(device, memory, len, true);
}

static const char *open_context(struct dfs_device *device)
{
    struct emulator *emulator = lock(device);
    assert(!emulator->status.open);
    bool usable = meet_fault(emulator, NO_STREAM) != DFS_FAULT_UNUSABLE;
    emulator->status.open = usable;
    emulator->status.openings++;
    pthread_mutex_unlock(&emulator->lock);
    return usable ? NULL : "the emulated driver is too old; update it";
}

static void close_context(struct dfs_device *device)
{
    struct emulator *emulator = lock(device);
    meet_fault(emulator, NO_STREAM);
    assert(emulator->status.open && LIST_EMPTY(&emulator->ranges));
    emulator->status.open = false;
    pthread_mutex_unlock(&emulator->lock);
}

static uint64_t read_clock(struct dfs_device *device)
{
    struct emulator *emulator = lock(device);
    uint64_t now_ns = emulator->now_ns += emulator->status.blocked_calls ? SECOND_NS : 0;
    pthread_mutex_unlock(&emulator->lock);
    return now_ns;
}

/* Unlike CUDA, the emulator does nothing at exit that a blocked call could hold up. */
static void abandon(struct dfs_device *device)
{
    (void)device;
}

static void destroy(struct dfs_device *device)
{
    assert(!self(device)->status.open);
    pthread_cond_destroy(&self(device)->fault_changed);
    pthread_mutex_destroy(&self(device)->lock);
    free(device);
}

struct dfs_device *dfs_emulator_new(void)
{
    static const struct dfs_device_ops ops = {open_context, close_context, alloc,      release, pin,
                                              remove_range, copy,          clear,      launch,  mark,
                                              drain,        drain,         read_clock, abandon, destroy};
    struct emulator *emulator = calloc(1, sizeof *emulator);
    if (!emulator)
        return NULL;
    emulator->device = (struct dfs_device){&ops, "emulated GPU", TRIAL_LEN};
    emulator->only_stream = NO_STREAM;
    pthread_mutex_init(&emulator->lock, NULL);
    pthread_cond_init(&emulator->fault_changed, NULL);
    return &emulator->device;
}

void dfs_emulator_fail_after(struct dfs_device *device, enum dfs_emulator_fault fault, unsigned calls)
{
    struct emulator *emulator = lock(device);
    emulator->sound_calls = calls;
    emulator->fault = fault;
    pthread_cond_broadcast(&emulator->fault_changed);
    pthread_mutex_unlock(&emulator->lock);
}

void dfs_emulator_confine_faults(struct dfs_device *device, unsigned stream)
{
    lock(device)->only_stream = stream;
    pthread_mutex_unlock(&self(device)->lock);
}

void dfs_emulator_pass_time(struct dfs_device *device, unsigned seconds)
{
    lock(device)->now_ns += (uint64_t)seconds * SECOND_NS;
    pthread_mutex_unlock(&self(device)->lock);
}

struct dfs_emulator_status dfs_emulator_status(struct dfs_device *device)
{
    struct dfs_emulator_status status = lock(device)->status;
    pthread_mutex_unlock(&self(device)->lock);
    return status;
}

bool dfs_emulator_is_blank(struct dfs_device *device)
{
    struct emulator *emulator = lock(device);
    const struct range *each = LIST_FIRST(&emulator->ranges);
    while (each && is_blank(each))
        each = LIST_NEXT(each, link);
    bool blank = !each && !emulator->released_dirty;
    pthread_mutex_unlock(&emulator->lock);
    return blank;
}
