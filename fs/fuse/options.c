#include "fs/fuse/options.h"

#include <errno.h>
#include <fuse_opt.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/bytes.h"

#define FLAG(name, field, value, for_fuse)                                                                   \
    {                                                                                                        \
        name, offsetof(struct dfs_mount_options, field), value, for_fuse                                     \
    }

static const struct flag {
    const char *name;
    size_t offset;
    bool value, for_fuse;
} flags[] = {
    FLAG("ro", read_only, true, true),
    FLAG("rw", read_only, false, true),
    FLAG("suid", suid, true, true),
    FLAG("nosuid", suid, false, true),
    FLAG("dev", dev, true, true),
    FLAG("nodev", dev, false, true),
    /* mount(8) takes suid and dev for every filesystem's default and does not pass them on, so each has a
     * second name. */
    FLAG("allow_suid", suid, true, false),
    FLAG("allow_dev", dev, true, false),
    FLAG("noexec", noexec, true, true),
    FLAG("exec", noexec, false, true),
    FLAG("sync", sync, true, true),
    FLAG("async", sync, false, true),
    FLAG("dirsync", dirsync, true, true),
    FLAG("allow_other", allow_other, true, true),
    FLAG("allow_root", allow_root, true, true),
    FLAG("nosymfollow", nosymfollow, true, false),
    FLAG("symfollow", nosymfollow, false, false),
    FLAG("degraded", degraded, true, false),
    FLAG("follow", follow, true, false),
    FLAG("nonempty", nonempty, true, false),
};

/* clang-format off */
static const char *const ignored[] = {
    /* These are for mount(8) and systemd. */
    "defaults", "auto", "noauto", "nofail", "_netdev",
    "user", "nouser", "users", "nousers", "owner", "noowner", "group", "nogroup",
    /* A mount that succeeds says nothing anyway. */
    "quiet", "silent", "loud",
    /* Reading never changes access times. */
    "atime", "noatime", "relatime", "norelatime", "diratime", "nodiratime",
    "strictatime", "nostrictatime", "lazytime", "nolazytime",
    /* FUSE has no use for these. */
    "iversion", "noiversion", "mand", "nomand",
    /* These are always on. */
    "acl", "user_xattr", "default_permissions",
};
/* clang-format on */

static const char *const ignored_prefixes[] = {"x-", "X-", "user=", "comment=", "helper=", "uhelper="};

bool dfs_mount_flag(struct dfs_mount_options *options, const char *name)
{
    for (size_t i = 0; i < DFS_COUNT(flags); i++) {
        if (strcmp(name, flags[i].name) == 0) {
            *((bool *)options + flags[i].offset) = flags[i].value;
            return true;
        }
    }
    for (size_t i = 0; i < DFS_COUNT(ignored); i++) {
        if (strcmp(name, ignored[i]) == 0)
            return true;
    }
    for (size_t i = 0; i < DFS_COUNT(ignored_prefixes); i++) {
        if (strncmp(name, ignored_prefixes[i], strlen(ignored_prefixes[i])) == 0)
            return true;
    }
    return !*name;
}

static const char *const context_prefixes[DFS_CONTEXT_KINDS] = {
    "context=", "fscontext=", "defcontext=", "rootcontext="};

#define LABEL_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.:,"

/* Returns the kind of context that `option` sets, or -1. */
static int find_context(const char **value, const char *option)
{
    for (int kind = 0; kind < DFS_CONTEXT_KINDS; kind++) {
        size_t len = strlen(context_prefixes[kind]);
        if (strncmp(option, context_prefixes[kind], len) == 0) {
            *value = option + len;
            return kind;
        }
    }
    return -1;
}

/* The kernel always gets the label in quotes, so that a comma in it cannot start another option. */
int dfs_mount_context(struct dfs_mount_options *options, const char *option)
{
    const char *value;
    int kind = find_context(&value, option);
    if (kind < 0)
        return 0;
    bool quoted = *value == '"';
    const char *label = value + quoted;
    int len = (int)strspn(label, LABEL_CHARACTERS);
    if (!len || strcmp(label + len, quoted ? "\"" : "") != 0)
        return -EINVAL;
    int needed =
        snprintf(options->contexts[kind], DFS_CONTEXT_MAX, "%s\"%.*s\"", context_prefixes[kind], len, label);
    return needed < DFS_CONTEXT_MAX ? 1 : -EINVAL;
}

/* libfuse knows no quotes, so the commas in a quoted label get a backslash. The caller frees the result. */
static char *escape_labels(const char *list)
{
    char *escaped = malloc(2 * strlen(list) + 1), *out = escaped;
    if (!escaped)
        return NULL;
    const char *label_end = list, *value;
    for (const char *at = list, *option = list; *at; *out++ = *at++) {
        if (at == option && find_context(&value, at) >= 0 && *value == '"')
            label_end = value + 1 + strspn(value + 1, LABEL_CHARACTERS);
        if (*at == '\\' && at[1])
            *out++ = *at++;
        else if (*at == ',' && at < label_end)
            *out++ = '\\';
        else if (*at == ',')
            option = at + 1;
    }
    *out = '\0';
    return escaped;
}

struct visitor {
    int (*visit)(void *context, const char *option);
    void *context;
};

static int visit_option(void *context, const char *option, int key, struct fuse_args *kept)
{
    (void)key, (void)kept;
    const struct visitor *visitor = context;
    return visitor->visit(visitor->context, option) ? -1 : 0;
}

int dfs_mount_options_each(const char *list, int (*visit)(void *context, const char *option), void *context)
{
    char *argv[] = {"dynafs", "-o", escape_labels(list), NULL};
    if (!argv[2])
        return -ENOMEM;
    struct fuse_args args = FUSE_ARGS_INIT(3, argv);
    int failed = fuse_opt_parse(&args, &(struct visitor){visit, context}, NULL, visit_option);
    fuse_opt_free_args(&args);
    free(argv[2]);
    return failed ? -EINVAL : 0;
}

char *dfs_mount_options_for_fuse(const struct dfs_mount_options *options, const char *source)
{
    char *text = NULL, *fsname;
    if (asprintf(&fsname, "fsname=%s", source) < 0)
        return NULL;
    int failed = fuse_opt_add_opt(&text, "subtype=dynafs,default_permissions,noatime");
    failed |= fuse_opt_add_opt_escaped(&text, fsname);
    free(fsname);
    for (size_t i = 0; i < DFS_COUNT(flags); i++) {
        if (flags[i].for_fuse && *((const bool *)options + flags[i].offset) == flags[i].value)
            failed |= fuse_opt_add_opt(&text, flags[i].name);
    }
    for (size_t kind = 0; kind < DFS_CONTEXT_KINDS; kind++) {
        if (*options->contexts[kind])
            failed |= fuse_opt_add_opt_escaped(&text, options->contexts[kind]);
    }
    if (!failed)
        return text;
    free(text);
    return NULL;
}
