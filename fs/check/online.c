#include "fs/check/online.h"

#include <stdlib.h>

#include "fs/check/run.h"
#include "fs/volume/commit.h"
#include "fs/volume/headers.h"
#include "fs/volume/healing.h"
#include "fs/volume/state.h"

enum { MAX_IDLE_ROUNDS = 16 };

struct online {
    struct dfs_volume *volume;
    const struct dfs_online_options *options;
    struct dfs_engine *engine;
    struct dfs_error *error;

    struct dfs_storage *frozen; /* While the passes run. */
    struct dfs_headers headers;
    struct dfs_array bad_twins; /* struct dfs_segment_id */
    uint64_t damage_known;      /* The health's count of damage, if nobody else meets any. */
    uint64_t notes_withheld;
};

bool dfs_online_heals(enum dfs_problem_kind kind)
{
    return kind == DFS_BAD_TWIN || kind == DFS_BAD_HEAD || kind == DFS_BAD_HEADER;
}

static uint64_t count_healable(const struct dfs_check_result *result)
{
    uint64_t count = 0;
    for (enum dfs_problem_kind kind = 0; kind < DFS_PROBLEM_KINDS; kind++)
        count += dfs_online_heals(kind) ? result->counts[kind] : 0;
    return count;
}

static int pause_for(const struct online *online, unsigned ms)
{
    return online->options->pace.pause(online->options->pace.context, ms);
}

/* The cause goes to the log and to other users, so it names a stored file and never a user's. */
static void tell_health(struct online *online, const struct dfs_problem *problem)
{
    struct dfs_health *health = &online->volume->fs.health;
    dfs_health_report(health, DFS_DAMAGED, "a check found damage: %s%s%s",
                      dfs_problem_types[problem->kind].name, problem->file ? " in " : "",
                      problem->file ? problem->file : "");
    online->damage_known++;
    if (problem->ino)
        dfs_health_blame(health, problem->ino);
}

static void take_problem(void *context, const struct dfs_problem *problem)
{
    struct online *online = context;
    /* Once the check is cancelled every read fails, which says nothing about the disk. */
    if (pause_for(online, 0))
        return;
    /* On a mount, files that were removed while open are simply in use. */
    if (problem->kind == DFS_NOTE_UNLINKED) {
        online->notes_withheld++;
        return;
    }
    if (dfs_problem_types[problem->kind].damage)
        tell_health(online, problem);
    /* If memory runs out here, the twin stays damaged, and the check after the repair shows that. */
    struct dfs_segment_file twin;
    if (problem->kind == DFS_BAD_TWIN && dfs_segment_parse(&twin, "meta", basename(problem->file)))
        dfs_array_push(&online->bad_twins, &twin.id);
    if (online->options->report)
        online->options->report(online->options->pace.context, problem);
}

static void show_progress(void *context, const char *pass, uint64_t done, uint64_t total)
{
    const struct online *online = context;
    const struct dfs_online_options *options = online->options;
    /* What only snapshots have is read long after its segment's checksum, and so from the disk again. */
    if (strcmp(pass, "snapshots") == 0)
        dfs_frozen_count_all(online->frozen);
    if (options->progress)
        options->progress(options->pace.context, pass, done, total);
}

/* With no usable header the volume could not be mounted again, so that is damage, and not only a reason to
 * stop. Its owner must hear of it while the files can still be copied. */
static int read_headers(struct online *online, struct dfs_storage *frozen)
{
    struct dfs_error why;
    int err = dfs_headers_read(&online->headers, frozen, &why);
    if (!err)
        err = dfs_headers_authenticate(&online->headers, &online->volume->fs.identity->master, &why);
    if (!err || dfs_headers_unreadable(&online->headers))
        return err ? dfs_fail(online->error, err, "%s", why.text) : 0;
    dfs_health_report(&online->volume->fs.health, DFS_DAMAGED, "neither header nor header.bak is usable");
    return dfs_fail(
        online->error, err,
        "neither header nor header.bak is usable, so the volume cannot be mounted again; restore one "
        "from a backup, or copy the files out before unmounting");
}

static int run_passes(struct dfs_check_result *result, struct online *online, struct dfs_storage *frozen,
                      bool whole)
{
    const struct dfs_identity *identity = online->volume->fs.identity;
    struct dfs_check_options options = {.engine = online->engine,
                                        .scratch.folder = "/var/tmp",
                                        .headers = &online->headers,
                                        .report = whole ? take_problem : NULL,
                                        .progress = show_progress,
                                        .context = online};
    online->frozen = frozen;
    if (whole)
        return dfs_check(result, frozen, identity, &options, online->error);
    struct dfs_run run = dfs_run_begin(result, frozen, identity, &options, online->error);
    return dfs_run_end(&run, dfs_run_open(&run));
}

/* Unless it is `whole`, it leaves out the data, and reports nothing. */
static int look(struct dfs_check_result *result, struct online *online, bool whole)
{
    struct dfs_hold *hold;
    int err = dfs_hold_take(&hold, online->volume);
    if (err)
        return dfs_fail(online->error, err,
                        "cannot commit recent changes, which a check must do first: %s; see dynafs --status",
                        strerror(-err));
    struct dfs_storage *frozen;
    if (!(err = dfs_frozen_new(&frozen, online->volume, hold, &online->options->pace))) {
        if (!(err = read_headers(online, frozen)))
            err = run_passes(result, online, frozen, whole);
        frozen->ops->free(frozen);
    }
    dfs_hold_release(hold, online->volume);
    return pause_for(online, 0) ? -ECANCELED : err;
}

/* Counts what the cleaner still has to do about the segments with a bad twin. */
static int count_unhealed(uint64_t *left, struct online *online)
{
    struct dfs_array segments = {0};
    int err = dfs_pages_segments(&segments, online->volume->fs.pages);
    *left = 0;
    for (size_t i = 0; i < segments.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&segments, i);
        *left += segment->damaged ? segment->live + 1 : 0;
    }
    free(segments.items);
    return err;
}

static int heal_twins(struct online *online)
{
    struct dfs_fs *fs = &online->volume->fs;
    const struct dfs_segment_id *ids = online->bad_twins.items;
    for (size_t i = 0; i < online->bad_twins.count; i++) {
        /* One that is lost from both twins stays, and the second look counts it. */
        int err = dfs_volume_heal(online->volume, ids[i]);
        if ((err && !dfs_is_loss(err)) || (err = pause_for(online, 0)))
            return err;
    }
    uint64_t left, least = UINT64_MAX;
    for (unsigned idle = 0; idle < MAX_IDLE_ROUNDS;
         idle = left < least ? 0 : idle + 1, least = dfs_min(least, left)) {
        int err = count_unhealed(&left, online);
        if (err || !left || (err = pause_for(online, 0)))
            return err;
        show_progress(online, "repair", 1, left + 1);
        pthread_mutex_lock(&fs->lock);
        dfs_rounds_await(&fs->pace.cleaning, &fs->lock, 0);
        pthread_mutex_unlock(&fs->lock);
    }
    return 0;
}

static int repair(struct dfs_check_result *result, struct online *online)
{
    result->repaired = true;
    int err = result->counts[DFS_BAD_HEADER] ? dfs_volume_heal_headers(online->volume, online->error) : 0;
    if (!err)
        err = dfs_volume_wake(online->volume);
    if (!err)
        err = heal_twins(online);
    if (!err)
        err = dfs_volume_commit(online->volume, DFS_COMMIT_HEAD); /* It writes both heads anew. */
    struct dfs_check_result after;
    if (err || (err = look(&after, online, false)))
        return err;
    result->remaining = result->damage - count_healable(result) + count_healable(&after);
    result->generation = after.generation;
    result->line = after.line;
    result->hash = after.hash;
    return 0;
}

static int check_and_repair(struct dfs_check_result *result, struct online *online)
{
    int err = look(result, online, true);
    result->notes -= online->notes_withheld;
    result->counts[DFS_NOTE_UNLINKED] = 0;
    if (!err && online->options->repair && count_healable(result))
        err = repair(result, online);
    if (err)
        return err;
    enum dfs_check_outcome outcome = result->remaining ? DFS_CHECKED_DAMAGED
                                     : result->damage  ? DFS_CHECKED_REPAIRED
                                                       : DFS_CHECKED_CLEAN;
    dfs_health_checked(&online->volume->fs.health,
                       &(struct dfs_last_check){outcome, time(NULL), result->damage}, online->damage_known);
    return 0;
}

/* It has an engine of its own, on the CPU: a GPU would repeat in opening a mistake that it made in
 * sealing. */
int dfs_check_online(struct dfs_check_result *result, struct dfs_volume *volume,
                     const struct dfs_online_options *options, struct dfs_error *error)
{
    *result = (struct dfs_check_result){0};
    if (options->repair && !volume->writing)
        return dfs_fail(error, -EROFS,
                        "the mount is read-only; unmount it, and repair the volume with its key");
    if (atomic_exchange(&volume->being_checked, true))
        return dfs_fail(error, -EBUSY, "another check of this mount is under way; wait for it to end");
    struct dfs_error why = {""};
    struct online online = {volume, options, .error = &why,
                            .damage_known = volume->fs.health.troubles[DFS_TROUBLE_DAMAGE]};
    int err = dfs_engine_new(&online.engine, why.text, sizeof why.text,
                             &(struct dfs_engine_options){.mode = DFS_ENGINE_CPU, .threads = 1});
    if (!err) {
        *why.text = '\0';
        err = check_and_repair(result, &online);
        dfs_engine_free(online.engine);
    }
    free(online.bad_twins.items);
    volume->being_checked = false;
    if (err && !*why.text)
        dfs_error_set(&why, "cannot finish the %s: %s; see dynafs --status and the log, and try again",
                      result->repaired ? "repair" : "check", strerror(-err));
    return err ? dfs_fail(error, err, "%s", why.text) : 0;
}
