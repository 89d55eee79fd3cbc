#include "fs/remote/client.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdlib.h>

enum { STALL_S = 30, MD5_LEN = 16, MD5_TEXT_LEN = 24 };

static const char empty_hash[] = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

int dfs_s3_client_open(struct dfs_s3_client *client, const struct dfs_s3_url *url, struct dfs_error *error)
{
    struct dfs_aws_files files;
    int err = dfs_aws_files_find(&files, error);
    if (!err)
        err = dfs_s3_settings_read(&client->settings, &files, error);
    if (!err)
        err = dfs_credentials_open(&client->credentials, &files, &client->cancelled, error);
    if (err)
        return err;
    dfs_s3_address_make(&client->address, url, &client->settings);
    struct dfs_http_options options = {client->address.host, client->settings.ca_bundle, STALL_S,
                                       &client->cancelled};
    return dfs_http_open(&client->http, &options) ? dfs_fail(error, -ENOMEM, "out of memory") : 0;
}

void dfs_s3_client_close(struct dfs_s3_client *client)
{
    dfs_http_free(client->http);
    dfs_credentials_free(client->credentials);
}

int dfs_s3_client_garbled(const struct dfs_s3_client *client, const char *what, struct dfs_error *error)
{
    return dfs_fail(
        error, -EAGAIN,
        "%s sent %s; if that persists, check any proxy, and that AWS_ENDPOINT_URL names the server's S3 port",
        client->address.host, what);
}

static bool is_put(const struct dfs_s3_call *call)
{
    return call->action == DFS_S3_PUT || call->action == DFS_S3_CREATE;
}

static bool digest(char text[static MD5_TEXT_LEN + 1], const void *data, size_t len)
{
    uint8_t md5[MD5_LEN];
    /* It only detects damage, so it may come from outside a FIPS module that OpenSSL is set to prefer. */
    if (!EVP_Q_digest(NULL, "MD5", "-fips", data, len, md5, NULL))
        return false;
    EVP_EncodeBlock((uint8_t *)text, md5, sizeof md5);
    return true;
}

enum { MAX_PATH_SIZE = sizeof(struct dfs_s3_address) + 3 * (DFS_S3_MAX_PATH_LEN + DFS_MAX_KEY_LEN) };

static void make_path(char out[static MAX_PATH_SIZE], const struct dfs_s3_address *address, const char *key)
{
    char *end = stpcpy(out, address->root);
    if (key || end == out)
        end = stpcpy(end, "/");
    if (key) {
        assert(strlen(key) <= DFS_MAX_KEY_LEN);
        dfs_aws_encode(dfs_aws_encode(end, address->prefix, true), key, true);
    }
}

/* The signature covers a body through its MD5, which the store checks, so the body is hashed only once. */
static int sign_and_send(struct dfs_http_reply *reply, struct dfs_s3_client *client,
                         const struct dfs_s3_call *call, const struct dfs_aws_key *key,
                         struct dfs_error *error)
{
    const struct dfs_s3_address *address = &client->address;
    char path[MAX_PATH_SIZE], md5[MD5_TEXT_LEN + 1], range[64], date[32], *url;
    if (is_put(call) && !digest(md5, call->data, call->len))
        return dfs_fail(error, -EACCES, "OpenSSL offers no MD5, which S3 needs; enable its default provider");
    make_path(path, address, call->key);
    snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, call->off, call->off + call->len - 1);
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){0}));

    struct dfs_authorization authorization;
    const char *payload_hash = is_put(call) ? "UNSIGNED-PAYLOAD" : empty_hash;
    const struct dfs_header_field fields[] = {
        {"content-md5", is_put(call) ? md5 : NULL},
        {"host", address->host},
        {"if-none-match", call->action == DFS_S3_CREATE ? "*" : NULL},
        {"range", call->action == DFS_S3_GET ? range : NULL},
        {"x-amz-content-sha256", payload_hash},
        {"x-amz-date", date},
        {"x-amz-security-token", key->token[0] ? key->token : NULL},
        {"authorization", authorization.text}, /* It signs the others. */
    };
    const struct dfs_signed_request signing = {
        .method = is_put(call)                    ? "PUT"
                  : call->action == DFS_S3_DELETE ? "DELETE"
                                                  : "GET",
        .path = path,
        .query = call->query ? call->query : "",
        .fields = fields,
        .field_count = sizeof fields / sizeof *fields - 1,
        .payload_hash = payload_hash,
        .date = date,
        .region = client->settings.region,
    };
    if (dfs_aws_sign(&authorization, &signing, key) != 0 ||
        asprintf(&url, "%s://%s%s%s%s", address->scheme, address->host, path, call->query ? "?" : "",
                 signing.query) < 0)
        return dfs_fail(error, -ENOMEM, "out of memory");
    const struct dfs_http_request request = {
        .method = signing.method,
        .url = url,
        .fields = fields,
        .field_count = signing.field_count + 1,
        .body = call->data,
        .body_len = is_put(call) ? call->len : 0,
        .out = call->out,
        .out_capacity = call->len,
    };
    int err = dfs_http_send(reply, client->http, &request, error);
    free(url);
    return err;
}

static bool is_blank(const struct dfs_array *text)
{
    for (size_t i = 0; i < text->count; i++)
        if (!isspace(((const unsigned char *)text->items)[i]))
            return false;
    return true;
}

static int judge(const struct dfs_http_reply *reply, struct dfs_s3_client *client,
                 const struct dfs_s3_call *call, const struct dfs_aws_found *credentials,
                 struct dfs_error *error)
{
    /* Even a success may hold an error. A listing's own parser finds that out, which saves a second pass. */
    struct dfs_s3_fault fault = {0};
    bool success = reply->status == 200 || reply->status == (call->action == DFS_S3_GET ? 206 : 204);
    if (!success || call->action != DFS_S3_LIST)
        dfs_s3_fault_parse(&fault, reply->text.items, reply->text.count);
    if (success && !fault.code[0]) {
        dfs_credentials_accepted(client->credentials);
        return call->action == DFS_S3_LIST || is_blank(&reply->text)
                   ? 0
                   : dfs_s3_client_garbled(client, "a reply that is not valid S3", error);
    }
    if (call->action == DFS_S3_GET && reply->status == 416)
        return 0;

    bool key_may_help;
    struct dfs_s3_refusal refusal = {call->action, reply, &fault, &client->address, client->settings.region,
                                     credentials};
    int err = dfs_s3_refusal_judge(&key_may_help, &refusal, error);
    if (err == -ENOENT || err == -EEXIST)
        dfs_credentials_accepted(client->credentials);
    return key_may_help && dfs_credentials_refused(client->credentials, &credentials->key) ? -EAGAIN : err;
}

int dfs_s3_client_call(struct dfs_http_reply *reply, struct dfs_s3_client *client,
                       const struct dfs_s3_call *call, struct dfs_error *error)
{
    *reply = (struct dfs_http_reply){0};
    if (client->cancelled)
        return dfs_fail(error, -ECANCELED, "the request was cancelled");
    struct dfs_aws_found credentials;
    int err = dfs_credentials_get(&credentials, client->credentials, error);
    if (!err)
        err = sign_and_send(reply, client, call, &credentials.key, error);
    if (!err)
        err = judge(reply, client, call, &credentials, error);
    OPENSSL_cleanse(&credentials, sizeof credentials);
    return err;
}
