#include "tests/sim/state.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

void *sim_resize(void *memory, size_t len)
{
    void *resized = realloc(memory, len ? len : 1);
    if (!resized)
        abort();
    return resized;
}

static void blob_put(struct sim_blob *blob)
{
    if (blob && atomic_fetch_sub(&blob->refs, 1) == 1)
        free(blob);
}

struct sim_node *sim_node_new(bool is_dir)
{
    struct sim_node *node = sim_resize(NULL, sizeof *node);
    *node = (struct sim_node){.refs = 1, .is_dir = is_dir};
    return node;
}

struct sim_node *sim_node_share(const struct sim_node *model, size_t len)
{
    struct sim_node *node = sim_node_new(model->is_dir);
    node->blob = model->blob;
    if (node->blob)
        atomic_fetch_add(&node->blob->refs, 1);
    node->len = node->synced_len = node->settled_len = len;
    node->unreadable = model->unreadable;
    return node;
}

void sim_node_put(struct sim_node *node)
{
    if (--node->refs)
        return;
    blob_put(node->blob);
    free(node->lost);
    free(node);
}

void sim_node_append(struct sim_node *node, const void *data, size_t len)
{
    if (!len)
        return;
    struct sim_blob *old = node->blob;
    size_t end = node->len, new_end = node->len + len;
    if (!old || new_end > old->capacity || !atomic_compare_exchange_strong(&old->used, &end, new_end)) {
        size_t capacity = new_end + node->len;
        node->blob = sim_resize(NULL, sizeof *node->blob + capacity);
        atomic_init(&node->blob->refs, 1);
        atomic_init(&node->blob->used, new_end);
        node->blob->capacity = capacity;
        if (old)
            memcpy(node->blob->bytes, old->bytes, node->len);
        blob_put(old);
    }
    memcpy(node->blob->bytes + node->len, data, len);
    node->len = new_end;
}

void sim_node_hold(struct sim *sim, struct sim_node *node)
{
    if (node->holders++ == 0)
        sim->used += node->len;
}

void sim_node_release(struct sim *sim, struct sim_node *node)
{
    if (--node->holders == 0)
        sim->used -= node->len;
}

static struct sim_entry *find_entry(const struct sim_names *names, const char *path)
{
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->entries[i].path, path) == 0)
            return &names->entries[i];
    }
    return NULL;
}

struct sim_node *sim_names_find(const struct sim_names *names, const char *path)
{
    const struct sim_entry *entry = find_entry(names, path);
    return entry ? entry->node : NULL;
}

static void copy_path(char out[static SIM_PATH_LEN], const char *path)
{
    size_t len = strlen(path);
    assert(len < SIM_PATH_LEN);
    memcpy(out, path, len + 1);
}

void sim_names_add(struct sim_names *names, const char *path, struct sim_node *node)
{
    if (names->count == names->capacity) {
        names->capacity = 2 * names->capacity + 16;
        names->entries = sim_resize(names->entries, names->capacity * sizeof *names->entries);
    }
    struct sim_entry *entry = &names->entries[names->count++];
    copy_path(entry->path, path);
    entry->node = node;
    node->refs++;
}

void sim_names_set(struct sim_names *names, const char *path, struct sim_node *node)
{
    struct sim_entry *entry = find_entry(names, path);
    struct sim_node *old = entry ? entry->node : NULL;
    if (entry)
        *entry = names->entries[--names->count];
    if (node)
        sim_names_add(names, path, node);
    if (old)
        sim_node_put(old);
}

void sim_names_apply(struct sim_names *names, const struct sim_change *change)
{
    if (*change->from)
        sim_names_set(names, change->from, NULL);
    if (*change->to)
        sim_names_set(names, change->to, change->node);
}

void sim_names_free(struct sim_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        sim_node_put(names->entries[i].node);
    free(names->entries);
}

void sim_parent(char parent[static SIM_PATH_LEN], const char *path)
{
    copy_path(parent, strchr(path, '/') ? path : "./");
    *strrchr(parent, '/') = '\0';
}

bool sim_is_in(const char *path, const char *dir)
{
    char parent[SIM_PATH_LEN];
    sim_parent(parent, path);
    return strcmp(parent, dir) == 0;
}

void sim_change_name(struct sim *sim, const char *from, const char *to, struct sim_node *node)
{
    sim->pending = sim_resize(sim->pending, (sim->pending_count + 1) * sizeof *sim->pending);
    struct sim_change *change = &sim->pending[sim->pending_count++];
    copy_path(change->from, from);
    copy_path(change->to, to);
    change->node = node;
    node->refs++;

    struct sim_node *replaced = sim_names_find(&sim->live, to);
    if (*to)
        sim_node_hold(sim, node);
    if (*from)
        sim_node_release(sim, node);
    if (replaced)
        sim_node_release(sim, replaced);
    sim_names_apply(&sim->live, change);
}

static bool touches(const struct sim_change *change, const char *path)
{
    return *path && (strcmp(change->from, path) == 0 || strcmp(change->to, path) == 0);
}

void sim_choose_causes(const struct sim *sim, bool *chosen)
{
    for (size_t late = sim->pending_count; late--;) {
        const struct sim_change *change = &sim->pending[late];
        for (size_t early = 0; chosen[late] && early < late; early++) {
            if (!chosen[early])
                chosen[early] =
                    touches(&sim->pending[early], change->from) || touches(&sim->pending[early], change->to);
        }
    }
}

void sim_settle(struct sim *sim, bool (*matches)(const char *path, const char *what), const char *what)
{
    size_t count = sim->pending_count, left = 0;
    bool *chosen = sim_resize(NULL, count);
    for (size_t i = 0; i < count; i++) {
        const struct sim_change *change = &sim->pending[i];
        chosen[i] =
            (*change->from && matches(change->from, what)) || (*change->to && matches(change->to, what));
    }
    sim_choose_causes(sim, chosen);
    for (size_t i = 0; i < count; i++) {
        if (chosen[i]) {
            sim_names_apply(&sim->durable, &sim->pending[i]);
            sim_node_put(sim->pending[i].node);
        } else {
            sim->pending[left++] = sim->pending[i];
        }
    }
    sim->pending_count = left;
    free(chosen);
}
