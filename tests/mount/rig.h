/* Real mounts, made with the built commands. Each test runs in a scratch folder that holds the password file
 * "pw", an empty volume "vol" and the mount point "mnt".
 *
 * A test fails if it is stuck, or if a daemon of its own ends badly, as under a sanitizer's report. Pass or
 * fail, it leaves no mount and no process. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/cli/shell.h"

#define MKFS "dynafs-mkfs --passfile pw" QUICK
#define DYNAFS "dynafs --passfile pw "
#define FSCK "dynafs-fsck --passfile pw "

#define NOT_MOUNTED "! grep -F \"$PWD/mnt \" /proc/self/mounts"

/* Starts a command as a user without privileges or groups. */
#define AS_GUEST "setpriv --reuid 4321 --regid 4321 --clear-groups "
enum { GUEST = 4321 };

enum { KIB = 1024, MIB = 1024 * KIB, PAGE = 4 * KIB, CHUNK = 16 * KIB };

#define mount_test(test) cmocka_unit_test_setup_teardown(test, rig_enter, rig_leave)
#define run_mount_tests(tests) cmocka_run_group_tests(tests, rig_isolate, NULL)
int rig_isolate(void **state);
int rig_enter(void **state);
int rig_leave(void **state);
/* Lets that child, such as a server that several tests share, outlive a test. 0 for none. */
void rig_spare(pid_t pid);

/* Assert how a system call ends. */
#define succeeds(call)                                                                                       \
    do {                                                                                                     \
        if ((call) < 0)                                                                                      \
            fail_msg("%s: %s", #call, strerror(errno));                                                      \
    } while (0)
#define fails_with(error, call)                                                                              \
    do {                                                                                                     \
        assert_int_equal(call, -1);                                                                          \
        assert_int_equal(errno, error);                                                                      \
    } while (0)

/* Each of these skips the test if what it names is absent, and so does every function that mounts. */
void need_fuse(void);
void need_root(void);
void need_program(const char *name);
void need_gpu(void);
void need_linux(unsigned major, unsigned minor);

/* Makes "vol" anew on the file "image", mounted on "disk". Skips without root or that filesystem. */
void use_loop_disk(const char *type, unsigned size_mib);

/* Runs a command line, which must succeed. */
void shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs a script, in which every command must succeed, as an ordinary user who owns the scratch folder and may
 * mount. It has its own mount table, and only dynafs of our commands. Skips without root. */
void shell_as_user(const char *script);

/* Runs a command until it succeeds, and fails the test if it never does. */
void eventually(const char *command);

/* Mounts "vol" on "mnt". The second keeps the daemon in the foreground, with its log in the file "log". */
void mount_volume(const char *options);
void mount_logged(const char *options);

/* As mount_logged(), with a daemon that the files in rigged/rigged.c control. Starting does not wait. */
pid_t mount_rigged(const char *options);
void start_rigged(const char *options);
pid_t rigged_pid(void);

/* Unmounts, and asserts that the daemon ended well and that the volume checks clean. */
void unmount_volume(void);

/* Unmounts and mounts as before, so that nothing comes from a cache. */
void remount(void);

/* A number from the status of that mount, or of "mnt". */
uint64_t number_of(const char *name, const char *key);
uint64_t status_number(const char *key);
pid_t daemon_pid(void);

/* Waits for a child or an orphaned daemon to end, and returns its status as a shell gives it. */
int await_process(pid_t pid);

/* Kills the daemon of "mnt", which leaves a dead mount. */
void kill_daemon(void);
/* Unmounts that, and asserts that the command does not call it a success. */
void clear_dead_mount(void);

/* Runs `work` in that many processes at once, and asserts that each returns true. It must not assert. */
void in_parallel(unsigned count, bool (*work)(unsigned index));
