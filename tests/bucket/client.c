/* A cloud as one client sees it: a remote, with its faults and pauses. */
#include <assert.h>

#include "kernels/bytes.h"
#include "tests/bucket/cloud_state.h"
#include "tests/core/rig.h"

enum { CALL_KINDS = 4, MAX_LATENESS = 40 };

struct client {
    struct dfs_remote remote;
    struct cloud *cloud; /* Its lock guards the rest. */
    uint64_t counts[CALL_KINDS];
    client_hook_fn *hook;
    void *hook_context;
    struct client_faults faults;

    unsigned denied_kinds;
    int denial;
    uint64_t denied;

    bool pausing, paused, cancelled;
    uint64_t pause_after;
    enum client_pause pause_where;
};

/* One request, between begin() and end(), which hold the cloud's lock. */
struct request {
    struct client *client;
    bool lost, late, pauses;
};

static void wait_out_pause(struct client *client)
{
    while (client->paused && !client->cancelled)
        pthread_cond_wait(&client->cloud->resumed, &client->cloud->lock);
}

static int roll_fault(struct request *request, enum cloud_call call)
{
    struct client_faults *faults = &request->client->faults;
    unsigned roll = rig_roll(&faults->seed) % 100;
    if (roll < faults->failed)
        return -EAGAIN;
    roll -= faults->failed;
    request->late = (call & CLOUD_CHANGES) && roll >= faults->lost && roll - faults->lost < faults->late;
    request->lost = request->late || roll < faults->lost;
    return 0;
}

/* Returns the error that keeps the request from having any effect, if there is one. */
static int begin(struct request *request, struct dfs_remote *remote, enum cloud_call call, const char *key)
{
    struct client *client = (struct client *)remote;
    *request = (struct request){.client = client};
    pthread_mutex_lock(&client->cloud->lock);
    client_hook_fn *hook = client->hook;
    if (hook) {
        void *context = client->hook_context;
        pthread_mutex_unlock(&client->cloud->lock);
        hook(context, call, key);
        pthread_mutex_lock(&client->cloud->lock);
    }
    client->counts[__builtin_ctz(call)]++;
    if (client->pausing && client->pause_after-- == 0) {
        client->pausing = false;
        client->paused = client->pause_where == CLIENT_BEFORE_EFFECT;
        request->pauses = !client->paused;
    }
    wait_out_pause(client);
    if (client->cancelled)
        return -ECANCELED;
    cloud_tick(client->cloud);
    client->denied += (client->denied_kinds & call) != 0;
    return client->denied_kinds & call ? client->denial : roll_fault(request, call);
}

static ssize_t end(const struct request *request, ssize_t result, struct dfs_error *error)
{
    struct client *client = request->client;
    client->paused |= request->pauses;
    wait_out_pause(client);
    result = client->cancelled ? -ECANCELED : request->lost ? -EAGAIN : result;
    pthread_mutex_unlock(&client->cloud->lock);
    if (result < 0)
        dfs_error_set(error, "the simulated store says: %s", strerror((int)-result));
    return result;
}

static int change(struct dfs_remote *remote, const char *key, const void *data, size_t len,
                  enum dfs_put_mode mode, struct dfs_error *error)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-/";
    assert(*key && !key[strspn(key, allowed)]);
    struct request request;
    int err = begin(&request, remote, data ? CLOUD_PUT : CLOUD_REMOVE, key);
    struct client *client = request.client;
    if (!err && request.late)
        cloud_delay(client->cloud, cloud_change_new(key, data, len, mode),
                    1 + rig_roll(&client->faults.seed) % MAX_LATENESS);
    else if (!err)
        err = cloud_apply(client->cloud, cloud_change_new(key, data, len, mode));
    return (int)end(&request, err, error);
}

static int call_put(struct dfs_remote *remote, const char *key, const void *data, size_t len,
                    enum dfs_put_mode mode, struct dfs_error *error)
{
    return change(remote, key, len ? data : "", len, mode, error);
}

static int call_remove(struct dfs_remote *remote, const char *key, struct dfs_error *error)
{
    return change(remote, key, NULL, 0, DFS_PUT_ANYWAY, error);
}

static ssize_t call_get(struct dfs_remote *remote, void *out, size_t len, const char *key, uint64_t off,
                        struct dfs_error *error)
{
    assert(len);
    struct request request;
    ssize_t count = begin(&request, remote, CLOUD_GET, key);
    if (!count)
        count = cloud_get(request.client->cloud, out, len, key, off);
    /* A transfer that breaks off leaves anything in the buffer. */
    if (request.lost && count > 0)
        memset(out, 0xee, count);
    return end(&request, count, error);
}

static int call_list(struct dfs_remote *remote, struct dfs_array *objects, const struct dfs_list_query *query,
                     struct dfs_error *error)
{
    assert(query->limit >= 1 && query->limit <= DFS_MAX_PAGE_OBJECTS);
    struct request request;
    struct dfs_list_query page = *query;
    size_t before = objects->count;
    int more = begin(&request, remote, CLOUD_LIST, query->prefix);
    struct client_faults *faults = &request.client->faults;
    if (faults->short_pages)
        page.limit = dfs_min(page.limit, 1 + rig_roll(&faults->seed) % 3);
    if (!more)
        more = cloud_list(request.client->cloud, objects, &page);
    /* A store may also learn only from the next page that nothing follows. */
    if (!more && faults->short_pages && objects->count - before == page.limit)
        more = 1;
    more = (int)end(&request, more, error);
    if (more < 0)
        objects->count = before;
    return more;
}

static struct client *lock(struct client *client)
{
    pthread_mutex_lock(&client->cloud->lock);
    return client;
}

static void unlock(struct client *client)
{
    pthread_cond_broadcast(&client->cloud->resumed);
    pthread_mutex_unlock(&client->cloud->lock);
}

static uint64_t call_silence(struct dfs_remote *remote, struct dfs_error *why)
{
    (void)remote, (void)why;
    return 0;
}

static void call_cancel(struct dfs_remote *remote)
{
    lock((struct client *)remote)->cancelled = true;
    unlock((struct client *)remote);
}

static void call_free(struct dfs_remote *remote)
{
    lock((struct client *)remote)->cloud->connected--;
    unlock((struct client *)remote);
}

struct client *client_new(struct cloud *cloud)
{
    static const struct dfs_remote_ops ops = {call_put,     call_get,    call_list, call_remove,
                                              call_silence, call_cancel, call_free};
    struct client *client = malloc(sizeof *client);
    if (!client)
        abort();
    *client = (struct client){.remote = {&ops}, .cloud = cloud};
    lock(client)->cloud->connected++;
    if (dfs_array_append(&cloud->clients, &client, 1, sizeof(void *)))
        abort();
    unlock(client);
    return client;
}

struct dfs_remote *client_remote(struct client *client)
{
    return &client->remote;
}

uint64_t client_count(struct client *client, unsigned kinds)
{
    uint64_t count = 0;
    lock(client);
    for (unsigned bit = 0; bit < CALL_KINDS; bit++)
        count += kinds >> bit & 1 ? client->counts[bit] : 0;
    unlock(client);
    return count;
}

void client_set_hook(struct client *client, client_hook_fn *hook, void *context)
{
    lock(client)->hook = hook;
    client->hook_context = context;
    unlock(client);
}

void client_set_faults(struct client *client, struct client_faults faults)
{
    lock(client)->faults = faults;
    unlock(client);
}

void client_deny(struct client *client, unsigned kinds, int err)
{
    lock(client)->denied_kinds = kinds;
    client->denial = err;
    unlock(client);
}

uint64_t client_denied(struct client *client)
{
    uint64_t denied = lock(client)->denied;
    unlock(client);
    return denied;
}

void client_pause(struct client *client, uint64_t after, enum client_pause where)
{
    lock(client)->pausing = true;
    client->pause_after = after;
    client->pause_where = where;
    unlock(client);
}

bool client_is_paused(struct client *client)
{
    bool paused = lock(client)->paused;
    unlock(client);
    return paused;
}

void client_resume(struct client *client)
{
    lock(client)->paused = false;
    client->pausing = false;
    unlock(client);
}
