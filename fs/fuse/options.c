#include "fs/fuse/options.h"

#include <errno.h>
#include <fuse_opt.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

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
    char *argv[] = {"dynafs", "-o", (char *)list, NULL};
    struct fuse_args args = FUSE_ARGS_INIT(3, argv);
    int failed = fuse_opt_parse(&args, &(struct visitor){visit, context}, NULL, visit_option);
    fuse_opt_free_args(&args);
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
    if (!failed)
        return text;
    free(text);
    return NULL;
}
