#include "fs/remote/credentials.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/clock.h"

enum { RENEW_AHEAD_S = 5 * 60, PROCESS_PAUSE_S = 5 };

struct dfs_credentials {
    struct dfs_aws_files files;
    const atomic_bool *cancelled;
    /* The key replaced a refused one, and no request has worked since. A program may hand out a new key each
     * time that it is asked, and then a missing permission would look like a passing fault for ever. */
    atomic_bool unproven;

    pthread_mutex_t lock; /* Guards all below. */
    pthread_cond_t renewed;
    struct dfs_aws_found current;
    int64_t renew_at_s;
    bool renewing;
    uint64_t pause_until_ns; /* Keeps failing requests from running credential_process again and again. */
    int err;                 /* How the last renewal went. */
    struct dfs_error error;
};

static void plan_renewal(struct dfs_credentials *credentials)
{
    int64_t expires_s = credentials->current.expires_s, half_s = (expires_s - time(NULL)) / 2;
    credentials->renew_at_s =
        expires_s ? expires_s - (half_s < RENEW_AHEAD_S ? half_s : RENEW_AHEAD_S) : INT64_MAX;
}

int dfs_credentials_open(struct dfs_credentials **out, const struct dfs_aws_files *files,
                         const atomic_bool *cancelled, struct dfs_error *error)
{
    struct dfs_credentials *credentials = calloc(1, sizeof *credentials);
    if (!credentials)
        return dfs_fail(error, -ENOMEM, "out of memory");
    credentials->files = *files;
    credentials->cancelled = cancelled;
    pthread_mutex_init(&credentials->lock, NULL);
    pthread_cond_init(&credentials->renewed, NULL);
    int err = dfs_aws_find_key(&credentials->current, files, cancelled, error);
    if (err) {
        dfs_credentials_free(credentials);
        return err;
    }
    plan_renewal(credentials);
    *out = credentials;
    return 0;
}

void dfs_credentials_free(struct dfs_credentials *credentials)
{
    if (!credentials)
        return;
    pthread_cond_destroy(&credentials->renewed);
    pthread_mutex_destroy(&credentials->lock);
    OPENSSL_cleanse(credentials, sizeof *credentials);
    free(credentials);
}

/* Drops the lock meanwhile, so that other requests go on with the old key. A failure keeps that key. */
static void renew(struct dfs_credentials *credentials, bool after_refusal)
{
    if (credentials->renewing || credentials->current.source == DFS_AWS_VARIABLES ||
        dfs_now_ns() < credentials->pause_until_ns)
        return;
    struct dfs_aws_found found;
    struct dfs_error error = {""};
    credentials->renewing = true;
    pthread_mutex_unlock(&credentials->lock);
    int err = dfs_aws_find_profile_key(&found, &credentials->files, credentials->cancelled, &error);
    pthread_mutex_lock(&credentials->lock);
    credentials->renewing = false;
    credentials->err = err;
    credentials->error = error;
    if (found.source == DFS_AWS_PROCESS && (err || after_refusal))
        credentials->pause_until_ns = dfs_now_ns() + PROCESS_PAUSE_S * DFS_SECOND;
    if (!err) {
        credentials->current = found;
        plan_renewal(credentials);
    }
    OPENSSL_cleanse(&found, sizeof found);
    pthread_cond_broadcast(&credentials->renewed);
}

static bool has_expired(const struct dfs_credentials *credentials)
{
    return credentials->current.expires_s && time(NULL) >= credentials->current.expires_s;
}

int dfs_credentials_get(struct dfs_aws_found *out, struct dfs_credentials *credentials,
                        struct dfs_error *error)
{
    pthread_mutex_lock(&credentials->lock);
    if (time(NULL) >= credentials->renew_at_s)
        renew(credentials, false);
    while (credentials->renewing && has_expired(credentials))
        pthread_cond_wait(&credentials->renewed, &credentials->lock);
    int err = has_expired(credentials) ? credentials->err : 0;
    if (err)
        dfs_error_set(error, "%s", credentials->error.text);
    else
        *out = credentials->current;
    pthread_mutex_unlock(&credentials->lock);
    return err;
}

void dfs_credentials_accepted(struct dfs_credentials *credentials)
{
    credentials->unproven = false;
}

static bool is_current(const struct dfs_credentials *credentials, const struct dfs_aws_key *key)
{
    return CRYPTO_memcmp(&credentials->current.key, key, sizeof *key) == 0;
}

bool dfs_credentials_refused(struct dfs_credentials *credentials, const struct dfs_aws_key *key)
{
    pthread_mutex_lock(&credentials->lock);
    while (credentials->renewing)
        pthread_cond_wait(&credentials->renewed, &credentials->lock);
    bool worth_trying = !is_current(credentials, key);
    if (!worth_trying) {
        renew(credentials, true);
        if (!is_current(credentials, key))
            worth_trying =
                !atomic_exchange(&credentials->unproven, true) || credentials->current.source == DFS_AWS_FILE;
    }
    pthread_mutex_unlock(&credentials->lock);
    return worth_trying;
}
