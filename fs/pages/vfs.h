/* SQLite on the page store. It sees one file and can open no other, so no journal or temporary file
 * exists. */
#pragma once

#include <sqlite3.h>

#include "fs/pages/pages.h"

/* SQLite's codes cannot say why a page could not be read or written, so the last negative errno of each kind
 * is left here, for the connection's owner to read and clear. */
struct dfs_vfs_errors {
    int read, write;
};

/* Opens a connection without a mutex of its own. Close it before `pages` or `errors` is freed. Returns
 * SQLite's code. */
int dfs_vfs_open(sqlite3 **db, struct dfs_vfs_errors *errors, struct dfs_pages *pages, bool writable);
int dfs_vfs_open_scratch(sqlite3 **db, struct dfs_vfs_errors *errors, struct dfs_scratch *scratch);

/* The pages that a connection has written. */
struct dfs_vfs_watch {
    struct dfs_array pages; /* uint32_t, perhaps with repeats. */
    bool incomplete;        /* Memory ran out. */
};

/* Adds to `watch` from now on. NULL ends that. */
void dfs_vfs_watch(sqlite3 *db, struct dfs_vfs_watch *watch);
