#include "tools/cli/bucket_memory.h"

#include <inttypes.h>
#include <unistd.h>

#include "kernels/bytes.h"
#include "tools/cli/cli.h"
#include "tools/cli/home.h"

enum { LOCK_WAIT_MS = 10000, NUMBER_LEN = sizeof "18446744073709551615" };

/* Numbers are stored as strings, since Jansson reads only 63 bits. */
static json_t *number_json(uint64_t number)
{
    char text[NUMBER_LEN];
    snprintf(text, sizeof text, "%" PRIu64, number);
    return dfs_json_text(text);
}

static bool get_number(uint64_t *number, const json_t *object, const char *key)
{
    char text[NUMBER_LEN];
    return dfs_home_get_text(text, sizeof text, object, key) &&
           dfs_parse_number(number, text, 0, UINT64_MAX) == 0;
}

static bool decode(struct dfs_seen *seen, const json_t *file)
{
    const json_t *volumes = json_object_get(file, "volumes");
    bool whole = get_number(&seen->resets, file, "resets") && get_number(&seen->lineage, file, "lineage") &&
                 get_number(&seen->record, file, "record") && json_is_array(volumes) &&
                 json_array_size(volumes) <= DFS_REMEMBERED_VOLUMES;
    for (; whole && seen->volume_count < json_array_size(volumes); seen->volume_count++) {
        struct dfs_remembered_volume *volume = &seen->volumes[seen->volume_count];
        const json_t *row = json_array_get(volumes, seen->volume_count);
        whole = dfs_home_get_text(volume->id, sizeof volume->id, row, "id") &&
                get_number(&volume->generation, row, "generation");
    }
    return whole;
}

static json_t *encode(const struct dfs_seen *seen)
{
    json_t *volumes = json_array();
    for (unsigned i = 0; i < seen->volume_count; i++)
        dfs_json_append(&volumes, DFS_JSON_OBJECT({"id", dfs_json_text(seen->volumes[i].id)},
                                                  {"generation", number_json(seen->volumes[i].generation)}));
    return DFS_JSON_OBJECT({"resets", number_json(seen->resets)}, {"lineage", number_json(seen->lineage)},
                           {"record", number_json(seen->record)}, {"volumes", volumes});
}

/* After any failure, nothing has been seen. */
static int load(struct dfs_seen *seen, const char *path)
{
    json_t *file;
    *seen = (struct dfs_seen){0};
    int err = dfs_home_load(&file, path);
    if (err)
        return err == -ENOENT ? 0 : err;
    err = decode(seen, file) ? 0 : -EBADMSG;
    json_decref(file);
    if (err)
        *seen = (struct dfs_seen){0};
    return err;
}

int dfs_memory_load(struct dfs_memory *memory, const struct dfs_site *site, struct dfs_error *error)
{
    int err = dfs_home_path(memory->path, DFS_HOME_STATE, "seen", site->name, error);
    if (err)
        return err;
    err = load(&memory->seen, memory->path);
    memory->damaged = err == -EBADMSG;
    if (!err || memory->damaged)
        return 0;
    return dfs_fail(error, -EIO, "cannot read %s: %s; check the disk and the permissions", memory->path,
                    strerror(-err));
}

static int index_of(const struct dfs_seen *seen, const char *volume)
{
    for (unsigned i = 0; i < seen->volume_count; i++) {
        if (strcmp(seen->volumes[i].id, volume) == 0)
            return (int)i;
    }
    return -1;
}

int dfs_memory_judge(const struct dfs_memory *memory, const struct dfs_bucket_mark *mark, const char *volume,
                     bool creating, struct dfs_error *error)
{
    const struct dfs_seen *seen = &memory->seen;
    if (memory->damaged)
        return dfs_fail(error, -ESTALE,
                        "%s is damaged, so this machine cannot tell whether the bucket has gone back",
                        memory->path);
    if (!seen->lineage)
        return 0;
    if (mark->lineage == seen->lineage) {
        if (mark->record >= seen->record)
            return 0;
        return dfs_fail(error, -ESTALE,
                        "the bucket has gone back to an older state: its newest record is number %" PRIu64
                        ", and this machine has seen number %" PRIu64,
                        mark->record, seen->record);
    }
    if (!*volume)
        return creating ? 0
                        : dfs_fail(error, -ESTALE,
                                   "the bucket has been emptied: this machine has seen a volume here before");
    if (index_of(seen, volume) < 0)
        return 0;
    return dfs_fail(error, -ESTALE,
                    "the bucket may have gone back: since this machine last saw it, its contents were "
                    "replaced with a copy of a volume that was here before");
}

uint64_t dfs_memory_generation(const struct dfs_memory *memory, const char *volume)
{
    int index = index_of(&memory->seen, volume);
    return index < 0 ? 0 : memory->seen.volumes[index].generation;
}

/* Returns whether anything changed. */
static bool merge(struct dfs_seen *seen, const struct dfs_bucket_mark *mark, const char *volume)
{
    bool changed = mark->lineage != seen->lineage || mark->record > seen->record;
    if (changed) {
        seen->lineage = mark->lineage;
        seen->record = mark->record;
    }
    if (!*volume)
        return changed;
    int index = index_of(seen, volume);
    if (index < 0) {
        if (seen->volume_count == DFS_REMEMBERED_VOLUMES)
            memmove(seen->volumes, seen->volumes + 1, --seen->volume_count * sizeof *seen->volumes);
        index = (int)seen->volume_count++;
        seen->volumes[index] = (struct dfs_remembered_volume){0};
        snprintf(seen->volumes[index].id, sizeof seen->volumes[index].id, "%s", volume);
        changed = true;
    }
    changed |= mark->generation > seen->volumes[index].generation;
    seen->volumes[index].generation = dfs_max(seen->volumes[index].generation, mark->generation);
    return changed;
}

/* Another process has accepted an older state, or has moved on to another lineage, since this one looked. */
static bool is_outdated(const struct dfs_seen *own, const struct dfs_seen *now, uint64_t lineage)
{
    return now->resets > own->resets ||
           (now->lineage && now->lineage != own->lineage && now->lineage != lineage);
}

/* Returns 1 if `now` is to be stored, 0 if it has it all, and -1 if this process no longer has a say. Where
 * two processes accept the same older state at once, the second only adds to the first one's reset. */
static int update(struct dfs_seen *now, const struct dfs_seen *own, const struct dfs_bucket_mark *mark,
                  const char *volume, bool reset)
{
    if (reset && now->resets <= own->resets) {
        *now = (struct dfs_seen){.resets = own->resets + 1};
        merge(now, mark, volume);
        return 1;
    }
    if (!mark->lineage || (!reset && is_outdated(own, now, mark->lineage)))
        return reset ? 0 : -1;
    return merge(now, mark, volume);
}

int dfs_memory_add(struct dfs_memory *memory, const struct dfs_bucket_mark *mark, const char *volume,
                   bool reset)
{
    char lock_path[sizeof memory->path + sizeof ".lock"];
    snprintf(lock_path, sizeof lock_path, "%s.lock", memory->path);
    int lock = dfs_home_lock(lock_path, LOCK_WAIT_MS);
    if (lock < 0)
        return lock;
    struct dfs_seen now;
    int err = load(&now, memory->path);
    if (!err || err == -EBADMSG) {
        int verdict = update(&now, &memory->seen, mark, volume, reset);
        err = verdict > 0 ? dfs_home_store(memory->path, encode(&now)) : 0;
        if (!err && verdict >= 0)
            memory->seen = now;
    }
    close(lock);
    return err;
}
