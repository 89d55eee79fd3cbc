/* One header and its bytes, which docs/format-header.md lists. Nothing here touches storage. */
#pragma once

#include "fs/header/slot.h"

enum {
    DFS_SLOTS = 16,
    DFS_HEADER_LEN = 2152,
    DFS_MAX_HEADER_LEN = 65536, /* In any format, present or future. */
    DFS_ID_TEXT_LEN = 2 * DFS_VOLUME_ID_LEN + 1,
};

struct dfs_header {
    /* Feature bits, of which none is assigned yet. An unknown bit is kept as it is in the first set, forbids
     * writing in the second, and forbids opening in the third. */
    uint32_t compatible, read_only, incompatible;
    uint8_t id[DFS_VOLUME_ID_LEN];
    const struct dfs_cipher *cipher;
    uint32_t chunk_size;
    uint64_t serial;
    struct dfs_slot slots[DFS_SLOTS];
};

/* Draws a new volume's id and master key. */
DFS_MUST_CHECK int dfs_identity_generate(struct dfs_identity *identity, const struct dfs_cipher *cipher,
                                         uint32_t chunk_size);

void dfs_id_format(char text[static DFS_ID_TEXT_LEN], const uint8_t id[static DFS_VOLUME_ID_LEN]);

/* The first header of a volume, with every slot free. */
void dfs_header_init(struct dfs_header *header, const struct dfs_identity *identity);

/* Takes any bytes and needs no key, so nothing in the result is authentic yet. Returns
 *   -EBADMSG  if they are no header, or fail their checksum;
 *   -ENOTSUP  for a newer format, or an unknown cipher, kind of slot or incompatible feature;
 *   -EINVAL   for a value that dynafs never writes, such as an absurd cost.
 * In the last two cases `serial` is set if the format is ours, and zero otherwise. */
DFS_MUST_CHECK int dfs_header_parse(struct dfs_header *header, const uint8_t *in, size_t len,
                                    struct dfs_error *error);

DFS_MUST_CHECK int dfs_header_encode(uint8_t out[static DFS_HEADER_LEN], const struct dfs_header *header,
                                     const struct dfs_master_key *master);

/* Returns -EBADMSG unless a holder of `master` wrote these bytes. */
DFS_MUST_CHECK int dfs_header_verify(const uint8_t in[static DFS_HEADER_LEN],
                                     const struct dfs_master_key *master);

/* Returns -EROFS if an unknown feature forbids changing the volume. */
DFS_MUST_CHECK int dfs_header_check_writable(const struct dfs_header *header, struct dfs_error *error);

unsigned dfs_header_count_slots(const struct dfs_header *header, enum dfs_secret_kind kind);

/* The first slot of that kind, or -1. */
int dfs_header_find_slot(const struct dfs_header *header, enum dfs_secret_kind kind);
