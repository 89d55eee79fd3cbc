/* A machine that uses a bucket in a cloud, with its cache on a simulated disk. As in rig.h, calls that return
 * nothing assert their own success. */
#pragma once

#include "fs/bucket/bucket.h"
#include "tests/bucket/cloud.h"
#include "tests/core/rig.h"

#define HOUR_MS (UINT64_C(60) * 60 * 1000)
#define assert_fails(call, err) assert_int_equal(call, err)

struct machine {
    struct cloud *cloud;
    struct sim *cache;
    struct client *client;             /* Of the present opening, or else of the next. */
    struct dfs_bucket_options options; /* For the next opening. At first with the least cache. */
    struct dfs_storage *storage;       /* This and `bucket` are NULL while it is closed. */
    struct dfs_bucket *bucket;
    struct rig rig; /* The volume, which has the errors of all these calls too. */
};

/* With an empty cache. `model` gives the volume's keys and sizes, and is NULL if it uses only the storage. */
void machine_new(struct machine *machine, struct cloud *cloud, const struct rig *model);
/* The same with that cache, which it takes over. */
void machine_with(struct machine *machine, struct cloud *cloud, const struct rig *model, struct sim *cache);
/* Kills it if it is open. */
void machine_free(struct machine *machine);

int machine_try_open(struct machine *machine);
void machine_open(struct machine *machine);
/* These open the bucket first if it is closed, and do nothing if it has the claim. */
int machine_try_claim(struct machine *machine);
void machine_claim(struct machine *machine);
/* These open the volume too. The last makes no claim, and only reads. */
int machine_try_mount(struct machine *machine);
void machine_mount(struct machine *machine);
void machine_mount_to_read(struct machine *machine);

/* These close the volume if it is open, and then the bucket. The seed is sim_power_cut()'s. */
int machine_try_close(struct machine *machine);
void machine_close(struct machine *machine);
void machine_kill(struct machine *machine);
void machine_cut_power(struct machine *machine, uint64_t seed);

/* Commits, and waits as an fsync does. */
int machine_try_fsync(struct machine *machine);
void machine_fsync(struct machine *machine);

struct dfs_bucket_status machine_status(struct machine *machine);

/* Puts the files of a closed volume into an empty cloud. */
void upload_volume(struct cloud *cloud, const struct rig *rig);

/* Asserts that the volume checks clean from the bucket alone, and returns its rig_digest(). */
uint64_t published_digest(struct cloud *cloud, const struct rig *model);

/* As file_compare(), from the bucket alone. */
int published_compare(struct cloud *cloud, const char *path, size_t len, uint64_t seed);

/* Lets more than an hour pass, and has another writer come and go. */
void outlast_grace(struct cloud *cloud);

/* The key of the record that is so many before the newest. */
struct dfs_listed_object record_before(struct cloud *cloud, size_t steps);
/* The key of the largest object that is no record. */
struct dfs_listed_object largest_object(struct cloud *cloud);

/* For a loop that waits for another thread. */
void nap(void);

/* What most tests begin with: a cloud, and a closed machine with an empty cache. */
struct scene {
    struct cloud *cloud;
    struct machine writer;
};

/* CMocka fixtures. The cloud is empty, or has a new volume. */
int scene_setup_empty(void **state);
int scene_setup_volume(void **state);
int scene_teardown(void **state);
#define storage_test(test) cmocka_unit_test_setup_teardown(test, scene_setup_empty, scene_teardown)
#define volume_test(test) cmocka_unit_test_setup_teardown(test, scene_setup_volume, scene_teardown)

/* files.c: plain files of a storage, which hold `len` of rig_bytes(). */

/* Makes the file and its name durable. Its folder must exist. */
int file_try_put(struct dfs_storage *storage, const char *path, size_t len, uint64_t seed);
void file_put(struct dfs_storage *storage, const char *path, size_t len, uint64_t seed);
/* Makes the name's absence durable. */
void file_delete(struct dfs_storage *storage, const char *path);
/* Returns the storage's error, or -EILSEQ if the file holds anything else. */
int file_compare(struct dfs_storage *storage, const char *path, size_t len, uint64_t seed);
/* A file that stays open, and grows by the bytes that rig_bytes() gives for its whole length. */
struct growing_file {
    struct dfs_storage *storage;
    struct dfs_handle *handle;
    uint64_t seed;
    size_t len;
};

struct growing_file file_begin(struct dfs_storage *storage, const char *path, uint64_t seed);
/* Appends and syncs. */
void file_grow(struct growing_file *file, size_t len);
void file_end(struct growing_file *file);

struct file_name {
    char text[32];
};

/* A path in the folder `data`. */
struct file_name file_numbered(unsigned number);
/* The names in a folder. */
size_t file_count(struct dfs_storage *storage, const char *folder);

/* What a mount's fsync does after its commit: it waits for the bucket, unless `local_fsync` is set. */
int bucket_fsync(struct dfs_bucket *bucket);
