/* A window is taken in units of the larger of the two volumes' chunks, since a chunk of either can only be
 * handled whole. Neighbouring units that need the same treatment get it together, as a run. */
#include "fs/rotate/contents.h"

#include <assert.h>
#include <sys/stat.h>

#include "fs/rotate/edit.h"

int dfs_contents_survey(struct dfs_contents *contents, uint64_t window)
{
    int err = dfs_layout_read(&contents->layout, &contents->file, window);
    if (!err)
        err = dfs_layout_read(&contents->base_layout, &contents->base, window);
    return err ? err
               : dfs_donors_learn(contents->donors, contents->index, &contents->layout,
                                  &contents->base_layout);
}

static uint32_t unit_len(const struct dfs_contents *contents)
{
    uint32_t len = dfs_max(contents->file.inode.chunk_size, contents->new->identity->chunk_size);
    assert(len);
    return len;
}

static bool differs(const struct dfs_contents *contents, struct dfs_part part)
{
    return !dfs_layout_shares(&contents->layout, &contents->base_layout, part);
}

/* Takes as many units from the start of `*part` as the donor has, and shortens `*part` to those. */
static int share_run(struct dfs_part *part, struct dfs_contents *contents, const struct dfs_donor *donor)
{
    uint32_t unit = unit_len(contents), len = unit;
    while (len < part->len &&
           dfs_layout_shares(&contents->layout, &donor->layout, (struct dfs_part){part->off + len, unit}))
        len += unit;
    part->len = len;
    /* A file that is new in this tree may still be waiting for its turn in the pump. */
    int err = dfs_edit_put_inode(contents->new, &contents->file.inode, true);
    return err ? err
               : dfs_edit_share(contents->new, donor->new.fs, contents->file.inode.ino,
                                contents->layout.window * DFS_WINDOW + part->off, len);
}

static int find_donor(const struct dfs_donor **donor, struct dfs_contents *contents, uint32_t off)
{
    return dfs_donors_find(donor, contents->donors, contents->index, &contents->file.inode, &contents->layout,
                           (struct dfs_part){off, unit_len(contents)});
}

/* Has the pump copy the units from the start of `*part` that no donor has, and shortens `*part` to those. A
 * run ends with the first unit that is not full, so holes stay holes. */
static int copy_run(struct dfs_part *part, struct dfs_contents *contents)
{
    const struct dfs_inode *file = &contents->file.inode;
    uint32_t unit = unit_len(contents),
             len = dfs_layout_stored(&contents->layout, (struct dfs_part){part->off, unit});
    for (uint32_t more = len; more == unit && len < part->len; len += more) {
        const struct dfs_donor *donor;
        int err = find_donor(&donor, contents, part->off + len);
        if (err)
            return err;
        more = donor ? 0 : dfs_layout_stored(&contents->layout, (struct dfs_part){part->off + len, unit});
    }
    part->len = dfs_max(1, dfs_div_up(len, unit)) * unit;
    struct dfs_pump_range range = {*file, contents->layout.window * DFS_WINDOW + part->off, len};
    return len ? dfs_pump_add(contents->pump, &contents->file.fs, &range) : 0;
}

static int replace(struct dfs_contents *contents, struct dfs_part changed)
{
    int err = 0;
    if (contents->has_chunks)
        err = dfs_edit_cut(contents->new, contents->file.inode.ino,
                           contents->layout.window * DFS_WINDOW + changed.off, changed.len);
    for (uint32_t off = changed.off, end = changed.off + changed.len; !err && off < end;) {
        struct dfs_part run = {off, end - off};
        const struct dfs_donor *donor;
        if (!(err = find_donor(&donor, contents, off)))
            err = donor ? share_run(&run, contents, donor) : copy_run(&run, contents);
        off += run.len;
    }
    return err;
}

int dfs_contents_replay(uint64_t *work, struct dfs_contents *contents)
{
    uint32_t unit = unit_len(contents);
    uint32_t end = dfs_max(dfs_layout_end(&contents->layout), dfs_layout_end(&contents->base_layout));
    int err = 0;
    for (uint32_t off = 0; !err && off < end; off += unit) {
        struct dfs_part changed = {off, 0};
        for (; off < end && differs(contents, (struct dfs_part){off, unit}); off += unit) {
            changed.len += unit;
            *work += dfs_layout_stored(&contents->layout, (struct dfs_part){off, unit});
        }
        err = changed.len ? replace(contents, changed) : 0;
    }
    return err;
}

int dfs_contents_write(struct dfs_fs *new, const struct dfs_pump_range *range, const uint8_t *bytes)
{
    int err = range->len ? dfs_file_write(new, range->inode.ino, bytes, range->len, range->off) : 0;
    return err ? err : dfs_edit_put_inode(new, &range->inode, S_ISREG(range->inode.mode));
}
