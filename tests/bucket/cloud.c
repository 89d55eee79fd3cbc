/* A cloud's objects. */
#include <assert.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "kernels/bytes.h"
#include "tests/bucket/cloud_state.h"

struct cloud_blob {
    atomic_uint refs;
    size_t len;
    uint8_t bytes[];
};

struct object {
    char key[DFS_MAX_KEY_LEN + 1];
    struct cloud_blob *blob;
    uint64_t put_ms;
};

static void *allocate(size_t len)
{
    void *memory = malloc(len + 1);
    if (!memory)
        abort();
    return memory;
}

static void push(struct dfs_array *array, const void *item, size_t size)
{
    if (dfs_array_append(array, item, 1, size))
        abort();
}

static void drop_blob(struct cloud_blob *blob)
{
    if (blob && blob->refs-- == 1)
        free(blob);
}

static struct object *object_at(struct cloud *cloud, size_t index)
{
    return (struct object *)cloud->objects.items + index;
}

/* The index of the first object whose key is not before this one. */
static size_t seek(struct cloud *cloud, const char *key)
{
    size_t low = 0, high = cloud->objects.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(object_at(cloud, middle)->key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct object *find(struct cloud *cloud, const char *key)
{
    size_t index = seek(cloud, key);
    bool found = index < cloud->objects.count && strcmp(object_at(cloud, index)->key, key) == 0;
    return found ? object_at(cloud, index) : NULL;
}

static void erase(struct cloud *cloud, const char *key)
{
    struct object *object = find(cloud, key);
    if (!object)
        return;
    drop_blob(object->blob);
    memmove(object, object + 1, (object_at(cloud, --cloud->objects.count) - object) * sizeof *object);
}

static void insert(struct cloud *cloud, const struct cloud_change *change)
{
    erase(cloud, change->key);
    struct object object = {.blob = change->blob, .put_ms = cloud->now_ms};
    memcpy(object.key, change->key, sizeof object.key);
    size_t index = seek(cloud, object.key);
    push(&cloud->objects, &object, sizeof object);
    memmove(object_at(cloud, index + 1), object_at(cloud, index),
            (cloud->objects.count - 1 - index) * sizeof object);
    *object_at(cloud, index) = object;
}

struct cloud_change cloud_change_new(const char *key, const void *data, size_t len, enum dfs_put_mode mode)
{
    struct cloud_change change = {.mode = mode};
    assert(strlen(key) < sizeof change.key);
    snprintf(change.key, sizeof change.key, "%s", key);
    if (data) {
        change.blob = allocate(sizeof *change.blob + len);
        atomic_init(&change.blob->refs, 1);
        change.blob->len = len;
        memcpy(change.blob->bytes, data, len);
    }
    return change;
}

int cloud_apply(struct cloud *cloud, struct cloud_change change)
{
    if (!change.blob) {
        erase(cloud, change.key);
        return 0;
    }
    const struct object *old = find(cloud, change.key);
    if (change.mode == DFS_PUT_IF_ABSENT &&
        (cloud->conditions == CLOUD_REFUSES || (old && cloud->conditions == CLOUD_HONOURS))) {
        drop_blob(change.blob);
        return cloud->conditions == CLOUD_REFUSES ? -ENOTSUP : -EEXIST;
    }
    cloud->overwrites += old && (old->blob->len != change.blob->len ||
                                 memcmp(old->blob->bytes, change.blob->bytes, old->blob->len) != 0);
    insert(cloud, &change);
    return 0;
}

void cloud_delay(struct cloud *cloud, struct cloud_change change, uint64_t requests)
{
    change.due = cloud->requests + requests;
    push(&cloud->late, &change, sizeof change);
}

static void land_until(struct cloud *cloud, uint64_t due)
{
    struct cloud_change *late = cloud->late.items;
    size_t left = 0;
    for (size_t i = 0; i < cloud->late.count; i++) {
        if (late[i].due <= due)
            cloud_apply(cloud, late[i]);
        else
            late[left++] = late[i];
    }
    cloud->late.count = left;
}

void cloud_tick(struct cloud *cloud)
{
    land_until(cloud, ++cloud->requests);
}

ssize_t cloud_get(struct cloud *cloud, void *out, size_t len, const char *key, uint64_t off)
{
    const struct object *object = find(cloud, key);
    if (!object)
        return -ENOENT;
    if (off >= object->blob->len)
        return 0;
    len = dfs_min(len, object->blob->len - off);
    memcpy(out, object->blob->bytes + off, len);
    return (ssize_t)len;
}

int cloud_list(struct cloud *cloud, struct dfs_array *objects, const struct dfs_list_query *query)
{
    unsigned added = 0;
    for (size_t i = seek(cloud, query->prefix); i < cloud->objects.count; i++) {
        const struct object *object = object_at(cloud, i);
        if (strncmp(object->key, query->prefix, strlen(query->prefix)) != 0)
            break;
        if (query->after && strcmp(object->key, query->after) <= 0)
            continue;
        if (added++ == query->limit)
            return 1;
        struct dfs_listed_object listed = {.size = object->blob->len,
                                           .age_ms = cloud->now_ms - object->put_ms};
        memcpy(listed.key, object->key, sizeof listed.key);
        push(objects, &listed, sizeof listed);
    }
    return 0;
}

struct cloud *cloud_new(void)
{
    struct cloud *cloud = allocate(sizeof *cloud);
    *cloud = (struct cloud){.lock = PTHREAD_MUTEX_INITIALIZER, .resumed = PTHREAD_COND_INITIALIZER};
    return cloud;
}

static void drop_objects(struct cloud *cloud)
{
    for (size_t i = 0; i < cloud->objects.count; i++)
        drop_blob(object_at(cloud, i)->blob);
    cloud->objects.count = 0;
}

static void share_objects(struct cloud *to, struct cloud *from)
{
    for (size_t i = 0; i < from->objects.count; i++) {
        object_at(from, i)->blob->refs++;
        push(&to->objects, object_at(from, i), sizeof(struct object));
    }
}

void cloud_free(struct cloud *cloud)
{
    assert(cloud->connected == 0);
    land_until(cloud, UINT64_MAX);
    drop_objects(cloud);
    for (size_t i = 0; i < cloud->clients.count; i++)
        free(((void **)cloud->clients.items)[i]);
    free(cloud->objects.items);
    free(cloud->late.items);
    free(cloud->clients.items);
    free(cloud);
}

struct cloud *cloud_clone(struct cloud *cloud, void (*meanwhile)(void *context), void *context)
{
    struct cloud *clone = cloud_new();
    pthread_mutex_lock(&cloud->lock);
    share_objects(clone, cloud);
    for (size_t i = 0; i < cloud->late.count; i++) {
        const struct cloud_change *change = (struct cloud_change *)cloud->late.items + i;
        if (change->blob)
            change->blob->refs++;
        push(&clone->late, change, sizeof *change);
    }
    clone->conditions = cloud->conditions;
    clone->now_ms = cloud->now_ms;
    clone->requests = cloud->requests;
    if (meanwhile)
        meanwhile(context);
    pthread_mutex_unlock(&cloud->lock);
    return clone;
}

void cloud_go_back(struct cloud *cloud, struct cloud *earlier)
{
    struct cloud *copy = cloud_clone(earlier, NULL, NULL);
    pthread_mutex_lock(&cloud->lock);
    drop_objects(cloud);
    share_objects(cloud, copy);
    pthread_mutex_unlock(&cloud->lock);
    cloud_free(copy);
}

void cloud_pass_time(struct cloud *cloud, uint64_t ms)
{
    pthread_mutex_lock(&cloud->lock);
    cloud->now_ms += ms;
    pthread_mutex_unlock(&cloud->lock);
}

void cloud_set_conditions(struct cloud *cloud, enum cloud_conditions conditions)
{
    pthread_mutex_lock(&cloud->lock);
    cloud->conditions = conditions;
    pthread_mutex_unlock(&cloud->lock);
}

void cloud_land(struct cloud *cloud)
{
    pthread_mutex_lock(&cloud->lock);
    land_until(cloud, UINT64_MAX);
    pthread_mutex_unlock(&cloud->lock);
}

uint64_t cloud_overwrites(struct cloud *cloud)
{
    pthread_mutex_lock(&cloud->lock);
    uint64_t overwrites = cloud->overwrites;
    pthread_mutex_unlock(&cloud->lock);
    return overwrites;
}

struct dfs_listed_object *cloud_objects(struct cloud *cloud, const char *prefix, size_t *count)
{
    struct dfs_array objects = {0};
    pthread_mutex_lock(&cloud->lock);
    cloud_list(cloud, &objects, &(struct dfs_list_query){prefix, NULL, UINT_MAX});
    pthread_mutex_unlock(&cloud->lock);
    *count = objects.count;
    return objects.items;
}

size_t cloud_count(struct cloud *cloud, const char *prefix)
{
    size_t count;
    free(cloud_objects(cloud, prefix, &count));
    return count;
}

uint64_t cloud_bytes(struct cloud *cloud, const char *prefix)
{
    size_t count;
    uint64_t total = 0;
    struct dfs_listed_object *objects = cloud_objects(cloud, prefix, &count);
    for (size_t i = 0; i < count; i++)
        total += objects[i].size;
    free(objects);
    return total;
}

bool cloud_has(struct cloud *cloud, const char *key)
{
    pthread_mutex_lock(&cloud->lock);
    bool found = find(cloud, key);
    pthread_mutex_unlock(&cloud->lock);
    return found;
}

uint8_t *cloud_read(struct cloud *cloud, const char *key, size_t *len)
{
    pthread_mutex_lock(&cloud->lock);
    const struct object *object = find(cloud, key);
    assert(object);
    *len = object->blob->len;
    uint8_t *bytes = memcpy(allocate(*len), object->blob->bytes, *len);
    pthread_mutex_unlock(&cloud->lock);
    return bytes;
}

void cloud_write(struct cloud *cloud, const char *key, const void *data, size_t len)
{
    struct cloud_change change = cloud_change_new(key, data, len, DFS_PUT_ANYWAY);
    pthread_mutex_lock(&cloud->lock);
    insert(cloud, &change);
    pthread_mutex_unlock(&cloud->lock);
}

void cloud_flip(struct cloud *cloud, const char *key, size_t off)
{
    size_t len;
    uint8_t *bytes = cloud_read(cloud, key, &len);
    assert(off < len);
    bytes[off] ^= 1;
    cloud_write(cloud, key, bytes, len);
    free(bytes);
}

void cloud_delete(struct cloud *cloud, const char *key)
{
    pthread_mutex_lock(&cloud->lock);
    assert(find(cloud, key));
    erase(cloud, key);
    pthread_mutex_unlock(&cloud->lock);
}
