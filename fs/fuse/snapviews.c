#include "fs/fuse/snapviews.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/file/file.h"
#include "fs/tree/tree.h"

/* A view can grow to tens of MiB with its inodes and what it has read ahead. So a new one replaces one that
 * has been idle for a while, even if there is room for both. */
enum { MAX_VIEWS = 8, MAX_LABEL = (1 << DFS_LABEL_BITS) - 1 };
#define IDLE_NS DFS_SECOND

struct shown {
    uint64_t id;
    uint32_t label;
    struct dfs_inode root; /* Its mode is 0 until it has been read. */
    char name[];
};

struct slot {
    uint64_t id; /* 0: free. */
    struct dfs_volume *view;
    bool changing; /* A thread is opening or closing it, outside the lock. */
    unsigned users;
    uint64_t used_ns;
};

struct dfs_snapviews {
    pthread_mutex_t refreshing; /* Keeps an older list from replacing a newer one. Taken first. */

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t slot_ready;
    struct dfs_volume *volume;
    struct shown **by_age;
    struct dfs_table by_label;
    struct dfs_snapviews_status status;
    struct slot slots[MAX_VIEWS];
};

int dfs_snapviews_new(struct dfs_snapviews **out)
{
    struct dfs_snapviews *views = *out = calloc(1, sizeof *views);
    if (!views)
        return -ENOMEM;
    pthread_mutex_init(&views->refreshing, NULL);
    pthread_mutex_init(&views->lock, NULL);
    pthread_cond_init(&views->slot_ready, NULL);
    return 0;
}

void dfs_snapviews_free(struct dfs_snapviews *views)
{
    if (!views)
        return;
    for (struct slot *slot = views->slots; slot < views->slots + MAX_VIEWS; slot++)
        dfs_snapshot_close(slot->view);
    dfs_table_clear(&views->by_label, free);
    free(views->by_age);
    pthread_cond_destroy(&views->slot_ready);
    pthread_mutex_destroy(&views->lock);
    pthread_mutex_destroy(&views->refreshing);
    free(views);
}

/* The place in `by_age` of the first snapshot whose id is above `after`. */
static size_t place_after(const struct dfs_snapviews *views, uint64_t after)
{
    size_t low = 0, high = views->status.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (views->by_age[middle]->id > after)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static struct shown *shown_with_id(const struct dfs_snapviews *views, uint64_t id)
{
    size_t place = place_after(views, id);
    return place && views->by_age[place - 1]->id == id ? views->by_age[place - 1] : NULL;
}

/* A snapshot that is shown already keeps its label, and a new one takes none that is in either table. */
static struct shown *show(struct dfs_table *by_label, const struct dfs_snapviews *views,
                          const struct dfs_snapshot *snapshot)
{
    struct shown *shown = calloc(1, sizeof *shown + strlen(snapshot->name) + 1);
    if (!shown)
        return NULL;
    const struct shown *before = shown_with_id(views, snapshot->id);
    uint32_t label = snapshot->id % MAX_LABEL + 1;
    while (!before && (dfs_table_find(by_label, label) || dfs_table_find(&views->by_label, label)))
        label = label % MAX_LABEL + 1;
    *shown = before ? *before : (struct shown){.id = snapshot->id, .label = label};
    memcpy(shown->name, snapshot->name, strlen(snapshot->name) + 1);
    struct dfs_cell *cell = dfs_table_put(by_label, shown->label);
    if (cell)
        return cell->item = shown;
    free(shown);
    return NULL;
}

static struct timespec time_after(struct timespec before)
{
    struct timespec now = dfs_wall_time();
    if (now.tv_sec > before.tv_sec || (now.tv_sec == before.tv_sec && now.tv_nsec > before.tv_nsec))
        return now;
    uint64_t ns = before.tv_nsec + 1;
    return (struct timespec){before.tv_sec + (time_t)(ns / DFS_SECOND), (long)(ns % DFS_SECOND)};
}

static int replace_list(struct dfs_snapviews *views, const struct dfs_snapshot *snapshots, size_t count)
{
    struct dfs_table by_label = {0};
    struct shown **by_age = calloc(count + 1, sizeof(struct shown *));
    bool whole = by_age != NULL;
    for (size_t i = 0; whole && i < count; i++)
        whole = (by_age[i] = show(&by_label, views, &snapshots[i])) != NULL;
    dfs_table_clear(whole ? &views->by_label : &by_label, free);
    free(whole ? views->by_age : by_age);
    if (!whole)
        return -ENOMEM;
    views->by_label = by_label;
    views->by_age = by_age;
    views->status = (struct dfs_snapviews_status){views->status.ever_any || count, count,
                                                  time_after(views->status.changed)};
    return 0;
}

static int open_view(struct dfs_volume **view, struct dfs_volume *volume, uint64_t id)
{
    struct dfs_error error;
    int err = dfs_snapshot_open(view, volume, id, &error);
    if (!err)
        dfs_files_start(dfs_volume_fs(*view)); /* Without its threads, a view is only slower. */
    else if (err != -ENOENT)
        dfs_log(LOG_ERR, "cannot show a snapshot: %s", error.text);
    return err == -ENOENT ? -ESTALE : err && err != -ENOMEM ? -EIO : err;
}

/* Under the lock, which it lets go meanwhile. Closes the slot's view, and opens that of `id` unless it is
 * 0. */
static int change_slot(struct dfs_snapviews *views, struct slot *slot, uint64_t id)
{
    struct dfs_volume *old = slot->view, *volume = views->volume, *view = NULL;
    *slot = (struct slot){.id = id, .changing = true};
    pthread_mutex_unlock(&views->lock);
    dfs_snapshot_close(old);
    int err = id ? open_view(&view, volume, id) : 0;
    pthread_mutex_lock(&views->lock);
    *slot = err ? (struct slot){0} : (struct slot){.id = id, .view = view};
    pthread_cond_broadcast(&views->slot_ready);
    return err;
}

/* A deleted snapshot's room comes back only once its view is closed. */
static void close_if_deleted(struct dfs_snapviews *views, struct slot *slot)
{
    if (slot->view && !slot->users && !shown_with_id(views, slot->id))
        change_slot(views, slot, 0);
}

int dfs_snapviews_refresh(struct dfs_snapviews *views, struct dfs_volume *volume)
{
    struct dfs_array snapshots = {0};
    pthread_mutex_lock(&views->refreshing);
    int err = dfs_snapshot_list(&snapshots, volume);
    pthread_mutex_lock(&views->lock);
    views->volume = volume;
    if (!err)
        err = replace_list(views, snapshots.items, snapshots.count);
    for (struct slot *slot = views->slots; slot < views->slots + MAX_VIEWS; slot++)
        close_if_deleted(views, slot);
    pthread_mutex_unlock(&views->lock);
    pthread_mutex_unlock(&views->refreshing);
    free(snapshots.items);
    return err;
}

void dfs_snapviews_close_idle(struct dfs_snapviews *views)
{
    pthread_mutex_lock(&views->lock);
    for (struct slot *slot = views->slots; slot < views->slots + MAX_VIEWS; slot++) {
        if (slot->view && !slot->users)
            change_slot(views, slot, 0);
    }
    pthread_mutex_unlock(&views->lock);
}

struct dfs_snapviews_status dfs_snapviews_status(struct dfs_snapviews *views)
{
    pthread_mutex_lock(&views->lock);
    struct dfs_snapviews_status status = views->status;
    pthread_mutex_unlock(&views->lock);
    return status;
}

void dfs_snapviews_list(struct dfs_snapviews *views, uint64_t after, dfs_snapviews_fn *visit, void *context)
{
    pthread_mutex_lock(&views->lock);
    for (size_t i = place_after(views, after); i < views->status.count; i++) {
        if (!visit(context, views->by_age[i]->name, views->by_age[i]->id, views->by_age[i]->label))
            break;
    }
    pthread_mutex_unlock(&views->lock);
}

static struct slot *slot_of(struct dfs_snapviews *views, uint64_t id)
{
    for (struct slot *slot = views->slots; slot < views->slots + MAX_VIEWS; slot++) {
        if (slot->id == id)
            return slot;
    }
    return NULL;
}

/* NULL if all are in use. */
static struct slot *choose_slot(struct dfs_snapviews *views)
{
    struct slot *vacant = NULL, *idlest = NULL;
    for (struct slot *slot = views->slots; slot < views->slots + MAX_VIEWS; slot++) {
        if (slot->changing || slot->users)
            continue;
        if (!slot->view)
            vacant = slot;
        else if (!idlest || slot->used_ns < idlest->used_ns)
            idlest = slot;
    }
    return idlest && (!vacant || dfs_now_ns() - idlest->used_ns > IDLE_NS) ? idlest : vacant;
}

static int take(struct dfs_snapview *view, struct dfs_snapviews *views, uint32_t label)
{
    for (;;) {
        const struct shown *shown = dfs_table_item(&views->by_label, label);
        if (!shown)
            return -ESTALE;
        uint64_t id = shown->id;
        struct slot *slot = slot_of(views, id);
        int err = !slot && (slot = choose_slot(views)) ? change_slot(views, slot, id) : 0;
        if (err)
            return err;
        if (slot && !slot->changing) {
            slot->users++;
            *view = (struct dfs_snapview){id, label, dfs_volume_fs(slot->view)};
            return 0;
        }
        pthread_cond_wait(&views->slot_ready, &views->lock);
    }
}

int dfs_snapviews_take(struct dfs_snapview *view, struct dfs_snapviews *views, uint32_t label)
{
    pthread_mutex_lock(&views->lock);
    int err = take(view, views, label);
    pthread_mutex_unlock(&views->lock);
    return err;
}

void dfs_snapviews_give(struct dfs_snapviews *views, const struct dfs_snapview *view)
{
    pthread_mutex_lock(&views->lock);
    struct slot *slot = slot_of(views, view->id);
    slot->used_ns = dfs_now_ns();
    if (!--slot->users)
        pthread_cond_broadcast(&views->slot_ready);
    close_if_deleted(views, slot);
    pthread_mutex_unlock(&views->lock);
}

static int read_root(struct dfs_inode *root, struct dfs_snapviews *views, uint32_t label)
{
    struct dfs_snapview view;
    int err = dfs_snapviews_take(&view, views, label);
    if (err)
        return err == -ESTALE ? -ENOENT : err;
    err = dfs_inode_get(root, view.fs, DFS_ROOT_INO);
    dfs_snapviews_give(views, &view);
    pthread_mutex_lock(&views->lock);
    struct shown *shown = shown_with_id(views, view.id);
    if (!err && shown)
        shown->root = *root;
    pthread_mutex_unlock(&views->lock);
    return err;
}

/* The kernel asks again for every path that leads through a snapshot, so the root is remembered. */
int dfs_snapviews_find(struct dfs_snapview *view, struct dfs_inode *root, struct dfs_snapviews *views,
                       const char *name)
{
    const struct shown *shown = NULL;
    pthread_mutex_lock(&views->lock);
    for (size_t i = views->status.count; !shown && i-- > 0;)
        shown = strcmp(views->by_age[i]->name, name) == 0 ? views->by_age[i] : NULL;
    if (shown) {
        *view = (struct dfs_snapview){shown->id, shown->label, NULL};
        *root = shown->root;
    }
    pthread_mutex_unlock(&views->lock);
    return !shown ? -ENOENT : root->mode ? 0 : read_root(root, views, view->label);
}
