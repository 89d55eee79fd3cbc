#include "fs/upkeep/defrag.h"

#include "fs/tree/tree.h"
#include "fs/volume/commit.h"

enum { SMALL_PIECE = DFS_WINDOW / 16, MIN_PIECES = 16, MAX_FILES = 4096, WINDOWS_PER_ROUND = 4096 };

/* Looking for a file's scattered windows reads all its rows. That pays only once the cleaner has met about
 * one small piece for each window of the file. In a large file this takes many rounds, so the counts are kept
 * between them. */
static void count_pieces(struct dfs_defrag *defrag, struct dfs_fs *fs, uint64_t ino, uint64_t pieces)
{
    if (defrag->met.count >= MAX_FILES)
        dfs_table_clear(&defrag->met, NULL);
    struct dfs_inode inode;
    struct dfs_cell *cell = dfs_inode_get(&inode, fs, ino) ? NULL : dfs_table_put(&defrag->met, ino);
    if (!cell)
        return;
    cell->count += pieces;
    if (cell->count >= inode.stored / DFS_WINDOW && defrag->suspects.count < MAX_FILES &&
        dfs_table_put(&defrag->suspects, ino))
        dfs_table_remove(&defrag->met, cell);
}

void dfs_defrag_notice(struct dfs_defrag *defrag, struct dfs_fs *fs, const struct dfs_extent *extents,
                       size_t count)
{
    uint64_t small = 0;
    for (size_t i = 0; i < count; i++) {
        small += extents[i].len <= SMALL_PIECE;
        if (i + 1 < count && extents[i + 1].ino == extents[i].ino)
            continue;
        if (small >= MIN_PIECES && extents[i].ino != defrag->ino)
            count_pieces(defrag, fs, extents[i].ino, small);
        small = 0;
    }
}

static bool choose_file(struct dfs_defrag *defrag)
{
    struct dfs_cell *cell = defrag->ino ? NULL : dfs_table_next(&defrag->suspects, NULL);
    if (cell) {
        defrag->ino = cell->key;
        defrag->off = 0;
        dfs_table_remove(&defrag->suspects, cell);
    }
    return defrag->ino != 0;
}

bool dfs_defrag_run(uint64_t *written, struct dfs_defrag *defrag, struct dfs_volume *volume, uint64_t budget)
{
    *written = 0;
    if (!choose_file(defrag))
        return false;
    for (unsigned windows = 0; windows < WINDOWS_PER_ROUND && *written < budget && choose_file(defrag);
         windows++) {
        int result = dfs_file_rejoin(dfs_volume_fs(volume), defrag->ino, &defrag->off);
        if (result < 0)
            defrag->ino = 0;
        else
            *written += (uint64_t)result * DFS_WINDOW;
        if (dfs_volume_catch_up(volume))
            break;
    }
    return true;
}

void dfs_defrag_clear(struct dfs_defrag *defrag)
{
    dfs_table_clear(&defrag->met, NULL);
    dfs_table_clear(&defrag->suspects, NULL);
}
