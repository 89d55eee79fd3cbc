/* Storage in memory that can fail, fill up, lose power and be tampered with. Every call is safe from any
 * thread. Misuse, such as naming a file that is not there or freeing a sim with files open, aborts. */
#pragma once

#include "fs/log/storage.h"

struct sim;

/* Kinds of call, to be combined as a mask. */
enum sim_call {
    SIM_CREATE = 1 << 0,
    SIM_APPEND = 1 << 1,
    SIM_SYNC = 1 << 2,
    SIM_MKDIR = 1 << 3,
    SIM_SYNC_DIR = 1 << 4,
    SIM_RENAME = 1 << 5,
    SIM_UNLINK = 1 << 6,
    SIM_OPEN = 1 << 7,
    SIM_READ = 1 << 8,
    SIM_SIZE = 1 << 9,
    SIM_LIST = 1 << 10,
    SIM_SPACE = 1 << 11,
    SIM_CHANGES = SIM_OPEN - 1, /* All that change or sync something. */
    SIM_ANY = 2 * SIM_SPACE - 1,
};

/* An empty folder on a disk of 1 TiB. */
struct sim *sim_new(void);
void sim_free(struct sim *sim);

/* Its `free` is sim_free(). */
struct dfs_storage *sim_storage(struct sim *sim);

/* Calls of those kinds so far, failed ones included. */
uint64_t sim_count(struct sim *sim, unsigned kinds);

/* Runs before each of SIM_CHANGES, on the caller's thread and under no lock, so it may clone the sim. */
typedef void sim_hook_fn(void *context, struct sim *sim, enum sim_call call, const char *path);
void sim_set_hook(struct sim *sim, sim_hook_fn *hook, void *context);

/* A failed call has no effect, with two exceptions. An append may leave a prefix. After a sync, the bytes
 * that it should have saved stay readable but never become durable, whatever later syncs say. */
struct sim_fault {
    unsigned kinds;
    uint64_t after; /* So many calls of those kinds succeed first, counted from now. */
    int err;        /* A negative errno. */
    bool lasting;   /* Every later call of those kinds fails too. */
};

/* Replaces the fault, if any; all zero clears it. */
void sim_set_fault(struct sim *sim, struct sim_fault fault);

/* Calls that the present fault has failed. */
uint64_t sim_fault_hits(struct sim *sim);

/* An append that does not fit leaves the prefix that does, and gives -ENOSPC, as do create and mkdir when
 * nothing is free. `others` is what another program holds; it may exceed what is left. */
void sim_set_space(struct sim *sim, uint64_t capacity, uint64_t others);

/* So much of what is left is reported as a reserve, and not as free: as ext4 does to root. */
void sim_set_reserve(struct sim *sim, uint64_t reserve);

/* Bytes in files, those that are unlinked but open included. */
uint64_t sim_used(struct sim *sim);

/* While set, each of SIM_CHANGES gives -EROFS and is counted. */
void sim_set_read_only(struct sim *sim, bool read_only);
uint64_t sim_refused(struct sim *sim);

/* Clones share bytes with the original, so they are cheap. They keep its origin and space, and start with no
 * hook, fault, counts or read-only mode. */

/* As after kill -9: all is still there, and what was not synced still is not. */
struct sim *sim_clone(struct sim *sim);

enum { SIM_LOSE_ALL = 0, SIM_KEEP_ALL = 1 }; /* Seeds for the two extremes. */

/* As after a power cut; the seed decides the fate of all that was not synced.
 *   - A file has any length from its synced one up, and each unsynced 512-byte sector holds its data, zeros
 *     or garbage. So may the synced sectors of a 4 KiB block that an unsynced append went into.
 *   - Each create, rename, unlink and mkdir is kept or lost, though changes to one name keep their order. A
 *     folder that is lost takes its contents with it. */
struct sim *sim_power_cut(struct sim *sim, uint64_t seed);

/* Tampering. These are not counted, hooked or failed, and their effect is durable at once. */

enum { SIM_PATH_LEN = 128 };

struct sim_file {
    char path[SIM_PATH_LEN];
    size_t len;
};

/* Every file in every folder, sorted by path, for the caller to free. */
struct sim_file *sim_files(struct sim *sim, size_t *count);
bool sim_exists(struct sim *sim, const char *path);

/* A copy of the file, for the caller to free. */
uint8_t *sim_read(struct sim *sim, const char *path, size_t *len);

/* Makes the file if it is absent, and the folders above it. */
void sim_replace(struct sim *sim, const char *path, const void *data, size_t len);
void sim_flip(struct sim *sim, const char *path, size_t off, unsigned bit);

/* Stops at the end of the file. */
void sim_zero(struct sim *sim, const char *path, size_t off, size_t len);
void sim_cut(struct sim *sim, const char *path, size_t len);

/* Reads that touch this range give -EIO, as bad sectors do. It replaces the file's last such range. */
void sim_break(struct sim *sim, const char *path, size_t off, size_t len);

/* Does as a sync client may: puts a new file with the first `len` bytes, or all if there are fewer, in place
 * of this one. Handles that are open keep the old file, and syncing it gives -ESTALE. */
void sim_supplant(struct sim *sim, const char *path, size_t len);

void sim_delete(struct sim *sim, const char *path);
void sim_swap(struct sim *sim, const char *a, const char *b);

/* Puts in the file as `from` has it: an older copy, or another volume's. */
void sim_copy_file(struct sim *sim, struct sim *from, const char *path);
