#include "fs/fuse/publishing.h"

#include "fs/base/text.h"

struct quoted {
    char text[sizeof(struct dfs_error) / 2];
};

static struct quoted quote(const char *word)
{
    struct quoted quoted = {""};
    FILE *out = fmemopen(quoted.text, sizeof quoted.text - 1, "w");
    if (out) {
        dfs_text_print_quoted(out, word);
        fclose(out);
    }
    return quoted;
}

void dfs_explain_fenced(struct dfs_error *text, const struct dfs_bucket_status *status, const char *cache)
{
    dfs_error_set(text,
                  "%s, so the last changes stay in the cache; after unmounting, copy them out with "
                  "dynafs-fsck --extract DIR %s",
                  status->trouble.text, quote(cache).text);
}

static const char *cause_of(int err, const struct dfs_bucket_status *status)
{
    return *status->trouble.text ? status->trouble.text
           : err == -ECANCELED   ? "the daemon was told not to wait"
                                 : strerror(-err);
}

int dfs_publish(const struct dfs_mount_request *request, const char *done, struct dfs_error *error)
{
    if (!request->bucket)
        return 0;
    struct dfs_bucket_status status;
    int err;
    /* A full cache may take longer to upload than an outage may last. */
    do {
        err = dfs_bucket_publish(request->bucket);
        dfs_bucket_status(&status, request->bucket);
    } while (err == -ETIMEDOUT && !status.failing_ms);
    if (!err || err == -EINTR)
        return err ? -ECANCELED : 0;
    if (status.fenced) {
        dfs_explain_fenced(error, &status, request->cache);
        return -EROFS;
    }
    return dfs_fail(error, -EIO, "%s only in the cache so far: %s; the daemon keeps trying to upload", done,
                    cause_of(err, &status));
}

int dfs_publish_last(struct dfs_bucket *bucket, const char *url, const char *cache, int err,
                     struct dfs_error *error)
{
    struct dfs_bucket_status status;
    dfs_bucket_status(&status, bucket);
    if (status.claimed && status.failing_ms && !status.fenced)
        dfs_log(LOG_WARNING,
                "%s: waiting for the last changes to be uploaded; a second SIGTERM leaves them in the cache",
                url);
    struct dfs_error why = {""};
    int failure = dfs_bucket_release(bucket, &why);
    dfs_bucket_give_up(bucket);
    dfs_bucket_status(&status, bucket);
    if (status.fenced) {
        dfs_explain_fenced(&why, &status, cache);
        return dfs_fail(error, -EIO, "unmounted, but %s", why.text);
    }
    return !failure || err ? err
                           : dfs_fail(error, -EIO, "unmounted, but %s; the cache is %s", why.text, cache);
}
