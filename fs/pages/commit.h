/* The writer of the page store. It decides what kind of commit to make, and in which order that becomes
 * durable. Only `dirty` and `queue` are for other threads than the one that commits. */
#pragma once

#include "fs/pages/append.h"
#include "fs/pages/dirty.h"
#include "fs/pages/moves.h"
#include "fs/pages/recover.h"

struct dfs_page_writer {
    struct dfs_page_view *view;
    struct dfs_dirty dirty;
    struct dfs_move_queue queue;

    struct dfs_meta_appender appender;
    uint64_t segment_size;
    struct dfs_writer_keys keys;
    struct dfs_features features; /* For the next root. */
    bool features_changed;
    struct dfs_catalog *catalog; /* For the next checkpoint. */
    struct dfs_stamp stamp;
    uint64_t next_generation;
    uint64_t former_checkpoint; /* The generation of the last checkpoint before the tip. */
    bool repairing;             /* Its commits do not count as newer contents. */

    struct dfs_table owed; /* Moves that must be written before a head passes their blocks. */
    bool unsafe_read;      /* They include the live blocks of the appender's unsafe segment. */
    bool opened;           /* The heads have named a commit of this writer's. */
    bool head_failed;      /* The tip is a checkpoint that the heads were meant to name. */
    bool unfinished;       /* The last call of dfs_page_writer_commit() failed. */
};

/* These are what the calls of pages.h with like names do. After init, destroy it even if that failed. */
int dfs_page_writer_init(struct dfs_page_writer *writer, struct dfs_page_view *view,
                         const struct dfs_recovery *recovery, uint64_t writer_id, uint64_t segment_size);
void dfs_page_writer_destroy(struct dfs_page_writer *writer);
bool dfs_page_writer_has_work(const struct dfs_page_writer *writer);
bool dfs_page_writer_can_note(struct dfs_page_writer *writer);
uint64_t dfs_page_writer_commit_len(struct dfs_page_writer *writer);
int dfs_page_writer_commit(struct dfs_page_writer *writer, const struct dfs_commit *commit);
