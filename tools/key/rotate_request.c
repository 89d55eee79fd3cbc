#include "tools/key/rotate_request.h"

#include <errno.h>
#include <unistd.h>

#include "fs/base/address.h"
#include "tools/cli/cli.h"
#include "tools/cli/engine.h"
#include "tools/cli/suggest.h"
#include "tools/key/new_key.h"

enum { OPT_CIPHER = 256, OPT_ALLOW_WEAK, OPT_CHUNK_SIZE, OPT_ENGINE, OPT_JSON };

static const struct option options[] = {
    DFS_KEY_OPTIONS,
    DFS_KDF_OPTIONS,
    DFS_BUCKET_OPTIONS,
    DFS_NEW_KEY_OPTIONS,
    {"cipher", required_argument, NULL, OPT_CIPHER},
    {"allow-weak-cipher", no_argument, NULL, OPT_ALLOW_WEAK},
    {"chunk-size", required_argument, NULL, OPT_CHUNK_SIZE},
    {"engine", required_argument, NULL, OPT_ENGINE},
    {"json", no_argument, NULL, OPT_JSON},
    DFS_LAST_OPTIONS,
};

const char *dfs_rotate_request_action(int argc, char **argv)
{
    /* The plus sign stops it at the first operand, and keeps it from reordering the arguments. */
    while (getopt_long(argc, argv, "+:hVo:", options, NULL) != -1)
        continue;
    const char *action = optind < argc ? argv[optind] : NULL;
    optind = 0;
    return action;
}

static int take_option(void *context, int option, const char *argument, struct dfs_error *error)
{
    struct dfs_rotate_request *request = context;
    switch (option) {
    case DFS_OPT_NEW_PASSFILE:
    case DFS_OPT_NEW_KEYFILE:
        return dfs_new_key_set(&request->new_key, option, argument, error);
    case OPT_CIPHER:
        request->cipher = dfs_cipher_by_name(argument);
        if (!request->cipher)
            return dfs_fail(error, -EINVAL, "unknown cipher '%s' ('dynafs-mkfs --cipher help' lists them)",
                            argument);
        return 0;
    case OPT_ALLOW_WEAK:
        request->allow_weak = true;
        return 0;
    case OPT_CHUNK_SIZE:
        return dfs_parse_chunk_size(&request->chunk_size, argument, error);
    case OPT_ENGINE:
        return dfs_cli_parse_engine(&request->engine, argument, error);
    case OPT_JSON:
        request->json = true;
        return 0;
    case 'o':
        return dfs_bucket_settings_parse(&request->bucket, argument, error);
    case DFS_OPT_KDF_MEMORY:
    case DFS_OPT_KDF_TIME:
        return dfs_kdf_request_set(&request->kdf, option, argument, error);
    default:
        return dfs_key_source_set(&request->key, option, argument, error);
    }
}

static int take_operands(struct dfs_rotate_request *request, int count, char **words, struct dfs_error *error)
{
    if (count != 2 || !*words[0] || !*words[1])
        return dfs_fail(error, -EINVAL,
                        "rotate takes a volume, and an empty or new folder for the new volume");
    request->old_path = words[0];
    request->new_path = words[1];
    int buckets = dfs_address_is_url(request->old_path) + dfs_address_is_url(request->new_path);
    if (request->bucket.given && !buckets)
        return dfs_fail(error, -EINVAL, DFS_NOT_A_BUCKET);
    if (*request->bucket.cache && buckets == 2)
        return dfs_fail(
            error, -EINVAL,
            "two volumes cannot share cache=DIR; to move both caches, set XDG_CACHE_HOME instead");
    if (request->cipher && request->cipher->weak && !request->allow_weak)
        return dfs_fail(error, -EINVAL, "%s needs --allow-weak-cipher, because the data is protected by %s",
                        request->cipher->name, request->cipher->protection);
    return dfs_new_key_check_input(&request->key, &request->new_key, error);
}

bool dfs_rotate_request_parse(int *status, struct dfs_rotate_request *request, int argc, char **argv,
                              const char *help)
{
    *request = (struct dfs_rotate_request){0};
    if (!dfs_cli_take_options(status, &(struct dfs_cli_syntax){help, options, take_option}, request, argc,
                              argv))
        return false;
    struct dfs_error error;
    int err = take_operands(request, argc - optind - 1, argv + optind + 1, &error);
    if (err)
        *status = dfs_cli_usage("%s", error.text);
    else if (dfs_suggest_volume_at(&error, argv, optind + 1))
        *status = dfs_suggest_usage(&error);
    else
        return true;
    return false;
}

const struct dfs_bucket_settings *dfs_rotate_request_settings(const struct dfs_rotate_request *request,
                                                              const char *path)
{
    return dfs_address_is_url(path) ? &request->bucket : NULL;
}
