#include "tests/format/listing.h"

#include <inttypes.h>
#include <limits.h>
#include <xxhash.h>

/* Of a longer file, only so much at the end is hashed. */
#define HASHED_LEN (4096 * KIB)

static void print_escaped(FILE *out, const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++)
        fprintf(out, *at > ' ' && *at <= '~' && *at != '%' ? "%c" : "%%%02X", *at);
}

static void print_hash(FILE *out, const void *bytes, size_t len)
{
    fprintf(out, "=%016" PRIx64, (uint64_t)XXH3_64bits(bytes, len));
}

static void print_time(FILE *out, const char *name, struct timespec time)
{
    fprintf(out, " %s=%jd+%ld", name, (intmax_t)time.tv_sec, time.tv_nsec);
}

static void print_contents(FILE *out, struct rig *rig, const struct dfs_inode *inode)
{
    size_t len = inode->size < HASHED_LEN ? inode->size : HASHED_LEN;
    uint8_t *bytes = rig_bytes(len, 0);
    assert_int_equal(dfs_file_read(bytes, len, rig->fs, inode->ino, inode->size - len), len);
    fprintf(out, " size=%" PRIu64 " contents", inode->size);
    print_hash(out, bytes, len);
    free(bytes);
}

static void print_target(FILE *out, struct rig *rig, uint64_t ino)
{
    char target[DFS_TARGET_MAX + 1];
    assert_ok(dfs_inode_readlink(target, rig->fs, ino));
    fputs(" target", out);
    print_hash(out, target, strlen(target));
}

/* The store lists them sorted. */
static void print_xattrs(FILE *out, struct rig *rig, uint64_t ino)
{
    char names[4096], value[DFS_XATTR_MAX];
    ssize_t names_len = dfs_xattr_list(names, sizeof names, rig->fs, ino, true);
    assert_true(names_len >= 0);
    for (const char *name = names; name - names < names_len; name += strlen(name) + 1) {
        ssize_t len = dfs_xattr_get(value, sizeof value, rig->fs, ino, name);
        assert_true(len >= 0);
        fputs(" xattr:", out);
        print_escaped(out, name);
        print_hash(out, value, len);
    }
}

static void print_inode(FILE *out, struct rig *rig, const char *path, const struct dfs_inode *inode)
{
    print_escaped(out, path);
    fprintf(out, " ino=%" PRIu64 " mode=%o nlink=%u owner=%u:%u rdev=%" PRIu64, inode->ino, inode->mode,
            inode->nlink, inode->uid, inode->gid, inode->rdev);
    print_time(out, "atime", inode->atime);
    print_time(out, "mtime", inode->mtime);
    print_time(out, "ctime", inode->ctime);
    if (S_ISREG(inode->mode))
        print_contents(out, rig, inode);
    if (S_ISLNK(inode->mode))
        print_target(out, rig, inode->ino);
    print_xattrs(out, rig, inode->ino);
    fputc('\n', out);
}

static void print_tree(FILE *out, struct rig *rig, const char *path, const struct dfs_inode *inode)
{
    print_inode(out, rig, path, inode);
    struct dfs_array entries = {0};
    if (S_ISDIR(inode->mode))
        assert_ok(rig_list(&entries, rig, inode->ino));
    for (size_t i = 0; i < entries.count; i++) {
        const struct rig_entry *entry = (struct rig_entry *)entries.items + i;
        char below[PATH_MAX];
        assert_in_range(snprintf(below, sizeof below, "%s/%s", path, entry->name), 0, sizeof below - 1);
        print_tree(out, rig, below, &entry->inode);
    }
    free(entries.items);
}

char *listing_of(struct rig *rig)
{
    char *text;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    if (!out)
        abort();
    struct dfs_inode root = rig_stat(rig, "");
    print_tree(out, rig, ".", &root);
    assert_ok(fclose(out));
    return text;
}
