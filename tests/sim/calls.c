/* The storage seam over a sim. */
#include <errno.h>
#include <stdlib.h>

#include "kernels/bytes.h"
#include "tests/sim/state.h"

struct open_file {
    struct sim_node *node;
    bool writable;
    char path[SIM_PATH_LEN];
};

static struct sim *sim_of(struct dfs_storage *storage)
{
    return (struct sim *)storage;
}

static struct open_file *file_of(struct dfs_handle *handle)
{
    return (struct open_file *)handle;
}

/* Takes the lock, which leave() drops, and returns the error that the call must give, if any. */
static int enter(struct sim *sim, enum sim_call call, const char *path)
{
    pthread_mutex_lock(&sim->lock);
    sim_hook_fn *hook = sim->hook;
    if (hook && (call & SIM_CHANGES)) {
        void *context = sim->hook_context;
        pthread_mutex_unlock(&sim->lock);
        hook(context, sim, call, path);
        pthread_mutex_lock(&sim->lock);
    }
    sim->counts[__builtin_ctz(call)]++;
    if (sim->read_only && (call & SIM_CHANGES)) {
        sim->refused++;
        return -EROFS;
    }
    if (sim->fault.kinds & call) {
        uint64_t seen = sim->fault_seen++;
        if (seen == sim->fault.after || (sim->fault.lasting && seen > sim->fault.after)) {
            sim->fault_hits++;
            return sim->fault.err;
        }
    }
    return strlen(path) < SIM_PATH_LEN ? 0 : -ENAMETOOLONG;
}

static int leave(struct sim *sim, int err)
{
    pthread_mutex_unlock(&sim->lock);
    return err;
}

static uint64_t free_space(const struct sim *sim)
{
    uint64_t room = sim->capacity - dfs_min(sim->capacity, sim->others);
    return room - dfs_min(room, sim->used);
}

static int check_dir(const struct sim *sim, const char *path)
{
    if (strcmp(path, ".") == 0)
        return 0;
    const struct sim_node *node = sim_names_find(&sim->live, path);
    return !node ? -ENOENT : node->is_dir ? 0 : -ENOTDIR;
}

static int check_parent(const struct sim *sim, const char *path)
{
    char parent[SIM_PATH_LEN];
    sim_parent(parent, path);
    return check_dir(sim, parent);
}

static int find_file(struct sim_node **node, const struct sim *sim, const char *path)
{
    *node = sim_names_find(&sim->live, path);
    return !*node ? -ENOENT : (*node)->is_dir ? -EISDIR : 0;
}

static int make_node(struct sim *sim, const char *path, bool is_dir)
{
    int err = check_parent(sim, path);
    if (err)
        return err;
    if (sim_names_find(&sim->live, path))
        return -EEXIST;
    if (!free_space(sim))
        return -ENOSPC;
    struct sim_node *node = sim_node_new(is_dir);
    sim_change_name(sim, "", path, node);
    sim_node_put(node);
    return 0;
}

static int open_handle(struct sim *sim, struct dfs_handle **handle, const char *path, bool writable)
{
    struct sim_node *node;
    int err = find_file(&node, sim, path);
    if (err)
        return err;
    struct open_file *file = sim_resize(NULL, sizeof *file);
    *file = (struct open_file){.node = node, .writable = writable};
    snprintf(file->path, sizeof file->path, "%s", path);
    node->refs++;
    sim_node_hold(sim, node);
    sim->open_files++;
    *handle = (struct dfs_handle *)file;
    return 0;
}

static int call_create(struct dfs_storage *storage, struct dfs_handle **file, const char *path)
{
    struct sim *sim = sim_of(storage);
    int err = enter(sim, SIM_CREATE, path);
    if (!err)
        err = make_node(sim, path, false);
    return leave(sim, err ? err : open_handle(sim, file, path, true));
}

static int call_open(struct dfs_storage *storage, struct dfs_handle **file, const char *path)
{
    struct sim *sim = sim_of(storage);
    int err = enter(sim, SIM_OPEN, path);
    return leave(sim, err ? err : open_handle(sim, file, path, false));
}

static void call_close(struct dfs_storage *storage, struct dfs_handle *file)
{
    struct sim *sim = sim_of(storage);
    pthread_mutex_lock(&sim->lock);
    sim_node_release(sim, file_of(file)->node);
    sim_node_put(file_of(file)->node);
    sim->open_files--;
    pthread_mutex_unlock(&sim->lock);
    free(file);
}

static int call_append(struct dfs_storage *storage, struct dfs_handle *file, const void *data, size_t len)
{
    struct sim *sim = sim_of(storage);
    int err = enter(sim, SIM_APPEND, file_of(file)->path);
    if (!file_of(file)->writable)
        return leave(sim, -EBADF);
    if (sim->read_only)
        return leave(sim, err);
    /* From one fault to the next, none, some and all of the bytes get through. */
    size_t wanted = err ? len * (sim->fault_seen % 4) / 3 : len;
    size_t added = dfs_min(wanted, free_space(sim));
    sim_node_append(file_of(file)->node, data, added);
    sim->used += added;
    return leave(sim, !err && added < len ? -ENOSPC : err);
}

static ssize_t call_read(struct dfs_storage *storage, struct dfs_handle *file, void *out, size_t len,
                         uint64_t off)
{
    struct sim *sim = sim_of(storage);
    const struct sim_node *node = file_of(file)->node;
    int err = enter(sim, SIM_READ, "");
    size_t count = err || off >= node->len ? 0 : dfs_min(len, node->len - off);
    if (count && off < node->unreadable.end && off + count > node->unreadable.start)
        err = -EIO;
    else if (count)
        memcpy(out, node->blob->bytes + off, count);
    leave(sim, err);
    return err ? err : (ssize_t)count;
}

static int call_size(struct dfs_storage *storage, struct dfs_handle *file, uint64_t *size)
{
    int err = enter(sim_of(storage), SIM_SIZE, "");
    if (!err)
        *size = file_of(file)->node->len;
    return leave(sim_of(storage), err);
}

static int call_sync(struct dfs_storage *storage, struct dfs_handle *file)
{
    struct sim *sim = sim_of(storage);
    struct sim_node *node = file_of(file)->node;
    int err = enter(sim, SIM_SYNC, file_of(file)->path);
    if (sim->read_only)
        return leave(sim, err);
    if (!err) {
        node->synced_len = node->len;
    } else if (node->len > node->settled_len) {
        /* Linux marks the pages clean, so that no later sync writes them. */
        node->lost = sim_resize(node->lost, (node->lost_count + 1) * sizeof *node->lost);
        node->lost[node->lost_count++] = (struct sim_range){node->settled_len, node->len};
    }
    node->settled_len = node->len;
    if (!err && sim_names_find(&sim->live, file_of(file)->path) != node)
        err = -ESTALE;
    return leave(sim, err);
}

static void call_start_sync(struct dfs_storage *storage, struct dfs_handle *file, uint64_t off, uint64_t len)
{
    (void)storage, (void)file, (void)off, (void)len;
}

static void call_uncache(struct dfs_storage *storage, struct dfs_handle *file)
{
    (void)storage, (void)file;
}

static int call_mkdir(struct dfs_storage *storage, const char *path)
{
    struct sim *sim = sim_of(storage);
    int err = enter(sim, SIM_MKDIR, path);
    return leave(sim, err ? err : make_node(sim, path, true));
}

static int call_sync_dir(struct dfs_storage *storage, const char *path)
{
    struct sim *sim = sim_of(storage);
    int err = enter(sim, SIM_SYNC_DIR, path);
    if (!err)
        err = check_dir(sim, path);
    if (!err)
        sim_settle(sim, sim_is_in, path);
    return leave(sim, err);
}

static int call_list(struct dfs_storage *storage, const char *path, dfs_list_fn *visit, void *context)
{
    struct sim *sim = sim_of(storage);
    int err = enter(sim, SIM_LIST, path);
    if (!err)
        err = check_dir(sim, path);
    struct sim_entry *found = sim_resize(NULL, sim->live.count * sizeof *found);
    size_t count = 0;
    /* Backwards, so that nothing comes to rely on names being listed in the order they were made. */
    for (size_t i = sim->live.count; !err && i--;) {
        if (sim_is_in(sim->live.entries[i].path, path))
            found[count++] = sim->live.entries[i];
    }
    leave(sim, err);
    for (size_t i = 0; !err && i < count; i++)
        err = visit(context, basename(found[i].path));
    free(found);
    return err;
}

static int move_file(struct sim *sim, const char *from, const char *to)
{
    if (strlen(to) >= SIM_PATH_LEN)
        return -ENAMETOOLONG;
    struct sim_node *node, *replaced;
    int err = find_file(&node, sim, from);
    if (!err)
        err = check_parent(sim, to);
    if (err)
        return err;
    if (find_file(&replaced, sim, to) == -EISDIR)
        return -EISDIR;
    if (replaced != node)
        sim_change_name(sim, from, to, node);
    return 0;
}

static int call_rename(struct dfs_storage *storage, const char *from, const char *to)
{
    struct sim *sim = sim_of(storage);
    int err = enter(sim, SIM_RENAME, from);
    return leave(sim, err ? err : move_file(sim, from, to));
}

static int call_unlink(struct dfs_storage *storage, const char *path)
{
    struct sim *sim = sim_of(storage);
    int err = enter(sim, SIM_UNLINK, path);
    return leave(sim, err ? err : move_file(sim, path, ""));
}

static int call_space(struct dfs_storage *storage, struct dfs_space *space)
{
    struct sim *sim = sim_of(storage);
    int err = enter(sim, SIM_SPACE, "");
    uint64_t reserve = dfs_min(sim->reserve, free_space(sim));
    if (!err)
        *space =
            (struct dfs_space){.total = sim->capacity, .free = free_space(sim) - reserve, .reserve = reserve};
    return leave(sim, err);
}

static void call_free(struct dfs_storage *storage)
{
    sim_free(sim_of(storage));
}

const struct dfs_storage_ops sim_ops = {
    .create = call_create,
    .open = call_open,
    .close = call_close,
    .append = call_append,
    .read = call_read,
    .size = call_size,
    .sync = call_sync,
    .start_sync = call_start_sync,
    .uncache = call_uncache,
    .mkdir = call_mkdir,
    .sync_dir = call_sync_dir,
    .list = call_list,
    .rename = call_rename,
    .unlink = call_unlink,
    .space = call_space,
    .free = call_free,
};
