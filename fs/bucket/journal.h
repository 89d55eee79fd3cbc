/* A cache's journal is the file `state`, which says which paths led to which files when they were last
 * synced. With the spools, it lets the next writer go on where this one was cut off. It has the form of a
 * record. */
#pragma once

#include "fs/bucket/state.h"

/* These take the bucket's lock themselves. */

/* Makes the names durable, and lets go of the files that had been unlinked. Unless `anyway`, it does nothing
 * if the names have not changed. `head` says which claim they belong to, and may be NULL for the current
 * one. */
int dfs_journal_save(struct dfs_bucket *bucket, const struct dfs_record_head *head, bool anyway);

/* Leaves the record empty if the cache has had no writer. Free it either way. */
int dfs_journal_load(struct dfs_record *journal, struct dfs_bucket *bucket, struct dfs_error *error);

/* Returns 1 if a spool holds bytes that the journal's writer did not publish, or else 0 or an error. */
int dfs_journal_has_unpublished(struct dfs_bucket *bucket, const struct dfs_record *journal);

/* For a writer whose claim is to continue the journal's. Returns -EBADMSG if a file that only the journal has
 * is gone from the cache, since publishing that as an empty one could replace a sound head or header. */
int dfs_journal_check_spools(struct dfs_bucket *bucket, const struct dfs_record *journal,
                             struct dfs_error *error);

/* Removes every spool. No file may have one. */
int dfs_journal_discard(struct dfs_bucket *bucket);

/* For a writer whose claim continues the journal's: lays the journal and the spools over the bucket's files,
 * to be published. */
int dfs_journal_resume(struct dfs_bucket *bucket, const struct dfs_record *journal);

/* For a reader: makes the files those that the journal's writer had, whatever has become of the bucket. */
int dfs_journal_show(struct dfs_bucket *bucket, const struct dfs_record *journal, struct dfs_error *error);
