/* What a mount says of itself through attributes of its root. The daemon writes what `dynafs --status`
 * prints, so that a command of any version shows all it has. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/fuse/control.h"
#include "fs/fuse/daemon.h"

struct facts {
    const struct dfs_mount_request *request;
    const struct dfs_identity *identity;
    struct dfs_volume_status volume;
    struct dfs_engine_status engine;
    struct dfs_hash_text hash;
    const char *state;
};

static void print_text(FILE *out, const struct facts *facts)
{
    const struct dfs_volume_status *volume = &facts->volume;
    const struct dfs_engine_status *engine = &facts->engine;
    fputs("volume:      ", out);
    dfs_text_print(out, facts->request->source);
    fprintf(out, "\nstate:       %s\n", facts->state);
    if (*facts->volume.health.cause) {
        fputs("cause:       ", out);
        dfs_text_print(out, facts->volume.health.cause);
        fputc('\n', out);
    }
    fprintf(out, "cipher:      %s, in chunks of %" PRIu32 " KiB\n", facts->identity->cipher->name,
            facts->identity->chunk_size / 1024);
    fprintf(out, "engine:      %s (CPU code: %s)\n", dfs_engine_mode_name(engine->mode), engine->vector);
    fprintf(out, "GPU:         %s%s\n", engine->gpu_active ? "" : "none: ", engine->gpu);
    fprintf(out, "generation:  %" PRIu64 "\nroot hash:   %s\n", volume->pages.contents_generation,
            facts->hash.text);
    fprintf(out, "files:       %s in %" PRIu64 " inodes\n", dfs_text_size(volume->live_bytes).text,
            volume->inodes);
    fprintf(out, "space:       %s of data, %s of store, %s free\n", dfs_text_size(volume->data_bytes).text,
            dfs_text_size(volume->pages.log_bytes).text, dfs_text_size(volume->space.free).text);
    fprintf(out, "sealed:      %s on the GPU, %s on the CPU\n", dfs_text_size(engine->gpu_sealed).text,
            dfs_text_size(engine->cpu_sealed).text);
    fprintf(out, "opened:      %s on the GPU, %s on the CPU\n", dfs_text_size(engine->gpu_opened).text,
            dfs_text_size(engine->cpu_opened).text);
}

static int print_json(FILE *out, const struct facts *facts)
{
    const struct dfs_volume_status *volume = &facts->volume;
    const struct dfs_engine_status *engine = &facts->engine;
    const struct {
        const char *key, *value;
    } texts[] = {
        {"volume", facts->request->source},
        {"mountpoint", facts->request->mountpoint},
        {"state", facts->state},
        {"cause", *facts->volume.health.cause ? facts->volume.health.cause : NULL},
        {"cipher", facts->identity->cipher->name},
        {"engine", dfs_engine_mode_name(engine->mode)},
        {"cpu_code", engine->vector},
        {"gpu", engine->gpu_active ? engine->gpu : NULL},
        {"no_gpu_reason", engine->gpu_active ? NULL : engine->gpu},
        {"root_hash", facts->hash.text},
    };
    const struct {
        const char *key;
        uint64_t value;
    } numbers[] = {
        {"pid", getpid()},
        {"chunk_size", facts->identity->chunk_size},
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
    bool failed = false;
    for (size_t i = 0; i < DFS_COUNT(texts); i++)
        failed |= json_object_set_new(object, texts[i].key, dfs_json_text(texts[i].value)) != 0;
    for (size_t i = 0; i < DFS_COUNT(numbers); i++)
        failed |= json_object_set_new(object, numbers[i].key, dfs_json_u64(numbers[i].value)) != 0;
    return dfs_json_print(out, object) || failed ? -ENOMEM : 0;
}

/* Returns the text for the caller to free, or NULL. */
static char *render(const struct dfs_daemon *daemon, bool json)
{
    struct facts facts = {.request = daemon->request, .identity = daemon->fs->identity};
    if (dfs_volume_status(&facts.volume, daemon->request->volume))
        return NULL;
    dfs_engine_status(&facts.engine, daemon->fs->engine);
    facts.hash = dfs_text_hash(facts.volume.pages.hash.bytes);
    facts.state = facts.volume.read_only ? "read-only" : "read-write";
    if (facts.volume.health.condition > DFS_DAMAGED)
        facts.state = dfs_condition_name(facts.volume.health.condition);

    char *text = NULL;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    if (!out)
        return NULL;
    int err = 0;
    if (json)
        err = print_json(out, &facts);
    else
        print_text(out, &facts);
    if (fclose(out) == 0 && !err)
        return text;
    free(text);
    return NULL;
}

static void reply_text(fuse_req_t req, const char *text, size_t capacity)
{
    dfs_reply_sized(req, text, text ? (ssize_t)strlen(text) : -EIO, capacity);
}

static void reply_mapped(fuse_req_t req, size_t capacity)
{
    const struct dfs_daemon *daemon = dfs_daemon_of(req);
    uint64_t answered = daemon->mapped_answered;
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, answered);
    if (answered == daemon->mapped_received)
        reply_text(req, text, capacity);
    else
        fuse_reply_err(req, EAGAIN);
}

/* The kernel lets anyone ask for a system attribute, even a user who may not enter the mount. */
void dfs_reply_status(fuse_req_t req, const char *name, size_t capacity)
{
    const struct dfs_daemon *daemon = dfs_daemon_of(req);
    uid_t caller = fuse_req_ctx(req)->uid;
    bool json = strcmp(name, DFS_STATUS_JSON_XATTR) == 0,
         status = json || strcmp(name, DFS_STATUS_XATTR) == 0;
    if (caller != 0 && caller != getuid() && !(status && daemon->request->options.allow_other)) {
        fuse_reply_err(req, EACCES);
    } else if (status) {
        char *text = render(daemon, json);
        reply_text(req, text, capacity);
        free(text);
    } else if (strcmp(name, DFS_CHANNEL_XATTR) == 0) {
        reply_text(req, dfs_channel_name(daemon->request->channel), capacity);
    } else if (strcmp(name, DFS_MAPPED_XATTR) == 0) {
        reply_mapped(req, capacity);
    } else {
        fuse_reply_err(req, ENODATA);
    }
}
