#include "fs/check/lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fs/store/audit.h"

int dfs_lookup_next(char name[static DFS_NAME_MAX + 1], const char **path)
{
    do {
        *path += strspn(*path, "/");
        size_t len = strcspn(*path, "/");
        if (len > DFS_NAME_MAX)
            return -ENAMETOOLONG;
        memcpy(name, *path, len);
        name[len] = '\0';
        *path += len;
    } while (strcmp(name, ".") == 0);
    return *name != '\0';
}

int dfs_lookup(struct dfs_inode *inode, struct dfs_store *store, const char *path, struct dfs_error *error)
{
    char name[DFS_NAME_MAX + 1];
    int err = dfs_inode_row_get(inode, store, DFS_ROOT_INO);
    for (const char *rest = path; !err;) {
        int passed = (int)dfs_min(rest - path, 200), more = dfs_lookup_next(name, &rest);
        if (more <= 0)
            return more ? dfs_fail(error, -ENOENT, "a name can have at most %d bytes", DFS_NAME_MAX) : 0;
        if (strcmp(name, "..") == 0)
            return dfs_fail(error, -ENOENT, "'..' is not followed");
        if (!S_ISDIR(inode->mode))
            return dfs_fail(error, -ENOENT, "'%.*s' is %s", passed, path,
                            S_ISLNK(inode->mode) ? "a symbolic link, which is not followed" : "not a folder");
        struct dfs_entry entry = {.parent = inode->ino, .name = name};
        if ((err = dfs_entry_find(&entry, store)) == -ENOENT)
            return dfs_fail(error, err, "'%.*s' does not contain '%.100s'", passed ? passed : 1,
                            passed ? path : "/", name);
        if (!err)
            err = dfs_inode_row_get(inode, store, entry.ino);
    }
    return err;
}

char *dfs_lookup_entry_path(struct dfs_store *store, uint64_t parent, const char *name)
{
    char *dir = dfs_audit_path(store, parent), *path = NULL;
    if (dir && asprintf(&path, "%s/%s", parent == DFS_ROOT_INO ? "" : dir, name) < 0)
        path = NULL;
    free(dir);
    return path;
}

struct measure {
    struct dfs_store *store;
    struct dfs_array folders; /* uint64_t: those not listed yet. */
    uint64_t entries, bytes;
};

static int count_inode(struct measure *measure, const struct dfs_inode *inode)
{
    measure->entries++;
    measure->bytes += inode->stored;
    return S_ISDIR(inode->mode) ? dfs_array_push(&measure->folders, &inode->ino) : 0;
}

static int count_entry(void *context, const struct dfs_entry *entry)
{
    struct measure *measure = context;
    struct dfs_inode inode;
    int err = dfs_inode_row_get(&inode, measure->store, entry->ino);
    return err ? err : count_inode(measure, &inode);
}

int dfs_lookup_measure(uint64_t *entries, uint64_t *bytes, struct dfs_store *store,
                       const struct dfs_inode *inode)
{
    struct measure measure = {.store = store};
    int err = count_inode(&measure, inode);
    while (!err && measure.folders.count) {
        uint64_t folder = ((uint64_t *)measure.folders.items)[--measure.folders.count];
        err = dfs_entry_list(store, folder, INT64_MAX, count_entry, &measure);
    }
    free(measure.folders.items);
    *entries = measure.entries;
    *bytes = measure.bytes;
    return err;
}
