#include "fs/log/ballast.h"

#include <string.h>

#include "crypto/keys.h"
#include "fs/log/segment.h"
#include "kernels/bytes.h"

static struct dfs_path piece_path(unsigned piece)
{
    struct dfs_path path;
    snprintf(path.text, sizeof path.text, "ballast/%u", piece);
    return path;
}

static uint64_t len_of(const struct dfs_ballast *ballast, unsigned piece)
{
    return piece < DFS_BALLAST_PIECES ? ballast->piece_len : ballast->extra_piece_len;
}

/* A piece ends in noise. A sparse file of the same length ends in zeros, and holds no room. */
static bool is_whole(const struct dfs_ballast *ballast, unsigned piece)
{
    static const uint8_t zeros[16];
    uint8_t end[sizeof zeros];
    struct dfs_storage *storage = ballast->storage;
    struct dfs_handle *file;
    if (storage->ops->open(storage, &file, piece_path(piece).text))
        return false;
    size_t len = dfs_min(sizeof end, len_of(ballast, piece));
    ssize_t got = storage->ops->read(storage, file, end, len, len_of(ballast, piece) - len);
    storage->ops->close(storage, file);
    return got == (ssize_t)len && memcmp(end, zeros, len) != 0;
}

void dfs_ballast_init(struct dfs_ballast *ballast, struct dfs_storage *storage, uint64_t piece_len,
                      uint64_t extra_piece_len)
{
    *ballast =
        (struct dfs_ballast){.storage = storage, .piece_len = piece_len, .extra_piece_len = extra_piece_len};
    pthread_mutex_init(&ballast->lock, NULL);
    for (unsigned piece = 0; piece < DFS_BALLAST_PIECES; piece++) {
        /* A piece that the disk will not show is not counted on. A refill writes it again. */
        if (is_whole(ballast, piece))
            ballast->present |= 1u << piece;
    }
    while (extra_piece_len && is_whole(ballast, DFS_BALLAST_PIECES + ballast->extras))
        ballast->extras++;
}

void dfs_ballast_destroy(struct dfs_ballast *ballast)
{
    pthread_mutex_destroy(&ballast->lock);
}

/* Under the lock. There must be a piece. */
static uint64_t remove_piece(struct dfs_ballast *ballast)
{
    struct dfs_storage *storage = ballast->storage;
    unsigned piece;
    if (ballast->extras) {
        piece = DFS_BALLAST_PIECES + --ballast->extras;
    } else {
        piece = __builtin_ctz(ballast->present);
        ballast->present &= ~(1u << piece);
    }
    dfs_storage_remove(storage, piece_path(piece).text);
    /* A journalling filesystem hands the blocks out again only once their release is durable. */
    storage->ops->sync_dir(storage, "ballast");
    return len_of(ballast, piece);
}

uint64_t dfs_ballast_yield(struct dfs_ballast *ballast, uint64_t keep)
{
    pthread_mutex_lock(&ballast->lock);
    uint64_t freed = ballast->extras || dfs_ballast_fixed(ballast) > keep ? remove_piece(ballast) : 0;
    pthread_mutex_unlock(&ballast->lock);
    return freed;
}

void dfs_ballast_trim(struct dfs_ballast *ballast, uint64_t keep)
{
    pthread_mutex_lock(&ballast->lock);
    while (dfs_ballast_extra(ballast) > keep)
        remove_piece(ballast);
    pthread_mutex_unlock(&ballast->lock);
}

/* Random bytes, since a filesystem that compresses would store zeros in no room at all. */
static int write_piece(struct dfs_ballast *ballast, const char *path, uint64_t piece_len)
{
    struct dfs_storage *storage = ballast->storage;
    struct dfs_handle *file;
    if (storage->ops->mkdir(storage, "ballast") == 0)
        storage->ops->sync_dir(storage, ".");
    dfs_storage_remove(storage, path);
    int err = storage->ops->create(storage, &file, path);
    if (err)
        return err;
    uint8_t noise[65536];
    for (uint64_t done = 0; !err && done < piece_len; done += sizeof noise) {
        size_t len = dfs_min(sizeof noise, piece_len - done);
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

int dfs_ballast_add(struct dfs_ballast *ballast)
{
    pthread_mutex_lock(&ballast->lock);
    unsigned piece = __builtin_ctz(~ballast->present);
    bool extra = piece == DFS_BALLAST_PIECES;
    piece += extra ? ballast->extras : 0;
    int err = write_piece(ballast, piece_path(piece).text, len_of(ballast, piece));
    if (!err && extra)
        ballast->extras++;
    else if (!err)
        ballast->present |= 1u << piece;
    pthread_mutex_unlock(&ballast->lock);
    return err;
}
