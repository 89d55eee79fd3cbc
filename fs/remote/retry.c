#include "fs/remote/retry.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/clock.h"
#include "kernels/bytes.h"

enum {
    DEFAULT_FIRST_PAUSE_MS = 50,
    /* The pause doubles at most this many times. That bounds how late the end of an outage is seen. */
    MAX_DOUBLINGS = 6,
    BRIEF_ATTEMPTS = 8,
};
/* A server that never answers takes long to fail once, so brief patience is bounded by time too. */
#define BRIEF_NS (10 * DFS_SECOND)
#define LOG_AFTER_NS (2 * DFS_SECOND)
/* A failure that nobody has repeated for this long says nothing about the present. */
#define FORGET_AFTER_NS (120 * DFS_SECOND)

struct request {
    enum dfs_request_kind kind;
    const char *key;
    const void *data;
    void *out;
    size_t len;
    uint64_t off;
    enum dfs_put_mode mode;
    const struct dfs_list_query *query;
};

void dfs_retrier_init(struct dfs_retrier *retrier, struct dfs_remote *remote, const char *name,
                      uint64_t first_pause_ms)
{
    *retrier =
        (struct dfs_retrier){.remote = remote,
                             .name = name,
                             .first_pause_ms = first_pause_ms ? first_pause_ms : DEFAULT_FIRST_PAUSE_MS};
    pthread_mutex_init(&retrier->lock, NULL);
    dfs_cond_init(&retrier->wake);
}

void dfs_retrier_destroy(struct dfs_retrier *retrier)
{
    retrier->remote->ops->free(retrier->remote);
    pthread_cond_destroy(&retrier->wake);
    pthread_mutex_destroy(&retrier->lock);
}

void dfs_retrier_cancel(struct dfs_retrier *retrier)
{
    pthread_mutex_lock(&retrier->lock);
    retrier->cancelled = true;
    pthread_cond_broadcast(&retrier->wake);
    pthread_mutex_unlock(&retrier->lock);
    retrier->remote->ops->cancel(retrier->remote);
}

/* The clock's low digits serve as the jitter that keeps many clients from returning all at once. */
int dfs_retrier_pause(struct dfs_retrier *retrier, unsigned failures)
{
    uint64_t now_ns = dfs_now_ns();
    uint64_t half_ns = (retrier->first_pause_ms * DFS_MS << dfs_min(failures - 1, MAX_DOUBLINGS)) / 2;
    uint64_t until_ns = now_ns + half_ns + half_ns * (now_ns % 1021) / 1021;
    pthread_mutex_lock(&retrier->lock);
    while (!retrier->cancelled && dfs_now_ns() < until_ns)
        dfs_cond_wait_until(&retrier->wake, &retrier->lock, until_ns);
    int err = retrier->cancelled ? -ECANCELED : 0;
    pthread_mutex_unlock(&retrier->lock);
    return err;
}

/* Under the lock. */
static uint64_t failing_ns(struct dfs_retrier *retrier, uint64_t now_ns)
{
    uint64_t longest_ns = 0;
    for (enum dfs_request_kind kind = 0; kind < DFS_REQUESTS; kind++) {
        if (now_ns - retrier->failed_last_ns[kind] > FORGET_AFTER_NS)
            retrier->failing_since_ns[kind] = 0;
        if (retrier->failing_since_ns[kind])
            longest_ns = dfs_max(longest_ns, now_ns - retrier->failing_since_ns[kind] + 1);
    }
    return longest_ns;
}

void dfs_retrier_traffic(struct dfs_traffic *traffic, struct dfs_retrier *retrier)
{
    pthread_mutex_lock(&retrier->lock);
    *traffic = retrier->traffic;
    traffic->failing_ms = dfs_div_up(failing_ns(retrier, dfs_now_ns()), DFS_MS);
    pthread_mutex_unlock(&retrier->lock);
    if (traffic->failing_ms)
        return;
    /* A request that hangs takes long to fail. */
    *traffic->trouble.text = '\0';
    traffic->failing_ms = retrier->remote->ops->silence(retrier->remote, &traffic->trouble);
}

/* Any answer shows that the store can be reached again, but not that a refusal of another kind has ended. */
static void note_answer(struct dfs_retrier *retrier, enum dfs_request_kind answered)
{
    for (enum dfs_request_kind kind = 0; kind < DFS_REQUESTS; kind++) {
        if (kind == answered || !retrier->refused[kind])
            retrier->failing_since_ns[kind] = 0;
    }
}

static void count(struct dfs_requester by, const struct request *request, ssize_t result,
                  const struct dfs_error *why, uint64_t sent_ns)
{
    struct dfs_retrier *retrier = by.retrier;
    struct dfs_traffic *traffic = &retrier->traffic;
    enum dfs_request_kind kind = request->kind;
    bool failed = result == -EAGAIN || result == -EACCES;
    pthread_mutex_lock(&retrier->lock);
    uint64_t now_ns = dfs_now_ns();
    traffic->requests[kind]++;
    traffic->failed_requests += failed;
    traffic->sent_bytes += kind == DFS_REQUEST_PUT && !result ? request->len : 0;
    traffic->received_bytes += kind == DFS_REQUEST_GET && result > 0 ? result : 0;
    if (failed) {
        traffic->trouble = *why;
        retrier->refused[kind] = result == -EACCES;
        retrier->failed_last_ns[kind] = now_ns;
        if (!retrier->failing_since_ns[kind])
            retrier->failing_since_ns[kind] = sent_ns;
    } else {
        note_answer(retrier, kind);
    }
    uint64_t outage_ns = failing_ns(retrier, now_ns);
    bool began =
        failed && !retrier->outage_logged && outage_ns > LOG_AFTER_NS && by.patience != DFS_TRY_BRIEFLY;
    bool ended = retrier->outage_logged && !outage_ns;
    retrier->outage_logged ^= began || ended;
    pthread_mutex_unlock(&retrier->lock);
    if (began)
        dfs_log(LOG_WARNING, "%s: %s; dynafs keeps trying", retrier->name, why->text);
    if (ended)
        dfs_log(LOG_INFO, "%s: the bucket is reachable again", retrier->name);
}

static ssize_t attempt(struct dfs_remote *remote, const struct request *request, struct dfs_error *why)
{
    switch (request->kind) {
    case DFS_REQUEST_PUT:
        return remote->ops->put(remote, request->key, request->data, request->len, request->mode, why);
    case DFS_REQUEST_GET:
        return remote->ops->get(remote, request->out, request->len, request->key, request->off, why);
    case DFS_REQUEST_LIST:
        return remote->ops->list(remote, request->out, request->query, why);
    default:
        return remote->ops->remove(remote, request->key, why);
    }
}

static bool tries_again(enum dfs_patience patience, ssize_t result, unsigned attempts, uint64_t began_ns)
{
    if (patience == DFS_TRY_FOR_EVER)
        return result == -EAGAIN || result == -EACCES || result == -ENOMEM;
    return patience == DFS_TRY_BRIEFLY && result == -EAGAIN && attempts < BRIEF_ATTEMPTS &&
           dfs_now_ns() - began_ns < BRIEF_NS;
}

static ssize_t perform(struct dfs_requester by, const struct request *request)
{
    uint64_t began_ns = dfs_now_ns();
    for (unsigned attempts = 1;; attempts++) {
        struct dfs_error why;
        *why.text = '\0';
        uint64_t sent_ns = dfs_now_ns();
        ssize_t result = attempt(by.retrier->remote, request, &why);
        if (result != -ECANCELED && result != -ENOMEM)
            count(by, request, result, &why, sent_ns);
        if (tries_again(by.patience, result, attempts, began_ns) &&
            !(result = dfs_retrier_pause(by.retrier, attempts)))
            continue;
        if (result < 0)
            dfs_error_set(by.error, "%s", *why.text ? why.text : strerror((int)-result));
        return result;
    }
}

int dfs_remote_put(struct dfs_requester by, const char *key, const void *data, size_t len,
                   enum dfs_put_mode mode)
{
    return (int)perform(by, &(struct request){DFS_REQUEST_PUT, key, .data = data, .len = len, .mode = mode});
}

ssize_t dfs_remote_get(struct dfs_requester by, void *out, size_t len, const char *key, uint64_t off)
{
    return perform(by, &(struct request){DFS_REQUEST_GET, key, .out = out, .len = len, .off = off});
}

static int list_page(struct dfs_requester by, struct dfs_array *objects, const struct dfs_list_query *query)
{
    return (int)perform(by, &(struct request){DFS_REQUEST_LIST, .out = objects, .query = query});
}

int dfs_remote_remove(struct dfs_requester by, const char *key)
{
    return (int)perform(by, &(struct request){DFS_REQUEST_DELETE, .key = key});
}

int dfs_remote_compare(struct dfs_requester by, const char *key, const void *data, size_t len)
{
    void *found = malloc(len + 1);
    ssize_t got = found ? dfs_remote_get(by, found, len + 1, key, 0) : -ENOMEM;
    bool same = found && got == (ssize_t)len && memcmp(found, data, len) == 0;
    free(found);
    return same ? 0 : got < 0 && got != -ENOENT ? (int)got : -EEXIST;
}

int dfs_remote_create(struct dfs_requester by, const char *key, const void *data, size_t len)
{
    int err = dfs_remote_put(by, key, data, len, DFS_PUT_IF_ABSENT);
    return err == -EEXIST ? dfs_remote_compare(by, key, data, len) : err;
}

int dfs_remote_walk(struct dfs_requester by, const char *prefix, unsigned first_page,
                    int (*visit)(void *context, const struct dfs_listed_object *object), void *context)
{
    struct dfs_array page = {0};
    struct dfs_listed_object last = {0};
    struct dfs_list_query query = {prefix, NULL, first_page};
    int err = 0;
    for (int more = 1; !err && more;
         query = (struct dfs_list_query){prefix, last.key, DFS_MAX_PAGE_OBJECTS}) {
        page.count = 0;
        more = list_page(by, &page, &query);
        err = more < 0 ? more : 0;
        const struct dfs_listed_object *objects = page.items;
        /* A key that was cut short sorts before its own object, which the next page then repeats. */
        size_t fresh = 0;
        for (size_t i = 0; !err && i < page.count; i++) {
            if (strcmp(objects[i].key, last.key) <= 0)
                continue;
            last = objects[i];
            fresh++;
            err = visit(context, &last);
        }
        if (!err && more && !fresh)
            err = dfs_fail(by.error, -EPROTO,
                           "the listing of the bucket does not advance; move other programs' objects out of "
                           "the volume's path, or use an object store that lists keys in order");
    }
    free(page.items);
    return err;
}
