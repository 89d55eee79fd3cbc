#include "fs/remote/s3.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

#include "fs/remote/listing.h"

struct s3 {
    struct dfs_remote remote;
    struct dfs_s3_client client;
};

static struct dfs_s3_client *client_of(struct dfs_remote *remote)
{
    return &((struct s3 *)remote)->client;
}

static int change(struct dfs_remote *remote, const struct dfs_s3_call *call, struct dfs_error *error)
{
    struct dfs_http_reply reply;
    int err = dfs_s3_client_call(&reply, client_of(remote), call, error);
    free(reply.text.items);
    return err;
}

static int s3_put(struct dfs_remote *remote, const char *key, const void *data, size_t len,
                  enum dfs_put_mode mode, struct dfs_error *error)
{
    enum dfs_s3_action action = mode == DFS_PUT_IF_ABSENT ? DFS_S3_CREATE : DFS_S3_PUT;
    return change(remote, &(struct dfs_s3_call){action, .key = key, .data = data, .len = len}, error);
}

static int s3_remove(struct dfs_remote *remote, const char *key, struct dfs_error *error)
{
    int err = change(remote, &(struct dfs_s3_call){DFS_S3_DELETE, .key = key}, error);
    return err == -ENOENT ? 0 : err;
}

/* Reads `lead` and a number. Returns what follows, or NULL, which it also passes on. */
static const char *take_number(uint64_t *number, const char *text, const char *lead)
{
    if (!text || strncmp(text, lead, strlen(lead)) != 0 || !isdigit((unsigned char)text[strlen(lead)]))
        return NULL;
    char *end;
    *number = strtoull(text + strlen(lead), &end, 10);
    return end;
}

/* Did just the bytes come that were asked for, or fewer only because the object ends? */
static bool is_the_range(const struct dfs_http_reply *reply, uint64_t off, size_t len)
{
    uint64_t first = 0, last = 0, size = 0;
    if (reply->status == 416)
        return !take_number(&size, reply->content_range, "bytes */") || size <= off;
    if (!reply->content_range[0]) {
        /* This is the whole object, if the ETag shows that it is an object at all. */
        bool whole = reply->content_length == (int64_t)reply->out_len;
        return reply->status == 200 && reply->has_etag &&
               (off == 0 ? whole || reply->out_len == len : reply->content_length == 0);
    }
    const char *end = take_number(&first, reply->content_range, "bytes ");
    end = take_number(&size, take_number(&last, end, "-"), "/");
    return end && !*end && first == off && off < size && last == off + reply->out_len - 1 &&
           reply->out_len == (size - off < len ? size - off : len) &&
           (reply->content_length < 0 || reply->content_length == (int64_t)reply->out_len);
}

static ssize_t s3_get(struct dfs_remote *remote, void *out, size_t len, const char *key, uint64_t off,
                      struct dfs_error *error)
{
    assert(len > 0);
    struct dfs_http_reply reply;
    struct dfs_s3_call call = {DFS_S3_GET, .key = key, .out = out, .len = len, .off = off};
    int err = dfs_s3_client_call(&reply, client_of(remote), &call, error);
    free(reply.text.items);
    if (!err && !is_the_range(&reply, off, len))
        err = dfs_s3_client_garbled(client_of(remote), "other bytes than were asked for", error);
    return err ? err : (ssize_t)reply.out_len;
}

static int s3_list(struct dfs_remote *remote, struct dfs_array *objects, const struct dfs_list_query *query,
                   struct dfs_error *error)
{
    return dfs_s3_list(client_of(remote), objects, query, error);
}

static uint64_t s3_silence(struct dfs_remote *remote, struct dfs_error *why)
{
    return dfs_http_silence(client_of(remote)->http, why);
}

static void s3_cancel(struct dfs_remote *remote)
{
    client_of(remote)->cancelled = true;
}

static void s3_free(struct dfs_remote *remote)
{
    dfs_s3_client_close(client_of(remote));
    free(remote);
}

static const struct dfs_remote_ops s3_ops = {.put = s3_put,
                                             .get = s3_get,
                                             .list = s3_list,
                                             .remove = s3_remove,
                                             .silence = s3_silence,
                                             .cancel = s3_cancel,
                                             .free = s3_free};

int dfs_s3_open(struct dfs_remote **out, const struct dfs_s3_url *url, struct dfs_error *error)
{
    struct s3 *s3 = calloc(1, sizeof *s3);
    if (!s3)
        return dfs_fail(error, -ENOMEM, "out of memory");
    s3->remote.ops = &s3_ops;
    int err = dfs_s3_client_open(&s3->client, url, error);
    if (err) {
        s3_free(&s3->remote);
        return err;
    }
    *out = &s3->remote;
    return 0;
}

int dfs_s3_find_endpoint(char *out, size_t size, struct dfs_error *error)
{
    struct dfs_aws_files files;
    struct dfs_s3_settings settings;
    int err = dfs_aws_files_find(&files, error);
    if (!err && !(err = dfs_s3_settings_read(&settings, &files, error)))
        snprintf(out, size, "%s", settings.endpoint);
    return err;
}

const char *dfs_s3_endpoint(const struct dfs_remote *remote)
{
    assert(remote->ops == &s3_ops);
    return ((const struct s3 *)remote)->client.settings.endpoint;
}
