#include "fs/bucket/load.h"

#include <stdlib.h>

void dfs_loaded_free(struct dfs_loaded *loaded)
{
    dfs_record_free(&loaded->record);
    dfs_record_free(&loaded->index);
    loaded->has_index = false;
}

static bool is_record(struct dfs_listed_record *record, const struct dfs_listed_object *object)
{
    struct dfs_object_id id;
    if (!dfs_object_parse(&id, object->key) || id.count)
        return false;
    *record = (struct dfs_listed_record){id.claim, object->size, object->age_ms};
    return true;
}

static int add_record(void *records, const struct dfs_listed_object *object)
{
    struct dfs_listed_record record;
    return is_record(&record, object) ? dfs_array_push(records, &record) : 0;
}

int dfs_load_list(struct dfs_array *records, struct dfs_requester by)
{
    return dfs_remote_walk(by, DFS_RECORDS_PREFIX, DFS_MAX_PAGE_OBJECTS, add_record, records);
}

static int take_first(void *newest, const struct dfs_listed_object *object)
{
    return is_record(newest, object);
}

int dfs_load_newest(struct dfs_listed_record *newest, struct dfs_requester by)
{
    *newest = (struct dfs_listed_record){0};
    int err = dfs_remote_walk(by, DFS_RECORDS_PREFIX, 1, take_first, newest);
    return err < 0 ? err : 0;
}

static int load(struct dfs_record *record, struct dfs_requester by, struct dfs_object_id id, uint64_t len)
{
    if (!len || len > DFS_MAX_RECORD_LEN)
        return -EBADMSG;
    uint8_t *bytes = malloc(len);
    ssize_t got = bytes ? dfs_remote_get(by, bytes, len, dfs_object_key(id).text, 0) : -ENOMEM;
    int err = got < 0 ? (int)got : dfs_record_parse(record, bytes, got);
    free(bytes);
    return err;
}

int dfs_load_index(struct dfs_record *index, struct dfs_requester by, const struct dfs_record_head *head)
{
    int err = head->index_len ? -ENOENT : 0;
    for (unsigned copy = 0; copy < DFS_INDEX_COPIES && dfs_is_loss(err); copy++) {
        dfs_record_free(index);
        err = load(index, by, (struct dfs_object_id){head->index.claim, head->index.count + copy},
                   head->index_len);
        if (!err && dfs_object_compare(&index->head.floor, &head->index) != 0)
            err = -EBADMSG;
    }
    return err;
}

int dfs_load_record(struct dfs_loaded *loaded, struct dfs_requester by,
                    const struct dfs_listed_record *listed, const struct dfs_object_id *known_index)
{
    const struct dfs_record_head *head = &loaded->record.head;
    int err = load(&loaded->record, by, dfs_record_id(listed->number), listed->size);
    if (!err && (head->number != listed->number || !head->lineage))
        err = -EBADMSG;
    if (err || (known_index && dfs_object_compare(known_index, &head->index) == 0))
        return err;
    loaded->has_index = true;
    return dfs_load_index(&loaded->index, by, head);
}
