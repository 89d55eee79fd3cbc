/* Reads ranges of files ahead of whoever needs them. Ranges of any number of files are gathered into jobs of
 * the size that the engine likes, threads read and open several jobs at once, and the bytes are delivered in
 * order on the caller's thread. */
#pragma once

#include "fs/file/file.h"

enum { DFS_PUMP_SIDES = 2 };

/* At most a window, from a chunk boundary up to the last byte that those chunks store. An empty one reads
 * nothing, and only gives its inode a turn. */
struct dfs_pump_range {
    struct dfs_inode inode;
    uint64_t off;
    size_t len;
};

/* Gets the range as each side has it. A nonzero answer becomes the result of the call under way. */
typedef int dfs_deliver_fn(void *context, const struct dfs_pump_range *range, uint8_t *const bytes[]);

struct dfs_pump;

/* Each range is read from `sides` filesystems. */
int dfs_pump_new(struct dfs_pump **out, unsigned sides, dfs_deliver_fn *deliver, void *context);
/* Delivers nothing more. Call it before closing a filesystem that has ranges under way. Accepts NULL. */
void dfs_pump_free(struct dfs_pump *pump);

/* May deliver earlier ranges. The filesystems must be the same from one flush to the next. After an error
 * from either call, only free the pump. */
int dfs_pump_add(struct dfs_pump *pump, struct dfs_fs *const sides[], const struct dfs_pump_range *range);
int dfs_pump_flush(struct dfs_pump *pump);

/* After an error: the side whose chunks could not be read, or -1 if the cause was another. */
int dfs_pump_failed_side(const struct dfs_pump *pump);
