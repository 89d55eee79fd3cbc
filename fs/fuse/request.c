#include "fs/fuse/request.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "fs/base/mounts.h"

enum { FUSE_TMPFILE_OPCODE = 51 }; /* Older kernels' headers lack it. */

bool dfs_request_changes_one_inode(const struct fuse_in_header *request)
{
    uint32_t op = request->opcode;
    return op == FUSE_WRITE || op == FUSE_SETATTR || op == FUSE_FALLOCATE || op == FUSE_SETXATTR ||
           op == FUSE_REMOVEXATTR;
}

bool dfs_request_changes(const struct fuse_in_header *request)
{
    uint32_t op = request->opcode;
    return dfs_request_changes_one_inode(request) || op == FUSE_CREATE || op == FUSE_MKNOD ||
           op == FUSE_MKDIR || op == FUSE_SYMLINK || op == FUSE_LINK || op == FUSE_UNLINK ||
           op == FUSE_RMDIR || op == FUSE_RENAME || op == FUSE_RENAME2 || op == FUSE_TMPFILE_OPCODE;
}

bool dfs_request_is_mapped(const struct fuse_in_header *request)
{
    return request->opcode == FUSE_WRITE &&
           (((const struct fuse_write_in *)(request + 1))->write_flags & FUSE_WRITE_CACHE);
}

bool dfs_request_asks_for_status(const struct fuse_in_header *request)
{
    const char *name = (const char *)(request + 1) + sizeof(struct fuse_getxattr_in);
    return request->opcode == FUSE_GETXATTR && request->nodeid == FUSE_ROOT_ID &&
           strncmp(name, DFS_XATTR_PREFIX, strlen(DFS_XATTR_PREFIX)) == 0;
}

/* ENOENT means that the request has its answer already. */
void dfs_device_send(int device, const void *message, size_t len)
{
    if (write(device, message, len) < 0 && errno != ENOENT && errno != ENODEV)
        dfs_log(LOG_ERR, "cannot write to /dev/fuse: %s", strerror(errno));
}

void dfs_request_refuse(int device, uint64_t unique, int code)
{
    struct fuse_out_header reply = {.len = sizeof reply, .error = -code, .unique = unique};
    dfs_device_send(device, &reply, sizeof reply);
}
