#include "tests/mount/rig.h"

#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <mntent.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "fs/base/clock.h"
#include "fs/fuse/control.h"

#define PATIENCE_NS (60 * DFS_SECOND)
#define STEP_LIMIT_NS (2 * PATIENCE_NS)

enum { POLL_US = 2000, FIRST_LEAKED_FD = 3 };

static char scratch[PATH_MAX];
static const char *last_options;
static _Atomic pid_t spared;
static atomic_uint_fast64_t last_step_ns;
static sem_t watchdog_started;

/* Finds the newest mount whose path starts with `prefix`. */
static bool find_mount(char path[static PATH_MAX], const char *prefix)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    assert_non_null(table);
    *path = '\0';
    for (const struct mntent *entry; (entry = getmntent(table));) {
        if (prefix ? strncmp(entry->mnt_dir, prefix, strlen(prefix)) == 0
                   : strcmp(entry->mnt_type, "fuse.dynafs") == 0)
            snprintf(path, PATH_MAX, "%s", entry->mnt_dir);
    }
    endmntent(table);
    return *path;
}

/* With a NULL prefix, every dynafs mount. */
static void detach_all(const char *prefix)
{
    char path[PATH_MAX];
    while (find_mount(path, prefix) && dfs_control_detach(path, true, NULL) == 0)
        continue;
}

void rig_spare(pid_t pid)
{
    spared = pid;
}

/* Returns whether there was any. */
static bool signal_children(int signal_number)
{
    glob_t found;
    bool any = false;
    if (glob("/proc/[0-9]*", 0, NULL, &found))
        return false;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        pid_t pid = (pid_t)strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        if (pid != spared && waitid(P_PID, pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0)
            any |= kill(pid, signal_number) == 0;
    }
    globfree(&found);
    return any;
}

/* No signal handler can run in a thread that waits for a stuck daemon. Killing the daemon fails that call,
 * and with it the test. */
static void *watch_for_hangs(void *unused)
{
    sem_post(&watchdog_started);
    for (;;) {
        sleep(1);
        uint64_t last = last_step_ns;
        if (dfs_now_ns() - last > STEP_LIMIT_NS) {
            fputs("This test is stuck, so its processes are killed.\n", stderr);
            signal_children(SIGKILL);
        }
    }
    return unused;
}

/* Daemons become this process's children, so that it learns how they end. Root also gets a mount table of its
 * own, less the copies in it that would keep other programs' daemons from finishing. */
int rig_isolate(void **state)
{
    (void)state;
    umask(022);
    if (unshare(CLONE_NEWNS) == 0 && mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0)
        detach_all(NULL);
    last_step_ns = dfs_now_ns();
    /* A thread allocates as it starts, and a child that is forked meanwhile may inherit the allocator's lock.
     */
    pthread_t watchdog;
    return prctl(PR_SET_CHILD_SUBREAPER, 1) || sem_init(&watchdog_started, 0, 0) ||
           pthread_create(&watchdog, NULL, watch_for_hangs, NULL) || pthread_detach(watchdog) ||
           sem_wait(&watchdog_started);
}

/* A daemon in the background has no standard error. */
static void send_reports_to_scratch(const char *variable)
{
    char value[2 * PATH_MAX];
    snprintf(value, sizeof value, "log_path=%s/report", scratch);
    assert_int_equal(setenv(variable, value, 1), 0);
}

int rig_enter(void **state)
{
    if (scratch_enter(state) || !getcwd(scratch, sizeof scratch))
        return -1;
    send_reports_to_scratch("ASAN_OPTIONS");
    send_reports_to_scratch("UBSAN_OPTIONS");
    send_reports_to_scratch("TSAN_OPTIONS");
    shell("chmod 755 . && echo secret-words >pw && mkdir mnt && " MKFS "vol");
    return 0;
}

/* Returns whether all of them ended well, and by themselves. */
static bool reap_children(void)
{
    bool good = true;
    uint64_t deadline = dfs_now_ns() + PATIENCE_NS;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) >= 0 && (pid || !spared || signal_children(0));) {
        if (pid && status)
            print_error("process %d ended with wait status %#x\n", pid, status);
        good &= !pid || !status;
        if (!pid && dfs_now_ns() > deadline)
            signal_children(SIGKILL);
        if (!pid)
            usleep(POLL_US);
    }
    return good;
}

int rig_leave(void **state)
{
    succeeds(chdir(scratch));
    closefrom(FIRST_LEAKED_FD);
    detach_all(scratch);
    bool good = reap_children();
    shell("! cat report.* 2>/dev/null");
    shell("chmod -R u+rwX .");
    return scratch_leave(state) || !good;
}

static void skip_unless(bool present, const char *what)
{
    if (present)
        return;
    print_message("This test needs %s.\n", what);
    skip();
}

void need_fuse(void)
{
    skip_unless(access("/dev/fuse", R_OK | W_OK) == 0, "/dev/fuse");
}

void need_root(void)
{
    need_fuse();
    skip_unless(geteuid() == 0, "root");
}

void need_program(const char *name)
{
    shell("if command -v %s; then touch found; fi", name);
    skip_unless(unlink("found") == 0, name);
}

void need_gpu(void)
{
    need_fuse();
    shell("if " DYNAFS "--engine gpu vol mnt 2>why; then touch found && dynafs -u mnt; "
          "else grep 'no usable GPU' why; fi");
    skip_unless(unlink("found") == 0, "a GPU");
}

void need_linux(unsigned major, unsigned minor)
{
    struct utsname system;
    char least[32];
    succeeds(uname(&system));
    snprintf(least, sizeof least, "%u.%u", major, minor);
    skip_unless(strverscmp(system.release, least) >= 0, "a newer kernel");
}

void shell(const char *format, ...)
{
    char command[4096];
    va_list args;
    va_start(args, format);
    int len = vsnprintf(command, sizeof command, format, args);
    va_end(args);
    assert_in_range(len, 0, sizeof command - 1);
    last_step_ns = dfs_now_ns();
    expect(0, "", command);
}

/* fusermount3 needs a user who has a name, and /dev/fuse with the mode that its package gives it. */
void shell_as_user(const char *script)
{
    need_root();
    need_fuse();
    assert_null(strchr(script, '\''));
    shell("mkdir bin nodes && cp \"$(command -v dynafs)\" bin && chown -R 65534:65534 . && "
          "mount -t tmpfs none nodes && cp -a /dev/fuse nodes && chmod 666 nodes/fuse");
    shell("PATH=$PWD/bin:$PATH unshare -m sh -exc 'mount --bind nodes/fuse /dev/fuse;"
          "trap \"umount -lq mnt || true\" EXIT;"
          "setpriv --reuid 65534 --regid 65534 --clear-groups sh -exc \"$0\"' '%s'",
          script);
}

void eventually(const char *command)
{
    shell("for _ in $(seq 1500); do { %s; } >/dev/null 2>&1 && exit; sleep 0.02; done; %s", command, command);
}

void mount_volume(const char *options)
{
    need_fuse();
    last_options = options;
    shell(DYNAFS "%s vol mnt", options);
}

void mount_logged(const char *options)
{
    need_fuse();
    last_options = options;
    shell(DYNAFS "-f %s vol mnt >log 2>&1 &", options);
    eventually("grep 'is mounted on' log || { cat log; false; }");
}

void start_rigged(const char *options)
{
    need_fuse();
    last_options = options;
    shell("RIGGED=$PWD '" DYNAFS_RIGGED "' --passfile pw -f %s vol mnt >log 2>&1 & echo $! >pid", options);
}

pid_t rigged_pid(void)
{
    char text[16] = "";
    int fd = open("pid", O_RDONLY | O_CLOEXEC);
    succeeds(read(fd, text, sizeof text - 1));
    close(fd);
    return (pid_t)strtol(text, NULL, 10);
}

pid_t mount_rigged(const char *options)
{
    start_rigged(options);
    eventually("grep 'is mounted on' log || { cat log; false; }");
    return rigged_pid();
}

void unmount_volume(void)
{
    pid_t pid = daemon_pid();
    shell("dynafs --unmount mnt");
    assert_int_equal(await_process(pid), 0);
    shell(FSCK "vol");
}

void remount(void)
{
    unmount_volume();
    mount_volume(last_options);
}

void use_loop_disk(const char *type, unsigned size_mib)
{
    need_root();
    skip_unless(access("/dev/loop-control", W_OK) == 0, "loop devices");
    shell("modprobe -q %s; if grep -qw %s /proc/filesystems && command -v mkfs.%s; then touch usable; fi",
          type, type, type);
    skip_unless(unlink("usable") == 0, type);
    shell("truncate -s %uM image && mkfs.%s -q image && mkdir disk && mount -o loop image disk && "
          "rm -r vol && " MKFS "disk/vol && ln -s disk/vol vol",
          size_mib, type);
}

pid_t daemon_pid(void)
{
    return (pid_t)status_number("pid");
}

uint64_t number_of(const char *name, const char *key)
{
    char json[8192] = "", label[64];
    succeeds(getxattr(name, DFS_STATUS_JSON_XATTR, json, sizeof json - 1));
    int label_len = snprintf(label, sizeof label, "\"%s\": ", key);
    const char *found = strstr(json, label);
    assert_non_null(found);
    return found ? strtoull(found + label_len, NULL, 10) : 0;
}

uint64_t status_number(const char *key)
{
    return number_of("mnt", key);
}

int await_process(pid_t pid)
{
    uint64_t deadline = dfs_now_ns() + PATIENCE_NS;
    int status;
    pid_t ended;
    while ((ended = waitpid(pid, &status, WNOHANG)) == 0 && dfs_now_ns() < deadline)
        usleep(POLL_US);
    assert_int_equal(ended, pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void kill_daemon(void)
{
    pid_t pid = daemon_pid();
    succeeds(kill(pid, SIGKILL));
    assert_int_equal(await_process(pid), 128 + SIGKILL);
}

void clear_dead_mount(void)
{
    expect_line(1, "unmounted, but its daemon had died", "dynafs --unmount mnt");
}

void in_parallel(unsigned count, bool (*work)(unsigned index))
{
    pid_t pids[16];
    assert_in_range(count, 1, sizeof pids / sizeof *pids);
    for (unsigned i = 0; i < count; i++) {
        succeeds(pids[i] = fork());
        if (pids[i] == 0)
            _exit(!work(i));
    }
    for (unsigned i = 0; i < count; i++)
        assert_int_equal(await_process(pids[i]), 0);
}
