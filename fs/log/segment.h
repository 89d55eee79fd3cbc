/* Segments: the append-only files of both logs, with their names and their closing checksum. */
#pragma once

#include "fs/base/array.h"
#include "fs/log/storage.h"

#define DFS_MIB (UINT64_C(1) << 20)

/* No segment of either log is longer, so a reader need not look further. A segment is closed by the first
 * append or commit that takes it past its size, and the largest commit holds the whole store. */
#define DFS_MAX_SEGMENT_LEN (UINT64_C(64) << 30)

enum { DFS_BLOCK_SIZE = 4096, DFS_TRAILER_LEN = 16 };

/* `mount` is the random id of the writer that made the segment, under the name that the stored forms use. It
 * keeps two copies of a volume from ever writing the same file. */
struct dfs_segment_id {
    uint64_t seq; /* From 1. Unique in one log of one line of commits. */
    uint64_t mount;
};

enum dfs_segment_kind { DFS_TWIN_A, DFS_TWIN_B, DFS_DATA };

struct dfs_segment_file {
    struct dfs_segment_id id;
    enum dfs_segment_kind kind;
};

struct dfs_path {
    char text[48];
};

static inline bool dfs_segment_same(struct dfs_segment_id a, struct dfs_segment_id b)
{
    return a.seq == b.seq && a.mount == b.mount;
}

/* A key for a table that has segments of both logs, all from one line of commits. */
static inline uint64_t dfs_segment_key(struct dfs_segment_id id, bool data)
{
    return 2 * id.seq + data;
}

struct dfs_path dfs_segment_path(struct dfs_segment_id id, enum dfs_segment_kind kind);
struct dfs_path dfs_segment_folder(struct dfs_segment_id id, enum dfs_segment_kind kind);

/* Is that name in that folder exactly what dfs_segment_path() gives for some file? */
bool dfs_segment_parse(struct dfs_segment_file *file, const char *folder, const char *name);

/* Is this the name of one of the folders in "data"? */
bool dfs_segment_is_subfolder(const char *name);

/* Orders struct dfs_segment_file by sequence number, mount and kind. */
int dfs_segment_file_compare(const void *a, const void *b);

/* These add a struct dfs_segment_file for each well-named file of one log, and sort the array. */
int dfs_segment_list_meta(struct dfs_array *files, struct dfs_storage *storage);
int dfs_segment_list_data(struct dfs_array *files, struct dfs_storage *storage);

bool dfs_segment_listed(const struct dfs_array *files, struct dfs_segment_id id, enum dfs_segment_kind kind);

/* Reads a whole file. Returns 0 if its checksum holds, -EBADMSG if not, and -ENODATA if it ends in none:
 * it was cut short, or its writer did not end cleanly. */
int dfs_segment_verify(struct dfs_storage *storage, const struct dfs_segment_file *file);
/* The same, but an error that may pass gets a second try. dfs_is_file_fault() judges the result. */
int dfs_segment_verify_patiently(struct dfs_storage *storage, const struct dfs_segment_file *file);

/* The checksum of a segment that is being written. */
struct dfs_checksum;

/* NULL if memory ran out. */
struct dfs_checksum *dfs_checksum_new(struct dfs_segment_id id);
void dfs_checksum_add(struct dfs_checksum *checksum, const void *data, size_t len);
void dfs_checksum_trailer(uint8_t trailer[DFS_TRAILER_LEN], const struct dfs_checksum *checksum);
void dfs_checksum_free(struct dfs_checksum *checksum);

/* Do these bytes begin as a trailer does? */
bool dfs_checksum_is_trailer(const uint8_t bytes[DFS_TRAILER_LEN]);

/* Makes the trailer of a file that is no segment, from all the bytes before it. Returns 0 or -ENOMEM. */
int dfs_checksum_bytes(uint8_t trailer[DFS_TRAILER_LEN], const void *bytes, size_t len);
