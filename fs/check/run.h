/* One run of the checker: what its passes share, and what they leave for a repair. */
#pragma once

#include "fs/check/check.h"
#include "fs/check/coverage.h"
#include "fs/pages/verify.h"
#include "fs/volume/inventory.h"

/* Whole chunks of a file that could not be had. */
struct dfs_loss {
    uint64_t ino, off, len;
    struct dfs_segment_id segment;
    int err;
    uint64_t segment_off;
};

/* In words, what happened to them. */
struct dfs_error dfs_loss_explain(const struct dfs_loss *loss);

/* In words, why a file did not pass its checksum. */
const char *dfs_checksum_fault(int err);

enum { DFS_STORED_PATH_MAX = 512 };

/* A file that is no segment, but has a segment's name within its own. */
struct dfs_namesake {
    struct dfs_segment_id id;
    char path[DFS_STORED_PATH_MAX];
};

struct dfs_run {
    struct dfs_check_result *result;
    struct dfs_storage *storage;
    const struct dfs_identity *identity;
    const struct dfs_check_options *options;
    struct dfs_error *error;

    struct dfs_volume *volume; /* A view, from dfs_view_find(). */
    struct dfs_fs *fs;
    /* It was found by searching the meta log, and not by following the heads. */
    bool rescued;
    uint64_t below;               /* If not 0, the commits from this generation on are given up. */
    struct dfs_scratch *salvaged; /* If not NULL, its store is a mended one that lies there. */
    struct dfs_head head;         /* The higher one. It has generation 0 if neither can be read. */
    struct dfs_page_findings pages;
    struct dfs_inventory inventory;

    struct dfs_array namesakes;  /* struct dfs_namesake */
    struct dfs_array drafts;     /* char[DFS_STORED_PATH_MAX]: new twins that were never put in place. */
    struct dfs_array distrusted; /* struct dfs_segment_id: meta segments with a bad twin. */
    struct dfs_array unsummed;   /* struct dfs_segment_id: data segments with a bad checksum. */
    struct dfs_array losses;     /* struct dfs_loss */

    const char *snapshot; /* If not NULL, every problem from now on is about this one. */

    /* The arrays and the coverage stay empty in a volume without snapshots. */
    bool has_snapshots;
    bool recount; /* Snapshots need segments that the catalog does not give them. */
    struct dfs_coverage coverage;
    struct dfs_array hurt_paths; /* char *: damaged files. One is NULL once a sound version has been found. */
};

/* run.c */
struct dfs_run dfs_run_begin(struct dfs_check_result *result, struct dfs_storage *storage,
                             const struct dfs_identity *identity, const struct dfs_check_options *options,
                             struct dfs_error *error);
/* Frees the run, explains `err` if nothing has, and returns it. */
int dfs_run_end(struct dfs_run *run, int err);

/* Counts and reports a problem, whose text is given here. */
void dfs_run_report(struct dfs_run *run, struct dfs_problem problem, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void dfs_run_report_loss(struct dfs_run *run, const struct dfs_loss *loss, const char *path);
/* Notes in the coverage that one chunk has failed. */
int dfs_run_cover_loss(struct dfs_run *run, const struct dfs_loss *loss);
/* A snapshot needs this segment, though the catalog does not say so. Keeps it from passing for a stray. */
void dfs_run_spare(struct dfs_run *run, struct dfs_segment_id id, bool data);
void dfs_run_progress(struct dfs_run *run, const char *pass, uint64_t done, uint64_t total);

/* Extends `loss` by `next` if that follows it for the same cause. */
bool dfs_loss_join(struct dfs_loss *loss, const struct dfs_loss *next);

/* The passes, in their order. */

/* files.c: these two need no key. The first notes files that are not the volume's, and makes sure that this
 * user may read the others. */
int dfs_pass_names(struct dfs_run *run);
void dfs_pass_headers(struct dfs_run *run);

/* commit.c: finds the commit to check, and verifies the heads and the twins. Establishes the page store. */
int dfs_pass_commit(struct dfs_run *run);

/* tree.c: establishes a store whose rows agree with each other, by salvage if need be, and the data log. */
int dfs_pass_tree(struct dfs_run *run);

/* inventory.c: compares the stored files with that store, and looks for commits that it lacks. */
int dfs_pass_inventory(struct dfs_run *run);

/* data.c: verifies the data segments' checksums and every tag. */
int dfs_pass_data(struct dfs_run *run);

/* snapshots.c: audits the snapshots' stores, and verifies the chunks that only they have. */
int dfs_pass_snapshots(struct dfs_run *run);

/* extract.c: instead of those two, copies the files of `fs`, which is the run's own or a snapshot's. */
int dfs_pass_extract(struct dfs_run *run, struct dfs_fs *fs, int dir);

/* check.c: the first runs the passes up to the inventory's, and the second all of a check's. */
int dfs_run_open(struct dfs_run *run);
int dfs_run_check(struct dfs_run *run);
