/* The page store: an array of pages that changes only by atomic, authenticated commits to the meta log.
 *
 * It opens as a read-only view of one commit, and a writer can then attach to it. Every call is safe from any
 * thread, during a commit too, and none waits for another's use of the disk. But the calls under "Commits"
 * must not overlap each other, nor may two of dfs_pages_clean(). */
#pragma once

#include "fs/base/health.h"
#include "fs/pages/catalog.h"
#include "fs/pages/head.h"
#include "fs/pages/map.h"
#include "fs/pages/requests.h"
#include "fs/pages/scratch.h"

struct dfs_pages;

struct dfs_pages_options {
    enum dfs_pages_start start;
    uint64_t line; /* If not 0, takes the newest commit of the writer with this id, whatever the heads say. */
    uint64_t below;     /* With `line`, and if not 0: only commits before this generation count. */
    struct dfs_head at; /* If its generation is not 0, takes just this checkpoint, and reads no head. */
    struct dfs_handles
        *handles; /* The volume's, which must outlive the store, or NULL for a cache of its own. */
    struct dfs_health *health; /* Or NULL. It hears of DFS_DAMAGED, and with a writer of DFS_FAILED. */
};

/* Finds the newest commit. Changes nothing. `storage` and `identity` must outlive the result. Returns
 * -ENOLINK if no head leads to a usable commit, which DFS_START_RESCUE may get past, and -ENOTSUP if it needs
 * a newer dynafs. */
int dfs_pages_open(struct dfs_pages **out, struct dfs_storage *storage, const struct dfs_identity *identity,
                   const struct dfs_pages_options *options, struct dfs_error *error);

/* Makes the store writable, but changes no stored byte before its first commit. Returns -ENOLINK for a broken
 * chain, and -ENOTSUP if writing needs a newer dynafs. After a failure it is still a view. */
int dfs_pages_attach(struct dfs_pages *pages, uint64_t writer_id, uint64_t segment_size,
                     struct dfs_error *error);

/* Commits nothing. */
void dfs_pages_free(struct dfs_pages *pages);

struct dfs_pages_status {
    uint64_t generation; /* Of the last commit. */
    /* The same, less the generations that repairs have made or skipped, which stored roots call the discount.
     * Show this number to users and compare it with min_generation, since a repair does not make old contents
     * any newer. */
    uint64_t contents_generation;
    struct dfs_hash hash;
    uint64_t mount; /* The writer that made it, which names this line of commits. */
    struct dfs_stamp stamp;
    struct dfs_features features;
    uint32_t page_count;   /* As dfs_pages_count() gives it. */
    size_t dirty_pages;    /* Written and not yet frozen. */
    uint64_t log_bytes;    /* In both twins. */
    uint64_t pinned_bytes; /* Those of them that are dead, but in segments that snapshots hold. */
    uint64_t live_bytes;   /* Those that were live at the last checkpoint. */
    size_t segments, snapshots;
    bool catalog_lost[DFS_CATALOG_PARTS]; /* Rows of that part of the catalog of snapshots are lost. */
    bool closing;                         /* The last commit was a DFS_COMMIT_LAST. */
    bool head_behind;
    bool broken_chain; /* Later commits exist, but one on the way to them is lost. Only without a writer. */
};

/* Is the last commit that of a hold or an unmount, and do the heads name it? */
static inline bool dfs_pages_are_at_rest(const struct dfs_pages_status *status)
{
    return status->closing && !status->head_behind;
}

/* These two take constant time. */
void dfs_pages_status(struct dfs_pages_status *status, struct dfs_pages *pages);
/* The length in pages, with what is not committed yet. */
uint32_t dfs_pages_count(struct dfs_pages *pages);

/* A page that was never written reads as zeros. Returns -EBADMSG if neither twin holds it whole. */
int dfs_pages_read(uint8_t page[DFS_PAGE_SIZE], struct dfs_pages *pages, uint32_t page_no);
/* Returns -EROFS without a writer. */
int dfs_pages_write(struct dfs_pages *pages, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE]);
void dfs_pages_truncate(struct dfs_pages *pages, uint32_t page_count);
/* Forgets every write since the last freeze. */
void dfs_pages_discard(struct dfs_pages *pages);

/* Hands over, joined in order, the notes of the commits since the last one that had none. */
void dfs_pages_take_notes(struct dfs_array *bytes, struct dfs_pages *pages);

/* The newest root in a segment of any line. An opening root does not count. */
struct dfs_newest_root {
    uint64_t generation, contents_generation; /* 0 if there is none. */
    struct dfs_stamp stamp;
};

int dfs_pages_newest_root(struct dfs_newest_root *newest, struct dfs_pages *pages, struct dfs_segment_id id);

/* Names the last commit. If that is a DFS_COMMIT_LAST which the heads name, also fills an empty array with
 * the bytes of such a head. `more` is as in struct dfs_commit. No commit may be made meanwhile. */
int dfs_pages_describe(struct dfs_array *head, struct dfs_head *commit, struct dfs_pages *pages,
                       const struct dfs_manifest *more);

/* Segments */

/* Adds a struct dfs_meta_segment for each segment of this line, in order. One that is not `needed` never will
 * be again, and either of its files may be gone already. */
int dfs_pages_segments(struct dfs_array *segments, struct dfs_pages *pages);

/* Drops a segment that is not needed, once the caller has unlinked its twins. It closes them too. */
void dfs_pages_forget(struct dfs_pages *pages, struct dfs_segment_id id);

/* Has the cleaner empty a segment, since one of its twins cannot be trusted. */
void dfs_pages_distrust(struct dfs_pages *pages, struct dfs_segment_id id);

/* Has the cleaner empty a sound segment, however much of it is live, unless a snapshot holds it. */
void dfs_pages_doom(struct dfs_pages *pages, struct dfs_segment_id id);

/* Reads live pages out of segments that are damaged, unfinished, small or mostly dead. The next
 * DFS_COMMIT_HEAD after a freeze writes them again. Returns 1 if such a commit would now make a segment
 * unneeded or bring that nearer, or else 0 or an error that may pass. A block that is lost from both twins is
 * reported to the health, and keeps its segment needed. */
int dfs_pages_clean(struct dfs_pages *pages, const struct dfs_meta_cleaning *how);

/* Snapshots */

/* The last commit's catalog, for the caller to release. */
struct dfs_catalog *dfs_pages_catalog(struct dfs_pages *pages);

/* Opens a view of a snapshot's pages, which uses the origin's handles. The caller must see to it that the
 * segments stay. Returns -ENOENT if the catalog lacks that id, and -ENOTSUP if it needs a newer dynafs. */
int dfs_pages_open_snapshot(struct dfs_pages **out, struct dfs_pages *origin, uint64_t id,
                            struct dfs_health *health);

/* For a view of a snapshot: adds a struct dfs_segment_use for each meta segment that its map leads to. */
int dfs_pages_count_uses(struct dfs_array *uses, struct dfs_pages *pages);

/* As dfs_heal_segment(), after which the segment is trusted again unless the error may pass. */
int dfs_pages_heal(struct dfs_pages *pages, struct dfs_segment_id id);

/* Commits. These need a writer. */

/* Before the first commit: makes this writer a repair, whose commits leave `contents_generation` as it is.
 * If `scratch` is not NULL, its pages take the place of all, as if they were frozen. They are not copied, so
 * it must stay as it is until that commit has succeeded. */
void dfs_pages_repair(struct dfs_pages *pages, const struct dfs_scratch *scratch);

/* Sets or clears a feature bit from the next commit on. */
void dfs_pages_set_feature(struct dfs_pages *pages, const struct dfs_feature *feature, bool on);

/* Right after a DFS_COMMIT_CHECKPOINT: fills in what the page store knows of that checkpoint as a snapshot,
 * and adds a struct dfs_segment_use for each meta segment that it needs. */
int dfs_pages_draft_entry(struct dfs_catalog_entry *entry, struct dfs_array *uses, struct dfs_pages *pages);

/* Sets the catalog from the next checkpoint on. It takes a reference of its own. */
void dfs_pages_stage_catalog(struct dfs_pages *pages, struct dfs_catalog *catalog);

/* Right after a DFS_COMMIT_HEAD, with no other call under way: makes the pages and the features a snapshot's,
 * and forgets every write since. The next commit must be a DFS_COMMIT_HEAD. A failure changes nothing. */
int dfs_pages_revert(struct dfs_pages *pages, uint64_t id);

/* Sets aside what has been written so far as the next commit's contents. A failure changes nothing. */
int dfs_pages_freeze(struct dfs_pages *pages);

/* Is there anything for a commit to do? That is so if pages are frozen, if a crash or a failed commit has
 * left work, or if the last commit had a note, which a commit without one would end. The cleaner's pages do
 * not count. */
bool dfs_pages_need_commit(struct dfs_pages *pages);

/* Can the next commit have a note? */
bool dfs_pages_can_note(struct dfs_pages *pages);

/* At least as many bytes as committing what is frozen would add to both twins, whatever the kind. The heads'
 * files are not counted. */
uint64_t dfs_pages_commit_len(struct dfs_pages *pages);

/* Makes one try at making the frozen pages durable. -EMSGSIZE asks for the same commit without its note, and
 * means that nothing was done. After any other error nothing acknowledged is lost, and a later commit may
 * succeed, unless the health has been told DFS_FAILED. */
int dfs_pages_commit(struct dfs_pages *pages, const struct dfs_commit *commit);
