/* Setuid, setgid and capabilities: every kind of user changes every kind of file in every way. */
#include <grp.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "kernels/bytes.h"
#include "tests/mount/files.h"

enum { OWNER = 77, GROUP = 78, OWN_GROUP = 79 };

enum who { ROOT, OWNER_IN_GROUP, OWNER_OUTSIDE, MEMBER, STRANGER, WHO_COUNT };
enum change {
    WRITE,
    WRITE_DIRECT,
    TRUNCATE,
    OPEN_TRUNCATING,
    ALLOCATE,
    PUNCH,
    COPY_INTO,
    STORE_MAPPED,
    CHOWN_NOTHING,
    CHOWN_SAME,
    CHGRP,
    TOUCH,
    SET_XATTR,
    CHANGE_COUNT
};

static const mode_t modes[] = {06777, 06767, 02767, 06755, 0777};

struct trial {
    enum who who;
    enum change change;
    mode_t mode;
    bool capable;
};

struct outcome {
    mode_t mode;
    bool capable;
};

enum { TRIALS = DFS_COUNT(modes) * WHO_COUNT * CHANGE_COUNT * 2 };

static struct trial trial_at(unsigned i)
{
    return (struct trial){i % WHO_COUNT, i / WHO_COUNT % CHANGE_COUNT,
                          modes[i / WHO_COUNT / CHANGE_COUNT / 2], i / WHO_COUNT / CHANGE_COUNT % 2};
}

static bool is_owner(enum who who)
{
    return who == OWNER_IN_GROUP || who == OWNER_OUTSIDE;
}

static bool is_member(enum who who)
{
    return who == OWNER_IN_GROUP || who == MEMBER;
}

/* What ext4 does since Linux 6.2. The second test holds this to the real thing. */
static struct outcome expected(struct trial trial)
{
    bool may_chmod = trial.who == ROOT || is_owner(trial.who);
    bool keeps_setgid = !(trial.mode & S_IXGRP) && (trial.who == ROOT || is_member(trial.who));
    mode_t stripped = trial.mode & ~(S_ISUID | (keeps_setgid ? 0 : S_ISGID));
    struct outcome untouched = {trial.mode, trial.capable};
    switch (trial.change) {
    case STORE_MAPPED:
    case TOUCH:
    case SET_XATTR:
        return untouched;
    case CHOWN_NOTHING:
        return may_chmod || stripped == trial.mode ? (struct outcome){stripped, false} : untouched;
    case CHOWN_SAME:
    case CHGRP:
        return may_chmod ? (struct outcome){stripped, false} : untouched;
    default:
        if (!may_chmod && !(trial.mode & S_IWOTH))
            return untouched;
        return (struct outcome){trial.who == ROOT ? trial.mode : stripped, false};
    }
}

/* The kernel sends the same requests for chown(-1, -1) as before a write, and removes the capabilities before
 * it sends them. These are the two cases in which that shows. */
static struct outcome expected_of_fuse(struct trial trial)
{
    struct outcome outcome = expected(trial);
    if (trial.change == CHOWN_NOTHING && trial.capable)
        return (struct outcome){trial.who == ROOT ? trial.mode : outcome.mode, false};
    return outcome;
}

static int change_contents(int fd, enum change change)
{
    static _Alignas(PAGE) char page[PAGE];
    switch (change) {
    case WRITE:
    case WRITE_DIRECT:
        return (int)write(fd, page, PAGE);
    case TRUNCATE:
        return ftruncate(fd, 1);
    case ALLOCATE:
        return fallocate(fd, 0, 0, CHUNK);
    case PUNCH:
        return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1);
    case COPY_INTO:
        return (int)copy_file_range(fd, &(off_t){0}, fd, &(off_t){PAGE}, 1, 0);
    case STORE_MAPPED: {
        char *map = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0);
        *map = 'x';
        return msync(map, PAGE, MS_SYNC) | munmap(map, PAGE);
    }
    default:
        return 0;
    }
}

static int make_change(const char *path, enum change change)
{
    switch (change) {
    case CHOWN_NOTHING:
        return chown(path, -1, -1);
    case CHOWN_SAME:
        return chown(path, OWNER, -1);
    case CHGRP:
        return chown(path, -1, OWN_GROUP);
    case TOUCH:
        return utimensat(AT_FDCWD, path, NULL, 0);
    case SET_XATTR:
        return setxattr(path, "user.note", "x", 1, 0);
    default:
        break;
    }
    int fd = open(path, O_RDWR | O_CLOEXEC |
                            (change == WRITE_DIRECT      ? O_DIRECT
                             : change == OPEN_TRUNCATING ? O_TRUNC
                                                         : 0));
    return fd < 0 || change_contents(fd, change) < 0 ? -1 : close(fd);
}

static const char *path_of(const char *folder, unsigned i)
{
    static char path[32];
    snprintf(path, sizeof path, "%s/%u", folder, i);
    return path;
}

static const char *trial_folder;

/* Being refused is an outcome like any other. */
static bool act_as(unsigned who)
{
    uid_t uid = who == ROOT ? 0 : is_owner(who) ? OWNER : GUEST;
    bool good = setgroups(is_member(who), &(gid_t){GROUP}) == 0 && setgid(OWN_GROUP) == 0 && setuid(uid) == 0;
    for (unsigned i = who; good && i < TRIALS; i += WHO_COUNT)
        good = make_change(path_of(trial_folder, i), trial_at(i).change) == 0 || errno == EPERM ||
               errno == EACCES;
    return good;
}

static void run_trials(const char *folder)
{
    const struct vfs_cap_data capabilities = {htole32(VFS_CAP_REVISION_2), {{htole32(1 << CAP_NET_RAW), 0}}};
    for (unsigned i = 0; i < TRIALS; i++) {
        const char *path = path_of(folder, i);
        write_file(path, "words", 5);
        succeeds(chown(path, OWNER, GROUP));
        succeeds(chmod(path, trial_at(i).mode));
        if (trial_at(i).capable)
            succeeds(setxattr(path, "security.capability", &capabilities, sizeof capabilities, 0));
    }
    trial_folder = folder;
    in_parallel(WHO_COUNT, act_as);
}

static void check_trials(const char *folder, struct outcome (*rule)(struct trial))
{
    unsigned wrong = 0;
    for (unsigned i = 0; i < TRIALS; i++) {
        struct trial trial = trial_at(i);
        struct outcome right = rule(trial);
        /* Asking for the mode alone lets the kernel answer from its cache, which is what exec goes by. */
        struct statx st;
        succeeds(statx(AT_FDCWD, path_of(folder, i), 0, STATX_MODE, &st));
        bool capable = getxattr(path_of(folder, i), "security.capability", NULL, 0) > 0;
        if ((st.stx_mode & ALLPERMS) == right.mode && capable == right.capable)
            continue;
        print_error("user %u, change %u, mode %o, capable %d: got %o and %d, not %o and %d\n", trial.who,
                    trial.change, trial.mode, trial.capable, st.stx_mode & ALLPERMS, capable, right.mode,
                    right.capable);
        wrong++;
    }
    assert_int_equal(wrong, 0);
}

static void privilege_is_lost_when_ext4_would_take_it(void **state)
{
    (void)state;
    need_root();
    mount_volume("-o allow_other,suid");
    run_trials("mnt");
    check_trials("mnt", expected_of_fuse);
    remount();
    check_trials("mnt", expected_of_fuse);
}

static void ext4_does_what_is_expected_of_it(void **state)
{
    (void)state;
    need_linux(6, 2);
    use_loop_disk("ext4", 96);
    run_trials("disk");
    check_trials("disk", expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(privilege_is_lost_when_ext4_would_take_it),
        mount_test(ext4_does_what_is_expected_of_it),
    };
    return run_mount_tests(tests);
}
