#include "fs/remote/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

static const char *choose(const char *variable, const struct dfs_aws_profile *profile, const char *name)
{
    const char *value = dfs_aws_variable(variable);
    return value ? value : dfs_aws_profile_get(profile, name);
}

static bool is_true(const char *value)
{
    return value && strcasecmp(value, "true") == 0;
}

static int read_region(struct dfs_s3_settings *settings, const struct dfs_aws_profile *profile,
                       struct dfs_error *error)
{
    const char *region = dfs_aws_variable("AWS_REGION");
    if (!region)
        region = choose("AWS_DEFAULT_REGION", profile, "region");
    if (!region)
        region = "us-east-1";
    if (strlen(region) > DFS_S3_MAX_REGION_LEN || region[strspn(region, WORD)])
        return dfs_fail(error, -EACCES, "'%.100s' is not a region; set AWS_REGION to one such as us-east-1",
                        region);
    stpcpy(settings->region, region);
    return 0;
}

/* Writes the one spelling of an endpoint, which is never longer than `text`. */
static bool parse_endpoint(char *out, const char *text)
{
    bool secure = strncasecmp(text, "https://", strlen("https://")) == 0;
    if (!secure && strncasecmp(text, "http://", strlen("http://")) != 0)
        return false;
    const char *host = strstr(text, "://") + strlen("://");
    bool bracketed = host[0] == '[';
    const char *rest =
        bracketed ? host + 1 + strspn(host + 1, "0123456789abcdefABCDEF:.") : host + strspn(host, WORD ".");
    if (rest == host || (bracketed && *rest++ != ']'))
        return false;
    while (text < rest)
        *out++ = (char)tolower((unsigned char)*text++);
    if (*rest == ':') {
        char *end;
        unsigned long port = strtoul(rest + 1, &end, 10);
        if (!isdigit((unsigned char)rest[1]) || port < 1 || port > 65535)
            return false;
        if (port != (secure ? 443 : 80))
            out += sprintf(out, ":%lu", port);
        rest = end;
    }
    size_t len = strlen(rest);
    if (len && (rest[0] != '/' || strspn(rest, WORD "./~") != len))
        return false;
    while (len && rest[len - 1] == '/')
        len--;
    *(char *)mempcpy(out, rest, len) = '\0';
    return true;
}

static int read_endpoint(struct dfs_s3_settings *settings, const struct dfs_aws_profile *profile,
                         struct dfs_error *error)
{
    const struct {
        const char *source, *text;
    } ranked[] = {
        {"AWS_ENDPOINT_URL_S3", dfs_aws_variable("AWS_ENDPOINT_URL_S3")},
        {"AWS_ENDPOINT_URL", dfs_aws_variable("AWS_ENDPOINT_URL")},
        {"endpoint_url in the profile's services",
         dfs_aws_section_get(&profile->services, "s3.endpoint_url")},
        {"endpoint_url in the profile", dfs_aws_profile_get(profile, "endpoint_url")},
    };
    if (is_true(choose("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", profile, "ignore_configured_endpoint_urls")))
        return 0;
    for (size_t i = 0; i < sizeof ranked / sizeof *ranked; i++) {
        if (!ranked[i].text)
            continue;
        /* The message does not repeat the text, which may have a password in it. */
        if (strlen(ranked[i].text) > DFS_S3_MAX_ENDPOINT_LEN ||
            !parse_endpoint(settings->endpoint, ranked[i].text))
            return dfs_fail(error, -EACCES,
                            "%s is not a valid endpoint; write https://HOST or https://HOST:PORT, with no "
                            "user name or password",
                            ranked[i].source);
        break;
    }
    return 0;
}

static int read_style(struct dfs_s3_settings *settings, const struct dfs_aws_profile *profile,
                      struct dfs_error *error)
{
    const char *style = dfs_aws_profile_get(profile, "s3.addressing_style");
    if (!style || strcmp(style, "auto") == 0)
        settings->style = DFS_S3_STYLE_AUTO;
    else if (strcmp(style, "path") == 0)
        settings->style = DFS_S3_STYLE_PATH;
    else if (strcmp(style, "virtual") == 0)
        settings->style = DFS_S3_STYLE_VIRTUAL;
    else
        return dfs_fail(error, -EACCES,
                        "the profile's addressing_style is '%.100s'; use auto, path or virtual", style);
    return 0;
}

static int read_ca_bundle(struct dfs_s3_settings *settings, const struct dfs_aws_files *files,
                          const struct dfs_aws_profile *profile, struct dfs_error *error)
{
    const char *path = choose("AWS_CA_BUNDLE", profile, "ca_bundle");
    int err = path ? dfs_aws_files_resolve(settings->ca_bundle, files, path, error) : 0;
    if (path && !err && access(settings->ca_bundle, R_OK) != 0)
        return dfs_fail(error, -EACCES,
                        "cannot read the certificates in %s: %s; correct AWS_CA_BUNDLE or the profile's "
                        "ca_bundle",
                        settings->ca_bundle, strerror(errno));
    return err;
}

int dfs_s3_settings_read(struct dfs_s3_settings *settings, const struct dfs_aws_files *files,
                         struct dfs_error *error)
{
    struct dfs_aws_profile profile;
    int err = dfs_aws_profile_read(&profile, files, error);
    if (err)
        return err;
    *settings = (struct dfs_s3_settings){
        .fips = is_true(choose("AWS_USE_FIPS_ENDPOINT", &profile, "use_fips_endpoint")),
        .dualstack = is_true(choose("AWS_USE_DUALSTACK_ENDPOINT", &profile, "use_dualstack_endpoint")),
    };
    err = read_region(settings, &profile, error);
    if (!err)
        err = read_endpoint(settings, &profile, error);
    if (!err)
        err = read_style(settings, &profile, error);
    if (!err)
        err = read_ca_bundle(settings, files, &profile, error);
    dfs_aws_profile_free(&profile);
    return err;
}
