/* What a kill or a power cut leaves of a sim. */
#include <stdlib.h>

#include "kernels/bytes.h"
#include "tests/sim/state.h"

enum { SECTOR_LEN = 512, BLOCK_LEN = 4096 };

static struct sim *new_like(const struct sim *model)
{
    struct sim *sim = sim_new();
    sim->storage.origin = model->storage.origin;
    sim->capacity = model->capacity;
    sim->others = model->others;
    sim->reserve = model->reserve;
    return sim;
}

/* Returns the node's clone. The model holds one reference to it until forget_twin(). */
static struct sim_node *twin_of(struct sim_node *model)
{
    if (model->twin)
        return model->twin;
    struct sim_node *node = sim_node_share(model, model->len);
    node->synced_len = model->synced_len;
    node->settled_len = model->settled_len;
    node->lost_count = model->lost_count;
    if (model->lost_count) {
        node->lost = sim_resize(NULL, model->lost_count * sizeof *node->lost);
        memcpy(node->lost, model->lost, model->lost_count * sizeof *node->lost);
    }
    model->twin = node;
    return node;
}

static void forget_twin(struct sim_node *model)
{
    if (model->twin)
        sim_node_put(model->twin);
    model->twin = NULL;
}

struct sim *sim_clone(struct sim *sim)
{
    pthread_mutex_lock(&sim->lock);
    struct sim *clone = new_like(sim);
    for (size_t i = 0; i < sim->durable.count; i++)
        sim_names_add(&clone->durable, sim->durable.entries[i].path, twin_of(sim->durable.entries[i].node));
    clone->pending = sim_resize(NULL, sim->pending_count * sizeof *clone->pending);
    clone->pending_count = sim->pending_count;
    for (size_t i = 0; i < sim->pending_count; i++) {
        clone->pending[i] = sim->pending[i];
        clone->pending[i].node = twin_of(sim->pending[i].node);
        clone->pending[i].node->refs++;
    }
    for (size_t i = 0; i < sim->live.count; i++) {
        struct sim_node *node = twin_of(sim->live.entries[i].node);
        sim_names_add(&clone->live, sim->live.entries[i].path, node);
        sim_node_hold(clone, node);
    }
    /* Every live node is durable or pending. */
    for (size_t i = 0; i < sim->durable.count; i++)
        forget_twin(sim->durable.entries[i].node);
    for (size_t i = 0; i < sim->pending_count; i++)
        forget_twin(sim->pending[i].node);
    pthread_mutex_unlock(&sim->lock);
    return clone;
}

struct dice {
    uint64_t seed, state;
};

/* SplitMix64. */
static uint64_t roll(struct dice *dice)
{
    dice->state += UINT64_C(0x9e3779b97f4a7c15);
    uint64_t value = dice->state;
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

static bool is_extreme(const struct dice *dice)
{
    return dice->seed == SIM_LOSE_ALL || dice->seed == SIM_KEEP_ALL;
}

static size_t surviving_len(const struct sim_node *node, struct dice *dice)
{
    if (is_extreme(dice))
        return dice->seed == SIM_KEEP_ALL ? node->len : node->synced_len;
    size_t any = node->synced_len + roll(dice) % (node->len - node->synced_len + 1);
    const size_t choices[] = {node->synced_len, any,       dfs_max(node->synced_len, any - any % BLOCK_LEN),
                              node->len,        node->len, node->len};
    return choices[roll(dice) % DFS_COUNT(choices)];
}

/* Fills a range with zeros or garbage, once the node has bytes of its own. */
static void wreck(struct sim_node *node, const struct sim_node *model, struct sim_range range,
                  struct dice *dice)
{
    size_t end = dfs_min(range.end, node->len);
    if (range.start >= end)
        return;
    if (node->blob == model->blob) {
        size_t len = node->len;
        node->len = 0;
        /* The shared blob's end lies elsewhere, so this append copies. */
        sim_node_append(node, model->blob->bytes, len);
    }
    bool garbage = !is_extreme(dice) && roll(dice) % 2;
    for (size_t off = range.start; off < end; off += sizeof(uint64_t)) {
        uint64_t word = garbage ? roll(dice) : 0;
        memcpy(node->blob->bytes + off, &word, dfs_min(sizeof word, end - off));
    }
}

static void tear_tail(struct sim_node *node, const struct sim_node *model, struct dice *dice)
{
    /* A rare hole matters as much as many: it leaves a commit whole but for one page. */
    size_t sectors = dfs_div_up(model->len - model->synced_len, SECTOR_LEN);
    const size_t choices[] = {0, 0, 1, 2, 8, sectors};
    size_t one_in = choices[roll(dice) % DFS_COUNT(choices)];
    size_t start = model->synced_len;
    if (roll(dice) % 2)
        start -= start % BLOCK_LEN;
    for (size_t end; one_in && start < node->len; start = end) {
        end = start - start % SECTOR_LEN + SECTOR_LEN;
        if (roll(dice) % one_in == 0)
            wreck(node, model, (struct sim_range){start, end}, dice);
    }
}

static struct sim_node *survivor_of(const struct sim_node *model, struct dice *dice)
{
    bool unsynced = model->len > model->synced_len;
    struct sim_node *node = sim_node_share(model, unsynced ? surviving_len(model, dice) : model->len);
    if (unsynced && !is_extreme(dice))
        tear_tail(node, model, dice);
    for (size_t i = 0; i < model->lost_count; i++)
        wreck(node, model, model->lost[i], dice);
    return node;
}

static bool is_reachable(const struct sim_names *names, const char *path)
{
    char dir[SIM_PATH_LEN];
    snprintf(dir, sizeof dir, "%s", path);
    for (char *slash = strrchr(dir, '/'); slash; slash = strrchr(dir, '/')) {
        *slash = '\0';
        if (!sim_names_find(names, dir))
            return false;
    }
    return true;
}

static void surviving_names(struct sim_names *names, const struct sim *sim, struct dice *dice)
{
    for (size_t i = 0; i < sim->durable.count; i++)
        sim_names_add(names, sim->durable.entries[i].path, sim->durable.entries[i].node);
    bool *kept = sim_resize(NULL, sim->pending_count);
    uint64_t quarters_kept = is_extreme(dice) ? (dice->seed == SIM_KEEP_ALL) * 4 : 1 + roll(dice) % 4;
    for (size_t i = 0; i < sim->pending_count; i++)
        kept[i] = roll(dice) % 4 < quarters_kept;
    sim_choose_causes(sim, kept);
    for (size_t i = 0; i < sim->pending_count; i++) {
        if (kept[i])
            sim_names_apply(names, &sim->pending[i]);
    }
    free(kept);
}

struct sim *sim_power_cut(struct sim *sim, uint64_t seed)
{
    struct dice dice = {seed, seed};
    struct sim_names names = {0};
    pthread_mutex_lock(&sim->lock);
    struct sim *after = new_like(sim);
    surviving_names(&names, sim, &dice);
    for (size_t i = 0; i < names.count; i++) {
        const struct sim_entry *entry = &names.entries[i];
        if (!is_reachable(&names, entry->path))
            continue;
        struct sim_node *node = survivor_of(entry->node, &dice);
        sim_names_add(&after->durable, entry->path, node);
        sim_names_add(&after->live, entry->path, node);
        sim_node_hold(after, node);
        sim_node_put(node);
    }
    sim_names_free(&names);
    pthread_mutex_unlock(&sim->lock);
    return after;
}
