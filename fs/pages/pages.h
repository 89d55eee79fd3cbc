/* The page store: an array of pages that changes only by atomic, authenticated commits to the meta log.
 *
 * Pages may be read and written from any thread, during a commit too. The calls under "Commits" must not
 * overlap each other. */
#pragma once

#include "fs/log/handles.h"
#include "fs/log/room.h"
#include "fs/pages/head.h"
#include "fs/pages/map.h"
#include "fs/pages/scratch.h"

struct dfs_pages;

/* Users wait for a commit once so many pages are dirty. The ballast can still hold that. */
enum { DFS_MAX_DIRTY_PAGES = 3072 };

enum dfs_pages_start {
    DFS_START_AT_HEAD,
    DFS_START_EMPTY,  /* For a new volume. */
    DFS_START_RESCUE, /* Ignores the heads, and takes the newest checkpoint that is whole. */
};

struct dfs_pages_options {
    enum dfs_pages_start start;
    uint64_t line;         /* With DFS_START_RESCUE and not 0: only checkpoints of the mount with this id. */
    uint64_t mount;        /* This mount's id, or 0 to open read-only. */
    struct dfs_room *room; /* Unless read-only. */
    uint64_t segment_size;
    struct dfs_handles
        *handles; /* The volume's, which the data log shares. It must outlive the page store. */
};

/* Finds the newest commit. Changes nothing. `storage` and `identity` must outlive the result. Returns
 * -ENOLINK if no head leads to a usable commit, which DFS_START_RESCUE may get past. */
int dfs_pages_open(struct dfs_pages **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                   const struct dfs_pages_options *options, struct dfs_error *error);
/* Commits nothing. */
void dfs_pages_free(struct dfs_pages *pages);

struct dfs_pages_status {
    uint64_t generation; /* Of the last commit. */
    struct dfs_hash hash;
    uint64_t mount;     /* The mount that made it, which names this line of commits. */
    size_t dirty_pages; /* Written and not yet frozen. */
    uint64_t log_bytes; /* In both twins. */
    bool head_behind;
    bool broken_chain; /* Later commits exist, but one on the way to them is lost. Only when read-only. */
};

void dfs_pages_status(struct dfs_pages_status *status, struct dfs_pages *pages);

/* The length in pages, with what is not committed yet. */
uint32_t dfs_pages_count(struct dfs_pages *pages);

/* About the most bytes that users' changes can make one commit write. */
uint64_t dfs_pages_commit_room(struct dfs_pages *pages);

/* A page that was never written reads as zeros. Returns -EBADMSG if neither twin holds it whole. */
int dfs_pages_read(uint8_t page[DFS_PAGE_SIZE], struct dfs_pages *pages, uint32_t page_no);
int dfs_pages_write(struct dfs_pages *pages, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE]);
void dfs_pages_truncate(struct dfs_pages *pages, uint32_t page_count);
/* Forgets every write since the last freeze. */
void dfs_pages_discard(struct dfs_pages *pages);

/* Before a mount's first commit: puts the scratch's pages in place of all, as if they were frozen. They are
 * not copied, so it must stay as it is until that commit has succeeded. */
void dfs_pages_replace(struct dfs_pages *pages, const struct dfs_scratch *scratch);

/* Hands over, joined in order, the notes of the commits since the last one that had none. */
void dfs_pages_take_notes(struct dfs_array *bytes, struct dfs_pages *pages);

/* Adds a struct dfs_meta_segment for each segment of this line. */
int dfs_pages_segments(struct dfs_array *segments, struct dfs_pages *pages);

/* The generation of the newest root in any segment of this volume, or 0. An opening root does not count. */
int dfs_pages_newest_root(uint64_t *generation, struct dfs_pages *pages, struct dfs_segment_id id);

/* Commits */

/* Sets aside what has been written so far as the next commit's contents. */
int dfs_pages_freeze(struct dfs_pages *pages);

/* Is there anything frozen, or a note that a commit without one would lift? */
bool dfs_pages_need_commit(struct dfs_pages *pages);

/* Is the frozen commit small enough to have a note? */
bool dfs_pages_can_note(struct dfs_pages *pages);

enum dfs_commit_kind {
    DFS_COMMIT_QUICK, /* Durable in one twin. */
    DFS_COMMIT_HEAD,  /* A checkpoint, durable in both twins and named by the heads; dead segments go. */
    DFS_COMMIT_LAST,  /* The same, its segment is finished, and the heads get a manifest. */
};

struct dfs_commit {
    enum dfs_commit_kind kind;
    const void *note; /* NULL, or up to DFS_MAX_NOTE_PAGES of bytes that the next mount gets back. */
    size_t note_len;
};

/* Makes the frozen pages durable. After -ENOSPC they stay frozen, and a later commit may succeed. -EAGAIN
 * asks for the same commit without its note. After any other error, none will. */
int dfs_pages_commit(struct dfs_pages *pages, const struct dfs_commit *commit);

/* Adds a data segment to the manifest that DFS_COMMIT_LAST writes. */
int dfs_pages_list(struct dfs_pages *pages, const struct dfs_manifest_row *row);

/* The error that ended all commits, where dfs_pages_commit() says only -EIO; or 0. */
int dfs_pages_failure(struct dfs_pages *pages);

/* Marks a segment's live pages to be written again, since one of its twins cannot be trusted. */
void dfs_pages_distrust(struct dfs_pages *pages, struct dfs_segment_id id);

/* Writes again the live pages of some segments that are damaged, unfinished, small or mostly dead. Returns 1
 * if a DFS_COMMIT_HEAD would now delete a segment, or else 0 or an error. */
int dfs_pages_clean(struct dfs_pages *pages);
