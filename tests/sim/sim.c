/* A sim's life, and the controls on it. */
#include <assert.h>
#include <stdlib.h>

#include "tests/sim/state.h"

struct sim *sim_new(void)
{
    struct sim *sim = sim_resize(NULL, sizeof *sim);
    *sim = (struct sim){.storage = {&sim_ops, .origin = 1}, .capacity = UINT64_C(1) << 40};
    pthread_mutex_init(&sim->lock, NULL);
    return sim;
}

void sim_free(struct sim *sim)
{
    if (!sim)
        return;
    assert(sim->open_files == 0);
    sim_names_free(&sim->live);
    sim_names_free(&sim->durable);
    for (size_t i = 0; i < sim->pending_count; i++)
        sim_node_put(sim->pending[i].node);
    free(sim->pending);
    pthread_mutex_destroy(&sim->lock);
    free(sim);
}

struct dfs_storage *sim_storage(struct sim *sim)
{
    return &sim->storage;
}

static uint64_t read_counter(struct sim *sim, const uint64_t *counter)
{
    pthread_mutex_lock(&sim->lock);
    uint64_t value = *counter;
    pthread_mutex_unlock(&sim->lock);
    return value;
}

uint64_t sim_count(struct sim *sim, unsigned kinds)
{
    uint64_t count = 0;
    for (unsigned bit = 0; bit < SIM_CALL_KINDS; bit++) {
        if (kinds >> bit & 1)
            count += read_counter(sim, &sim->counts[bit]);
    }
    return count;
}

uint64_t sim_fault_hits(struct sim *sim)
{
    return read_counter(sim, &sim->fault_hits);
}

uint64_t sim_used(struct sim *sim)
{
    return read_counter(sim, &sim->used);
}

uint64_t sim_refused(struct sim *sim)
{
    return read_counter(sim, &sim->refused);
}

void sim_set_hook(struct sim *sim, sim_hook_fn *hook, void *context)
{
    pthread_mutex_lock(&sim->lock);
    sim->hook = hook;
    sim->hook_context = context;
    pthread_mutex_unlock(&sim->lock);
}

void sim_set_fault(struct sim *sim, struct sim_fault fault)
{
    assert(!fault.kinds || fault.err < 0);
    pthread_mutex_lock(&sim->lock);
    sim->fault = fault;
    sim->fault_seen = sim->fault_hits = 0;
    pthread_mutex_unlock(&sim->lock);
}

void sim_set_reserve(struct sim *sim, uint64_t reserve)
{
    pthread_mutex_lock(&sim->lock);
    sim->reserve = reserve;
    pthread_mutex_unlock(&sim->lock);
}

void sim_set_space(struct sim *sim, uint64_t capacity, uint64_t others)
{
    pthread_mutex_lock(&sim->lock);
    sim->capacity = capacity;
    sim->others = others;
    pthread_mutex_unlock(&sim->lock);
}

void sim_set_read_only(struct sim *sim, bool read_only)
{
    pthread_mutex_lock(&sim->lock);
    sim->read_only = read_only;
    pthread_mutex_unlock(&sim->lock);
}
