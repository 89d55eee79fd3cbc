#include "tools/cli/bucket_options.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "fs/bucket/bucket.h"
#include "tools/cli/cli.h"

static int set_cache(struct dfs_bucket_settings *settings, const char *path, struct dfs_error *error)
{
    char here[PATH_MAX] = "";
    if (!*path)
        return dfs_fail(error, -EINVAL, "cache= takes a folder");
    if (*path != '/' && !getcwd(here, sizeof here))
        return dfs_fail(error, -EINVAL, "cannot find the current folder: %s; give cache= an absolute path",
                        strerror(errno));
    int len = snprintf(settings->cache, sizeof settings->cache, "%s%s%s", here, *here ? "/" : "", path);
    return len < PATH_MAX ? 0 : dfs_fail(error, -EINVAL, "the path after cache= is too long");
}

static int set_cache_size(struct dfs_bucket_settings *settings, const char *size, struct dfs_error *error)
{
    if (dfs_parse_size(&settings->cache_size, size) || settings->cache_size < DFS_MIN_CACHE_SIZE)
        return dfs_fail(error, -EINVAL, "cache_size takes a size of at least %uM, such as 20G, not '%s'",
                        (unsigned)(DFS_MIN_CACHE_SIZE >> 20), size);
    return 0;
}

static int set_fsync(struct dfs_bucket_settings *settings, const char *where, struct dfs_error *error)
{
    settings->local_fsync = strcmp(where, "local") == 0;
    if (!settings->local_fsync && strcmp(where, "bucket") != 0)
        return dfs_fail(error, -EINVAL, "fsync takes bucket or local, not '%s'", where);
    return 0;
}

/* The upper limit keeps a time in nanoseconds well within 64 bits. */
static int set_time(uint64_t *ms, const char *name, const char *time, uint64_t min_ms,
                    struct dfs_error *error)
{
    const uint64_t max_ms = UINT64_C(3650) * 24 * 60 * 60 * 1000;
    if (dfs_parse_duration(ms, time) || *ms < min_ms || *ms > max_ms)
        return dfs_fail(error, -EINVAL, "%s takes a duration %s 3650d, such as 90s, 10m or 1h, not '%s'",
                        name, min_ms ? "above 0 and up to" : "of up to", time);
    return 0;
}

int dfs_bucket_settings_apply(struct dfs_bucket_settings *settings, const char *option,
                              struct dfs_error *error)
{
    const char *value;
    int err = 0;
    if ((value = dfs_option_value(option, "cache="))) {
        err = set_cache(settings, value, error);
    } else if ((value = dfs_option_value(option, "cache_size="))) {
        err = set_cache_size(settings, value, error);
    } else if ((value = dfs_option_value(option, "fsync="))) {
        err = set_fsync(settings, value, error);
    } else if ((value = dfs_option_value(option, "grace="))) {
        settings->has_grace = true;
        err = set_time(&settings->grace_ms, "grace", value, 0, error);
    } else if ((value = dfs_option_value(option, "outage="))) {
        err = set_time(&settings->outage_ms, "outage", value, 1, error);
    } else if (strcmp(option, "takeover") == 0) {
        settings->takeover = true;
    } else if (strcmp(option, "accept_older") == 0) {
        settings->accept_older = true;
    } else {
        return 0;
    }
    settings->given = true;
    return err ? err : 1;
}

int dfs_bucket_settings_parse(struct dfs_bucket_settings *settings, const char *list, struct dfs_error *error)
{
    while (*list) {
        char option[PATH_MAX + sizeof "cache="] = "";
        size_t len = 0;
        for (; *list && *list != ',' && len < sizeof option - 1; list++) {
            list += *list == '\\' && list[1];
            option[len++] = *list;
        }
        option[len] = '\0';
        if (*list && *list != ',')
            return dfs_fail(error, -EINVAL, "an option after -o is too long");
        list += *list == ',';
        int applied = len ? dfs_bucket_settings_apply(settings, option, error) : 1;
        if (applied < 0)
            return applied;
        /* The value stays unsaid: it may be a password. */
        if (!applied)
            return dfs_fail(error, -EINVAL, "unknown option '%.*s' after -o", (int)strcspn(option, "="),
                            option);
    }
    return 0;
}
