#include "fs/base/text.h"
#include "fs/remote/address.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

/* AWS is stricter with new buckets, but its old ones and other stores have capitals and underscores. */
static bool is_bucket_name(const char *name, size_t len)
{
    return len >= 3 && len <= DFS_S3_MAX_BUCKET_LEN && !strchr(".-", name[0]) &&
           !strchr(".-", name[len - 1]) &&
           strspn(name, LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-") == len;
}

static int check_bucket(const char *name, size_t len, struct dfs_error *error)
{
    static const char directory[] = "--x-s3";
    /* Some tools take KEY:SECRET@ here, so this message repeats nothing. */
    if (strcspn(name, ":@") < len)
        return dfs_fail(error, -EINVAL,
                        "an s3:// URL cannot contain credentials, host or port; write s3://BUCKET/PATH, and "
                        "set AWS_PROFILE or AWS_ENDPOINT_URL");
    if (!is_bucket_name(name, len))
        return dfs_fail(error, -EINVAL,
                        "'%.*s' is not a valid bucket name, which has 3 to 63 letters, digits, dots and "
                        "hyphens; write s3://BUCKET/PATH",
                        len < 100 ? (int)len : 100, name);
    if (len > strlen(directory) && memcmp(name + len - strlen(directory), directory, strlen(directory)) == 0)
        return dfs_fail(error, -EINVAL,
                        "'%.*s' is a directory bucket, which does not list its objects in order; use a "
                        "general purpose bucket",
                        (int)len, name);
    return 0;
}

int dfs_s3_url_parse(struct dfs_s3_url *url, const char *text, struct dfs_error *error)
{
    if (!dfs_is_s3_url(text))
        return dfs_fail(error, -EINVAL, "a bucket's URL begins with s3://; write s3://BUCKET/PATH");
    const char *bucket = text + strlen(DFS_S3_SCHEME), *rest = strchrnul(bucket, '/');
    int err = check_bucket(bucket, rest - bucket, error);
    if (err)
        return err;
    if (!dfs_text_is_plain(rest))
        return dfs_fail(error, -EINVAL,
                        "the path in the URL has a control character, or is not UTF-8; choose another");

    struct dfs_s3_url parsed = {0};
    char *path = mempcpy(parsed.text, text, rest - text), *end = path;
    while (*(rest += strspn(rest, "/"))) {
        size_t len = strcspn(rest, "/");
        if (len <= 2 && strspn(rest, ".") == len)
            return dfs_fail(error, -EINVAL,
                            "the path in the URL has '.' or '..' as a component, which object stores treat "
                            "differently; write the path without them");
        if (end - path + len > DFS_S3_MAX_PATH_LEN)
            return dfs_fail(error, -EINVAL, "the path in the URL is over %d bytes long; choose a shorter one",
                            DFS_S3_MAX_PATH_LEN);
        *end++ = '/';
        end = mempcpy(end, rest, len);
        rest += len;
    }
    *url = parsed;
    return 0;
}

void dfs_s3_address_make(struct dfs_s3_address *address, const struct dfs_s3_url *url,
                         const struct dfs_s3_settings *settings)
{
    const char *bucket = url->text + strlen(DFS_S3_SCHEME), *path = strchrnul(bucket, '/');
    *address = (struct dfs_s3_address){.scheme = "https"};
    memcpy(address->bucket, bucket, path - bucket);
    if (*path)
        stpcpy(stpcpy(address->prefix, path + 1), "/");

    /* AWS's certificate covers one label before its own names, so a bucket with a dot goes in the path. */
    bool is_label = !address->bucket[strspn(address->bucket, LOWER_AND_DIGITS "-")];
    bool in_host = is_label && (settings->style == DFS_S3_STYLE_VIRTUAL ||
                                (settings->style == DFS_S3_STYLE_AUTO && !settings->endpoint[0]));
    char *host = in_host ? stpcpy(stpcpy(address->host, address->bucket), ".") : address->host;
    char *root = address->root;
    if (settings->endpoint[0]) {
        const char *name = strstr(settings->endpoint, "://") + strlen("://"), *base = strchrnul(name, '/');
        if (strncmp(settings->endpoint, "http:", strlen("http:")) == 0)
            address->scheme = "http";
        memcpy(host, name, base - name);
        root = stpcpy(root, base);
    } else {
        snprintf(host, DFS_S3_MAX_ENDPOINT_LEN, "s3%s%s.%s.amazonaws.com%s", settings->fips ? "-fips" : "",
                 settings->dualstack ? ".dualstack" : "", settings->region,
                 strncmp(settings->region, "cn-", strlen("cn-")) == 0 ? ".cn" : "");
    }
    if (!in_host)
        stpcpy(stpcpy(root, "/"), address->bucket);
}
