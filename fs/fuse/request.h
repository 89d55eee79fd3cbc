/* The kernel's requests as they are read from /dev/fuse, before libfuse sees them: telling their kinds apart,
 * and answering them without a handler. */
#pragma once

#include <linux/fuse.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Does it change the volume? */
bool dfs_request_changes(const struct fuse_in_header *request);

/* Does it change the contents or attributes of one inode, and no name? */
bool dfs_request_changes_one_inode(const struct fuse_in_header *request);

/* Is it a WRITE of what was stored through a memory mapping? */
bool dfs_request_is_mapped(const struct fuse_in_header *request);

/* Does it read one of the root's attributes through which our own commands ask after the daemon? */
bool dfs_request_asks_for_status(const struct fuse_in_header *request);

/* Answers with a positive errno. */
void dfs_request_refuse(int device, uint64_t unique, int code);

/* Sends a whole answer or notice. A failure is only logged. */
void dfs_device_send(int device, const void *message, size_t len);
