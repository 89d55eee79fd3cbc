/* SQLite has only signed integers, so an unsigned 64-bit value is stored as the signed one with the same
 * bits. */
#include "fs/store/schema.h"

#define COLUMN(row, name, type, field, stage)                                                                \
    {                                                                                                        \
        name, type, offsetof(struct row, field), sizeof(((struct row *)0)->field), stage                     \
    }
#define NUMBER(row, name, field) COLUMN(row, name, 'i', field, 0)
#define BLOB(row, name, field) COLUMN(row, name, 'b', field, 0)

/* clang-format off */
static const struct dfs_column_spec counters[] = {
    NUMBER(dfs_counters, "next_ino", next_ino),
    NUMBER(dfs_counters, "next_cookie", next_cookie),
    NUMBER(dfs_counters, "inodes", inodes),
    {0},
};

static const struct dfs_column_spec inode[] = {
    NUMBER(dfs_inode_row, "ino", inode.ino),
    NUMBER(dfs_inode_row, "mode", inode.mode),
    NUMBER(dfs_inode_row, "nlink", inode.nlink),
    NUMBER(dfs_inode_row, "uid", inode.uid),
    NUMBER(dfs_inode_row, "gid", inode.gid),
    NUMBER(dfs_inode_row, "rdev", inode.rdev),
    NUMBER(dfs_inode_row, "size", inode.size),
    NUMBER(dfs_inode_row, "stored", inode.stored),
    NUMBER(dfs_inode_row, "parent", inode.parent),
    NUMBER(dfs_inode_row, "atime", inode.atime.tv_sec),
    NUMBER(dfs_inode_row, "atime_ns", inode.atime.tv_nsec),
    NUMBER(dfs_inode_row, "mtime", inode.mtime.tv_sec),
    NUMBER(dfs_inode_row, "mtime_ns", inode.mtime.tv_nsec),
    NUMBER(dfs_inode_row, "ctime", inode.ctime.tv_sec),
    NUMBER(dfs_inode_row, "ctime_ns", inode.ctime.tv_nsec),
    NUMBER(dfs_inode_row, "has_xattrs", inode.has_xattrs),
    NUMBER(dfs_inode_row, "chunk_size", inode.chunk_size),
    BLOB(dfs_inode_row, "nonce", nonce),
    {0},
};

static const struct dfs_column_spec symlink[] = {
    NUMBER(dfs_symlink_row, "ino", ino),
    BLOB(dfs_symlink_row, "target", target),
    {0},
};

static const struct dfs_column_spec xattr[] = {
    NUMBER(dfs_xattr_row, "ino", ino),
    BLOB(dfs_xattr_row, "name", name),
    BLOB(dfs_xattr_row, "value", value),
    {0},
};

static const struct dfs_column_spec entry[] = {
    NUMBER(dfs_entry_row, "parent", entry.parent),
    BLOB(dfs_entry_row, "name", name),
    NUMBER(dfs_entry_row, "ino", entry.ino),
    NUMBER(dfs_entry_row, "cookie", entry.cookie),
    {0},
};

static const struct dfs_column_spec extent[] = {
    NUMBER(dfs_extent_row, "id", id),
    NUMBER(dfs_extent_row, "ino", extent.ino),
    NUMBER(dfs_extent_row, "first", extent.first),
    NUMBER(dfs_extent_row, "last", extent.last),
    NUMBER(dfs_extent_row, "len", extent.len),
    NUMBER(dfs_extent_row, "segment", extent.place.segment.seq),
    NUMBER(dfs_extent_row, "mount", extent.place.segment.mount),
    NUMBER(dfs_extent_row, "off", extent.place.off),
    NUMBER(dfs_extent_row, "suite", extent.suite),
    BLOB(dfs_extent_row, "nonce", nonce),
    BLOB(dfs_extent_row, "tags", tags),
    {0},
};

static const struct dfs_column_spec segment[] = {
    NUMBER(dfs_usage, "seq", id.seq),
    NUMBER(dfs_usage, "mount", id.mount),
    NUMBER(dfs_usage, "size", size),
    NUMBER(dfs_usage, "live", live),
    NUMBER(dfs_usage, "state", state),
    {0},
};

static const struct dfs_column_spec mount[] = {
    NUMBER(dfs_writer_record, "id", id),
    NUMBER(dfs_writer_record, "origin", origin),
    NUMBER(dfs_writer_record, "last_generation", last_generation),
    NUMBER(dfs_writer_record, "state", state),
    {0},
};

static const struct dfs_column_spec large_xattr[] = {
    NUMBER(dfs_xattr_row, "id", id),
    NUMBER(dfs_xattr_row, "ino", ino),
    BLOB(dfs_xattr_row, "name", name),
    BLOB(dfs_xattr_row, "value", value),
    {0},
};

/* Within a stage, the order of tables and indexes decides their root pages, on which a salvage relies. */
const struct dfs_schema dfs_schema = {
    .tables = {
        [DFS_TABLE_COUNTERS] = {"counters", DFS_KEY_NONE, counters, .row_size = sizeof(struct dfs_counters)},
        [DFS_TABLE_INODE] = {"inode", DFS_KEY_NUMBER, inode, sizeof(struct dfs_inode_row), .indexes = {
            {"orphan", {"ino"}, .where = "nlink = 0"},
        }},
        [DFS_TABLE_SYMLINK] = {"symlink", DFS_KEY_NUMBER, symlink,
                               .row_size = sizeof(struct dfs_symlink_row)},
        [DFS_TABLE_XATTR] = {"xattr", DFS_KEY_PAIR, xattr, sizeof(struct dfs_xattr_row), .indexes = {
            {"labelled", {"ino"}, .where = DFS_IS_LABEL},
        }},
        [DFS_TABLE_ENTRY] = {"entry", DFS_KEY_PAIR, entry, sizeof(struct dfs_entry_row), .indexes = {
            {"entry_by_cookie", {"parent", "cookie", "ino"}, .salvaged = true},
        }},
        /* With a rowid, since the inner pages of a table without one would hold tags too, and few of them. */
        [DFS_TABLE_EXTENT] = {"extent", DFS_KEY_GENERATED, extent, sizeof(struct dfs_extent_row), .indexes = {
            {"extent_by_chunk", .columns = {"ino", "last"}},
            {"extent_by_segment", .columns = {"segment"}},
        }},
        [DFS_TABLE_SEGMENT] = {"segment", DFS_KEY_NUMBER, segment, .row_size = sizeof(struct dfs_usage)},
        [DFS_TABLE_MOUNT] = {"mount", DFS_KEY_NUMBER, mount, .row_size = sizeof(struct dfs_writer_record)},
        /* A row that is salvaged from the index by name has no value, and shows which file has lost one. */
        [DFS_TABLE_LARGE_XATTR] = {"large_xattr", DFS_KEY_GENERATED, large_xattr,
                                   sizeof(struct dfs_xattr_row), .stage = DFS_STAGE_LARGE_XATTRS, .indexes = {
            {"large_xattr_by_name", {"ino", "name"}, .unique = true, .salvaged = true},
            {"large_labelled", {"ino"}, .where = DFS_IS_LABEL},
        }},
    },
    .last_stage = DFS_STAGE_LARGE_XATTRS,
    .features = {[DFS_STAGE_LARGE_XATTRS] = &dfs_known_features[DFS_FEATURE_LARGE_XATTRS]},
};
/* clang-format on */
