#include "tools/cli/unlock.h"

#include <openssl/crypto.h>
#include <sys/mman.h>

#include "fs/base/call.h"

int dfs_cli_open(struct dfs_unlocked *volume, const struct dfs_opening *opening, struct dfs_error *error)
{
    *volume = (struct dfs_unlocked){.access = opening->access};
    if (opening->settings && opening->settings->given)
        return dfs_fail(error, -EINVAL, DFS_NOT_A_BUCKET);
    snprintf(volume->address.text, sizeof volume->address.text, "%s", opening->path);
    int err = dfs_folder_open(&volume->storage, opening->path, opening->access, error);
    if (err == -EBUSY)
        dfs_call_describe(error, DFS_CHANNEL_VOLUME, opening->path);
    if (err || opening->purpose == DFS_TO_CREATE || opening->access == DFS_FOLDER_RECEIVE)
        return err;
    return dfs_headers_read(&volume->headers, volume->storage, error);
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

int dfs_cli_admit(struct dfs_unlocked *volume, struct dfs_error *error)
{
    /* Only with the key, since a feature bit in a forged copy must not keep the volume read-only. */
    if (volume->access == DFS_FOLDER_WRITE && volume->headers.authenticated)
        return dfs_header_check_writable(dfs_headers_best(&volume->headers), error);
    return 0;
}

int dfs_cli_unlock(struct dfs_unlocked *volume, const struct dfs_opening *opening,
                   const struct dfs_key_source *source, struct dfs_error *error)
{
    int err = dfs_cli_open(volume, opening, error);
    if (!err)
        err = dfs_cli_ask_key(volume, source, error);
    if (!err)
        err = dfs_cli_admit(volume, error);
    return err ? dfs_cli_close(volume, err, error) : 0;
}

int dfs_cli_probe(struct dfs_unlocked *volume, struct dfs_error *error)
{
    return volume->bucket ? 0 : dfs_folder_probe(volume->storage, error);
}

int dfs_cli_publish(struct dfs_unlocked *volume, struct dfs_error *error)
{
    (void)volume, (void)error;
    return 0;
}

int dfs_cli_close(struct dfs_unlocked *volume, int err, struct dfs_error *error)
{
    (void)error;
    OPENSSL_cleanse(&volume->identity, sizeof volume->identity);
    if (volume->storage)
        volume->storage->ops->free(volume->storage);
    volume->storage = NULL;
    return err;
}
