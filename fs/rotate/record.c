/* The file is a box, as a head is, around these fields. Numbers are little-endian. */
#include "fs/rotate/record.h"

#include <openssl/crypto.h>

#include "fs/pages/seal.h"

enum {
    ID_OFF = 0,
    COMMIT_OFF = ID_OFF + DFS_VOLUME_ID_LEN,
    TREE_OFF = COMMIT_OFF + sizeof(struct dfs_hash),
    INO_OFF = TREE_OFF + 8,
    WINDOW_OFF = INO_OFF + 8,
    DONE_OFF = WINDOW_OFF + 8,
    TOTAL_OFF = DONE_OFF + 8,
    FIELDS_LEN = TOTAL_OFF + 8,
    FILE_LEN = FIELDS_LEN + DFS_BOX_OVERHEAD,
};

bool dfs_position_is_before(struct dfs_position one, struct dfs_position other)
{
    if (one.tree != other.tree)
        return one.tree < other.tree;
    return one.ino != other.ino ? one.ino < other.ino : one.window < other.window;
}

static int derive_key(struct dfs_key *key, const struct dfs_identity *identity)
{
    return dfs_derive(key, sizeof *key, &identity->master, "dynafs rotation", identity->id,
                      sizeof identity->id);
}

int dfs_rotation_record_load(struct dfs_rotation_record *record, struct dfs_storage *storage,
                             const struct dfs_identity *identity)
{
    uint8_t bytes[FILE_LEN + 1], fields[FIELDS_LEN];
    ssize_t len = dfs_storage_read_file(storage, bytes, sizeof bytes, DFS_ROTATION_FILE);
    if (len != FILE_LEN)
        return len < 0 ? (int)len : -EBADMSG;
    struct dfs_key key;
    int err = derive_key(&key, identity);
    if (!err)
        err = dfs_box_open(fields, FIELDS_LEN, bytes, &key, NULL, 0);
    OPENSSL_cleanse(&key, sizeof key);
    if (err)
        return err;
    memcpy(record->old_id, fields + ID_OFF, sizeof record->old_id);
    memcpy(&record->old_commit, fields + COMMIT_OFF, sizeof record->old_commit);
    record->next = (struct dfs_position){dfs_load64(fields + TREE_OFF), dfs_load64(fields + INO_OFF),
                                         dfs_load64(fields + WINDOW_OFF)};
    record->work_done = dfs_load64(fields + DONE_OFF);
    record->work_total = dfs_load64(fields + TOTAL_OFF);
    return 0;
}

int dfs_rotation_record_save(struct dfs_storage *storage, const struct dfs_identity *identity,
                             const struct dfs_rotation_record *record)
{
    uint8_t bytes[FILE_LEN], fields[FIELDS_LEN];
    memcpy(fields + ID_OFF, record->old_id, sizeof record->old_id);
    memcpy(fields + COMMIT_OFF, &record->old_commit, sizeof record->old_commit);
    dfs_store64(fields + TREE_OFF, record->next.tree);
    dfs_store64(fields + INO_OFF, record->next.ino);
    dfs_store64(fields + WINDOW_OFF, record->next.window);
    dfs_store64(fields + DONE_OFF, record->work_done);
    dfs_store64(fields + TOTAL_OFF, record->work_total);
    struct dfs_key key;
    int err = derive_key(&key, identity);
    if (!err)
        err = dfs_box_seal(bytes, fields, FIELDS_LEN, &key, NULL, 0);
    OPENSSL_cleanse(&key, sizeof key);
    return err ? err : dfs_storage_replace_file(storage, DFS_ROTATION_FILE, bytes, sizeof bytes);
}
