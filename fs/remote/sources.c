#include "fs/remote/sources.h"

#include <errno.h>
#include <jansson.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "fs/remote/process.h"

/* The limit leaves time to answer a prompt for a second factor. */
enum { PROCESS_LIMIT_S = 60, MAX_PROCESS_OUTPUT = 64 << 10 };

/* The id and the token go into headers, where a line break would begin another one. */
static bool fits_header(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text <= ' ' || (unsigned char)*text > '~')
            return false;
    return true;
}

static int set_key(struct dfs_aws_found *found, const char *id, const char *secret, const char *token,
                   struct dfs_error *error)
{
    struct dfs_aws_key *key = &found->key;
    if (!token)
        token = "";
    if (!id || !*id || !secret || !*secret)
        return dfs_fail(error, -EACCES, "the credentials from %s lack the %s; give both parts", found->origin,
                        id && *id ? "secret access key" : "access key's id");
    if (strlen(id) >= sizeof key->id || strlen(secret) >= sizeof key->secret ||
        strlen(token) >= sizeof key->token)
        return dfs_fail(
            error, -EACCES,
            "the credentials from %s are too long; a key's id and secret may have %zu bytes, and a "
            "session token %zu",
            found->origin, sizeof key->id - 1, sizeof key->token - 1);
    if (!fits_header(id) || !fits_header(token))
        return dfs_fail(error, -EACCES,
                        "the key's id or the session token from %s has a space or an unusual character; copy "
                        "it again",
                        found->origin);
    stpcpy(key->id, id);
    stpcpy(key->secret, secret);
    stpcpy(key->token, token);
    return 0;
}

static void wipe_and_free(void *block)
{
    if (block)
        OPENSSL_cleanse(block, malloc_usable_size(block));
    free(block);
}

/* Jansson copies the secret while it parses, so it is told to wipe what it frees. It still allocates with
 * malloc(), so the blocks that it made before this call stay valid. */
static void make_jansson_wipe(void)
{
    json_set_alloc_funcs(malloc, wipe_and_free);
}

static int parse_output(struct dfs_aws_found *found, const char *output, size_t len, struct dfs_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_jansson_wipe);
    json_t *reply = json_loadb(output, len, 0, NULL), *expiration = json_object_get(reply, "Expiration");
    bool expires = expiration && !json_is_null(expiration);
    int64_t expires_ms = 0;
    int err;
    if (json_integer_value(json_object_get(reply, "Version")) != 1)
        err = dfs_fail(error, -EACCES, "%s did not print JSON with \"Version\": 1; run it by hand to see why",
                       found->origin);
    else if (expires &&
             !(json_is_string(expiration) && dfs_aws_parse_time(&expires_ms, json_string_value(expiration))))
        err = dfs_fail(error, -EACCES, "the Expiration from %s must be a time such as 2030-01-31T12:00:00Z",
                       found->origin);
    else if (expires && expires_ms / 1000 <= time(NULL))
        err = dfs_fail(error, -EACCES,
                       "the credentials from %s have already expired; log in again, and check this machine's "
                       "clock",
                       found->origin);
    else
        err = set_key(found, json_string_value(json_object_get(reply, "AccessKeyId")),
                      json_string_value(json_object_get(reply, "SecretAccessKey")),
                      json_string_value(json_object_get(reply, "SessionToken")), error);
    found->expires_s = expires_ms / 1000;
    json_decref(reply);
    return err;
}

static int from_process(struct dfs_aws_found *found, const struct dfs_aws_files *files, const char *command,
                        const atomic_bool *cancelled, struct dfs_error *error)
{
    found->source = DFS_AWS_PROCESS;
    snprintf(found->origin, sizeof found->origin, "the credential_process of the profile '%s'",
             files->profile);
    char *output = malloc(MAX_PROCESS_OUTPUT);
    if (!output)
        return dfs_fail(error, -ENOMEM, "out of memory");
    struct dfs_process process = {command, files->working_folder, PROCESS_LIMIT_S, cancelled};
    ssize_t len = dfs_process_run(output, MAX_PROCESS_OUTPUT, &process, error);
    int err = len < 0 ? (int)len : parse_output(found, output, len, error);
    wipe_and_free(output);
    return err;
}

static int from_section(struct dfs_aws_found *found, const struct dfs_aws_section *section,
                        const char *profile, const char *path, struct dfs_error *error)
{
    const char *token = dfs_aws_section_get(section, "aws_session_token");
    snprintf(found->origin, sizeof found->origin, "the profile '%.100s' in %.380s", profile, path);
    return set_key(found, dfs_aws_section_get(section, "aws_access_key_id"),
                   dfs_aws_section_get(section, "aws_secret_access_key"),
                   token ? token : dfs_aws_section_get(section, "aws_security_token"), error);
}

/* AWS's tools rank these above a profile's keys, so using the keys would act as somebody else. */
static const char *needed_service(const struct dfs_aws_profile *profile)
{
    if (dfs_aws_profile_get(profile, "role_arn"))
        return "assumes a role";
    if (dfs_aws_profile_get(profile, "sso_account_id") || dfs_aws_profile_get(profile, "sso_role_name"))
        return "uses single sign-on";
    return NULL;
}

static int from_profile(struct dfs_aws_found *found, const struct dfs_aws_files *files,
                        const struct dfs_aws_profile *profile, const atomic_bool *cancelled,
                        struct dfs_error *error)
{
    const char *service = needed_service(profile);
    const char *command = dfs_aws_profile_get(profile, "credential_process");
    if (service)
        return dfs_fail(error, -EACCES,
                        "the profile '%s' %s, which dynafs leaves to AWS's tools; set AWS_PROFILE to another "
                        "profile that has \"credential_process = aws configure export-credentials --profile "
                        "%s\"",
                        files->profile, service, files->profile);
    if (dfs_aws_section_get(&profile->credentials, "aws_access_key_id"))
        return from_section(found, &profile->credentials, files->profile, files->credentials, error);
    if (command)
        return from_process(found, files, command, cancelled, error);
    if (dfs_aws_section_get(&profile->config, "aws_access_key_id"))
        return from_section(found, &profile->config, files->profile, files->config, error);
    return dfs_fail(
        error, -EACCES,
        "there are no credentials for the bucket; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
        "or give the profile '%s' keys or a credential_process in %s (the role of an instance or a "
        "container is used only through credential_process)",
        files->profile, files->credentials[0] ? files->credentials : "~/.aws/credentials");
}

int dfs_aws_find_profile_key(struct dfs_aws_found *found, const struct dfs_aws_files *files,
                             const atomic_bool *cancelled, struct dfs_error *error)
{
    struct dfs_aws_profile profile;
    *found = (struct dfs_aws_found){.source = DFS_AWS_FILE};
    int err = dfs_aws_profile_read(&profile, files, error);
    if (err)
        return err;
    err = from_profile(found, files, &profile, cancelled, error);
    dfs_aws_profile_free(&profile);
    return err;
}

int dfs_aws_find_key(struct dfs_aws_found *found, const struct dfs_aws_files *files,
                     const atomic_bool *cancelled, struct dfs_error *error)
{
    const char *id = dfs_aws_variable("AWS_ACCESS_KEY_ID"), *token = dfs_aws_variable("AWS_SESSION_TOKEN");
    if (!id)
        return dfs_aws_find_profile_key(found, files, cancelled, error);
    *found = (struct dfs_aws_found){.source = DFS_AWS_VARIABLES,
                                    .origin = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"};
    return set_key(found, id, dfs_aws_variable("AWS_SECRET_ACCESS_KEY"),
                   token ? token : dfs_aws_variable("AWS_SECURITY_TOKEN"), error);
}
