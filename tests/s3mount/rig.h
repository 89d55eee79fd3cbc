/* Real mounts of a volume in MinIO. Beside what tests/mount/rig.h gives, each test has an empty volume of its
 * own at $URL, and the mount point "other". The tests of one program share the server. */
#pragma once

#include "fs/remote/remote.h"
#include "tests/mount/files.h"
#include "tests/s3/rig.h"

extern struct s3_server server;

#define bucket_test(test) cmocka_unit_test_setup_teardown(test, rig_enter, bucket_leave)
#define run_bucket_tests(tests) cmocka_run_group_tests(tests, rig_isolate, bucket_finish)
int bucket_leave(void **state);
int bucket_finish(void **state);

/* Each test begins with this. It skips without FUSE or MinIO. */
void need_bucket(void);

/* Starts a command as on a machine that remembers nothing of the volume. */
#define ELSEWHERE "XDG_STATE_HOME=$(mktemp -dp $PWD) "

/* Mounts $URL on the folder NAME, with the cache NAME.cache and the log NAME.log, and returns the daemon. */
pid_t mount_bucket(const char *name, const char *options);
/* Asserts that the unmount succeeds, and that the daemon ends well. */
void unmount_bucket(const char *name);
/* Kills the daemon, and clears its mount. */
void crash(const char *name);

/* Asserts that the mount is healthy, has counted no error, and has logged nothing about damage or a disk. */
void assert_untroubled(const char *name);

/* Makes a file of that many MiB, which depend on the seed, and says whether one holds them. */
void write_big(const char *path, unsigned mib, uint64_t seed);
bool big_holds(const char *path, unsigned mib, uint64_t seed);

/* A struct dfs_listed_object for each object under $URL. Free its items. */
struct dfs_array bucket_objects(void);
/* What all objects under $URL take. */
uint64_t bucket_bytes(void);

/* Starts a process that makes one call, and returns once that has fallen asleep or ended. The process exits
 * with the call's errno, or 0. It has handlers for SIGINT and SIGUSR1, which ask for the call to restart. */
pid_t start_call(int (*call)(const char *path), const char *path);
bool is_running(pid_t pid);
