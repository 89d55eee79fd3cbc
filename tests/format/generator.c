/* Writes sample volumes into a folder, and never replaces a file. Each volume NAME comes with its listing,
 * NAME.txt, and those of its snapshots, NAME@SNAPSHOT.txt. The files "password", "keyfile" and "recovery-key"
 * open them all. */
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "fs/header/copies.h"
#include "tests/format/bucket_sample.h"
#include "tests/format/listing.h"
#include "tests/format/rotation_sample.h"
#include "tests/replica/copier.h"

#define PASSWORD                                                                                             \
    "cre\xcc\x80me bru\xcc\x82le\xcc\x81"                                                                    \
    "e \n" /* Decomposed, and ending in a space. */

enum { OWNER = 1000, GROUP = 100, KEYFILE_LEN = 64 };

static struct dfs_secret password, keyfile, recovery;

static void save(const char *path, const void *bytes, size_t len)
{
    char folder[2 * SIM_PATH_LEN];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        assert_true(mkdir(folder, 0777) == 0 || errno == EEXIST);
    }
    FILE *file = fopen(path, "wx");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, len, file), len);
    assert_ok(fclose(file));
}

static void read_recovery_key(FILE *file)
{
    char text[DFS_RECOVERY_TEXT_LEN];
    struct dfs_secret typed;
    assert_int_equal(fread(text, 1, sizeof text, file), sizeof text);
    assert_ok(fclose(file));
    assert_ok(dfs_password_parse(&typed, text, sizeof text, NULL));
    assert_ok(dfs_recovery_parse(&recovery, &typed));
    dfs_secret_free(&typed);
}

/* A sample that joins others takes their keys. */
static void make_secrets(void)
{
    assert_ok(dfs_password_parse(&password, PASSWORD, strlen(PASSWORD), NULL));
    assert_ok(dfs_secret_new(&keyfile, DFS_SECRET_KEYFILE, KEYFILE_LEN));
    for (keyfile.len = 0; keyfile.len < KEYFILE_LEN; keyfile.len++)
        keyfile.bytes[keyfile.len] =
            keyfile.len * 5; /* Has a zero, a line feed and bytes that are no UTF-8. */
    FILE *known = fopen("recovery-key", "r");
    if (known) {
        read_recovery_key(known);
        return;
    }
    save("password", PASSWORD, strlen(PASSWORD));
    save("keyfile", keyfile.bytes, keyfile.len);

    char text[DFS_RECOVERY_TEXT_LEN];
    assert_ok(dfs_recovery_generate(&recovery));
    dfs_recovery_format(text, &recovery);
    text[sizeof text - 1] = '\n';
    save("recovery-key", text, sizeof text);
}

/* The slots lie apart, and no two numbers in a cost are equal, so that a reader cannot confuse them. */
static void replace_keys(struct rig *rig)
{
    struct dfs_headers headers;
    struct dfs_identity identity;
    struct dfs_secret old;
    assert_ok(dfs_password_parse(&old, RIG_PASSWORD, strlen(RIG_PASSWORD), NULL));
    assert_ok(dfs_headers_read(&headers, sim_storage(rig->sim), NULL));
    assert_ok(dfs_headers_unlock(&identity, &headers, &old, NULL));
    dfs_secret_free(&old);

    struct dfs_header next = *dfs_headers_best(&headers);
    const struct dfs_kdf_cost cost = {.memory_mib = 1, .passes = 2, .lanes = 4};
    assert_ok(dfs_slot_seal(&next.slots[0], &identity, &password, &cost, NULL));
    assert_ok(dfs_slot_seal(&next.slots[5], &identity, &keyfile, &cost, NULL));
    assert_ok(dfs_slot_seal(&next.slots[DFS_SLOTS - 1], &identity, &recovery, &DFS_KDF_LEAST, NULL));
    assert_ok(dfs_headers_replace(&headers, sim_storage(rig->sim), &next, &identity.master, NULL));
}

static void set_attributes(struct rig *rig, const char *path, struct dfs_inode inode, unsigned which)
{
    assert_ok(dfs_inode_set(&inode, rig->fs, rig_stat(rig, path).ino, which));
}

/* Whoever runs the tests can read everything, and write at the top. */
static void begin(struct rig *rig, enum dfs_cipher_id cipher, uint32_t chunk_size)
{
    rig_format(rig, dfs_cipher_by_id(cipher), chunk_size);
    replace_keys(rig);
    rig_open(rig);
    set_attributes(rig, "", (struct dfs_inode){.mode = S_IFDIR | 01777, .uid = OWNER, .gid = GROUP},
                   DFS_SET_MODE | DFS_SET_UID | DFS_SET_GID);
}

static void save_listing(struct rig *rig, const char *name)
{
    char path[SIM_PATH_LEN], *listing = listing_of(rig);
    snprintf(path, sizeof path, "%s.txt", name);
    save(path, listing, strlen(listing));
    free(listing);
}

static void save_volume(struct rig *rig, const char *name)
{
    size_t count, len;
    struct sim_file *files = sim_files(rig->sim, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(files[i].path, "ballast/", strlen("ballast/")) == 0)
            continue;
        char path[2 * SIM_PATH_LEN];
        snprintf(path, sizeof path, "%s/%s", name, files[i].path);
        uint8_t *bytes = sim_read(rig->sim, files[i].path, &len);
        save(path, bytes, len);
        free(bytes);
    }
    free(files);
    rig_free(rig);
}

/* Each file has a whole chunk and a ragged one, after a hole so that the chunks' numbers matter. A header
 * names only the cipher for what is written next, so one volume can hold them all. */
static void add_every_cipher(struct rig *rig, const char *folder, bool on_gpu)
{
    const struct dfs_cipher *usual = rig->identity.cipher, *cipher;
    uint64_t chunk_size = rig->identity.chunk_size;
    rig_make(rig, folder, S_IFDIR | 0755);
    for (size_t i = 0; (cipher = dfs_cipher_at(i)); i++) {
        if (on_gpu && (!cipher->gpu_suite || cipher->gpu_suite == cipher->cpu_suite))
            continue;
        char path[SIM_PATH_LEN];
        snprintf(path, sizeof path, "%s/%s", folder, cipher->name);
        rig->identity.cipher = cipher;
        uint64_t ino = rig_make(rig, path, S_IFREG | 0644);
        assert_ok(rig_write(rig, ino, chunk_size + 1003, 3 * chunk_size, i));
        rig_drain(rig); /* The write buffer seals with the cipher of the moment. */
    }
    rig->identity.cipher = usual;
}

static void add_inode(struct rig *rig, const char *path, struct dfs_new_inode what)
{
    uint64_t ino;
    what.uid = OWNER;
    what.gid = GROUP;
    assert_ok(rig_try_make(&ino, rig, path, &what));
}

static void add_every_kind(struct rig *rig)
{
    add_inode(rig, "kinds", (struct dfs_new_inode){.mode = S_IFDIR | 02755});
    add_inode(rig, "kinds/empty-directory", (struct dfs_new_inode){.mode = S_IFDIR | 0555});
    add_inode(rig, "kinds/empty-file", (struct dfs_new_inode){.mode = S_IFREG | 04755});
    add_inode(rig, "kinds/fifo", (struct dfs_new_inode){.mode = S_IFIFO | 0644});
    add_inode(rig, "kinds/socket", (struct dfs_new_inode){.mode = S_IFSOCK | 0755});
    /* Major 240 is for local use, so these reach no driver of the machine's. */
    add_inode(rig, "kinds/character", (struct dfs_new_inode){.mode = S_IFCHR, .rdev = makedev(240, 3)});
    add_inode(rig, "kinds/block", (struct dfs_new_inode){.mode = S_IFBLK, .rdev = makedev(240, 70000)});
    add_inode(rig, "kinds/symlink", (struct dfs_new_inode){.mode = S_IFLNK | 0777, .target = "../\xff none"});
    rig_put(rig, "kinds/linked", 100, 1);
    assert_ok(rig_link(rig, "kinds/linked", "link"));
    assert_ok(rig_link(rig, "kinds/symlink", "kinds/linked-symlink"));
}

static void add_odd_values(struct rig *rig)
{
    char longest[DFS_NAME_MAX + 1] = "";
    rig_put(rig, memset(longest, 'n', DFS_NAME_MAX), 1, 2);
    rig_put(rig, "100% \"odd\"\n\\ \xc3\xa9\xff", 7, 3);
    rig_put(rig, "times", 8, 4);
    const struct dfs_inode odd = {
        .uid = 4000000000, .gid = 4000000001, .atime = {-86400, 1}, .mtime = {5000000000, 999999999}};
    set_attributes(rig, "times", odd, DFS_SET_UID | DFS_SET_GID | DFS_SET_ATIME | DFS_SET_MTIME);
}

static void add_attributes(struct rig *rig)
{
    const struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[5];
    } acl = {{POSIX_ACL_XATTR_VERSION},
             {{ACL_USER_OBJ, 7, ACL_UNDEFINED_ID},
              {ACL_USER, 6, 1234},
              {ACL_GROUP_OBJ, 5, ACL_UNDEFINED_ID},
              {ACL_MASK, 7, ACL_UNDEFINED_ID},
              {ACL_OTHER, 5, ACL_UNDEFINED_ID}}};
    uint64_t dir = rig_make(rig, "attributes", S_IFDIR | 0755);
    assert_ok(dfs_xattr_set(rig->fs, dir, "system.posix_acl_access", &acl, sizeof acl, 0));
    assert_ok(dfs_xattr_set(rig->fs, dir, "system.posix_acl_default", &acl, sizeof acl, 0));

    uint8_t value[1500];
    rig_fill(value, sizeof value, 5);
    uint64_t file = rig_put(rig, "attributes/heir", 9, 6);
    assert_ok(dfs_xattr_set(rig->fs, file, "user.empty", "", 0, 0));
    assert_ok(dfs_xattr_set(rig->fs, file, "user.long \xff", value, sizeof value, 0));
}

static void add_holes(struct rig *rig)
{
    uint64_t chunk_size = rig->identity.chunk_size;
    uint64_t ino = rig_put(rig, "holes", 10, 7);
    assert_ok(rig_write(rig, ino, 20, 9 * chunk_size + 5, 8));
    assert_ok(dfs_file_truncate(rig->fs, ino, 20 * chunk_size + 1));

    assert_ok(rig_write(rig, rig_make(rig, "far", S_IFREG | 0644), 333, UINT64_C(1) << 40, 9));

    ino = rig_put(rig, "overwritten", 3 * chunk_size, 10);
    assert_ok(rig_write(rig, ino, 100, chunk_size + 100, 11));
    assert_ok(dfs_file_truncate(rig->fs, ino, 2 * chunk_size + 77));
}

/* Every suite and every kind of inode, from two mounts that ended cleanly. */
static void make_closed(struct rig *rig)
{
    begin(rig, DFS_CIPHER_MEAA, 4 * KIB);
    add_every_cipher(rig, "cpu", false);
    add_every_kind(rig);
    add_odd_values(rig);
    add_attributes(rig);
    add_holes(rig);
    rig->options.engine = rig_gpu();
    rig_remount(rig);
    rig->identity.chunk_size = 8 * KIB;
    add_every_cipher(rig, "gpu", true);
    save_listing(rig, "closed");
    rig_close(rig);
    save_volume(rig, "closed");
}

/* Values on both sides of the length at which they move to a table of their own. */
static void make_large_xattrs(struct rig *rig)
{
    const size_t lens[] = {5000, 1, 4097, 4096};
    begin(rig, DFS_CIPHER_GCM, 4 * KIB);
    uint64_t ino = rig_put(rig, "tagged", 10, 20);
    for (size_t i = 0; i < DFS_COUNT(lens); i++) {
        uint8_t *value = rig_bytes(lens[i], 21 + i);
        const char name[] = {'u', 's', 'e', 'r', '.', (char)('a' + i), 0};
        assert_ok(dfs_xattr_set(rig->fs, ino, name, value, lens[i], 0));
        free(value);
    }
    save_listing(rig, "large-xattrs");
    rig_close(rig);
    save_volume(rig, "large-xattrs");
}

static void clone_before_head(void *clone, struct sim *sim, enum sim_call call, const char *path)
{
    if (call == SIM_CREATE && strcmp(path, "head.new") == 0)
        *(struct sim **)clone = sim_clone(sim);
}

/* A copy of a mounted volume. Its update was killed when all but the heads had arrived. */
static void make_incoming(struct rig *rig)
{
    begin(rig, DFS_CIPHER_GCM, 4 * KIB);
    rig_put(rig, "published", 100, 30);
    save_listing(rig, "incoming");
    struct sim *dest = first_copy(rig), *killed = NULL;
    rig_put(rig, "not-yet", 100, 31);
    sim_set_hook(dest, clone_before_head, &killed);
    assert_outcome(rig, dest, DFS_OUTCOME_COPIED);
    sim_free(dest);
    rig_free(rig);
    rig->sim = killed;
    save_volume(rig, "incoming");
}

/* Ends in a power cut after small commits, so that only notes hold their bytes. One inode has no name. */
static void crash(struct rig *rig, const char *name, uint64_t seed)
{
    struct dfs_inode orphan;
    assert_ok(dfs_dir_create(&orphan, rig->fs, DFS_ROOT_INO, NULL, &(struct dfs_new_inode){.mode = S_IFREG}));
    uint64_t ino = rig_put(rig, "journal", 100, 12);
    rig_sync(rig);
    assert_ok(rig_write(rig, ino, 200, 100, 13));
    rig_put(rig, "draft", 5000, 14);
    rig_sync(rig);
    assert_ok(rig_rename(rig, "draft", "final", 0));
    rig_sync(rig);
    assert_ok(rig_write(rig, ino, 300, 300, 19));
    rig_sync(rig);
    save_listing(rig, name);
    rig_put(rig, "never-synced", 100, 15);
    rig_cut_power(rig, seed);
    save_volume(rig, name);
}

static void make_crashed(struct rig *rig)
{
    begin(rig, DFS_CIPHER_GCM, 16 * KIB);
    crash(rig, "crashed", SIM_LOSE_ALL);
}

/* Ends in a power cut after appends with fsync. Their roots hold patches, and all or the end of their notes.
 */
static void make_patched(struct rig *rig)
{
    static const size_t lens[] = {100, 100, 4 * KIB, 30, 9000, 3900, 1};
    begin(rig, DFS_CIPHER_GCM, 4 * KIB);
    rig->options.sizes.meta_segment = DFS_MIB;
    rig_remount(rig);
    uint64_t ino = rig_make(rig, "journal", S_IFREG | 0644), size = 0;
    rig_sync(rig);
    for (size_t i = 0; i < DFS_COUNT(lens); size += lens[i++]) {
        assert_ok(rig_write(rig, ino, lens[i], size, 20 + i));
        if (i == 3)
            rig_put(rig, "other", 10, 30);
        rig_sync(rig);
    }
    save_listing(rig, "patched");
    rig_cut_power(rig, SIM_LOSE_ALL);
    save_volume(rig, "patched");
}

static void snapshot_and_list(struct rig *rig, const char *name)
{
    char path[32];
    snprintf(path, sizeof path, "snapshots@%s", name);
    save_listing(rig, path);
    rig_snapshot(rig, name);
}

/* A catalog with an index page and a gap, a rollback, and at the end a power cut after a commit with a note.
 */
static void make_snapshots(struct rig *rig)
{
    begin(rig, DFS_CIPHER_GCM, 4 * KIB);
    uint64_t ino = rig_put(rig, "changing", 9000, 40);
    rig_put(rig, "deleted", 100, 41);
    snapshot_and_list(rig, "first");
    rig_snapshot(rig, "deleted");
    rig_remount(rig);
    assert_ok(rig_unlink(rig, "deleted"));
    assert_ok(rig_write(rig, ino, 100, 5000, 42));
    snapshot_and_list(rig, "second");
    for (char name[] = "same-0"; name[5] <= '9'; name[5]++)
        rig_snapshot(rig, name);
    rig_delete_snapshot(rig, "deleted");
    assert_ok(rig_unlink(rig, "changing"));
    rig_put(rig, "regretted", 100, 43);
    save_listing(rig, "snapshots@undone");
    assert_ok(dfs_snapshot_rollback(NULL, rig->volume, "first", "undone", NULL));
    rig_remount(rig);
    rig_settle(rig, DFS_TIDY_URGENT);
    crash(rig, "snapshots", SIM_LOSE_ALL);
}

/* Each object is a file. */
static void make_bucket(struct rig *rig)
{
    char *listing, path[SIM_PATH_LEN];
    begin(rig, DFS_CIPHER_GCM, 4 * KIB);
    rig_close(rig);
    struct cloud *cloud = bucket_sample_make(&listing, rig);
    save("bucket.txt", listing, strlen(listing));
    size_t count, len;
    struct dfs_listed_object *objects = cloud_objects(cloud, "", &count);
    for (size_t i = 0; i < count; i++) {
        snprintf(path, sizeof path, "bucket/%s", objects[i].key);
        uint8_t *bytes = cloud_read(cloud, objects[i].key, &len);
        save(path, bytes, len);
        free(bytes);
    }
    free(objects);
    free(listing);
    cloud_free(cloud);
    rig_free(rig);
}

/* Too large to commit: many segments in both logs, a page map with several leaves, and the cleaner's work. */
static void make_busy(struct rig *rig)
{
    enum { FILES = 1500 };
    char path[DFS_NAME_MAX];
    uint64_t dice = 16;
    begin(rig, DFS_CIPHER_GCM, 4 * KIB);
    uint64_t large = rig_put(rig, "large", 3000 * KIB, 17);
    for (unsigned i = 0; i < FILES; i++) {
        snprintf(path, sizeof path, "%0200u", i);
        rig_put(rig, path, rig_roll(&dice) % 3000, i);
        assert_ok(rig_write(rig, large, 1000, rig_roll(&dice) % (3000 * KIB), i));
        if (i % 3 == 0)
            assert_ok(rig_unlink(rig, path));
        if (i % 50 == 0)
            rig_sync(rig);
        if (i == FILES / 2)
            rig_settle(rig, DFS_TIDY_IDLE);
    }
    crash(rig, "busy", 18);
}

int main(int argc, char **argv)
{
    /* Outside a test, CMocka would otherwise exit without saying what failed. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    if (argc < 3 || (mkdir(argv[1], 0777) && errno != EEXIST) || chdir(argv[1])) {
        fprintf(stderr,
                "Usage: %s FOLDER "
                "closed|crashed|patched|busy|large-xattrs|incoming|snapshots|bucket|rotation...\n",
                argv[0]);
        return 2;
    }
    make_secrets();
    for (int i = 2; i < argc; i++) {
        struct rig rig;
        if (strcmp(argv[i], "closed") == 0)
            make_closed(&rig);
        else if (strcmp(argv[i], "crashed") == 0)
            make_crashed(&rig);
        else if (strcmp(argv[i], "patched") == 0)
            make_patched(&rig);
        else if (strcmp(argv[i], "busy") == 0)
            make_busy(&rig);
        else if (strcmp(argv[i], "large-xattrs") == 0)
            make_large_xattrs(&rig);
        else if (strcmp(argv[i], "incoming") == 0)
            make_incoming(&rig);
        else if (strcmp(argv[i], "snapshots") == 0)
            make_snapshots(&rig);
        else if (strcmp(argv[i], "bucket") == 0)
            make_bucket(&rig);
        else if (strcmp(argv[i], "rotation") == 0)
            save_volume(&(struct rig){.sim = rotation_sample_make()}, "rotation");
        else
            fail_msg("there is no sample \"%s\"", argv[i]);
    }
    return 0;
}
