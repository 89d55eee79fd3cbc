#include "fs/remote/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/base/clock.h"

enum {
    BUFFER_LEN = 512 << 10, /* For each direction of each connection. */
    MAX_IDLE = 32,
    CONNECT_LIMIT_S = 10,
    MAX_TEXT_LEN = 8 << 20, /* A page of the longest keys, all encoded, takes less than half of this. */
};

struct dfs_http {
    struct dfs_http_options options;
    _Atomic uint64_t moved_at_ns; /* When any transfer last moved, or one began while there was no other. */
    pthread_mutex_t lock;         /* Guards all below. */
    unsigned under_way;
    CURL *idle[MAX_IDLE]; /* Each has its own connection. The last was used last, so is least likely stale. */
    unsigned idle_count;
};

struct transfer {
    struct dfs_http *http;
    const struct dfs_http_request *request;
    struct dfs_http_reply *reply;
    CURL *curl;
    bool is_put, begun, out_full, stalled, out_of_memory;
    size_t sent;
    curl_off_t moved;
    uint64_t moved_at_ns;
    char detail[CURL_ERROR_SIZE];
};

int dfs_http_open(struct dfs_http **out, const struct dfs_http_options *options)
{
    struct dfs_http *http = calloc(1, sizeof *http);
    if (!http || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(http);
        return -ENOMEM;
    }
    http->options = *options;
    pthread_mutex_init(&http->lock, NULL);
    *out = http;
    return 0;
}

void dfs_http_free(struct dfs_http *http)
{
    if (!http)
        return;
    while (http->idle_count)
        curl_easy_cleanup(http->idle[--http->idle_count]);
    curl_global_cleanup();
    pthread_mutex_destroy(&http->lock);
    free(http);
}

static size_t send_body(char *out, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t left = transfer->request->body_len - transfer->sent,
           len = size * count < left ? size * count : left;
    if (len)
        memcpy(out, (const char *)transfer->request->body + transfer->sent, len);
    transfer->sent += len;
    return len;
}

static size_t take_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct dfs_http_reply *reply = transfer->reply;
    size_t len = size * count;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    if (transfer->request->out && reply->status / 100 == 2) {
        size_t room = transfer->request->out_capacity - reply->out_len;
        transfer->out_full = len > room;
        if (transfer->out_full)
            len = room;
        memcpy((char *)transfer->request->out + reply->out_len, data, len);
        reply->out_len += len;
        return len;
    }
    if (reply->text.count + len > MAX_TEXT_LEN)
        return 0;
    transfer->out_of_memory = dfs_array_append(&reply->text, data, len, 1) != 0;
    return transfer->out_of_memory ? 0 : len;
}

/* libcurl calls this at least once a second. */
static int watch(void *context, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                 curl_off_t sent)
{
    (void)to_receive, (void)to_send;
    struct transfer *transfer = context;
    uint64_t now_ns = dfs_now_ns();
    if (received + sent != transfer->moved) {
        transfer->moved = received + sent;
        transfer->http->moved_at_ns = transfer->moved_at_ns = now_ns;
    }
    transfer->stalled = now_ns - transfer->moved_at_ns > transfer->http->options.stall_s * DFS_SECOND;
    return transfer->stalled || *transfer->http->options.cancelled;
}

/* If a reused connection closes without a reply, libcurl sends the request again by itself. The first PUT may
 * have landed, and the second would then report that somebody else has taken the key. */
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the type.
static int begin(void *context, char *peer, char *local, int peer_port, int local_port)
{
    (void)peer, (void)local, (void)peer_port, (void)local_port;
    struct transfer *transfer = context;
    bool again = transfer->begun;
    transfer->begun = true;
    return again && transfer->is_put ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

/* libcurl's own sockets would be inherited by the programs that we run. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)context, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

#define SET(option, value) (curl_easy_setopt(curl, CURLOPT_##option, value) == CURLE_OK)

static CURL *new_handle(const struct dfs_http *http)
{
    CURL *curl = curl_easy_init();
    /* QUICK_EXIT lets a cancelled request return while its thread still waits for a name server. */
    bool ok = curl && SET(NOSIGNAL, 1L) && SET(QUICK_EXIT, 1L) && SET(PROTOCOLS_STR, "http,https") &&
              SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(PATH_AS_IS, 1L) &&
              SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) && SET(USERAGENT, "dynafs/" DYNAFS_VERSION) &&
              SET(CONNECTTIMEOUT, (long)CONNECT_LIMIT_S) && SET(TCP_KEEPALIVE, 1L) &&
              SET(BUFFERSIZE, (long)BUFFER_LEN) && SET(UPLOAD_BUFFERSIZE, (long)BUFFER_LEN) &&
              SET(READFUNCTION, send_body) && SET(WRITEFUNCTION, take_body) && SET(NOPROGRESS, 0L) &&
              SET(XFERINFOFUNCTION, watch) && SET(PREREQFUNCTION, begin) &&
              SET(OPENSOCKETFUNCTION, open_socket);
    if (ok && http->options.ca_bundle[0]) {
        ok = SET(CAINFO, http->options.ca_bundle);
        /* This fails only with a TLS library that has no such folder to trust. */
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (ok)
        return curl;
    curl_easy_cleanup(curl);
    return NULL;
}

static CURL *take_handle(struct dfs_http *http)
{
    pthread_mutex_lock(&http->lock);
    CURL *curl = http->idle_count ? http->idle[--http->idle_count] : NULL;
    pthread_mutex_unlock(&http->lock);
    return curl ? curl : new_handle(http);
}

static void return_handle(struct dfs_http *http, CURL *curl)
{
    /* Closing a connection may call back, and by then the transfer is gone. */
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
    pthread_mutex_lock(&http->lock);
    bool kept = http->idle_count < MAX_IDLE;
    if (kept)
        http->idle[http->idle_count++] = curl;
    pthread_mutex_unlock(&http->lock);
    if (!kept)
        curl_easy_cleanup(curl);
}

/* One of them may hold the session token. */
static void free_lines(struct curl_slist *lines)
{
    for (struct curl_slist *line = lines; line; line = line->next)
        OPENSSL_cleanse(line->data, strlen(line->data));
    curl_slist_free_all(lines);
}

static struct curl_slist *make_lines(const struct dfs_http_request *request)
{
    /* Without this, libcurl asks for leave before it sends a large body, which costs a round trip. */
    struct curl_slist *lines = curl_slist_append(NULL, "Expect:");
    for (size_t i = 0; lines && i < request->field_count; i++) {
        const struct dfs_header_field *field = &request->fields[i];
        if (!field->value)
            continue;
        size_t size = strlen(field->name) + strlen(field->value) + sizeof ": ";
        char *line = malloc(size);
        if (line)
            snprintf(line, size, "%s: %s", field->name, field->value);
        if (!line || !curl_slist_append(lines, line)) {
            free_lines(lines);
            lines = NULL;
        }
        if (line)
            OPENSSL_cleanse(line, size);
        free(line);
    }
    return lines;
}

static CURLcode perform(struct transfer *transfer)
{
    const struct dfs_http_request *request = transfer->request;
    CURL *curl = transfer->curl;
    struct curl_slist *lines = make_lines(request);
    bool ok = lines && SET(URL, request->url) && SET(HTTPHEADER, lines) && SET(HTTPGET, 1L) &&
              SET(UPLOAD, (long)transfer->is_put) && SET(CUSTOMREQUEST, request->method) &&
              SET(INFILESIZE_LARGE, transfer->is_put ? (curl_off_t)request->body_len : (curl_off_t)-1) &&
              SET(READDATA, transfer) && SET(WRITEDATA, transfer) && SET(XFERINFODATA, transfer) &&
              SET(PREREQDATA, transfer) && SET(NOPROGRESS, 0L) && SET(ERRORBUFFER, transfer->detail);
    CURLcode code = ok ? curl_easy_perform(curl) : CURLE_OUT_OF_MEMORY;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    free_lines(lines);
    return code;
}

static const char *header(CURL *curl, const char *name)
{
    struct curl_header *found;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

static void read_headers(struct dfs_http_reply *reply, CURL *curl)
{
    curl_off_t length = -1;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    reply->content_length = length;
    reply->date_s = curl_getdate(header(curl, "date"), NULL);
    reply->has_etag = header(curl, "etag")[0];
    snprintf(reply->content_range, sizeof reply->content_range, "%s", header(curl, "content-range"));
    snprintf(reply->region, sizeof reply->region, "%s", header(curl, "x-amz-bucket-region"));
}

static int unanswered(const struct dfs_http_options *options, unsigned seconds, struct dfs_error *error)
{
    return dfs_fail(error, -EAGAIN, "%s has not answered for %u s; check the network and the server",
                    options->host, seconds);
}

uint64_t dfs_http_silence(struct dfs_http *http, struct dfs_error *why)
{
    pthread_mutex_lock(&http->lock);
    uint64_t moved_at_ns = http->moved_at_ns, silent_ns = http->under_way ? dfs_now_ns() - moved_at_ns : 0;
    pthread_mutex_unlock(&http->lock);
    if (silent_ns < http->options.stall_s * DFS_SECOND / 6)
        return 0;
    unanswered(&http->options, silent_ns / DFS_SECOND, why);
    return silent_ns / DFS_MS;
}

static CURLcode perform_counted(struct transfer *transfer)
{
    struct dfs_http *http = transfer->http;
    pthread_mutex_lock(&http->lock);
    if (!http->under_way++)
        http->moved_at_ns = dfs_now_ns();
    pthread_mutex_unlock(&http->lock);
    CURLcode code = perform(transfer);
    pthread_mutex_lock(&http->lock);
    http->under_way--;
    if (code == CURLE_OK) /* A reply without a body counts no bytes. */
        http->moved_at_ns = dfs_now_ns();
    pthread_mutex_unlock(&http->lock);
    return code;
}

/* libcurl's detailed text is used only for certificates, since elsewhere it may quote a proxy's password. */
static int explain(const struct transfer *transfer, CURLcode code, struct dfs_error *error)
{
    const struct dfs_http_options *options = &transfer->http->options;
    if (*options->cancelled)
        return dfs_fail(error, -ECANCELED, "the request was cancelled");
    if (code == CURLE_OUT_OF_MEMORY || transfer->out_of_memory)
        return dfs_fail(error, -ENOMEM, "out of memory");
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return dfs_fail(error, -EACCES,
                        "the certificate of %s is not trusted (%s); check the endpoint and this machine's "
                        "clock, and name a private certificate authority's certificate in AWS_CA_BUNDLE",
                        options->host, transfer->detail);
    if (code == CURLE_SSL_CACERT_BADFILE)
        return dfs_fail(
            error, -EACCES,
            "cannot load the trusted certificates (%s); set AWS_CA_BUNDLE to a file in PEM format",
            transfer->detail);
    if (transfer->stalled)
        return unanswered(options, options->stall_s, error);
    if (transfer->begun)
        return dfs_fail(
            error, -EAGAIN, "the connection to %s broke off (%s); check the network and the server",
            options->host,
            code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_SEND_FAIL_REWIND ? "it closed the connection"
                                                                                : curl_easy_strerror(code));
    return dfs_fail(error, -EAGAIN, "cannot reach %s (%s); check the network, and AWS_ENDPOINT_URL%s",
                    options->host, curl_easy_strerror(code),
                    code == CURLE_SSL_CONNECT_ERROR ? ", which needs http:// if the server has no TLS"
                                                    : " or AWS_REGION");
}

int dfs_http_send(struct dfs_http_reply *reply, struct dfs_http *http, const struct dfs_http_request *request,
                  struct dfs_error *error)
{
    *reply = (struct dfs_http_reply){0};
    struct transfer transfer = {.http = http,
                                .request = request,
                                .reply = reply,
                                .curl = take_handle(http),
                                .is_put = strcmp(request->method, "PUT") == 0,
                                .moved_at_ns = dfs_now_ns()};
    if (!transfer.curl)
        return dfs_fail(error, -ENOMEM, "out of memory");
    CURLcode code = perform_counted(&transfer);
    if (transfer.begun)
        read_headers(reply, transfer.curl);
    return_handle(http, transfer.curl);
    /* A store that refuses a PUT may answer and close the connection before it has read the body. */
    bool refused_early = code == CURLE_SEND_ERROR && reply->status >= 300;
    return code == CURLE_OK || transfer.out_full || refused_early ? 0 : explain(&transfer, code, error);
}
