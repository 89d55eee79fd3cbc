/* What a mount of a bucket adds to the status for people, and to the JSON. */
#include <inttypes.h>

#include "fs/base/text.h"
#include "fs/fuse/status.h"

static const char *fsync_of(const struct dfs_bucket_status *bucket)
{
    return bucket->local_fsync ? "local" : "bucket";
}

void dfs_status_print_bucket(FILE *out, const struct dfs_status *status)
{
    const struct dfs_bucket_status *bucket = &status->bucket;
    fprintf(out, "bucket:      %s at record %" PRIu64 "\n", dfs_text_size(bucket->stored_bytes).text,
            bucket->mark.record);
    fprintf(out, "cache:       %s of %s, in ", dfs_text_size(bucket->cached_bytes).text,
            dfs_text_size(bucket->cache_size).text);
    dfs_text_print(out, status->request->cache);
    if (!status->volume.read_only) {
        fprintf(out, "\nto upload:   %s", dfs_text_size(bucket->unpublished_bytes).text);
        if (bucket->unpublished_ms)
            fprintf(out, ", the oldest for %" PRIu64 " s", bucket->unpublished_ms / 1000);
        fprintf(out, " (fsync=%s)", fsync_of(bucket));
    }
    const uint64_t *requests = bucket->requests;
    fprintf(out,
            "\nrequests:    PUT %" PRIu64 ", GET %" PRIu64 ", LIST %" PRIu64 ", DELETE %" PRIu64
            ", failed %" PRIu64 "\n",
            requests[DFS_REQUEST_PUT], requests[DFS_REQUEST_GET], requests[DFS_REQUEST_LIST],
            requests[DFS_REQUEST_DELETE], bucket->failed_requests);
    fprintf(out, "traffic:     %s sent, %s received\n", dfs_text_size(bucket->sent_bytes).text,
            dfs_text_size(bucket->received_bytes).text);
    if (!*status->trouble.text)
        return;
    fputs("trouble:     ", out);
    if (bucket->failing_ms && !bucket->fenced)
        fprintf(out, "for %" PRIu64 " s: ", bucket->failing_ms / 1000);
    dfs_text_print(out, status->trouble.text);
    fputc('\n', out);
}

json_t *dfs_status_bucket_json(const struct dfs_status *status)
{
    const struct dfs_bucket_status *bucket = &status->bucket;
    if (!status->request->bucket)
        return json_null();
    const struct {
        const char *key;
        uint64_t value;
    } numbers[] = {
        {"record", bucket->mark.record},
        {"published_generation", bucket->mark.generation},
        {"stored_bytes", bucket->stored_bytes},
        {"cache_size", bucket->cache_size},
        {"cached_bytes", bucket->cached_bytes},
        {"refetched", bucket->refetched},
        {"unpublished_bytes", bucket->unpublished_bytes},
        {"unpublished_ms", bucket->unpublished_ms},
        {"put_requests", bucket->requests[DFS_REQUEST_PUT]},
        {"get_requests", bucket->requests[DFS_REQUEST_GET]},
        {"list_requests", bucket->requests[DFS_REQUEST_LIST]},
        {"delete_requests", bucket->requests[DFS_REQUEST_DELETE]},
        {"failed_requests", bucket->failed_requests},
        {"sent_bytes", bucket->sent_bytes},
        {"received_bytes", bucket->received_bytes},
        {"stale_reads", bucket->stale_reads},
        {"failing_ms", bucket->failing_ms},
        {"grace_ms", bucket->grace_ms},
        {"outage_ms", bucket->outage_ms},
    };
    json_t *object =
        DFS_JSON_OBJECT({"cache", dfs_json_text(status->request->cache)},
                        {"fsync", dfs_json_text(fsync_of(bucket))}, {"fenced", json_boolean(bucket->fenced)},
                        {"trouble", dfs_json_text(*status->trouble.text ? status->trouble.text : NULL)});
    for (size_t i = 0; i < DFS_COUNT(numbers); i++)
        object = DFS_JSON_EXTEND(object, {numbers[i].key, dfs_json_u64(numbers[i].value)});
    return object;
}
