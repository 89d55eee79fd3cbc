/* A real folder that others change, on a filesystem that may lack something. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/log/ballast.h"
#include "fs/log/folder.h"
#include "kernels/bytes.h"
#include "tests/cli/shell.h"
#include "tests/log/rig.h"

#define sh(command) expect(0, "", command)

static struct dfs_storage *storage;
static struct dfs_error error;

/* These stand in for the C library's calls, so that a test can have them fail with an errno. */
static int flock_errno, sync_errno;

int flock(int fd, int operation)
{
    return flock_errno ? (errno = flock_errno, -1) : (int)syscall(SYS_flock, fd, operation);
}

int fsync(int fd)
{
    return sync_errno ? (errno = sync_errno, -1) : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

static void close_folder(void)
{
    if (storage)
        storage->ops->free(storage);
    storage = NULL;
}

static int open_folder(enum dfs_folder_access access)
{
    close_folder();
    return dfs_folder_open(&storage, "vol", access, &error);
}

static int enter(void **state)
{
    flock_errno = sync_errno = 0;
    umask(022);
    return scratch_enter(state) || mkdir("vol", 0700);
}

static int leave(void **state)
{
    close_folder();
    return scratch_leave(state);
}

#define folder_test(test) cmocka_unit_test_setup_teardown(test, enter, leave)

static int try_create(const char *path)
{
    struct dfs_handle *file;
    int err = storage->ops->create(storage, &file, path);
    if (!err)
        storage->ops->close(storage, file);
    return err;
}

static struct stat stat_of(const char *path)
{
    struct stat st;
    assert_ok(lstat(path, &st));
    return st;
}

static int visit_nothing(void *context, const char *name)
{
    (void)context, (void)name;
    return -EEXIST;
}

static void no_call_follows_a_link(void **state)
{
    (void)state;
    sh("mkdir -p out/00 vol/data && echo mail | tee out/1 out/00/1 vol/own && cp -a out before");
    assert_ok(open_folder(DFS_FOLDER_WRITE));
    sh("ln -s ../out vol/meta && ln -s ../../out vol/data/00 && ln -s ../out/1 vol/head && "
       "ln -s ../out/2 vol/head.new && ln -s ../out vol/ballast");
    const struct dfs_storage_ops *ops = storage->ops;
    static const char *const paths[] = {"meta/1", "meta/2", "meta/00/1", "data/00/1", "data/00/2"};
    for (size_t i = 0; i < DFS_COUNT(paths); i++) {
        assert_int_equal(dfs_storage_check_len(storage, paths[i], 0), -ELOOP);
        assert_int_equal(try_create(paths[i]), -ELOOP);
        assert_int_equal(ops->mkdir(storage, paths[i]), -ELOOP);
        assert_int_equal(ops->unlink(storage, paths[i]), -ELOOP);
        assert_int_equal(ops->rename(storage, paths[i], "taken"), -ELOOP);
        assert_int_equal(ops->rename(storage, "own", paths[i]), -ELOOP);
    }
    assert_int_equal(ops->list(storage, "meta", visit_nothing, NULL), -ELOOP);
    assert_int_equal(ops->sync_dir(storage, "data/00"), -ELOOP);
    assert_int_equal(dfs_storage_check_len(storage, "head", 0), -ELOOP);
    assert_int_equal(try_create("head.new"), -EEXIST);
    assert_ok(dfs_storage_replace_file(storage, "head", "new", 3));
    assert_ok(ops->mkdir(storage, "ballast") || try_create("ballast/1"));
    sh("diff -r before out && [ ! before/1 -ot out/1 ]");
}

static void a_link_for_a_vital_name_is_refused_at_the_start(void **state)
{
    (void)state;
    static const char *const paths[] = {"vol/header", "vol/head.bak", "vol/meta", "vol/data/0f"};
    sh("mkdir vol/data && ln -s ../out vol/lock && ln -s .. vol/notes && ln -s .. vol/data/zz");
    for (size_t i = 0; i < DFS_COUNT(paths); i++) {
        assert_ok(symlink("elsewhere", paths[i]));
        assert_int_equal(open_folder(i % 2 ? DFS_FOLDER_READ : DFS_FOLDER_WRITE), -ELOOP);
        assert_non_null(strstr(error.text, paths[i] + strlen("vol/")));
        assert_ok(unlink(paths[i]));
    }
    struct dfs_array files = {0};
    assert_ok(open_folder(DFS_FOLDER_WRITE) || dfs_segment_list_data(&files, storage));
}

static void what_is_no_file_counts_as_absent(void **state)
{
    (void)state;
    sh("mkfifo vol/lock vol/head vol/data && mkdir vol/header vol/head.new");
    assert_ok(open_folder(DFS_FOLDER_WRITE));
    static const char *const paths[] = {"head", "header", "data/00/1"};
    for (size_t i = 0; i < DFS_COUNT(paths); i++)
        assert_int_equal(dfs_storage_read_file(storage, (char[1]){0}, 1, paths[i]), -ENOENT);
    if (mknod("vol/zero", S_IFCHR | 0600, stat_of("/dev/zero").st_rdev) == 0)
        assert_int_equal(dfs_storage_read_file(storage, (char[1]){0}, 1, "zero"), -ENOENT);
    assert_int_equal(storage->ops->list(storage, "data", visit_nothing, NULL), -ENOTDIR);
    assert_ok(dfs_storage_replace_file(storage, "head", "new", 3));
}

static const struct dfs_storage_ops *usual_ops;
static uint64_t bytes_read;

static ssize_t count_read(struct dfs_storage *self, struct dfs_handle *file, void *out, size_t len,
                          uint64_t off)
{
    bytes_read += len;
    return bytes_read > 4 * DFS_MIB ? -EPERM : usual_ops->read(self, file, out, len, off);
}

/* From now on, reads fail once they add up to 4 MiB. */
static void limit_reads(uint64_t spent)
{
    static struct dfs_storage_ops ops;
    usual_ops = storage->ops;
    ops = *usual_ops;
    ops.read = count_read;
    storage->ops = &ops;
    bytes_read = spent;
}

static void a_huge_sparse_segment_is_not_read_through(void **state)
{
    (void)state;
    sh("mkdir vol/meta && f=vol/meta/0000000000000001-0000000000000002.a && truncate -s 3G $f && "
       "printf 'dynafs\\r\\n12345678' >>$f");
    assert_ok(open_folder(DFS_FOLDER_READ));
    limit_reads(0);
    assert_int_equal(dfs_segment_verify(storage, &(struct dfs_segment_file){{1, 2}, DFS_TWIN_A}), -EBADMSG);
}

static void a_sync_notices_that_its_file_has_lost_its_name(void **state)
{
    (void)state;
    static const char *const changes[] = {"cp vol/meta/1 copy && mv copy vol/meta/1", "rm vol/meta/1",
                                          "mv vol/meta out && ln -s ../out vol/meta"};
    assert_ok(open_folder(DFS_FOLDER_WRITE));
    for (size_t i = 0; i < DFS_COUNT(changes); i++) {
        struct dfs_handle *file;
        sh("rm -rf vol/meta && mkdir vol/meta");
        assert_ok(storage->ops->create(storage, &file, "meta/1"));
        assert_ok(storage->ops->append(storage, file, "text", 4) || storage->ops->sync(storage, file));
        sh(changes[i]);
        assert_int_equal(storage->ops->sync(storage, file), -ESTALE);
        storage->ops->close(storage, file);
    }
}

static void a_replaced_file_is_dated_after_every_earlier_one(void **state)
{
    (void)state;
    assert_ok(open_folder(DFS_FOLDER_WRITE));
    time_t last = 0;
    for (unsigned i = 0; i < 5; i++) {
        assert_ok(dfs_storage_replace_file(storage, "head", &i, sizeof i));
        assert_true(stat_of("vol/head").st_mtime >= last + 2);
        last = stat_of("vol/head").st_mtime;
    }
}

static void a_file_dated_at_the_end_of_time_does_not_give_its_successors_one_time(void **state)
{
    (void)state;
    sh("touch -d @99999999999999 vol/head");
    assert_ok(open_folder(DFS_FOLDER_WRITE));
    for (unsigned i = 0; i < 3; i++) {
        time_t last = stat_of("vol/head").st_mtime;
        assert_ok(dfs_storage_replace_file(storage, "head", &i, sizeof i));
        assert_true(stat_of("vol/head").st_mtime != last);
    }
}

static void a_sparse_piece_of_ballast_is_written_anew(void **state)
{
    (void)state;
    enum { PIECE_LEN = 65536 };
    sh("mkdir -p vol/ballast && truncate -s 65536 vol/ballast/0");
    assert_ok(open_folder(DFS_FOLDER_WRITE));
    for (uint64_t pieces = 0; pieces < 2; pieces++) {
        struct dfs_ballast ballast;
        dfs_ballast_init(&ballast, storage, PIECE_LEN, PIECE_LEN);
        assert_int_equal(dfs_ballast_held(&ballast), pieces * PIECE_LEN);
        assert_ok(dfs_ballast_add(&ballast));
        dfs_ballast_destroy(&ballast);
    }
}

static void new_files_follow_their_folder_as_far_as_the_header_does(void **state)
{
    (void)state;
    static const struct {
        mode_t folder, header, made_folder, made_file;
    } cases[] = {
        {0700, 0, 0700, 0600},    {0700, 0666, 0700, 0600},   {0755, 0600, 0700, 0600},
        {0755, 0644, 0755, 0644}, {02770, 0660, 02770, 0660}, {0750, 0440, 0750, 0640},
        {0777, 0, 0770, 0660},
    };
    for (size_t i = 0; i < DFS_COUNT(cases); i++) {
        sh("rm -rf vol/* && touch vol/header");
        assert_ok(cases[i].header ? chmod("vol/header", cases[i].header) : unlink("vol/header"));
        assert_ok(chmod("vol", cases[i].folder));
        umask(i % 2 ? 077 : 0);
        assert_ok(open_folder(DFS_FOLDER_WRITE) || storage->ops->mkdir(storage, "data") ||
                  try_create("data/1"));
        assert_int_equal(stat_of("vol/data").st_mode & ALLPERMS, cases[i].made_folder);
        assert_int_equal(stat_of("vol/data/1").st_mode & ALLPERMS, cases[i].made_file);
    }
}

static void an_acl_for_one_user_does_not_open_files_to_the_group(void **state)
{
    (void)state;
    /* The version, then a tag with its permissions and an id: owner, user 4321, group, mask and others. */
    const uint32_t words[] = {2, 0x70001, 0, 0x70002, 4321, 0x00004, 0, 0x70010, 0, 0x00020, 0};
    uint8_t acl[sizeof words];
    for (size_t i = 0; i < DFS_COUNT(words); i++)
        dfs_store32(acl + 4 * i, words[i]);
    if (setxattr("vol", "system.posix_acl_access", acl, sizeof acl, 0))
        skip();
    assert_ok(open_folder(DFS_FOLDER_WRITE) || try_create("plain"));
    assert_int_equal(stat_of("vol/plain").st_mode & ALLPERMS, 0600);
    assert_ok(setxattr("vol", "system.posix_acl_default", acl, sizeof acl, 0) || try_create("inherits"));
    assert_int_equal(stat_of("vol/inherits").st_mode & ALLPERMS, 0660);
    assert_int_equal(getxattr("vol/inherits", "system.posix_acl_access", NULL, 0), sizeof acl);
}

static void without_flock_a_volume_opens_only_to_read(void **state)
{
    (void)state;
    sh("touch vol/lock");
    flock_errno = ENOTSUP;
    assert_ok(open_folder(DFS_FOLDER_READ));
    assert_int_equal(try_create("file"), -EROFS);
    assert_int_equal(open_folder(DFS_FOLDER_WRITE), -ENOLCK);
    assert_non_null(strstr(error.text, "does not support flock"));
    flock_errno = EIO;
    assert_int_equal(open_folder(DFS_FOLDER_WRITE), -EIO);
}

static void the_probe_names_what_a_store_lacks_and_leaves_nothing(void **state)
{
    (void)state;
    assert_ok(open_folder(DFS_FOLDER_WRITE) || dfs_folder_probe(storage, &error));
    sync_errno = ENOSPC;
    assert_ok(dfs_folder_probe(storage, &error));
    sync_errno = EINVAL;
    assert_ok(storage->ops->sync_dir(storage, "."));
    assert_int_equal(dfs_folder_probe(storage, &error), -ENOTSUP);
    assert_non_null(strstr(error.text, "cannot sync"));
    sync_errno = 0;
    limit_reads(4 * DFS_MIB);
    assert_int_equal(dfs_folder_probe(storage, &error), -ENOTSUP);
    assert_non_null(strstr(error.text, "open for writing"));
    assert_ok(storage->ops->list(storage, ".", visit_nothing, NULL));
}

static void a_quota_is_a_full_disk_and_no_other_error_is_a_loss(void **state)
{
    (void)state;
    static const int errors[][2] = {{EDQUOT, -ENOSPC}, {EBADMSG, -EIO}, {ENODATA, -EIO}, {ENOENT, -ESTALE}};
    assert_ok(open_folder(DFS_FOLDER_WRITE));
    for (size_t i = 0; i < DFS_COUNT(errors); i++) {
        sync_errno = errors[i][0];
        assert_int_equal(dfs_storage_replace_file(storage, "head", "new", 3), errors[i][1]);
        assert_int_equal(storage->ops->sync_dir(storage, "."), errors[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(no_call_follows_a_link),
        folder_test(a_link_for_a_vital_name_is_refused_at_the_start),
        folder_test(what_is_no_file_counts_as_absent),
        folder_test(a_huge_sparse_segment_is_not_read_through),
        folder_test(a_sync_notices_that_its_file_has_lost_its_name),
        folder_test(a_replaced_file_is_dated_after_every_earlier_one),
        folder_test(a_file_dated_at_the_end_of_time_does_not_give_its_successors_one_time),
        folder_test(a_sparse_piece_of_ballast_is_written_anew),
        folder_test(new_files_follow_their_folder_as_far_as_the_header_does),
        folder_test(an_acl_for_one_user_does_not_open_files_to_the_group),
        folder_test(without_flock_a_volume_opens_only_to_read),
        folder_test(the_probe_names_what_a_store_lacks_and_leaves_nothing),
        folder_test(a_quota_is_a_full_disk_and_no_other_error_is_a_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
