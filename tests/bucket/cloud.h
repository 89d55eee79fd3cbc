/* A store of objects in memory, which several clients share and which can fail as S3 does. Every call is safe
 * from any thread. Misuse, such as tampering with an object that is not there, aborts. */
#pragma once

#include "fs/remote/remote.h"

struct cloud;
struct client; /* One machine's connection. It lasts as long as its cloud, even once its remote is freed. */

/* Kinds of request, to be combined as a mask. */
enum cloud_call {
    CLOUD_PUT = 1 << 0,
    CLOUD_GET = 1 << 1,
    CLOUD_LIST = 1 << 2,
    CLOUD_REMOVE = 1 << 3,
    CLOUD_CHANGES = CLOUD_PUT | CLOUD_REMOVE,
    CLOUD_ANY = 2 * CLOUD_REMOVE - 1,
};

struct cloud *cloud_new(void);
/* Every client's remote must have been freed. */
void cloud_free(struct cloud *cloud);

/* Shares the objects' bytes, so it is cheap. It has the same clock and the same late requests, and no
 * clients. `meanwhile`, which may be NULL, runs while no request can take effect, so that what it copies of a
 * cache belongs to the same instant. */
struct cloud *cloud_clone(struct cloud *cloud, void (*meanwhile)(void *context), void *context);

/* The cloud's clock moves only by this call. */
void cloud_pass_time(struct cloud *cloud, uint64_t ms);

/* What becomes of DFS_PUT_IF_ABSENT. */
enum cloud_conditions { CLOUD_HONOURS, CLOUD_IGNORES, CLOUD_REFUSES };
void cloud_set_conditions(struct cloud *cloud, enum cloud_conditions conditions);

/* Lets every late request take effect now. */
void cloud_land(struct cloud *cloud);

/* How often a put has replaced an object by other bytes. */
uint64_t cloud_overwrites(struct cloud *cloud);

/* Looking and tampering. These are not counted, hooked or failed. */

/* The objects whose keys begin with `prefix`, in order, for the caller to free. */
struct dfs_listed_object *cloud_objects(struct cloud *cloud, const char *prefix, size_t *count);
size_t cloud_count(struct cloud *cloud, const char *prefix);
uint64_t cloud_bytes(struct cloud *cloud, const char *prefix);
bool cloud_has(struct cloud *cloud, const char *key);

/* A copy of the object, for the caller to free. */
uint8_t *cloud_read(struct cloud *cloud, const char *key, size_t *len);
void cloud_write(struct cloud *cloud, const char *key, const void *data, size_t len);
void cloud_flip(struct cloud *cloud, const char *key, size_t off);
void cloud_delete(struct cloud *cloud, const char *key);

/* Gives it just the objects of `earlier`, as when a bucket is restored from a backup. */
void cloud_go_back(struct cloud *cloud, struct cloud *earlier);

/* Clients */

struct client *client_new(struct cloud *cloud);
struct dfs_remote *client_remote(struct client *client);

/* Requests of those kinds so far, failed ones included. */
uint64_t client_count(struct client *client, unsigned kinds);

/* Runs before each request, on the caller's thread and under no lock. */
typedef void client_hook_fn(void *context, enum cloud_call call, const char *key);
void client_set_hook(struct client *client, client_hook_fn *hook, void *context);

/* Of a hundred requests, so many give -EAGAIN in each of three ways. */
struct client_faults {
    uint64_t seed;
    unsigned failed;  /* It has no effect. */
    unsigned lost;    /* It takes effect, and the reply is lost. */
    unsigned late;    /* A put or a removal takes effect up to a few dozen requests later. */
    bool short_pages; /* A listing's pages have from one to three objects. */
};

void client_set_faults(struct client *client, struct client_faults faults);

/* Requests of those kinds give `err` and have no effect, until `kinds` is 0 again. With CLOUD_CHANGES and
 * -EACCES, the client has read-only rights. */
void client_deny(struct client *client, unsigned kinds, int err);
uint64_t client_denied(struct client *client);

/* Stops the client as a suspended machine stops: so many requests pass first, counted from now, and the next
 * one waits, before or after its effect. All later ones wait before theirs. Cancelling ends the waits. */
enum client_pause { CLIENT_BEFORE_EFFECT, CLIENT_AFTER_EFFECT };
void client_pause(struct client *client, uint64_t after, enum client_pause where);
bool client_is_paused(struct client *client);
void client_resume(struct client *client);
