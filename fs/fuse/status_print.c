#include <inttypes.h>
#include <unistd.h>

#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/fuse/status.h"

static const struct {
    const char *kind, *key, *words;
} troubles[DFS_TROUBLES] = {
    [DFS_TROUBLE_DAMAGE] = {"damage", "damage_errors", "damage"},
    [DFS_TROUBLE_TWIN] = {"twin", "twin_errors", "mirror"},
    [DFS_TROUBLE_READ] = {"read", "read_errors", "read"},
    [DFS_TROUBLE_COMMIT] = {"commit", "commit_errors", "commit"},
    [DFS_TROUBLE_NO_ROOM] = {"no_room", "no_room_errors", "no space"},
    [DFS_TROUBLE_DROPPED] = {"dropped", "dropped_errors", "dropped"},
};

static const char *const outcomes[] = {
    [DFS_CHECKED_CLEAN] = "clean", [DFS_CHECKED_REPAIRED] = "repaired", [DFS_CHECKED_DAMAGED] = "damaged"};

enum { USES = 5 };

struct uses {
    struct {
        const char *name, *key;
        uint64_t bytes;
    } of[USES];
};

static struct uses uses_of(const struct dfs_status *status)
{
    const struct dfs_space_split *split = &status->volume.split;
    return (struct uses){{{"files", "files_bytes", split->files},
                          {"snapshots", "snapshots_bytes", split->snapshots},
                          {"reclaimable", "reclaimable_bytes", split->reclaimable},
                          {"metadata", "metadata_bytes", split->metadata},
                          {"reserve", "reserve_bytes", split->reserve}}};
}

static const char *cause_of(const struct dfs_status *status)
{
    return *status->health.diagnosis.cause ? status->health.diagnosis.cause : NULL;
}

/* For people */

static void print_line(FILE *out, const char *label, const char *text)
{
    fprintf(out, "%-13s", label);
    dfs_text_print(out, text);
    fputc('\n', out);
}

static void print_time(FILE *out, int64_t seconds)
{
    char text[32];
    time_t when = seconds;
    struct tm fields;
    bool known = seconds && gmtime_r(&when, &fields) && strftime(text, sizeof text, "%F %T UTC", &fields);
    fputs(known ? text : "unknown", out);
}

static void print_upkeep(FILE *out, const struct dfs_status *status)
{
    struct uses uses = uses_of(status);
    for (size_t i = 0; i < USES; i++)
        fprintf(out, "%s%s %s", i ? ", " : "used by:     ", uses.of[i].name,
                dfs_text_size(uses.of[i].bytes).text);
    for (size_t i = 0; i < DFS_TROUBLES; i++)
        fprintf(out, "%s%s %" PRIu64, i ? ", " : "\nerrors:      ", troubles[i].words,
                status->health.troubles[i]);
    fputs("\nlast commit: ", out);
    print_time(out, status->volume.pages.stamp.time);
    const struct dfs_last_check *check = &status->health.last_check;
    fputs("\nlast check:  ", out);
    if (check->outcome)
        print_time(out, check->time);
    fprintf(out, "%s%s\n", check->outcome ? ", " : "",
            check->outcome ? outcomes[check->outcome] : "none since it was mounted");
    for (size_t i = 0; i < status->path_count; i++)
        print_line(out, "affected:", status->paths[i]);
    if (status->more_paths)
        print_line(out, "affected:", "and more, which dynafs-fsck lists");
}

int dfs_status_print(FILE *out, const struct dfs_status *status)
{
    const struct dfs_volume_status *volume = &status->volume;
    const struct dfs_engine_status *engine = &status->engine;
    struct dfs_hash_text hash = dfs_text_hash(volume->pages.hash.bytes);
    print_line(out, "volume:", status->request->source);
    print_line(out, "state:", status->state);
    print_line(out, "health:", dfs_grade_name(status->health.grade));
    if (cause_of(status))
        print_line(out, "cause:", cause_of(status));
    fprintf(out, "cipher:      %s, in chunks of %" PRIu32 " KiB\n", status->identity->cipher->name,
            status->identity->chunk_size / 1024);
    fprintf(out, "engine:      %s (CPU code: %s)\n", dfs_engine_mode_name(engine->mode), engine->vector);
    fprintf(out, "GPU:         %s%s\n", engine->gpu_active ? "" : "none: ", engine->gpu);
    fprintf(out, "generation:  %" PRIu64 "\nroot hash:   %s\n", volume->pages.contents_generation, hash.text);
    fprintf(out, "files:       %s in %" PRIu64 " inodes\n", dfs_text_size(volume->live_bytes).text,
            volume->inodes);
    fprintf(out, "space:       %s of data, %s of metadata, %s free\n", dfs_text_size(volume->data_bytes).text,
            dfs_text_size(volume->pages.log_bytes).text, dfs_text_size(volume->space.free).text);
    fprintf(out, "sealed:      %s encrypted on the GPU, %s on the CPU\n",
            dfs_text_size(engine->gpu_sealed).text, dfs_text_size(engine->cpu_sealed).text);
    fprintf(out, "opened:      %s decrypted on the GPU, %s on the CPU\n",
            dfs_text_size(engine->gpu_opened).text, dfs_text_size(engine->cpu_opened).text);
    if (status->request->bucket)
        dfs_status_print_bucket(out, status);
    print_upkeep(out, status);
    return 0;
}

/* As JSON */

static json_t *time_json(int64_t seconds)
{
    return seconds ? json_integer(seconds) : json_null();
}

static json_t *add_upkeep(json_t *object, const struct dfs_status *status)
{
    const struct dfs_last_check *check = &status->health.last_check;
    json_t *paths = status->with_paths ? json_array() : json_null();
    for (size_t i = 0; i < status->path_count; i++)
        dfs_json_append(&paths, dfs_json_text(status->paths[i]));
    object = DFS_JSON_EXTEND(
        object, {"health", dfs_json_text(dfs_grade_name(status->health.grade))}, {"affected", paths},
        {"more_affected", json_boolean(status->more_paths)},
        {"last_commit", time_json(status->volume.pages.stamp.time)}, {"last_check", time_json(check->time)},
        {"last_check_result", dfs_json_text(outcomes[check->outcome])},
        {"last_check_problems", check->outcome ? dfs_json_u64(check->problems) : json_null()});
    for (size_t i = 0; i < DFS_TROUBLES; i++)
        object = DFS_JSON_EXTEND(object, {troubles[i].key, dfs_json_u64(status->health.troubles[i])});
    struct uses uses = uses_of(status);
    for (size_t i = 0; i < USES; i++)
        object = DFS_JSON_EXTEND(object, {uses.of[i].key, dfs_json_u64(uses.of[i].bytes)});
    return object;
}

int dfs_status_print_json(FILE *out, const struct dfs_status *status)
{
    const struct dfs_volume_status *volume = &status->volume;
    const struct dfs_engine_status *engine = &status->engine;
    struct dfs_hash_text hash = dfs_text_hash(volume->pages.hash.bytes);
    const struct {
        const char *key, *value;
    } texts[] = {
        {"volume", status->request->source},
        {"mountpoint", status->request->mountpoint},
        {"state", status->state},
        {"cause", cause_of(status)},
        {"cipher", status->identity->cipher->name},
        {"engine", dfs_engine_mode_name(engine->mode)},
        {"cpu_code", engine->vector},
        {"gpu", engine->gpu_active ? engine->gpu : NULL},
        {"no_gpu_reason", engine->gpu_active ? NULL : engine->gpu},
        {"root_hash", hash.text},
    };
    const struct {
        const char *key;
        uint64_t value;
    } numbers[] = {
        {"pid", getpid()},
        {"chunk_size", status->identity->chunk_size},
        {"generation", volume->pages.contents_generation},
        {"inodes", volume->inodes},
        {"live_bytes", volume->live_bytes},
        {"data_bytes", volume->data_bytes},
        {"store_bytes", volume->pages.log_bytes},
        {"free_bytes", volume->space.free},
        {"gpu_sealed_bytes", engine->gpu_sealed},
        {"gpu_opened_bytes", engine->gpu_opened},
        {"cpu_sealed_bytes", engine->cpu_sealed},
        {"cpu_opened_bytes", engine->cpu_opened},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < DFS_COUNT(texts); i++)
        object = DFS_JSON_EXTEND(object, {texts[i].key, dfs_json_text(texts[i].value)});
    for (size_t i = 0; i < DFS_COUNT(numbers); i++)
        object = DFS_JSON_EXTEND(object, {numbers[i].key, dfs_json_u64(numbers[i].value)});
    return dfs_json_print(
        out, DFS_JSON_EXTEND(add_upkeep(object, status), {"bucket", dfs_status_bucket_json(status)}));
}

/* For Prometheus */

/* The label tells the mounts of one collector apart. It is the volume's id, which says nothing about it. */
struct exposition {
    FILE *out;
    char id[2 * DFS_VOLUME_ID_LEN + 1];
    const char *name;
};

static void begin_metric(struct exposition *to, const char *name, const char *help)
{
    to->name = name;
    fprintf(to->out, "# HELP dynafs_%s %s\n# TYPE dynafs_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

static void put_sample(const struct exposition *to, const char *label, const char *value, uint64_t number)
{
    fprintf(to->out, "dynafs_%s{volume=\"%s\"", to->name, to->id);
    if (label)
        fprintf(to->out, ",%s=\"%s\"", label, value);
    fprintf(to->out, "} %" PRIu64 "\n", number);
}

static void put_metric(struct exposition *to, const char *name, const char *help, uint64_t number)
{
    begin_metric(to, name, help);
    put_sample(to, NULL, NULL, number);
}

static void put_bucket(struct exposition *to, const struct dfs_bucket_status *bucket)
{
    static const char *const kinds[DFS_REQUESTS] = {[DFS_REQUEST_PUT] = "put",
                                                    [DFS_REQUEST_GET] = "get",
                                                    [DFS_REQUEST_LIST] = "list",
                                                    [DFS_REQUEST_DELETE] = "delete"};
    put_metric(to, "bucket_stored_bytes",
               "Bytes that the volume takes in the bucket, without objects that await deletion.",
               bucket->stored_bytes);
    put_metric(to, "cache_size_bytes", "The size limit of the cache, in bytes.", bucket->cache_size);
    put_metric(to, "cached_bytes", "Bytes in the cache.", bucket->cached_bytes);
    put_metric(to, "cache_refetches_total", "How often damaged bytes in the cache were fetched again.",
               bucket->refetched);
    put_metric(to, "unpublished_bytes", "Bytes that are not uploaded yet.", bucket->unpublished_bytes);
    put_metric(to, "unpublished_seconds", "The age of the oldest commit that is not uploaded yet, or 0.",
               bucket->unpublished_ms / 1000);
    begin_metric(to, "bucket_requests_total", "Requests to the bucket, including retries.");
    for (size_t i = 0; i < DFS_REQUESTS; i++)
        put_sample(to, "kind", kinds[i], bucket->requests[i]);
    put_metric(to, "bucket_failed_requests_total", "Requests to the bucket that failed.",
               bucket->failed_requests);
    put_metric(to, "bucket_sent_bytes_total", "Bytes uploaded.", bucket->sent_bytes);
    put_metric(to, "bucket_received_bytes_total", "Bytes downloaded.", bucket->received_bytes);
    put_metric(to, "bucket_failing_seconds", "How long requests to the bucket have been failing, or 0.",
               dfs_div_up(bucket->failing_ms, 1000));
    put_metric(to, "bucket_fenced", "1 if another writer has taken over the bucket.", bucket->fenced);
}

int dfs_status_print_prometheus(FILE *out, const struct dfs_status *status)
{
    const struct dfs_volume_status *volume = &status->volume;
    const struct dfs_health_summary *health = &status->health;
    struct exposition to = {.out = out};
    dfs_text_hex(to.id, status->identity->id, DFS_VOLUME_ID_LEN);
    begin_metric(&to, "health", "1 for the volume's current health, and 0 for the other values.");
    for (enum dfs_grade grade = 0; grade < DFS_GRADES; grade++)
        put_sample(&to, "health", dfs_grade_name(grade), grade == health->grade);
    begin_metric(&to, "errors_total", "Errors since the volume was mounted.");
    for (size_t i = 0; i < DFS_TROUBLES; i++)
        put_sample(&to, "kind", troubles[i].kind, health->troubles[i]);
    begin_metric(&to, "used_bytes", "Bytes that the volume takes, by use.");
    struct uses uses = uses_of(status);
    for (size_t i = 0; i < USES; i++)
        put_sample(&to, "by", uses.of[i].name, uses.of[i].bytes);
    put_metric(&to, "free_bytes", "Free space for files, in bytes.", volume->space.free);
    put_metric(&to, "inodes", "The number of files, folders and links.", volume->inodes);
    put_metric(&to, "snapshots", "Snapshots.", volume->pages.snapshots);
    put_metric(&to, "read_only", "1 if the mount is read-only.", volume->read_only);
    put_metric(&to, "generation", "The number of the last commit.", volume->pages.contents_generation);
    put_metric(&to, "last_commit_timestamp_seconds",
               "When the last commit was made, or 0 if that is not known.", volume->pages.stamp.time);
    put_metric(&to, "last_check_timestamp_seconds", "When the last check of this mount ended, or 0.",
               health->last_check.time);
    put_metric(&to, "last_check_problems", "The number of problems that the last check found.",
               health->last_check.problems);
    begin_metric(&to, "last_check_result", "1 for the result of the last check, and 0 for the other values.");
    for (enum dfs_check_outcome outcome = DFS_CHECKED_CLEAN; outcome < DFS_COUNT(outcomes); outcome++)
        put_sample(&to, "result", outcomes[outcome], outcome == health->last_check.outcome);
    begin_metric(&to, "sealed_bytes_total", "Bytes encrypted.");
    put_sample(&to, "on", "cpu", status->engine.cpu_sealed);
    put_sample(&to, "on", "gpu", status->engine.gpu_sealed);
    begin_metric(&to, "opened_bytes_total", "Bytes decrypted.");
    put_sample(&to, "on", "cpu", status->engine.cpu_opened);
    put_sample(&to, "on", "gpu", status->engine.gpu_opened);
    if (status->request->bucket)
        put_bucket(&to, &status->bucket);
    return 0;
}
