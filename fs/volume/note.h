/* An fsync of a little data would need two syncs in a row: the data's, then the store's. Instead its commit
 * carries a copy of the new ciphertext as a note, and the data segment is synced later. */
#pragma once

#include "fs/node/fs.h"

enum { DFS_NOTE_CAPACITY = DFS_MAX_NOTE_PAGES * DFS_PAGE_SIZE };

/* Returns the note's length, or -EAGAIN if the data must be synced after all. */
ssize_t dfs_note_make(uint8_t note[DFS_NOTE_CAPACITY], struct dfs_datalog *log);

/* Has the data log serve what the last commits' notes hold, and says where that begins; in no segment if
 * nowhere. */
int dfs_note_restore(struct dfs_place *tail, struct dfs_fs *fs);
