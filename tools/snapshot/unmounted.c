/* The keeper of an unmounted volume's snapshots, which opens the volume itself.
 *
 * It opens the volume to read, and again to write only once a change looks possible. Opening to write makes a
 * commit, and a mistyped name must not make a backup diverge from its source. */
#include <errno.h>
#include <stdlib.h>

#include "fs/upkeep/upkeep.h"
#include "fs/volume/snapshot_diff.h"
#include "tools/cli/unlock.h"
#include "tools/snapshot/keeper.h"

struct unmounted {
    struct dfs_snapshot_keeper keeper;
    struct dfs_unlocked unlocked;
    struct dfs_engine *engine;
    struct dfs_volume *volume;
    bool writing;
};

static struct unmounted *self_of(struct dfs_snapshot_keeper *keeper)
{
    return (struct unmounted *)keeper;
}

static int open_volume(struct unmounted *self, bool writing, struct dfs_error *error)
{
    dfs_volume_abandon(self->volume);
    self->volume = NULL;
    int err = dfs_volume_open(&self->volume, self->unlocked.storage, &self->unlocked.identity,
                              &(struct dfs_volume_options){.engine = self->engine,
                                                           .read_only = !writing,
                                                           .min_generation = self->unlocked.min_generation},
                              error);
    self->writing = writing && !err;
    return err;
}

static int start_writing(struct unmounted *self, struct dfs_error *error)
{
    if (self->writing)
        return 0;
    int err = dfs_cli_probe(&self->unlocked, error);
    return err ? err : open_volume(self, true, error);
}

static int list(struct dfs_array *snapshots, struct dfs_snapshot_keeper *keeper, struct dfs_error *error)
{
    int err = dfs_snapshot_list(snapshots, self_of(keeper)->volume);
    return err ? dfs_fail(error, err, "out of memory") : 0;
}

static int check_unused(struct dfs_volume *volume, const char *name, struct dfs_error *error)
{
    if (dfs_snapshot_find(&(struct dfs_snapshot){0}, volume, name, NULL))
        return 0;
    return dfs_fail(error, -EEXIST,
                    "a snapshot named '%s' already exists; choose another name, or delete that snapshot",
                    name);
}

static int create(struct dfs_snapshot *made, struct dfs_snapshot_keeper *keeper, const char *name,
                  struct dfs_error *error)
{
    struct unmounted *self = self_of(keeper);
    int err = check_unused(self->volume, name, error);
    if (err || (err = start_writing(self, error)) ||
        (err = dfs_snapshot_create(made, self->volume, name, error)))
        return err;
    return dfs_cli_publish(&self->unlocked, error);
}

static int remove_snapshot(struct dfs_snapshot_keeper *keeper, const char *name, struct dfs_error *error)
{
    struct unmounted *self = self_of(keeper);
    int err = dfs_snapshot_find(&(struct dfs_snapshot){0}, self->volume, name, error);
    if (err || (err = start_writing(self, error)) || (err = dfs_snapshot_delete(self->volume, name, error)))
        return err;
    return dfs_cli_publish(&self->unlocked, error);
}

static int diff(struct dfs_snapshot_keeper *keeper, const char *older, const char *newer,
                const struct dfs_diff_visitor *visitor, struct dfs_error *error)
{
    return dfs_snapshot_diff(self_of(keeper)->volume, older, newer, visitor, error);
}

static int rollback(struct dfs_snapshot *saved, struct dfs_snapshot_keeper *keeper, const char *name,
                    const char *saved_name, struct dfs_error *error)
{
    struct unmounted *self = self_of(keeper);
    int err = dfs_snapshot_find(&(struct dfs_snapshot){0}, self->volume, name, error);
    if (err || (err = check_unused(self->volume, saved_name, error)) || (err = start_writing(self, error)))
        return err;
    err = dfs_snapshot_rollback(saved, self->volume, name, saved_name, error);
    return err ? err : dfs_cli_publish(&self->unlocked, error);
}

/* Upkeep cleans before it closes, which gives back the room of the snapshots that were deleted. */
static int close_keeper(struct dfs_snapshot_keeper *keeper, int err, struct dfs_error *error)
{
    struct unmounted *self = self_of(keeper);
    if (self->writing) {
        struct dfs_upkeep upkeep;
        dfs_upkeep_init(&upkeep, self->volume);
        int close_err = dfs_upkeep_close(&upkeep);
        if (!err && close_err)
            err = dfs_fail(error, close_err, "cannot close the volume: %s; run dynafs-fsck",
                           strerror(-close_err));
    } else {
        dfs_volume_abandon(self->volume);
    }
    if (self->engine)
        dfs_engine_free(self->engine);
    err = dfs_cli_close(&self->unlocked, err, error);
    free(self);
    return err;
}

int dfs_keeper_open_unmounted(struct dfs_snapshot_keeper **out, const struct dfs_opening *opening,
                              const struct dfs_key_source *key, struct dfs_error *error)
{
    static const struct dfs_keeper_ops ops = {list, create, remove_snapshot, diff, rollback, close_keeper};
    struct unmounted *self = calloc(1, sizeof *self);
    if (!self)
        return dfs_fail(error, -ENOMEM, "out of memory");
    self->keeper.ops = &ops;
    char why[256] = "";
    int err = dfs_cli_unlock(&self->unlocked, opening, key, error);
    if (!err && (err = dfs_engine_new(&self->engine, why, sizeof why,
                                      &(struct dfs_engine_options){.mode = DFS_ENGINE_CPU})))
        dfs_error_set(error, "cannot start the cipher engine: %s", strerror(-err));
    if (!err)
        err = open_volume(self, false, error);
    if (err)
        return close_keeper(&self->keeper, err, error);
    *out = &self->keeper;
    return 0;
}
