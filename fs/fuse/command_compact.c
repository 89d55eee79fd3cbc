#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/fuse/commands.h"
#include "fs/fuse/control.h"
#include "fs/fuse/publishing.h"
#include "fs/upkeep/compaction.h"

static const struct {
    const char *name, *words;
    int err; /* The command's result. */
} keepers[DFS_KEEPERS] = {
    [DFS_KEPT_BY_SNAPSHOT] = {"snapshot", "kept by snapshots; delete those, and compact again", 0},
    [DFS_KEPT_BY_COPY] = {"copy", "kept for a copy or a check; compact again when it has ended", 0},
    [DFS_KEPT_BY_READER] = {"reader", "still being read; compact again when that has ended", 0},
    [DFS_KEPT_BY_OPEN_FILE] = {"open-file",
                               "still open; close them, and compact again (lsof +L1 shows who has them open)",
                               0},
    [DFS_KEPT_BY_DAMAGE] = {"damage", "with data in use that cannot be read; run dynafs-fsck", -EIO},
    [DFS_KEPT_BY_NO_ROOM] =
        {"no-room", "with data in use that there is no space to move; free some space, and compact again",
         -ENOSPC},
    [DFS_KEPT_BY_DISK] = {"undeletable", "that could not be deleted; see the log", -EIO},
};

/* In a bucket, what compacting has replaced stays for the readers until its grace has passed. */
static bool is_complete(const struct dfs_compacted *result, bool in_bucket)
{
    bool complete = !result->strays.count && !in_bucket;
    for (size_t i = 0; i < DFS_KEEPERS; i++)
        complete &= !result->kept[i].count;
    return complete;
}

static uint64_t freed(const struct dfs_compacted *result)
{
    return result->bytes_before - dfs_min(result->bytes_before, result->bytes_after);
}

static int print_text(FILE *out, const struct dfs_compacted *result, bool in_bucket)
{
    fprintf(out, "freed %s; the segments now take %s\n", dfs_text_size(freed(result)).text,
            dfs_text_size(result->bytes_after).text);
    for (size_t i = 0; i < DFS_KEEPERS; i++) {
        uint64_t count = result->kept[i].count;
        if (count)
            fprintf(out, "remains: %s in %" PRIu64 " %s%s %s\n", dfs_text_size(result->kept[i].bytes).text,
                    count, i == DFS_KEPT_BY_OPEN_FILE ? "deleted file" : "old segment", count == 1 ? "" : "s",
                    keepers[i].words);
    }
    const struct dfs_strays *strays = &result->strays;
    for (size_t i = 0; i < dfs_min(strays->count, DFS_MAX_STRAYS); i++) {
        fputs("remains: ", out);
        dfs_text_print(out, strays->paths[i]);
        fputs(" in the volume's folder, which dynafs does not use; delete it by hand if nothing needs it\n",
              out);
    }
    if (strays->count > DFS_MAX_STRAYS)
        fprintf(out, "remains: %" PRIu64 " more such files\n", strays->count - DFS_MAX_STRAYS);
    if (in_bucket)
        fputs("remains: the objects that were replaced, until a writable mount deletes them after the grace "
              "period, and any old versions that the bucket keeps\n",
              out);
    fputs(is_complete(result, in_bucket) ? "Nothing that was deleted is left in the volume.\n"
                                         : "What remains may contain deleted data.\n",
          out);
    return 0;
}

static int print_json(FILE *out, const struct dfs_compacted *result, bool in_bucket)
{
    json_t *remains = json_array(), *strays = json_array();
    for (size_t i = 0; i < DFS_KEEPERS; i++) {
        if (result->kept[i].count)
            dfs_json_append(&remains, DFS_JSON_OBJECT({"cause", dfs_json_text(keepers[i].name)},
                                                      {"count", dfs_json_u64(result->kept[i].count)},
                                                      {"bytes", dfs_json_u64(result->kept[i].bytes)}));
    }
    if (in_bucket)
        dfs_json_append(&remains, DFS_JSON_OBJECT({"cause", dfs_json_text("grace")}, {"count", json_null()},
                                                  {"bytes", json_null()}));
    for (size_t i = 0; i < dfs_min(result->strays.count, DFS_MAX_STRAYS); i++)
        dfs_json_append(&strays, dfs_json_text(result->strays.paths[i]));
    return dfs_json_print(
        out, DFS_JSON_OBJECT({"freed_bytes", dfs_json_u64(freed(result))},
                             {"stored_bytes", dfs_json_u64(result->bytes_after)},
                             {"complete", json_boolean(is_complete(result, in_bucket))}, {"remains", remains},
                             {"unused_files", dfs_json_u64(result->strays.count)}, {"unused_paths", strays}));
}

static int send_report(struct dfs_order *order, const struct dfs_compacted *result, bool in_bucket)
{
    char *text = NULL;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    if (!out)
        return -ENOMEM;
    int err =
        (strcmp(order->arguments[0].data, "json") == 0 ? print_json : print_text)(out, result, in_bucket);
    err = fclose(out) || err ? -ENOMEM : dfs_order_output(order, text, len);
    free(text);
    return err;
}

static int send_progress(void *order, uint64_t done, uint64_t total)
{
    return dfs_order_progress(order, done, total);
}

static int run(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    const struct dfs_daemon *daemon = context;
    struct dfs_compacted result;
    int err = dfs_compact(&result, &daemon->request->upkeep->cleaner, send_progress, order, reply);
    if (!err)
        err = dfs_publish(daemon->request, "the compacted volume is", reply);
    if (!err)
        err = send_report(order, &result, daemon->request->bucket);
    for (size_t i = 0; !err && i < DFS_KEEPERS; i++) {
        if (result.kept[i].count && keepers[i].err)
            err = dfs_fail(reply, keepers[i].err, "old segments remain %s", keepers[i].words);
    }
    return err;
}

const struct dfs_command dfs_compact_command = {
    .name = DFS_COMMAND_COMPACT, .min_arguments = 1, .max_arguments = 1, .run = run};
