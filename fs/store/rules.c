#include "fs/store/rules.h"

#include "kernels/bytes.h"

#define TYPE "(mode & 0xf000)"
#define IS_DIR TYPE " = 0x4000"
#define IS_FILE TYPE " = 0x8000"
#define IS_LINK TYPE " = 0xa000"
#define NOW "CAST(strftime('%s') AS INTEGER), 0"

#define WITH_XATTRS "(SELECT ino FROM xattr UNION ALL SELECT ino FROM large_xattr)"

/* Stands in for a lost inode. It is private to the root's owner, as its own owner and mode are not known.
 * Rules name the columns that they fill, so those that the schema gains later take their defaults. */
#define STAND_IN(ino, mode, nlink, size)                                                                     \
    "REPLACE INTO inode(ino, mode, nlink, size, has_xattrs, uid, gid, atime, atime_ns, mtime, mtime_ns,"     \
    " ctime, ctime_ns, parent, rdev, stored, chunk_size, nonce)"                                             \
    " SELECT " ino ", " mode ", " nlink ", " size ", " ino " IN " WITH_XATTRS ","                            \
    " coalesce((SELECT uid FROM inode WHERE ino = 1), user_id()),"                                           \
    " coalesce((SELECT gid FROM inode WHERE ino = 1), group_id()), " NOW ", " NOW ", " NOW                   \
    ", 1, 0, 0, 0, x''"

#define INSERT_ENTRY "INSERT INTO entry(parent, name, ino, cookie)"

#define HIGHEST_INO                                                                                          \
    "max((SELECT coalesce(max(ino), 1) FROM inode), (SELECT coalesce(max(ino), 1) FROM named),"              \
    " (SELECT coalesce(max(parent), 1) FROM entry), (SELECT coalesce(max(ino), 1) FROM symlink))"
#define HIGHEST_COOKIE "(SELECT coalesce(max(cookie), 2) FROM entry)"

#define NO_ROOT " WHERE NOT EXISTS (SELECT 1 FROM inode WHERE ino = 1 AND " IS_DIR ")"

#define MALFORMED_INODES                                                                                     \
    " FROM inode WHERE ino < 1 OR size < 0 OR " TYPE                                                         \
    " NOT IN (0x1000, 0x2000, 0x4000, 0x6000, 0x8000, 0xa000, 0xc000) OR " IS_FILE                           \
    " AND (length(nonce) != 32 OR chunk_size NOT BETWEEN 4096 AND 1048576 OR chunk_size & (chunk_size - 1))"

#define LOST_DIRS " FROM (SELECT DISTINCT parent FROM entry) WHERE parent NOT IN (SELECT ino FROM inode)"
#define LOST_LINKS " FROM symlink WHERE ino NOT IN (SELECT ino FROM inode)"

#define MALFORMED_ENTRIES                                                                                    \
    " FROM entry WHERE ino <= 1 OR length(name) NOT BETWEEN 1 AND 255 OR name IN (x'2e', x'2e2e')"           \
    " OR typeof(name) != 'blob' OR instr(name, x'2f') OR instr(name, x'00')"                                 \
    " OR (SELECT NOT " IS_DIR " FROM inode WHERE inode.ino = entry.parent)"

#define SHARED_COOKIES "SELECT parent FROM entry GROUP BY parent, cookie HAVING count(*) > 1 OR cookie < 3"

#define MANY_NAMED_DIRS "SELECT ino FROM named JOIN inode USING (ino) WHERE links > 1 AND " IS_DIR

/* Every cycle has a directory that is no younger than its parent, so cutting those frees all the rest. */
#define CYCLES                                                                                               \
    "WITH RECURSIVE dir AS MATERIALIZED (SELECT ino, named.parent FROM inode LEFT JOIN named USING (ino)"    \
    " WHERE " IS_DIR "), reached(ino) AS (SELECT ino FROM dir WHERE parent IS NULL UNION ALL"                \
    " SELECT entry.ino FROM reached CROSS JOIN entry ON entry.parent = reached.ino"                          \
    " CROSS JOIN inode ON inode.ino = entry.ino WHERE " IS_DIR ")"                                           \
    " SELECT ino FROM dir WHERE parent >= ino AND ino NOT IN reached"

#define ORPHANS                                                                                              \
    " FROM inode WHERE ino != 1 AND ino NOT IN (SELECT ino FROM named)"                                      \
    " AND (nlink OR EXISTS (SELECT 1 FROM entry WHERE parent = inode.ino))"

#define NEXT_INO "(SELECT next_ino FROM counters)"
#define NEXT_COOKIE "(SELECT next_cookie FROM counters)"
#define ADVANCE_COOKIE "UPDATE counters SET next_cookie = max(next_cookie, " HIGHEST_COOKIE " + 1);"

/* A name that is taken gets a number after it. */
#define FREE_NAME(dir, name)                                                                                 \
    "CAST(" name " || coalesce((SELECT '.' || " NEXT_COOKIE " FROM entry WHERE entry.parent = " dir          \
    " AND entry.name = CAST(" name " AS BLOB)), '') AS BLOB)"

/* clang-format off */
#define ADOPT_ORPHANS \
    "CREATE TEMP TABLE waif AS SELECT ino AS number" ORPHANS ";" \
    "CREATE TEMP TABLE home AS SELECT coalesce((SELECT ino FROM entry JOIN inode USING (ino)" \
    " WHERE entry.parent = 1 AND name = CAST('lost+found' AS BLOB) AND " IS_DIR "), " NEXT_INO ") AS dir;" \
    STAND_IN("dir", "0x41c0", "2", "0") " FROM home WHERE dir = " NEXT_INO ";" \
    "UPDATE inode SET nlink = nlink + 1 WHERE ino = 1 AND " NEXT_INO " IN home;" \
    INSERT_ENTRY " SELECT 1, " FREE_NAME("1", "'lost+found'") ", dir, " NEXT_COOKIE \
    " FROM home WHERE dir = " NEXT_INO ";" \
    "UPDATE counters SET next_ino = next_ino + 1, inodes = inodes + 1 WHERE next_ino IN home;" \
    INSERT_ENTRY " SELECT dir, " FREE_NAME("dir", "'#' || number") ", number, " NEXT_COOKIE " + waif.rowid" \
    " FROM home, waif;" \
    "UPDATE inode SET parent = (SELECT dir FROM home) WHERE ino IN waif;" \
    ADVANCE_COOKIE "DROP TABLE waif; DROP TABLE home"
/* clang-format on */

#define EMPTY_LINKS                                                                                          \
    " FROM inode WHERE " IS_LINK " AND NOT EXISTS (SELECT 1 FROM symlink WHERE symlink.ino = inode.ino"      \
    " AND length(target) BETWEEN 1 AND 4095 AND NOT instr(target, x'00'))"
#define TARGET_LEN "(SELECT length(target) FROM symlink WHERE symlink.ino = inode.ino)"

#define DANGLING " FROM entry WHERE ino NOT IN (SELECT ino FROM inode)"

#define TRUE_LINKS                                                                                           \
    "CASE WHEN NOT " IS_DIR " THEN coalesce((SELECT links FROM named WHERE named.ino = inode.ino), 0)"       \
    " WHEN ino != 1 AND ino NOT IN (SELECT ino FROM named) THEN 0"                                           \
    " ELSE 2 + (SELECT count(*) FROM entry CROSS JOIN inode AS child USING (ino)"                            \
    " WHERE entry.parent = inode.ino AND child.mode & 0xf000 = 0x4000) END"
#define TRUE_PARENT "coalesce((SELECT parent FROM named WHERE named.ino = inode.ino), 1)"
#define WRONG_PARENT " WHERE " IS_DIR " AND nlink AND parent != " TRUE_PARENT

#define STRAY_TARGETS                                                                                        \
    " FROM symlink WHERE NOT EXISTS (SELECT 1 FROM inode WHERE ino = symlink.ino AND " IS_LINK ")"
#define IS_STRAY_XATTR                                                                                       \
    "ino NOT IN (SELECT ino FROM inode) OR length(name) NOT BETWEEN 1 AND 255 OR instr(name, x'00')"         \
    " OR length(value) > 65536"
#define STRAY_XATTRS " FROM xattr WHERE " IS_STRAY_XATTR
#define STRAY_LARGE_XATTRS                                                                                   \
    " FROM large_xattr WHERE " IS_STRAY_XATTR                                                                \
    " OR EXISTS (SELECT 1 FROM xattr WHERE xattr.ino = large_xattr.ino AND xattr.name = large_xattr.name)"
#define LOST_VALUES " FROM large_xattr WHERE typeof(value) = 'null'"
#define HIDDEN_XATTRS " WHERE ino IN " WITH_XATTRS " AND NOT has_xattrs"

#define UNUSABLE_EXTENTS                                                                                     \
    " FROM extent WHERE NOT EXISTS (SELECT 1 FROM inode WHERE inode.ino = extent.ino AND " IS_FILE           \
    " AND first BETWEEN 0 AND (1 << 62) / chunk_size AND len BETWEEN 1 AND 1048576 AND segment > 0"          \
    " AND off >= 0 AND (len + chunk_size - 1) / chunk_size = last - first + 1"                               \
    " AND length(extent.nonce) = 12 AND length(tags) BETWEEN 1 AND 768"                                      \
    " AND length(tags) = (last - first + 1) * tags_len(suite))"

#define OVERLAPS                                                                                             \
    " FROM extent WHERE EXISTS (SELECT 1 FROM extent AS other WHERE other.ino = extent.ino"                  \
    " AND other.last BETWEEN extent.first AND extent.last AND other.id != extent.id)"

#define CONTENT_END                                                                                          \
    "(SELECT first * chunk_size + len FROM extent WHERE extent.ino = inode.ino ORDER BY last DESC LIMIT 1)"
#define TRUE_STORED "(SELECT coalesce(sum(len), 0) FROM extent WHERE extent.ino = inode.ino)"

#define GAPS                                                                                                 \
    "WITH short AS MATERIALIZED (SELECT ino, size, chunk_size FROM inode WHERE nlink AND stored"             \
    " AND stored > " TRUE_STORED "),"                                                                        \
    " edge AS (SELECT ino, first * chunk_size AS start, last, chunk_size FROM short CROSS JOIN extent"       \
    " USING (ino) UNION ALL SELECT ino, size, 1 << 62, chunk_size FROM short)"                               \
    " SELECT ino, off, start - off FROM (SELECT ino, start, chunk_size * coalesce((SELECT max(last) + 1"     \
    " FROM extent WHERE extent.ino = edge.ino AND extent.last < edge.last), 0) AS off FROM edge)"            \
    " WHERE start > off ORDER BY ino, off"

#define USED                                                                                                 \
    "(SELECT segment, max(mount) AS writer, max(off + len) AS reach, sum(len) AS bytes FROM extent"          \
    " GROUP BY segment)"
#define EMPTIED " FROM segment WHERE live AND NOT EXISTS (SELECT 1 FROM extent WHERE segment = seq)"

const char dfs_rules_index[] =
    "CREATE TEMP TABLE IF NOT EXISTS named(ino INTEGER PRIMARY KEY, parent, cookie, links);"
    "DELETE FROM named;"
    "INSERT INTO named SELECT ino, parent, min(cookie), count(*) FROM entry GROUP BY ino";

const struct dfs_rule dfs_rules[] = {
    /* A lost counter may have been well ahead of the highest number that is still in use. */
    {DFS_FLAW_COUNT, DFS_RULE_ALWAYS,
     "the counters for new inode numbers and directory entries are lost or too low",
     "SELECT 0 WHERE (SELECT count(*) FROM counters) != 1 OR " NEXT_INO " <= " HIGHEST_INO " OR " NEXT_COOKIE
     " <= " HIGHEST_COOKIE,
     "DELETE FROM counters; INSERT INTO counters(next_ino, next_cookie, inodes) VALUES(" HIGHEST_INO
     " + (1 << 24), " HIGHEST_COOKIE " + 1, (SELECT count(*) FROM inode))"},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "its inode is malformed", "SELECT ino" MALFORMED_INODES,
     "DELETE" MALFORMED_INODES},
    {DFS_FLAW_LOST_ATTRIBUTES, DFS_RULE_ALWAYS, "the root directory's mode, owner and times are lost",
     "SELECT 1" NO_ROOT, STAND_IN("1", "0x41c0", "2", "0") NO_ROOT},
    {DFS_FLAW_LOST_ATTRIBUTES, DFS_RULE_ALWAYS, "the directory's mode, owner and times are lost",
     "SELECT parent" LOST_DIRS, STAND_IN("parent", "0x41c0", "2", "0") LOST_DIRS},
    {DFS_FLAW_LOST_ATTRIBUTES, DFS_RULE_ALWAYS, "the symlink's owner and times are lost",
     "SELECT ino" LOST_LINKS, STAND_IN("ino", "0xa1ff", "1", "length(target)") LOST_LINKS},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "it contains a malformed entry", "SELECT parent" MALFORMED_ENTRIES,
     "DELETE" MALFORMED_ENTRIES},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "some of its entries have the same position in the listing",
     "SELECT DISTINCT * FROM (" SHARED_COOKIES ")",
     "UPDATE entry SET cookie = " NEXT_COOKIE " + place FROM (SELECT parent AS dir, name AS word,"
     " row_number() OVER () AS place FROM entry WHERE parent IN (" SHARED_COOKIES "))"
     " WHERE parent = dir AND name = word;" ADVANCE_COOKIE},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "the directory has more than one name", MANY_NAMED_DIRS,
     "DELETE FROM entry WHERE ino IN (" MANY_NAMED_DIRS ")"
     " AND (parent, cookie) != (SELECT parent, cookie FROM named WHERE named.ino = entry.ino)"},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "the directory cannot be reached from the root", CYCLES,
     "DELETE FROM entry WHERE ino IN (" CYCLES ")"},
    {DFS_FLAW_ORPHAN, DFS_RULE_ALWAYS, "it is not in any directory", "SELECT ino" ORPHANS, ADOPT_ORPHANS},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "the symlink has no target", "SELECT ino" EMPTY_LINKS,
     "DELETE" EMPTY_LINKS},
    {DFS_FLAW_LOST_FILE, DFS_RULE_ALWAYS, "its inode is lost, and only its name is left",
     "SELECT parent, name" DANGLING, "DELETE" DANGLING},
    {DFS_FLAW_COUNT, DFS_RULE_ALWAYS, "its link count is wrong",
     "SELECT ino FROM inode WHERE nlink != " TRUE_LINKS,
     "UPDATE inode SET nlink = " TRUE_LINKS " WHERE nlink != " TRUE_LINKS},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "its '..' is not the directory that contains it",
     "SELECT ino FROM inode" WRONG_PARENT, "UPDATE inode SET parent = " TRUE_PARENT WRONG_PARENT},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "it has a link target, but is not a symlink", "SELECT ino" STRAY_TARGETS,
     "DELETE" STRAY_TARGETS},
    {DFS_FLAW_COUNT, DFS_RULE_ALWAYS, "its size is not the length of its target",
     "SELECT ino FROM symlink CROSS JOIN inode USING (ino) WHERE size != length(target)",
     "UPDATE inode SET size = " TARGET_LEN " WHERE " IS_LINK},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "some extended attributes are malformed or belong to no inode",
     "SELECT 0" STRAY_XATTRS " UNION ALL SELECT 0" STRAY_LARGE_XATTRS " LIMIT 1",
     "DELETE" STRAY_XATTRS "; DELETE" STRAY_LARGE_XATTRS},
    {DFS_FLAW_LOST_ATTRIBUTES, DFS_RULE_ALWAYS, "some of its extended attributes are lost",
     "SELECT DISTINCT ino" LOST_VALUES, "DELETE" LOST_VALUES},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "it has extended attributes, but its inode says that it has none",
     "SELECT ino FROM inode" HIDDEN_XATTRS, "UPDATE inode SET has_xattrs = 1" HIDDEN_XATTRS},
    {DFS_FLAW_LOST_ATTRIBUTES, DFS_RULE_AFTER_LOSS,
     "it once had extended attributes or an ACL, and has none now",
     "SELECT ino FROM inode WHERE has_xattrs AND nlink AND ino NOT IN " WITH_XATTRS, NULL},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "some extents are malformed or belong to no file",
     "SELECT 0" UNUSABLE_EXTENTS " LIMIT 1", "DELETE" UNUSABLE_EXTENTS},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "its extents overlap", "SELECT DISTINCT ino" OVERLAPS,
     "DELETE FROM extent WHERE id IN (SELECT id" OVERLAPS ")"},
    {DFS_FLAW_TREE, DFS_RULE_ALWAYS, "it has contents past its size",
     "SELECT ino FROM inode WHERE size < " CONTENT_END,
     "UPDATE inode SET size = " CONTENT_END " WHERE size < " CONTENT_END},
    {DFS_FLAW_LOST_BYTES, DFS_RULE_ALWAYS,
     "their location and authentication tags are lost, unless they were a hole", GAPS,
     "UPDATE inode SET stored = " TRUE_STORED " WHERE stored > " TRUE_STORED},
    {DFS_FLAW_COUNT, DFS_RULE_ALWAYS, "its count of stored bytes is wrong",
     "SELECT ino FROM inode WHERE stored != " TRUE_STORED,
     "UPDATE inode SET stored = " TRUE_STORED " WHERE stored != " TRUE_STORED},
    /* A segment that has lost all its extents is forgotten, so that it is set aside rather than deleted. One
     * that has lost its row counts as abandoned, as nothing says that it was finished. */
    {DFS_FLAW_COUNT, DFS_RULE_ALWAYS, "the data segments' counts of bytes in use are wrong",
     "SELECT 0 FROM " USED " LEFT JOIN segment ON seq = segment"
     " WHERE live IS NOT bytes OR size < reach OR mount != writer UNION SELECT 0" EMPTIED,
     "DELETE" EMPTIED "; INSERT INTO segment(seq, mount, size, live, state) SELECT *, 2 FROM " USED
     " WHERE true ON CONFLICT(seq) DO UPDATE"
     " SET mount = excluded.mount, size = max(size, excluded.size), live = excluded.live"},
    {DFS_FLAW_COUNT, DFS_RULE_ALWAYS, "the count of inodes is wrong",
     "SELECT 0 FROM counters WHERE inodes != (SELECT count(*) FROM inode)",
     "UPDATE counters SET inodes = (SELECT count(*) FROM inode)"},
};

const size_t dfs_rule_count = DFS_COUNT(dfs_rules);
