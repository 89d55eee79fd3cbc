#include "fs/tree/paths.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "fs/node/node.h"
#include "fs/store/entries.h"
#include "fs/tree/tree.h"

enum { STEP_OVER = 1, SEARCH_OVER, ENTRIES_PER_LOOK = 64 };

struct link {
    uint64_t parent;
    char name[];
};

struct search {
    struct dfs_fs *fs;
    struct dfs_table links; /* For each inode that is sought: its struct link, or NULL. */
    size_t wanted;          /* The scan ends once it has found so many more. */
    struct dfs_entry after; /* The last entry that it saw. */
    uint64_t last_parent;   /* It goes no further than this directory. */
    size_t seen;
};

static int look_at(void *context, const struct dfs_entry *entry)
{
    struct search *search = context;
    if (entry->parent > search->last_parent)
        return SEARCH_OVER;
    search->after = (struct dfs_entry){.parent = entry->parent, .cookie = entry->cookie};
    struct dfs_cell *cell = dfs_table_find(&search->links, entry->ino);
    if (cell && !cell->item) {
        size_t size = strlen(entry->name) + 1;
        struct link *link = cell->item = malloc(sizeof *link + size);
        if (!link)
            return -ENOMEM;
        link->parent = entry->parent;
        memcpy(link->name, entry->name, size);
        if (!--search->wanted)
            return SEARCH_OVER;
    }
    return ++search->seen % ENTRIES_PER_LOOK == 0 && dfs_fs_step_is_over(search->fs) ? STEP_OVER : 0;
}

/* A damaged page of the store ends the scan, and leaves the rest without names. */
static int scan(struct search *search, uint64_t first_parent, uint64_t last_parent)
{
    struct dfs_fs *fs = search->fs;
    search->after = (struct dfs_entry){.parent = first_parent};
    search->last_parent = last_parent;
    int result = STEP_OVER;
    while (result == STEP_OVER && search->wanted) {
        result = dfs_fs_enter(fs, DFS_TO_READ);
        result =
            dfs_fs_leave(fs, result ? result : dfs_entry_scan(fs->store, &search->after, look_at, search));
    }
    return result == -ENOMEM ? result : 0;
}

/* A directory knows its parent, so only that one's entries are read. */
static int name_directory(struct search *search, uint64_t ino)
{
    struct dfs_inode inode;
    if (dfs_table_find(&search->links, ino) || dfs_inode_get(&inode, search->fs, ino))
        return 0;
    search->wanted = 1;
    return dfs_table_put(&search->links, ino) ? scan(search, inode.parent, inode.parent) : -ENOMEM;
}

static int build_path(char **path, struct search *search, uint64_t ino)
{
    char text[PATH_MAX] = "", *start = text + sizeof text - 1;
    for (const struct link *link; ino != DFS_ROOT_INO; ino = link->parent) {
        int err = name_directory(search, ino);
        if (err)
            return err;
        link = dfs_table_item(&search->links, ino);
        size_t len = link ? strlen(link->name) : 0;
        if (!link || len >= (size_t)(start - text))
            break;
        start = memcpy(start - len, link->name, len);
        *--start = '/';
    }
    if (ino == DFS_ROOT_INO)
        *path = strdup(*start ? start : "/");
    else if (asprintf(path, "(inode %" PRIu64 ")%s", ino, start) < 0)
        *path = NULL;
    return *path ? 0 : -ENOMEM;
}

int dfs_paths_find(char **paths, struct dfs_fs *fs, const uint64_t *inos, size_t count)
{
    struct search search = {.fs = fs};
    int err = 0;
    for (size_t i = 0; i < count; i++) {
        struct dfs_inode inode;
        int missing = dfs_inode_get(&inode, fs, inos[i]);
        paths[i] = NULL;
        if (missing != -ENOENT && (missing || inode.nlink) && !dfs_table_put(&search.links, inos[i]))
            err = -ENOMEM;
    }
    search.wanted = search.links.count;
    if (!err)
        err = scan(&search, 0, UINT64_MAX);
    for (size_t i = 0; !err && i < count; i++)
        err = dfs_table_find(&search.links, inos[i]) ? build_path(&paths[i], &search, inos[i]) : 0;
    dfs_table_clear(&search.links, free);
    return err;
}
