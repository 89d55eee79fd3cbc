/* SQLite on the page store. It sees one file and can open no other, so no journal or temporary file exists.
 */
#pragma once

#include <sqlite3.h>

#include "fs/pages/pages.h"

/* What a read answers for a page that is lost. SQLITE_IOERR would make even a SELECT drop the open
 * transaction, and with it changes that have nothing to do with that page. */
#define DFS_SQLITE_LOST_PAGE SQLITE_PROTOCOL

/* Opens a connection without a mutex of its own. Close it before `pages` is freed. Returns SQLite's code. */
int dfs_vfs_open(sqlite3 **db, struct dfs_pages *pages, bool writable);
int dfs_vfs_open_scratch(sqlite3 **db, struct dfs_scratch *scratch);
