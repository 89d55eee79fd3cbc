/* Looking at stored files and changing them behind the filesystem's back. */
#include <assert.h>
#include <stdlib.h>

#include "kernels/bytes.h"
#include "tests/sim/state.h"

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct sim_file *)a)->path, ((const struct sim_file *)b)->path);
}

struct sim_file *sim_files(struct sim *sim, size_t *count)
{
    pthread_mutex_lock(&sim->lock);
    struct sim_file *files = sim_resize(NULL, sim->live.count * sizeof *files);
    *count = 0;
    for (size_t i = 0; i < sim->live.count; i++) {
        const struct sim_entry *entry = &sim->live.entries[i];
        if (entry->node->is_dir)
            continue;
        memcpy(files[*count].path, entry->path, SIM_PATH_LEN);
        files[(*count)++].len = entry->node->len;
    }
    pthread_mutex_unlock(&sim->lock);
    qsort(files, *count, sizeof *files, compare_paths);
    return files;
}

bool sim_exists(struct sim *sim, const char *path)
{
    pthread_mutex_lock(&sim->lock);
    bool exists = sim_names_find(&sim->live, path);
    pthread_mutex_unlock(&sim->lock);
    return exists;
}

static struct sim_node *file_at(const struct sim *sim, const char *path)
{
    struct sim_node *node = sim_names_find(&sim->live, path);
    assert(node && !node->is_dir);
    return node;
}

uint8_t *sim_read(struct sim *sim, const char *path, size_t *len)
{
    pthread_mutex_lock(&sim->lock);
    const struct sim_node *node = file_at(sim, path);
    uint8_t *bytes = sim_resize(NULL, node->len);
    if (node->len)
        memcpy(bytes, node->blob->bytes, node->len);
    *len = node->len;
    pthread_mutex_unlock(&sim->lock);
    return bytes;
}

static bool is_same(const char *path, const char *other)
{
    return strcmp(path, other) == 0;
}

static struct sim_node *ensure_node(struct sim *sim, const char *path, bool is_dir)
{
    if (!sim_names_find(&sim->live, path)) {
        struct sim_node *node = sim_node_new(is_dir);
        sim_change_name(sim, "", path, node);
        sim_node_put(node);
    }
    sim_settle(sim, is_same, path);
    return sim_names_find(&sim->live, path);
}

/* The node stays, so handles that are open see the new bytes, as they would on a disk. */
void sim_replace(struct sim *sim, const char *path, const void *data, size_t len)
{
    pthread_mutex_lock(&sim->lock);
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char dir[SIM_PATH_LEN];
        snprintf(dir, sizeof dir, "%.*s", (int)(slash - path), path);
        ensure_node(sim, dir, true);
    }
    struct sim_node *node = ensure_node(sim, path, false);
    assert(!node->is_dir);
    sim->used = sim->used - node->len + len;
    node->len = node->lost_count = 0;
    sim_node_append(node, data, len);
    node->synced_len = node->settled_len = len;
    pthread_mutex_unlock(&sim->lock);
}

void sim_flip(struct sim *sim, const char *path, size_t off, unsigned bit)
{
    size_t len;
    uint8_t *bytes = sim_read(sim, path, &len);
    assert(off < len && bit < 8);
    bytes[off] ^= 1 << bit;
    sim_replace(sim, path, bytes, len);
    free(bytes);
}

void sim_zero(struct sim *sim, const char *path, size_t off, size_t len)
{
    size_t file_len;
    uint8_t *bytes = sim_read(sim, path, &file_len);
    assert(off <= file_len);
    memset(bytes + off, 0, dfs_min(len, file_len - off));
    sim_replace(sim, path, bytes, file_len);
    free(bytes);
}

void sim_cut(struct sim *sim, const char *path, size_t len)
{
    size_t file_len;
    uint8_t *bytes = sim_read(sim, path, &file_len);
    assert(len <= file_len);
    sim_replace(sim, path, bytes, len);
    free(bytes);
}

void sim_break(struct sim *sim, const char *path, size_t off, size_t len)
{
    pthread_mutex_lock(&sim->lock);
    file_at(sim, path)->unreadable = (struct sim_range){off, off + len};
    pthread_mutex_unlock(&sim->lock);
}

void sim_supplant(struct sim *sim, const char *path, size_t len)
{
    pthread_mutex_lock(&sim->lock);
    const struct sim_node *old = file_at(sim, path);
    struct sim_node *copy = sim_node_share(old, dfs_min(len, old->len));
    sim_change_name(sim, "", path, copy);
    sim_node_put(copy);
    sim_settle(sim, is_same, path);
    pthread_mutex_unlock(&sim->lock);
}

void sim_delete(struct sim *sim, const char *path)
{
    pthread_mutex_lock(&sim->lock);
    sim_change_name(sim, path, "", file_at(sim, path));
    sim_settle(sim, is_same, path);
    pthread_mutex_unlock(&sim->lock);
}

void sim_swap(struct sim *sim, const char *a, const char *b)
{
    size_t a_len, b_len;
    uint8_t *a_bytes = sim_read(sim, a, &a_len), *b_bytes = sim_read(sim, b, &b_len);
    sim_replace(sim, a, b_bytes, b_len);
    sim_replace(sim, b, a_bytes, a_len);
    free(a_bytes);
    free(b_bytes);
}

void sim_copy_file(struct sim *sim, struct sim *from, const char *path)
{
    size_t len;
    uint8_t *bytes = sim_read(from, path, &len);
    sim_replace(sim, path, bytes, len);
    free(bytes);
}
