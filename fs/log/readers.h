/* How the readers of a folder tell a copy into it which commits they still need.
 *
 * A mark is a read lock on the byte of the lock file whose offset is the commit's generation, so it changes
 * nothing stored, and ends with its process. A folder that is opened with DFS_FOLDER_READ has the mark
 * DFS_ANY_GENERATION, under which a copy deletes nothing. A reader may keep that. One that stays for long
 * marks the generation of its view, once that is open, and then drops DFS_ANY_GENERATION. To move to a newer
 * commit it takes DFS_ANY_GENERATION again before it reads the heads.
 *
 * These calls take only storages from dfs_folder_open(). */
#pragma once

#include "fs/base/array.h"
#include "fs/log/storage.h"

enum { DFS_ANY_GENERATION = 0 };

/* Generations are those of roots, with no discount. Marks are not counted: one call removes a mark however
 * often it was made. If marking fails, keep the marks that you have. */
int dfs_readers_mark(struct dfs_storage *storage, uint64_t generation);
void dfs_readers_unmark(struct dfs_storage *storage, uint64_t generation);

/* Marks that generation, and if that works, drops DFS_ANY_GENERATION. */
void dfs_readers_narrow(struct dfs_storage *storage, uint64_t generation);

/* The rest is for a folder that was opened with DFS_FOLDER_RECEIVE. */

/* Locks a file of the volume that is never replaced, until the storage is freed. Returns -EBUSY if another
 * copy, or a change of keys, has it. */
int dfs_readers_exclude_copies(struct dfs_storage *storage, const char *path);

/* Adds a uint64_t for each generation that is marked. It adds DFS_ANY_GENERATION if it cannot tell, or if
 * there is a reader but no mark, as with version 0.1.0. Returns -EBUSY if a writer has taken the folder
 * meanwhile, so call it only when nothing is left to do but deleting. */
int dfs_readers_list(struct dfs_array *generations, struct dfs_storage *storage);
