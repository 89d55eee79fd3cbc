/* The schema, which is part of the format. One descriptor for each table gives the SQL that creates it, the
 * way its rows are encoded, and the shapes by which a salvage knows them.
 *
 * The schema grows in stages. Stage 0 is that of format 1, and each later one has a feature bit. A store
 * moves on to a stage, through those before it, only when it first has something to keep there. To add a
 * column, an index or a table, add a stage and append the new part with that stage's number. Rows that were
 * written before a column was added stay as they are, and it reads as 0 or empty in them. */
#pragma once

#include "fs/store/args.h"
#include "fs/store/entries.h"
#include "fs/store/extents.h"
#include "fs/store/segments.h"
#include "fs/store/writers.h"

enum { DFS_STAGE_LARGE_XATTRS = 1, DFS_MAX_STAGES = 8, DFS_MAX_COLUMNS = 32, DFS_MAX_ROW_SIZE = 256 };

enum dfs_table_id {
    DFS_TABLE_COUNTERS,
    DFS_TABLE_INODE,
    DFS_TABLE_SYMLINK,
    DFS_TABLE_XATTR,
    DFS_TABLE_ENTRY,
    DFS_TABLE_EXTENT,
    DFS_TABLE_SEGMENT,
    DFS_TABLE_MOUNT,
    DFS_TABLE_LARGE_XATTR,
    DFS_TABLES
};

/* A column, and the field that holds it in its table's kind of row. A list of them ends with a NULL name. */
struct dfs_column_spec {
    const char *name;
    char type; /* 'i' for a bool or a number of 4 or 8 bytes, or 'b' for a blob in a struct dfs_arg. */
    unsigned short offset, size;
    unsigned stage;
};

struct dfs_index_spec {
    const char *name;
    const char *columns[4];
    const char *where; /* NULL if it has every row. */
    bool unique;
    bool salvaged; /* Its entries say enough of a row to stand in for one that is lost. */
    unsigned stage;
};

enum dfs_key_kind {
    DFS_KEY_NONE,      /* It has one row. */
    DFS_KEY_NUMBER,    /* The first column. */
    DFS_KEY_GENERATED, /* The same, but SQLite chooses it for each new row. */
    DFS_KEY_PAIR,      /* The first two columns, without a rowid. */
};

struct dfs_table_spec {
    const char *name;
    enum dfs_key_kind key;
    const struct dfs_column_spec *columns; /* In the order of their stages. */
    size_t row_size;
    struct dfs_index_spec indexes[3]; /* Those in use have names. */
    unsigned stage;
};

struct dfs_schema {
    struct dfs_table_spec tables[DFS_TABLES];
    unsigned last_stage;
    const struct dfs_feature *features[DFS_MAX_STAGES]; /* Of each stage but 0. None may be DFS_COMPATIBLE. */
};

extern const struct dfs_schema dfs_schema;

/* A query uses an index of SELinux labels only if it repeats the index's condition. */
#define DFS_IS_LABEL "name = CAST('security.selinux' AS BLOB)"

/* The kinds of row. The tables `counters`, `segment` and `mount` use their public structs as they are. */

struct dfs_inode_row {
    struct dfs_inode inode;
    struct dfs_arg nonce;
};

struct dfs_symlink_row {
    uint64_t ino;
    struct dfs_arg target;
};

struct dfs_xattr_row {
    uint64_t id; /* Only in `large_xattr`. */
    uint64_t ino;
    struct dfs_arg name, value;
};

struct dfs_entry_row {
    struct dfs_entry entry;
    struct dfs_arg name;
};

struct dfs_extent_row {
    uint64_t id;
    struct dfs_extent extent;
    struct dfs_arg nonce, tags;
};
