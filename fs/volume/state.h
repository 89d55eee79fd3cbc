/* What the parts of this folder share. */
#pragma once

#include "fs/store/segments.h"
#include "fs/volume/defrag.h"
#include "fs/volume/volume.h"

struct dfs_volume {
    struct dfs_fs fs;
    struct dfs_storage *storage;
    struct dfs_handles *handles;
    struct dfs_volume_options options; /* With every size chosen. */
    uint64_t mount;                    /* This mount's id; 0 if read-only. */

    pthread_mutex_t commit_lock; /* Guards these, and the commit calls of both logs. */
    uint64_t durable_changes;    /* What `fs.changes` was at the last durable commit. */
    bool no_room;                /* That commit's successor found none, and the log has said so. */
    uint64_t checked_log_bytes;  /* The size of the meta log when the room for it was last looked at. */
    int failure;                 /* What the disk answered to the commit that ended all commits, or 0. */
    uint8_t *note;
    struct dfs_array manifest;
    uint64_t undeletable_meta; /* The newest meta segment that would not go. */

    struct dfs_array orphans; /* The numbers of the inodes that the last mount left without a name. */
    pthread_t reaper;         /* Runs if there are any. */

    /* The janitor's. */
    pthread_t janitor;
    struct dfs_table stuck;       /* Segments that could not be read, by sequence number. */
    struct dfs_table undeletable; /* Dead segments that would not go, likewise. */
    bool cannot_move;             /* The last move failed, and nothing has died since. */
    uint64_t surveyed_released;   /* dfs_usage_released() when a survey last found nothing to do. */
    enum dfs_effort surveyed_effort;
    bool survey_stale;
    struct dfs_defrag defrag;
};

/* commit.c. Takes the commit lock. */
int dfs_volume_commit(struct dfs_volume *volume, enum dfs_commit_kind kind);
int dfs_volume_clean_meta(struct dfs_volume *volume);

/* note.c. An fsync of a little data would need two syncs in a row: the data's, then the store's. Instead its
 * commit carries a copy of the new ciphertext as a note, and the data segment is synced later. */
enum { DFS_NOTE_CAPACITY = DFS_MAX_NOTE_PAGES * DFS_PAGE_SIZE };

/* Returns the note's length, or -EAGAIN if the data must be synced after all. */
ssize_t dfs_note_make(uint8_t note[DFS_NOTE_CAPACITY], struct dfs_datalog *log);

/* Has the log serve what the last commits' notes hold, and says where that begins; in no segment if nowhere.
 */
int dfs_note_restore(struct dfs_place *tail, struct dfs_fs *fs);

/* cleaner.c */
struct dfs_survey {
    struct dfs_array dead; /* struct dfs_segment_id: nothing in them is live, or can become so. */
    bool worked;           /* It moved or retired something. */
    uint64_t allowance;    /* How much more may die before writers have to wait. */
};

/* Surveys the data segments, and moves what is live out of the ones that are most worth it. */
int dfs_cleaner_run(struct dfs_survey *survey, struct dfs_volume *volume, enum dfs_effort effort);
/* Only finds the dead. */
int dfs_cleaner_find_dead(struct dfs_array *dead, struct dfs_volume *volume);
/* After a DFS_COMMIT_HEAD that followed the survey. */
int dfs_cleaner_delete(struct dfs_volume *volume, const struct dfs_array *dead);

/* move.c. Moves the live extents that lie at or after each place in its segment, in file order. One that
 * cannot be read stays, and its segment is noted as stuck. With `may_commit`, it commits on the way whenever
 * that is due. */
int dfs_move_out(struct dfs_volume *volume, const struct dfs_place *places, size_t count, bool may_commit);

/* janitor.c. Starting also sets about deleting the orphans, and stopping waits for that. */
int dfs_janitor_start(struct dfs_volume *volume);
void dfs_janitor_stop(struct dfs_volume *volume);

/* status.c. Adds a struct dfs_usage for each data segment. */
int dfs_volume_segments(struct dfs_array *segments, struct dfs_volume *volume);
