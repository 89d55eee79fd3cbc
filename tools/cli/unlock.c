#include "tools/cli/unlock.h"

#include <openssl/crypto.h>
#include <sys/mman.h>

#include "fs/base/call.h"
#include "fs/bucket/bucket.h"
#include "tools/cli/bucket_use.h"
#include "tools/cli/suggest.h"

static int open_folder(struct dfs_unlocked *volume, const struct dfs_opening *opening,
                       struct dfs_error *error)
{
    if (opening->settings && opening->settings->given)
        return dfs_fail(error, -EINVAL, DFS_NOT_A_BUCKET);
    snprintf(volume->address.text, sizeof volume->address.text, "%s", opening->path);
    int err = dfs_folder_open(&volume->storage, opening->path, opening->access, error);
    if (err == -EBUSY)
        dfs_call_describe(error, DFS_CHANNEL_VOLUME, opening->path);
    return err || dfs_opening_makes(opening) ? err
                                             : dfs_headers_read(&volume->headers, volume->storage, error);
}

static int open_bucket(struct dfs_unlocked *volume, const struct dfs_opening *opening,
                       const struct dfs_binding *binding, struct dfs_error *error)
{
    struct dfs_bucket_parts parts;
    int err = dfs_bucket_use_open(&volume->use, &parts, &volume->headers, opening, binding, error);
    if (err)
        return err;
    volume->storage = parts.storage;
    volume->bucket = dfs_bucket_of(parts.storage);
    volume->cache = parts.cache;
    volume->address = parts.address;
    return 0;
}

static int open_cache(struct dfs_unlocked *volume, const struct dfs_opening *opening,
                      const struct dfs_binding *binding, struct dfs_error *error)
{
    if (dfs_opening_writes(opening) || dfs_opening_makes(opening))
        return dfs_fail(
            error, -EROFS,
            "this is a bucket's cache, which can only be read; to make changes, give its volume, %s",
            binding->url);
    if (opening->settings && *opening->settings->cache)
        return dfs_fail(error, -EINVAL, "this folder is itself a cache; leave out cache=");
    int err = open_bucket(volume, opening, binding, error);
    snprintf(volume->address.text, sizeof volume->address.text, "%s", opening->path);
    return err;
}

int dfs_cli_open(struct dfs_unlocked *volume, const struct dfs_opening *opening, struct dfs_error *error)
{
    *volume = (struct dfs_unlocked){.access = opening->access};
    if (dfs_is_s3_url(opening->path))
        return open_bucket(volume, opening, NULL, error);
    struct dfs_binding binding;
    int is_cache = dfs_cache_folder_identify(&binding, opening->path, error);
    if (is_cache < 0)
        return is_cache;
    return is_cache ? open_cache(volume, opening, &binding, error) : open_folder(volume, opening, error);
}

static int try_key(struct dfs_unlocked *volume, const struct dfs_key_source *source, struct dfs_error *error)
{
    struct dfs_secret secret;
    int err = dfs_key_source_read(&secret, source, error);
    if (!err)
        err = dfs_headers_unlock(&volume->identity, &volume->headers, &secret, error);
    dfs_secret_free(&secret);
    return err;
}

static bool has_slot(const struct dfs_unlocked *volume, enum dfs_secret_kind kind)
{
    return dfs_header_find_slot(dfs_headers_best(&volume->headers), kind) >= 0;
}

static int point_to_recovery(const struct dfs_unlocked *volume, struct dfs_error *error)
{
    if (!has_slot(volume, DFS_SECRET_RECOVERY))
        return dfs_fail(
            error, -EKEYREJECTED,
            "wrong password three times, and this volume has no recovery key; check Caps Lock and "
            "the keyboard layout, or use another of the keys that 'dynafs-key list' shows");
    struct dfs_address address = volume->address;
    if (dfs_address_is_url(address.text))
        address.text[strcspn(address.text, "\n")] = '\0';
    struct dfs_error why = {
        "wrong password three times; if you have forgotten it, type your recovery key at the "
        "same prompt"};
    dfs_suggest_append(
        &why, ", and choose a new password with:", (char *[]){"dynafs-key", "change", address.text, NULL});
    return dfs_fail(error, -EKEYREJECTED, "%s", why.text);
}

int dfs_cli_ask_key(struct dfs_unlocked *volume, const struct dfs_key_source *source, struct dfs_error *error)
{
    enum { TRIES = 3 };
    mlock(&volume->identity, sizeof volume->identity);
    bool typing_may_help = dfs_key_source_is_terminal(source) &&
                           (has_slot(volume, DFS_SECRET_PASSWORD) || has_slot(volume, DFS_SECRET_RECOVERY));
    for (unsigned tries = 1;; tries++) {
        struct dfs_error why;
        int err = try_key(volume, source, &why);
        if (err != -EKEYREJECTED || !typing_may_help)
            return err ? dfs_fail(error, err, "%s", why.text) : 0;
        if (tries == TRIES)
            return point_to_recovery(volume, error);
        dfs_log(LOG_WARNING, "%s", why.text);
    }
}

/* The claim takes up what this machine had not published, and that may be a change of keys. */
static int check_same_keys(const struct dfs_unlocked *volume, struct dfs_error *error)
{
    struct dfs_headers now = {0};
    int err = dfs_headers_read(&now, volume->storage, error);
    if (err || (err = dfs_headers_authenticate(&now, &volume->identity.master, error)) ||
        dfs_headers_best(&now)->serial == dfs_headers_best(&volume->headers)->serial)
        return err;
    return dfs_fail(
        error, -EAGAIN,
        "an earlier change of keys had not been uploaded, and has taken effect now; run the command again");
}

int dfs_cli_admit(struct dfs_unlocked *volume, struct dfs_error *error)
{
    /* Only with the key, since a feature bit in a forged copy must not keep the volume read-only. */
    int err = volume->access == DFS_FOLDER_WRITE && volume->headers.authenticated
                  ? dfs_header_check_writable(dfs_headers_best(&volume->headers), error)
                  : 0;
    if (err || !volume->use)
        return err;
    err = dfs_bucket_use_admit(&volume->min_generation, volume->use,
                               volume->identity.cipher ? &volume->identity : NULL, error);
    return !err && volume->access == DFS_FOLDER_WRITE && volume->headers.authenticated
               ? check_same_keys(volume, error)
               : err;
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
    int err = volume->bucket ? dfs_bucket_publish(volume->bucket) : 0;
    return err ? dfs_fail(error, err, "the change is not in the bucket yet: %s", strerror(-err)) : 0;
}

int dfs_cli_close(struct dfs_unlocked *volume, int err, struct dfs_error *error)
{
    if (volume->use)
        err = dfs_bucket_use_close(volume->use, err, error);
    else if (volume->storage)
        volume->storage->ops->free(volume->storage);
    OPENSSL_cleanse(&volume->identity, sizeof volume->identity);
    volume->storage = NULL;
    volume->bucket = NULL;
    volume->cache = NULL;
    volume->use = NULL;
    return err;
}
