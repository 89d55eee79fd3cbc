/* The schema, which is part of the format. Unsigned 64-bit values are stored as their signed twins. */
#include "fs/store/sql.h"

const char dfs_schema[] =
    "CREATE TABLE counters(next_ino INTEGER, next_cookie INTEGER, inodes INTEGER);"
    "INSERT INTO counters VALUES(1, 3, 0);"

    "CREATE TABLE inode(ino INTEGER PRIMARY KEY, mode INTEGER, nlink INTEGER, uid INTEGER, gid INTEGER,"
    " rdev INTEGER, size INTEGER, stored INTEGER, parent INTEGER, atime INTEGER, atime_ns INTEGER,"
    " mtime INTEGER, mtime_ns INTEGER, ctime INTEGER, ctime_ns INTEGER, has_xattrs INTEGER,"
    " chunk_size INTEGER, nonce BLOB);"
    "CREATE INDEX orphan ON inode(ino) WHERE nlink = 0;"

    "CREATE TABLE symlink(ino INTEGER PRIMARY KEY, target BLOB);"

    "CREATE TABLE xattr(ino INTEGER, name BLOB, value BLOB, PRIMARY KEY(ino, name)) WITHOUT ROWID;"
    "CREATE INDEX labelled ON xattr(ino) WHERE " DFS_IS_LABEL ";"

    "CREATE TABLE entry(parent INTEGER, name BLOB, ino INTEGER, cookie INTEGER, PRIMARY KEY(parent, name))"
    " WITHOUT ROWID;"
    "CREATE INDEX entry_by_cookie ON entry(parent, cookie, ino);"

    /* With a rowid, since the inner pages of a table without one would hold tags too, and few of them. */
    "CREATE TABLE extent(id INTEGER PRIMARY KEY, ino INTEGER, first INTEGER, last INTEGER, len INTEGER,"
    " segment INTEGER, mount INTEGER, off INTEGER, suite INTEGER, nonce BLOB, tags BLOB);"
    "CREATE INDEX extent_by_chunk ON extent(ino, last);"
    "CREATE INDEX extent_by_segment ON extent(segment);"

    "CREATE TABLE segment(seq INTEGER PRIMARY KEY, mount INTEGER, size INTEGER, live INTEGER, state INTEGER);"

    "CREATE TABLE mount(id INTEGER PRIMARY KEY, origin INTEGER, last_generation INTEGER, state INTEGER);";
