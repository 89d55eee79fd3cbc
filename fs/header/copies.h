/* The two stored copies of the header: which one counts, unlocking it, and replacing both.
 *
 * Beside them lies an empty file, `volume-ID`. It is consulted only when the copies name different volumes,
 * where no key can settle the matter, since one password may open both. */
#pragma once

#include "fs/header/header.h"
#include "fs/log/storage.h"

enum { DFS_HEADER_COPIES = 2, DFS_MARKER_NAME_LEN = sizeof "volume-" - 1 + DFS_ID_TEXT_LEN };

extern const char *const dfs_header_names[DFS_HEADER_COPIES];

/* The name under which a volume that dynafs-key rotate is still writing keeps its header. */
#define DFS_UNFINISHED_HEADER "rotation.header"

enum dfs_copy_state {
    DFS_COPY_GOOD,
    DFS_COPY_STALE,       /* The other copy supersedes it. */
    DFS_COPY_FOREIGN,     /* It is another volume's. */
    DFS_COPY_FORGED,      /* Its checksum holds, but no holder of the key wrote it. */
    DFS_COPY_UNSUPPORTED, /* It claims a format, cipher or feature that this version lacks. */
    DFS_COPY_DAMAGED,     /* It fails its checksum. */
    DFS_COPY_UNREADABLE,  /* The disk would not say. It may be sound, and newer than the other. */
    DFS_COPY_MISSING,
};

struct dfs_header_copy {
    const char *name;
    enum dfs_copy_state state;
    int err; /* Why it could not be read or parsed, with `why`; or 0. */
    struct dfs_error why;
    struct dfs_header header;
    uint8_t bytes[DFS_HEADER_LEN];
};

/* Holds no secret, and needs no freeing. */
struct dfs_headers {
    struct dfs_header_copy copies[DFS_HEADER_COPIES];
    unsigned best;      /* The copy that counts. */
    int slot;           /* The slot of it that the key opened; -1 until then. */
    bool authenticated; /* The copies have been judged with the master key. */
};

/* One lower-case word, such as "stale". */
const char *dfs_copy_state_name(enum dfs_copy_state state);

static inline const struct dfs_header *dfs_headers_best(const struct dfs_headers *headers)
{
    return &headers->copies[headers->best].header;
}

/* The name of that volume's `volume-ID`. */
void dfs_headers_marker_name(char name[static DFS_MARKER_NAME_LEN], const struct dfs_header *header);

bool dfs_headers_are_good(const struct dfs_headers *headers);

/* The first copy that is unreadable, or NULL. While there is one, neither copy is rewritten. */
const struct dfs_header_copy *dfs_headers_unreadable(const struct dfs_headers *headers);

/* Judges both copies as far as is possible without a key: a forgery may pass for good, and make the true copy
 * look stale. Fails if neither is usable, with -ENOENT if both are missing; the states are set even then. */
DFS_MUST_CHECK int dfs_headers_read(struct dfs_headers *headers, struct dfs_storage *storage,
                                    struct dfs_error *error);

/* After a successful read, settles both states and `best`. Returns -EKEYREJECTED unless the secret opens a
 * slot of the authentic copy with the higher serial, and -EBADMSG if it is right but no copy is authentic. */
DFS_MUST_CHECK int dfs_headers_unlock(struct dfs_identity *identity, struct dfs_headers *headers,
                                      const struct dfs_secret *secret, struct dfs_error *error);

/* The same for whoever has the master key already. It leaves `slot` at -1. */
DFS_MUST_CHECK int dfs_headers_authenticate(struct dfs_headers *headers, const struct dfs_master_key *master,
                                            struct dfs_error *error);

/* After unlocking, rewrites the copy that is not good, if there is one. A foreign or unsupported copy may be
 * the key to something else, so it is kept as NAME.aside-CHECKSUM. For an unreadable one, it returns the
 * disk's error. */
DFS_MUST_CHECK int dfs_headers_heal(struct dfs_headers *headers, struct dfs_storage *storage,
                                    struct dfs_error *error);

/* After unlocking, durably replaces both copies with `next` under the next serial. After a failure or a crash
 * the volume has either the old header or the new; read it again to learn which. */
DFS_MUST_CHECK int dfs_headers_replace(struct dfs_headers *headers, struct dfs_storage *storage,
                                       const struct dfs_header *next, const struct dfs_master_key *master,
                                       struct dfs_error *error);

/* Durably writes a new volume's header. Returns -EEXIST if either copy is there. */
DFS_MUST_CHECK int dfs_headers_create(struct dfs_storage *storage, const struct dfs_header *header,
                                      const struct dfs_master_key *master, struct dfs_error *error);
