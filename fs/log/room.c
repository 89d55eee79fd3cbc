#include "fs/log/room.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "crypto/keys.h"
#include "fs/log/segment.h"
#include "kernels/bytes.h"

/* In pieces, so that the program which filled the disk cannot take all that we free at once. */
enum { PIECES = 8, MARGIN_PIECES = 4 };
/* Freed room goes into ballast early, before that program takes it, but a commit must still fit beside it. */
enum { REFILL_PIECES = 3 };

#define MAX_PIECE_SIZE (4 * DFS_MIB)
/* How much is admitted between looks at the disk, which cost a round trip on a network. */
#define MAX_CREDIT (4 * DFS_MIB)
/* For the backing filesystem's own records, and for the head. */
#define OVERHEAD (64 * UINT64_C(1024))

struct dfs_room {
    struct dfs_storage *storage;
    uint64_t piece_size;
    atomic_uint_least64_t aside;
    pthread_mutex_t lock; /* Guards the rest. */
    unsigned present;     /* A bit for each whole piece. */
    uint64_t credit;
};

static struct dfs_path piece_path(unsigned piece)
{
    struct dfs_path path;
    snprintf(path.text, sizeof path.text, "ballast/%u", piece);
    return path;
}

int dfs_room_new(struct dfs_room **out, struct dfs_storage *storage, uint64_t piece_size)
{
    struct dfs_space space;
    int err = storage->ops->space(storage, &space);
    if (err)
        return err;
    struct dfs_room *room = calloc(1, sizeof *room);
    if (!room)
        return -ENOMEM;
    room->storage = storage;
    room->piece_size = piece_size ? piece_size : dfs_min(MAX_PIECE_SIZE, space.total / 128);
    pthread_mutex_init(&room->lock, NULL);
    for (unsigned piece = 0; piece < PIECES; piece++)
        room->present |= (unsigned)dfs_storage_reaches(storage, piece_path(piece).text, room->piece_size)
                         << piece;
    *out = room;
    return 0;
}

void dfs_room_free(struct dfs_room *room)
{
    if (!room)
        return;
    pthread_mutex_destroy(&room->lock);
    free(room);
}

static int usable_space(struct dfs_space *space, struct dfs_room *room)
{
    int err = room->storage->ops->space(room->storage, space);
    uint64_t kept = (MARGIN_PIECES + PIECES - __builtin_popcount(room->present)) * room->piece_size;
    if (!err)
        space->free -= dfs_min(space->free, kept + room->aside);
    return err;
}

int dfs_room_space(struct dfs_space *space, struct dfs_room *room)
{
    pthread_mutex_lock(&room->lock);
    int err = usable_space(space, room);
    pthread_mutex_unlock(&room->lock);
    return err;
}

void dfs_room_set_aside(struct dfs_room *room, uint64_t len)
{
    room->aside = len;
}

uint64_t dfs_room_spare(struct dfs_room *room)
{
    struct dfs_space space;
    pthread_mutex_lock(&room->lock);
    uint64_t spare = __builtin_popcount(room->present) * room->piece_size;
    spare += room->storage->ops->space(room->storage, &space) ? 0 : space.free + space.reserve;
    pthread_mutex_unlock(&room->lock);
    return spare - dfs_min(spare, OVERHEAD);
}

int dfs_room_admit(struct dfs_room *room, uint64_t len)
{
    int err = 0;
    pthread_mutex_lock(&room->lock);
    if (room->credit < len) {
        struct dfs_space space;
        err = usable_space(&space, room);
        room->credit = err ? 0 : dfs_min(space.free, len + MAX_CREDIT);
    }
    if (room->credit >= len)
        room->credit -= len;
    else if (!err)
        err = -ENOSPC;
    pthread_mutex_unlock(&room->lock);
    return err;
}

bool dfs_room_yield(struct dfs_room *room)
{
    pthread_mutex_lock(&room->lock);
    bool any = room->present != 0;
    if (any) {
        unsigned piece = __builtin_ctz(room->present);
        room->present &= ~(1u << piece);
        dfs_storage_remove(room->storage, piece_path(piece).text);
        /* A journalling filesystem hands the blocks out again only once their release is durable. */
        room->storage->ops->sync_dir(room->storage, "ballast");
    }
    room->credit = 0;
    pthread_mutex_unlock(&room->lock);
    return any;
}

bool dfs_room_make(struct dfs_room *room, uint64_t len)
{
    struct dfs_space space;
    while (room->storage->ops->space(room->storage, &space) == 0 &&
           space.free + space.reserve < len + OVERHEAD) {
        if (!dfs_room_yield(room))
            return false;
    }
    return true;
}

/* Random bytes, since a filesystem that compresses would store zeros in no room at all. */
static int write_piece(struct dfs_room *room, const char *path)
{
    struct dfs_storage *storage = room->storage;
    struct dfs_handle *file;
    if (storage->ops->mkdir(storage, "ballast") == 0)
        storage->ops->sync_dir(storage, ".");
    dfs_storage_remove(storage, path);
    int err = storage->ops->create(storage, &file, path);
    if (err)
        return err;
    uint8_t noise[65536];
    for (uint64_t done = 0; !err && done < room->piece_size; done += sizeof noise) {
        size_t len = dfs_min(sizeof noise, room->piece_size - done);
        err = dfs_random(noise, len);
        if (!err)
            err = storage->ops->append(storage, file, noise, len);
    }
    /* Room that a power cut gave back would be gone by the time it is needed. */
    if (!err)
        err = storage->ops->sync(storage, file);
    storage->ops->close(storage, file);
    if (!err)
        err = storage->ops->sync_dir(storage, "ballast");
    if (err)
        dfs_storage_remove(storage, path);
    return err;
}

void dfs_room_refill(struct dfs_room *room)
{
    for (;;) {
        struct dfs_space space;
        pthread_mutex_lock(&room->lock);
        unsigned piece = __builtin_ctz(~room->present);
        bool wanted = piece < PIECES && room->storage->ops->space(room->storage, &space) == 0 &&
                      space.free >= REFILL_PIECES * room->piece_size;
        room->credit = 0;
        pthread_mutex_unlock(&room->lock);
        if (!wanted || write_piece(room, piece_path(piece).text))
            return;
        pthread_mutex_lock(&room->lock);
        room->present |= 1u << piece;
        pthread_mutex_unlock(&room->lock);
    }
}
