#include "fs/volume/note.h"

#include <errno.h>
#include <stdlib.h>

enum { SEQ_OFF = 0, MOUNT_OFF = 8, OFFSET_OFF = 16, LEN_OFF = 24, BYTES_OFF = 28 };

ssize_t dfs_note_make(uint8_t note[DFS_NOTE_CAPACITY], struct dfs_datalog *log)
{
    struct dfs_place place;
    ssize_t len = dfs_datalog_take_tail(log, &place, note + BYTES_OFF, DFS_NOTE_CAPACITY - BYTES_OFF);
    if (len <= 0)
        return len; /* An empty note keeps the earlier ones in force. */
    dfs_store64(note + SEQ_OFF, place.segment.seq);
    dfs_store64(note + MOUNT_OFF, place.segment.mount);
    dfs_store64(note + OFFSET_OFF, place.off);
    dfs_store32(note + LEN_OFF, len);
    return BYTES_OFF + len;
}

/* The notes in force continue one another in one segment. Their bytes are joined in place. */
int dfs_note_restore(struct dfs_place *tail, struct dfs_fs *fs)
{
    struct dfs_array notes;
    dfs_pages_take_notes(&notes, fs->pages);
    uint8_t *bytes = notes.items;
    size_t joined = 0, at = 0;
    *tail = (struct dfs_place){0};
    while (notes.count - at >= BYTES_OFF) {
        const uint8_t *note = bytes + at;
        struct dfs_place place = {{dfs_load64(note + SEQ_OFF), dfs_load64(note + MOUNT_OFF)},
                                  dfs_load64(note + OFFSET_OFF)};
        size_t len = dfs_load32(note + LEN_OFF);
        if (!at)
            *tail = place;
        if (len > notes.count - at - BYTES_OFF || !dfs_segment_same(place.segment, tail->segment) ||
            place.off != tail->off + joined)
            break;
        memmove(bytes + joined, note + BYTES_OFF, len);
        joined += len;
        at += BYTES_OFF + len;
    }
    dfs_datalog_restore_tail(fs->log, *tail, bytes, joined);
    return at == notes.count ? 0 : -EPROTO;
}
