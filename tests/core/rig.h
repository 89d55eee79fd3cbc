/* A volume on simulated storage, and short ways to say what a user does to it. Calls that return nothing, or
 * a number that cannot be an error, assert their own success. Paths are relative to the volume's root. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "fs/file/file.h"
#include "fs/tree/tree.h"
#include "fs/upkeep/upkeep.h"
#include "fs/volume/snapshots.h"
#include "tests/sim/sim.h"

#define KIB UINT64_C(1024)
#define RIG_PASSWORD "correct horse"
#define assert_ok(call) assert_int_equal(call, 0)

/* A sanitizer makes everything several times slower, so the long sweeps then take only every so many cases.
 */
#ifdef __SANITIZE_ADDRESS__
enum { RIG_STRIDE = 3 };
#else
enum { RIG_STRIDE = 1 };
#endif

struct rig {
    struct sim *sim;
    struct dfs_storage
        *storage; /* If set, the volume lies here instead of in `sim`. The rig does not own it. */
    struct dfs_identity identity;
    struct dfs_volume_options options; /* For the next open. At first with small segments. */
    bool threads; /* For the next open too: it is lazy and starts upkeep, as a mount does. */
    struct dfs_upkeep upkeep;
    struct dfs_volume *volume; /* This and `fs` are NULL while it is closed. */
    struct dfs_fs *fs;
    struct dfs_error error;
};

/* The process's two engines: one CPU thread, and an emulated GPU that gets all it can do. */
struct dfs_engine *rig_cpu(void);
struct dfs_engine *rig_gpu(void);

/* Makes a volume with its header, and leaves it closed. From then on the log goes to rig_logged(). */
void rig_format(struct rig *rig, const struct dfs_cipher *cipher, uint32_t chunk_size);
/* The same with the default cipher and 4 KiB chunks, and opens it. */
void rig_new(struct rig *rig);
/* A closed rig for a copy of the model's volume. It takes over `sim`. */
void rig_like(struct rig *rig, const struct rig *model, struct sim *sim);
/* Kills the volume if it is open. */
void rig_free(struct rig *rig);

struct dfs_storage *rig_storage(const struct rig *rig);

/* CMocka fixtures around rig_new(). */
int rig_setup(void **state);
int rig_teardown(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

int rig_try_open(struct rig *rig);
int rig_try_close(struct rig *rig);
void rig_open(struct rig *rig);
void rig_close(struct rig *rig);
void rig_remount(struct rig *rig);
/* These leave it closed. The seed is sim_power_cut()'s. */
void rig_kill(struct rig *rig);
void rig_cut_power(struct rig *rig, uint64_t seed);

void rig_sync(struct rig *rig);
/* Stores what is in the write buffer, and commits nothing. */
void rig_drain(struct rig *rig);
/* Tidies until there is no more to do. */
void rig_settle(struct rig *rig, enum dfs_effort effort);
struct dfs_volume_status rig_status(struct rig *rig);

/* The bytes in the stored files whose paths begin with `prefix`. */
uint64_t rig_stored(struct sim *sim, const char *prefix);
/* Stands for the name and bytes of every stored file. */
uint64_t rig_stored_digest(struct sim *sim);

/* Has any line since the last call had these words? With RIG_LOG in the environment, lines are printed too.
 */
bool rig_logged(const char *words);
void assert_says(const struct dfs_error *error, const char *words);

/* A seeded stream of numbers, and bytes that depend only on the seed. */
uint64_t rig_roll(uint64_t *state);
void rig_fill(void *out, size_t len, uint64_t seed);
/* The same in new memory, for the caller to free. */
uint8_t *rig_bytes(size_t len, uint64_t seed);

/* paths.c. None of these leaves an inode held. */

int rig_find(struct dfs_inode *inode, struct rig *rig, const char *path);
struct dfs_inode rig_stat(struct rig *rig, const char *path);
bool rig_exists(struct rig *rig, const char *path);

/* Finds the directory that holds the path's last name, and points `name` at that. */
int rig_parent(uint64_t *parent, const char **name, struct rig *rig, const char *path);

int rig_try_make(uint64_t *ino, struct rig *rig, const char *path, const struct dfs_new_inode *what);
/* `mode` has the type in it. */
uint64_t rig_make(struct rig *rig, const char *path, uint32_t mode);
/* A new file with `len` of rig_bytes(). */
uint64_t rig_put(struct rig *rig, const char *path, size_t len, uint64_t seed);

int rig_link(struct rig *rig, const char *from, const char *to);
int rig_unlink(struct rig *rig, const char *path);
int rig_rmdir(struct rig *rig, const char *path);
int rig_rename(struct rig *rig, const char *from, const char *to, unsigned flags);

/* Writes `len` of rig_bytes(). */
int rig_write(struct rig *rig, uint64_t ino, size_t len, uint64_t off, uint64_t seed);

/* The file holds exactly these bytes; or what rig_put() gave it. */
void assert_contents(struct rig *rig, uint64_t ino, const void *bytes, size_t len);
void assert_holds(struct rig *rig, const char *path, size_t len, uint64_t seed);

/* How many runs of chunks, each sealed and stored as one, a file consists of. */
size_t rig_pieces(struct rig *rig, uint64_t ino);

struct rig_entry {
    char name[DFS_NAME_MAX + 1];
    struct dfs_inode inode;
};

/* Adds a struct rig_entry for each name but the dots, sorted. */
int rig_list(struct dfs_array *entries, struct rig *rig, uint64_t dir);

/* Stands for all that a user can see, but for the times: names, numbers, attributes and contents. */
int rig_try_digest(uint64_t *digest, struct rig *rig);
uint64_t rig_digest(struct rig *rig);

/* snapshots.c */

void rig_snapshot(struct rig *rig, const char *name);
void rig_delete_snapshot(struct rig *rig, const char *name);
struct dfs_snapshot rig_find_snapshot(struct rig *rig, const char *name);

/* Makes `view` a rig for the calls of paths.c that read. End it with dfs_snapshot_close() on its volume. */
int rig_try_view(struct rig *view, struct rig *rig, const char *name);
/* What rig_digest() gave when the snapshot was made. */
int rig_try_snapshot_digest(uint64_t *digest, struct rig *rig, const char *name);
uint64_t rig_snapshot_digest(struct rig *rig, const char *name);

/* checker.c. The volume must be closed. If these fail, `rig->error` says why. */

/* Does the checker find no damage? It leaves the header out. */
bool rig_checks_clean(struct rig *rig);
/* Returns -EUCLEAN if damage remains. */
int rig_try_repair(struct rig *rig);
void assert_clean(struct rig *rig);
