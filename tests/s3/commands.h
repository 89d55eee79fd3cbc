/* Runs the built commands against a real server. Each test has a scratch folder with the password file "pw"
 * and the mount point "mnt", and a path of its own in the bucket, whose URL is $URL. */
#pragma once

#include "tests/s3/checks.h"

#define MKFS "dynafs-mkfs --passfile pw" QUICK
#define FSCK "dynafs-fsck --passfile pw "
#define SNAPSHOT(command) "dynafs-snapshot " command " --passfile pw "
#define ADD_KEY "dynafs-key add --passfile pw" QUICK

/* The first writes two files to the mount, and the second asserts that a volume has the larger one. */
#define FILL "head -c 3M /dev/urandom >big && cp big mnt/ && echo plain-words >mnt/small"
#define HAS_BIG(volume) "rm -rf got && " FSCK "--extract got " volume " && cmp big got/big"

/* The commands' state and caches lie in the folder "a". This begins a command that has those of another
 * machine, in "b". */
#define ELSEWHERE "XDG_STATE_HOME=$PWD/b/state XDG_CACHE_HOME=$PWD/b/cache "
#define WRITER_CACHE "a/state/dynafs/writers/*"

#define command_test(test) cmocka_unit_test_setup_teardown(test, commands_enter, commands_leave)
int commands_enter(void **state);
int commands_leave(void **state);

/* Call it first. It skips the test if that server is not installed. */
void use_server(struct s3_server *server, const char *kind);
/* Within a test: as s3_use_read_only() and s3_use_full_access(). */
void use_read_only(const struct s3_server *server, bool read_only);

/* Asserts that a command succeeds. */
void succeed(const char *command);

/* Runs a command while the folder "vol", which it makes if need be, is mounted on "mnt". Skips without
 * FUSE. */
void in_folder_volume(const char *command);
void need_mounts(void);

/* Starts a command in the background, with its output in the file "out". It must read the FIFO "fifo", and
 * this returns once it has opened that. */
struct waiting {
    pid_t pid;
    int fifo;
};
struct waiting start_waiting(const char *command);
/* Sends the signal, or with 0 writes a password to the FIFO. Returns the status as a shell gives it. */
int end_waiting(struct waiting waiting, int signal_number);

/* These act on the objects behind the commands' back. `from` and `to` are suffixes of $URL. */
void delete_objects(const char *suffix);
void replace_objects(const char *to, const char *from);
/* Deletes the objects that `earlier` lacks, but no record. */
void lose_objects_since(const char *earlier);
size_t count_objects(void);
enum harm { FLIP_A_BIT, DELETE_IT };
void harm_largest_object(enum harm harm);
