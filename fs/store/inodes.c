#include "fs/store/inodes.h"

#include <errno.h>
#include <sys/stat.h>

#include "crypto/engine.h"
#include "fs/store/rows.h"

static int read_inode(void *context, const void *found)
{
    const struct dfs_inode_row *row = found;
    struct dfs_inode *inode = context;
    *inode = row->inode;
    if (!S_ISREG(inode->mode))
        return 1;
    bool sound = dfs_chunk_size_is_valid(inode->chunk_size);
    return sound && dfs_blob_fixed(&inode->nonce, sizeof inode->nonce, row->nonce) ? 1 : DFS_MALFORMED;
}

int dfs_inode_row_get(struct dfs_inode *inode, struct dfs_store *store, uint64_t ino)
{
    int found = dfs_rows_each(store, DFS_TABLE_INODE, "SELECT * FROM inode WHERE ino = ?",
                              DFS_ARGS(DFS_INT(ino)), read_inode, inode);
    return found > 0 ? 0 : found ? found : -ENOENT;
}

int dfs_inode_row_next(uint64_t *ino, struct dfs_store *store, uint64_t after)
{
    return dfs_sql_numbers(ino, store, "SELECT ino FROM inode WHERE ino > ? ORDER BY ino LIMIT 1",
                           DFS_ARGS(DFS_INT(after)));
}

int dfs_inode_row_put(struct dfs_store *store, const struct dfs_inode *inode)
{
    size_t nonce_len = S_ISREG(inode->mode) ? sizeof inode->nonce : 0;
    return dfs_rows_put(store, DFS_TABLE_INODE,
                        &(struct dfs_inode_row){*inode, DFS_BLOB(&inode->nonce, nonce_len)});
}

int dfs_inode_row_delete(struct dfs_store *store, const struct dfs_inode *inode)
{
    struct dfs_args args = DFS_ARGS(DFS_INT(inode->ino));
    int result = inode->has_xattrs ? dfs_xattr_row_clear(store, inode->ino) : 0;
    if (!result && S_ISLNK(inode->mode))
        result = dfs_sql_run(store, "DELETE FROM symlink WHERE ino = ?", args);
    return result ? result : dfs_sql_run(store, "DELETE FROM inode WHERE ino = ?", args);
}

static int add_ino(void *context, sqlite3_stmt *row)
{
    uint64_t ino = sqlite3_column_int64(row, 0);
    return dfs_array_push((struct dfs_array *)context, &ino);
}

int dfs_inode_row_orphans(struct dfs_array *inos, struct dfs_store *store)
{
    return dfs_sql_each(store, "SELECT ino FROM inode INDEXED BY orphan WHERE nlink = 0", DFS_NO_ARGS,
                        add_ino, inos);
}

ssize_t dfs_target_get(char *out, size_t capacity, struct dfs_store *store, uint64_t ino)
{
    return dfs_sql_blob(out, capacity, store, "SELECT target FROM symlink WHERE ino = ?",
                        DFS_ARGS(DFS_INT(ino)));
}

int dfs_target_put(struct dfs_store *store, uint64_t ino, const char *target)
{
    return dfs_rows_put(store, DFS_TABLE_SYMLINK, &(struct dfs_symlink_row){ino, DFS_NAME(target)});
}
