/* The names of a bucket's objects, and the bytes of a record. docs/format-bucket.md gives both. An index and
 * a cache's journal are encoded as records too. */
#pragma once

#include "fs/log/segment.h"
#include "fs/remote/remote.h"

#define DFS_RECORDS_PREFIX "records/"
#define DFS_OBJECTS_PREFIX "objects/"
#define DFS_PROBE_KEY "probe"
#define DFS_MAX_RECORD_LEN (1024 * DFS_MIB)

enum {
    DFS_ROW_PATH_MAX = 64, /* With its terminator. */
    DFS_ROW_END_LEN = DFS_TRAILER_LEN,
    DFS_HOST_LEN = 64,
    DFS_HOST_BOX_LEN = DFS_HOST_LEN + 28,
    DFS_RECORD_HEAD_LEN = 212, /* The bytes of files that a record carries begin here. */
    DFS_MAX_FENCES = 256,
    DFS_INDEX_COPIES = 2,
};

/* An object is named for the number of its writer's claim, and a count that rises within that claim. The
 * count 0 stands for the record whose number is in `claim`. */
struct dfs_object_id {
    uint64_t claim, count;
};

struct dfs_object_key {
    char text[DFS_MAX_KEY_LEN + 1];
};

static inline struct dfs_object_id dfs_record_id(uint64_t number)
{
    return (struct dfs_object_id){number, 0};
}

int dfs_object_compare(const void *a, const void *b);
/* In a sorted array of struct dfs_object_id. */
bool dfs_object_listed(const struct dfs_array *ids, struct dfs_object_id id);

/* Records' keys count down, so that a listing begins with the newest. */
struct dfs_object_key dfs_object_key(struct dfs_object_id id);
/* Is that exactly the key of some object or record? */
bool dfs_object_parse(struct dfs_object_id *id, const char *key);

/* A range of an object. A file's pieces follow one another. */
struct dfs_piece {
    struct dfs_object_id object;
    uint32_t off, len;
};

/* What is published of a file. A file only ever grows, so its id and an offset always mean the same byte. */
struct dfs_published {
    uint64_t len;
    struct dfs_array pieces;
    uint8_t end[DFS_ROW_END_LEN]; /* Its last bytes, after zeros if it is shorter. */
};

/* Replaces `to` with a copy, or leaves it as it was. */
int dfs_published_copy(struct dfs_published *to, const struct dfs_published *from);

struct dfs_row {
    char path[DFS_ROW_PATH_MAX];
    uint64_t file_id; /* 0 says that the path, which the index may have, is gone. */
    struct dfs_published contents;
};

/* Can a row have that path? */
bool dfs_row_path_is_valid(const char *path);

enum {
    DFS_RECORD_CLAIMED = 1 << 0, /* Its writer has not ended. */
    DFS_RECORD_REPEAT = 1 << 1,  /* It has the same files as the record before it. */
};

struct dfs_record_head {
    uint64_t number, lineage;
    uint32_t flags;
    uint64_t token;         /* Random. By it a cache knows its own claim. */
    uint64_t names_version; /* Rises whenever a file is created, renamed or unlinked. */
    uint64_t generation;    /* The volume's, as far as the writer has said. Only messages use it. */
    uint64_t time;          /* Of the last record that was no repeat, in seconds since 1970. */
    uint64_t grace_ms;
    /* No later record names an object below this one unless this record does. */
    struct dfs_object_id floor;
    struct dfs_object_id index; /* The first of its copies, which have consecutive counts; or zeros. */
    uint64_t index_len;
    uint8_t host[DFS_HOST_BOX_LEN]; /* Encrypted. Zeros if the writer has no key. */
};

/* A zeroed one is empty. */
struct dfs_record {
    struct dfs_record_head head;
    struct dfs_array fences; /* uint64_t: the claims that have replaced a writer, and so are never deleted. */
    struct dfs_array rows;   /* struct dfs_row, in the order of their paths. They override the index's. */
};

void dfs_record_free(struct dfs_record *record);

/* Appends a copy of the contents, which may be NULL if `file_id` is 0. */
int dfs_record_add_row(struct dfs_record *record, const char *path, uint64_t file_id,
                       const struct dfs_published *contents);

/* Fills an empty array. `carried` is the bytes of files that go with it, and may be NULL. */
int dfs_record_encode(struct dfs_array *bytes, const struct dfs_record *record,
                      const struct dfs_array *carried);

/* Fills an empty record from any bytes. Returns -EBADMSG if they fail their checksum or are malformed, and
 * -ENOTSUP if they need a newer dynafs. Free it either way. */
int dfs_record_parse(struct dfs_record *record, const uint8_t *bytes, size_t len);
