#include "fs/check/problem.h"

#include <stddef.h>

const struct dfs_problem_type dfs_problem_types[DFS_PROBLEM_KINDS] = {
    [DFS_NOTE_LAGGING] = {"lagging-copy", false, "bring it up to date"},
    [DFS_NOTE_UNFINISHED] = {"unfinished-segment", false, "move what it holds to a finished one"},
    [DFS_NOTE_LEFTOVER] = {"leftover", false, "remove it"},
    [DFS_NOTE_UNKNOWN_SEGMENT] = {"unknown-segment", false, "set it aside"},
    [DFS_NOTE_UNKNOWN_FILE] = {"unknown-file", false, NULL},
    [DFS_NOTE_UNLINKED] = {"unlinked-inodes", false, "delete them"},
    [DFS_NOTE_NOT_KEPT] = {"attribute-not-kept", false, NULL},
    [DFS_NOTE_NO_MANIFEST] = {"no-manifest", false, NULL},

    [DFS_BAD_HEADER] = {"bad-header", true, "rewrite it from the other copy"},
    [DFS_BAD_HEAD] = {"bad-head", true, "write it anew"},
    [DFS_BAD_TWIN] = {"bad-twin", true, "write its live pages to a new pair"},
    [DFS_BAD_CHAIN] = {"bad-chain", true, "go on from the newest commit that is whole"},
    [DFS_BAD_CHECKSUM] = {"bad-checksum", true, "move its good chunks to a new segment"},
    [DFS_BAD_STORE] = {"bad-store", true, "rebuild the store"},
    [DFS_BAD_TREE] = {"bad-tree", true, "correct it"},
    [DFS_BAD_COUNT] = {"bad-count", true, "count again"},
    [DFS_FORK] = {"fork", true, "with --keep ID, keep that line and set the others aside"},
    [DFS_ORPHAN] = {"orphan", true, "put it in /lost+found"},
    [DFS_MISSING_SEGMENT] = {"missing-segment", true, "give it up"},
    [DFS_LOST_COMMITS] = {"lost-commits", true, "give up their changes"},
    [DFS_LOST_PAGES] = {"lost-pages", true, "rebuild the store from the other pages"},
    [DFS_LOST_SNAPSHOTS] = {"lost-snapshots", true, "keep the snapshots that are still listed"},
    [DFS_LOST_FILE] = {"lost-file", true, "remove the name"},
    [DFS_LOST_ATTRIBUTES] = {"lost-attributes", true, "keep it without them"},
    [DFS_LOST_BYTES] = {"lost-bytes", true, "make them a hole, which reads as zeros"},
    [DFS_UNREADABLE] = {"unreadable", true, NULL},
    [DFS_NOT_EXTRACTED] = {"not-extracted", true, NULL},
};
