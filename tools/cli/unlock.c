#include "tools/cli/unlock.h"

#include <openssl/crypto.h>
#include <sys/mman.h>

#include "fs/base/call.h"

int dfs_cli_open(struct dfs_unlocked *volume, const char *path, enum dfs_folder_access access,
                 struct dfs_error *error)
{
    *volume = (struct dfs_unlocked){0};
    int err = dfs_folder_open(&volume->storage, path, access, error);
    if (err == -EBUSY)
        dfs_call_describe(error, DFS_CHANNEL_VOLUME, path);
    if (!err)
        err = dfs_headers_read(&volume->headers, volume->storage, error);
    return err;
}

int dfs_cli_ask_key(struct dfs_unlocked *volume, const struct dfs_key_source *source, struct dfs_error *error)
{
    mlock(&volume->identity, sizeof volume->identity);
    struct dfs_secret secret;
    int err = dfs_key_source_read(&secret, source, error);
    if (!err)
        err = dfs_headers_unlock(&volume->identity, &volume->headers, &secret, error);
    dfs_secret_free(&secret);
    return err;
}

int dfs_cli_unlock(struct dfs_unlocked *volume, const char *path, enum dfs_folder_access access,
                   const struct dfs_key_source *source, struct dfs_error *error)
{
    int err = dfs_cli_open(volume, path, access, error);
    if (!err)
        err = dfs_cli_ask_key(volume, source, error);
    /* Only now, since a feature bit in a forged copy must not keep the volume read-only. */
    if (!err && access == DFS_FOLDER_WRITE)
        err = dfs_header_check_writable(dfs_headers_best(&volume->headers), error);
    if (err)
        dfs_cli_close(volume);
    return err;
}

void dfs_cli_close(struct dfs_unlocked *volume)
{
    OPENSSL_cleanse(&volume->identity, sizeof volume->identity);
    if (volume->storage)
        volume->storage->ops->free(volume->storage);
    volume->storage = NULL;
}
