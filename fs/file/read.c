#include <assert.h>
#include <errno.h>

#include "fs/file/load.h"
#include "fs/file/prefetch.h"

/* Adds a range that lies within one window. */
static int add_part(struct dfs_loan *loan, struct dfs_fs *fs, const struct dfs_inode *inode, uint64_t off,
                    size_t len)
{
    int part = loan->count++;
    const uint8_t *bytes;
    loan->windows[part] = dfs_window_take(&bytes, fs, inode->ino, off, len);
    if (loan->windows[part]) {
        loan->parts[part] = (struct iovec){(uint8_t *)bytes + off % DFS_WINDOW, len};
        return 0;
    }
    struct dfs_area *area = loan->areas[part] = dfs_area_take(fs, DFS_WINDOW);
    if (!area)
        return -ENOMEM;
    size_t skip = off % inode->chunk_size;
    loan->parts[part] = (struct iovec){area->bytes + skip, len};
    return dfs_load(fs, &(struct dfs_load){
                            .ino = inode->ino, .off = off - skip, .len = skip + len, .bytes = area->bytes});
}

int dfs_file_borrow(struct dfs_loan *loan, struct dfs_fs *fs, uint64_t ino, uint64_t off, size_t len)
{
    *loan = (struct dfs_loan){0};
    struct dfs_inode inode;
    int err = len > DFS_WINDOW ? -EINVAL : dfs_file_inode(&inode, fs, ino);
    if (err || off >= inode.size)
        return err;
    len = dfs_min(len, inode.size - off);
    dfs_prefetch_notice(fs, &inode, off, len);
    while (!err && len) {
        size_t part_len = dfs_min(len, DFS_WINDOW - off % DFS_WINDOW);
        err = add_part(loan, fs, &inode, off, part_len);
        off += part_len;
        len -= part_len;
    }
    if (err)
        dfs_loan_return(fs, loan);
    return err;
}

void dfs_loan_return(struct dfs_fs *fs, struct dfs_loan *loan)
{
    for (int part = 0; part < loan->count; part++) {
        if (loan->windows[part])
            dfs_window_give(fs, loan->windows[part]);
        dfs_area_give(fs, loan->areas[part]);
    }
    loan->count = 0;
}

ssize_t dfs_file_read(void *out, size_t len, struct dfs_fs *fs, uint64_t ino, uint64_t off)
{
    size_t done = 0;
    for (bool more = true; more;) {
        struct dfs_loan loan;
        int err = dfs_file_borrow(&loan, fs, ino, off + done, dfs_min(len - done, DFS_WINDOW));
        if (err)
            return err;
        assert(loan.count <= (int)DFS_COUNT(loan.parts));
        for (int part = 0; part < loan.count; part++) {
            memcpy((uint8_t *)out + done, loan.parts[part].iov_base, loan.parts[part].iov_len);
            done += loan.parts[part].iov_len;
        }
        more = loan.count && done < len;
        dfs_loan_return(fs, &loan);
    }
    return done;
}
