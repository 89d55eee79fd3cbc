#include "fs/volume/defrag.h"

#include "fs/file/file.h"
#include "fs/tree/tree.h"

enum { SMALL_PIECE = DFS_WINDOW / 16, MIN_PIECES = 16, MAX_SUSPECTS = 4096, WINDOWS_PER_ROUND = 4096 };

void dfs_defrag_notice(struct dfs_defrag *defrag, const struct dfs_extent *extents, size_t count)
{
    uint64_t small = 0;
    for (size_t i = 0; i < count; i++) {
        small += extents[i].len <= SMALL_PIECE;
        if (i + 1 < count && extents[i + 1].ino == extents[i].ino)
            continue;
        bool wanted =
            small >= MIN_PIECES && extents[i].ino != defrag->ino && defrag->suspects.count < MAX_SUSPECTS;
        struct dfs_cell *cell = wanted ? dfs_table_put(&defrag->suspects, extents[i].ino) : NULL;
        if (cell)
            cell->count += small;
        small = 0;
    }
}

/* Looking a file over reads all its rows, which only a piece for each of its windows repays. */
static bool choose_file(struct dfs_defrag *defrag, struct dfs_fs *fs)
{
    for (struct dfs_cell *cell; !defrag->ino && (cell = dfs_table_next(&defrag->suspects, NULL));) {
        struct dfs_inode inode;
        if (dfs_inode_get(&inode, fs, cell->key) == 0 && cell->count >= inode.stored / DFS_WINDOW)
            defrag->ino = inode.ino;
        defrag->off = 0;
        dfs_table_remove(&defrag->suspects, cell);
    }
    return defrag->ino != 0;
}

bool dfs_defrag_run(struct dfs_defrag *defrag, struct dfs_fs *fs, uint64_t budget)
{
    if (!choose_file(defrag, fs) || dfs_room_admit(fs->room, budget + DFS_WINDOW))
        return false;
    uint64_t written = 0;
    for (unsigned windows = 0; windows < WINDOWS_PER_ROUND && written < budget && choose_file(defrag, fs);
         windows++) {
        int result = dfs_file_rejoin(fs, defrag->ino, &defrag->off);
        if (result < 0)
            defrag->ino = 0;
        else
            written += (uint64_t)result * DFS_WINDOW;
    }
    return true;
}

void dfs_defrag_clear(struct dfs_defrag *defrag)
{
    dfs_table_clear(&defrag->suspects, NULL);
}
