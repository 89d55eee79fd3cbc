#include "fs/volume/headers.h"

#include "fs/volume/state.h"

static int read_headers(struct dfs_headers *headers, struct dfs_volume *volume, struct dfs_error *error)
{
    int err = dfs_headers_read(headers, volume->storage, error);
    return err ? err : dfs_headers_authenticate(headers, &volume->fs.identity->master, error);
}

int dfs_volume_read_headers(struct dfs_headers *headers, struct dfs_volume *volume, struct dfs_error *error)
{
    if (!volume->writing)
        return read_headers(headers, volume, error);
    pthread_mutex_lock(&volume->writing->header_lock);
    int err = read_headers(headers, volume, error);
    pthread_mutex_unlock(&volume->writing->header_lock);
    return err;
}

int dfs_volume_heal_headers(struct dfs_volume *volume, struct dfs_error *error)
{
    struct dfs_headers headers;
    pthread_mutex_lock(&volume->writing->header_lock);
    int err = read_headers(&headers, volume, error);
    if (!err)
        err = dfs_headers_heal(&headers, volume->storage, error);
    pthread_mutex_unlock(&volume->writing->header_lock);
    return err;
}

int dfs_volume_change_keys(struct dfs_volume *volume, const struct dfs_header_offer *offer,
                           struct dfs_error *error)
{
    pthread_mutex_lock(&volume->writing->header_lock);
    int err = dfs_header_offer_take(volume->storage, offer, &volume->fs.identity->master, error);
    pthread_mutex_unlock(&volume->writing->header_lock);
    return err;
}
