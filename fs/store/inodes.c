#include "fs/store/inodes.h"

#include <errno.h>
#include <sys/stat.h>

#include "crypto/engine.h"
#include "fs/store/sql.h"

static struct timespec time_at(sqlite3_stmt *row, int column)
{
    return (struct timespec){sqlite3_column_int64(row, column), sqlite3_column_int(row, column + 1)};
}

static int read_inode(void *context, sqlite3_stmt *row)
{
    struct dfs_inode *inode = context;
    *inode = (struct dfs_inode){
        .ino = sqlite3_column_int64(row, 0),
        .mode = sqlite3_column_int64(row, 1),
        .nlink = sqlite3_column_int64(row, 2),
        .uid = sqlite3_column_int64(row, 3),
        .gid = sqlite3_column_int64(row, 4),
        .rdev = sqlite3_column_int64(row, 5),
        .size = sqlite3_column_int64(row, 6),
        .stored = sqlite3_column_int64(row, 7),
        .parent = sqlite3_column_int64(row, 8),
        .atime = time_at(row, 9),
        .mtime = time_at(row, 11),
        .ctime = time_at(row, 13),
        .has_xattrs = sqlite3_column_int(row, 15),
        .chunk_size = sqlite3_column_int64(row, 16),
    };
    if (!S_ISREG(inode->mode))
        return 1;
    uint32_t chunk_size = inode->chunk_size;
    bool sound = chunk_size >= DFS_MIN_CHUNK_SIZE && chunk_size <= DFS_MAX_CHUNK_SIZE &&
                 !(chunk_size & (chunk_size - 1));
    return sound && dfs_sql_fixed(&inode->nonce, sizeof inode->nonce, row, 17) ? 1 : DFS_MALFORMED;
}

int dfs_inode_row_get(struct dfs_inode *inode, struct dfs_store *store, uint64_t ino)
{
    int found =
        dfs_sql_each(store, "SELECT * FROM inode WHERE ino = ?", DFS_ARGS(DFS_INT(ino)), read_inode, inode);
    return found > 0 ? 0 : found ? found : -ENOENT;
}

int dfs_inode_row_put(struct dfs_store *store, const struct dfs_inode *inode)
{
    size_t nonce_len = S_ISREG(inode->mode) ? sizeof inode->nonce : 0;
    return dfs_sql_run(
        store, "REPLACE INTO inode VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        DFS_ARGS(DFS_INT(inode->ino), DFS_INT(inode->mode), DFS_INT(inode->nlink), DFS_INT(inode->uid),
                 DFS_INT(inode->gid), DFS_INT(inode->rdev), DFS_INT(inode->size), DFS_INT(inode->stored),
                 DFS_INT(inode->parent), DFS_INT(inode->atime.tv_sec), DFS_INT(inode->atime.tv_nsec),
                 DFS_INT(inode->mtime.tv_sec), DFS_INT(inode->mtime.tv_nsec), DFS_INT(inode->ctime.tv_sec),
                 DFS_INT(inode->ctime.tv_nsec), DFS_INT(inode->has_xattrs), DFS_INT(inode->chunk_size),
                 DFS_BLOB(&inode->nonce, nonce_len)));
}

int dfs_inode_row_delete(struct dfs_store *store, const struct dfs_inode *inode)
{
    struct dfs_args args = DFS_ARGS(DFS_INT(inode->ino));
    int err = dfs_sql_run(store, "DELETE FROM inode WHERE ino = ?", args);
    if (!err && S_ISLNK(inode->mode))
        err = dfs_sql_run(store, "DELETE FROM symlink WHERE ino = ?", args);
    if (!err && inode->has_xattrs)
        err = dfs_sql_run(store, "DELETE FROM xattr WHERE ino = ?", args);
    return err;
}

static int add_ino(void *context, sqlite3_stmt *row)
{
    uint64_t ino = sqlite3_column_int64(row, 0);
    return dfs_array_push((struct dfs_array *)context, &ino);
}

int dfs_inode_row_orphans(struct dfs_array *inos, struct dfs_store *store)
{
    return dfs_sql_each(store, "SELECT ino FROM inode WHERE nlink = 0", DFS_NO_ARGS, add_ino, inos);
}

ssize_t dfs_target_get(char *out, size_t capacity, struct dfs_store *store, uint64_t ino)
{
    return dfs_sql_blob(out, capacity, store, "SELECT target FROM symlink WHERE ino = ?",
                        DFS_ARGS(DFS_INT(ino)));
}

int dfs_target_put(struct dfs_store *store, uint64_t ino, const char *target)
{
    return dfs_sql_run(store, "REPLACE INTO symlink VALUES(?, ?)", DFS_ARGS(DFS_INT(ino), DFS_NAME(target)));
}

ssize_t dfs_xattr_row_get(void *out, size_t capacity, struct dfs_store *store, uint64_t ino, const char *name)
{
    return dfs_sql_blob(out, capacity, store, "SELECT value FROM xattr WHERE ino = ? AND name = ?",
                        DFS_ARGS(DFS_INT(ino), DFS_NAME(name)));
}

int dfs_xattr_row_put(struct dfs_store *store, uint64_t ino, const char *name, const void *value, size_t len)
{
    return dfs_sql_run(store, "REPLACE INTO xattr VALUES(?, ?, ?)",
                       DFS_ARGS(DFS_INT(ino), DFS_NAME(name), DFS_BLOB(value, len)));
}

int dfs_xattr_row_delete(struct dfs_store *store, uint64_t ino, const char *name)
{
    return dfs_sql_run(store, "DELETE FROM xattr WHERE ino = ? AND name = ?",
                       DFS_ARGS(DFS_INT(ino), DFS_NAME(name)));
}

static int add_name(void *context, sqlite3_stmt *row)
{
    char name[256];
    return dfs_sql_name(name, row, 0) ? dfs_array_append(context, name, strlen(name) + 1, 1) : DFS_MALFORMED;
}

int dfs_xattr_row_names(struct dfs_array *names, struct dfs_store *store, uint64_t ino)
{
    return dfs_sql_each(store, "SELECT name FROM xattr WHERE ino = ?", DFS_ARGS(DFS_INT(ino)), add_name,
                        names);
}

int dfs_xattr_row_labelled(uint64_t *ino, struct dfs_store *store)
{
    return dfs_sql_numbers(ino, store, "SELECT ino FROM xattr WHERE " DFS_IS_LABEL, DFS_NO_ARGS);
}
