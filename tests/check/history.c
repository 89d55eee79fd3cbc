#include "tests/check/history.h"

#include "fs/pages/state.h"
#include "fs/store/extents.h"

const char *const days[DAYS] = {"mon", "tue", "wed"};

void make_history(struct rig *rig)
{
    rig_open(rig);
    rig_put(rig, "gone", GONE_LEN, GONE_SEED);
    for (unsigned day = 0; day < DAYS; day++) {
        rig_put(rig, "diary", DAY_LEN, DAY_SEED + day);
        if (day == DAYS - 1)
            assert_ok(rig_unlink(rig, "gone"));
        rig_snapshot(rig, days[day]);
        assert_ok(rig_unlink(rig, "diary"));
        rig_remount(rig);
    }
    rig_put(rig, "diary", DAY_LEN, DAY_SEED + DAYS);
    rig_close(rig);
}

static void open_view(struct rig *view, struct rig *rig, const char *name)
{
    rig->options.read_only = true;
    rig_open(rig);
    rig->options.read_only = false;
    assert_ok(rig_try_view(view, rig, name));
}

static void close_view(struct rig *view, struct rig *rig)
{
    dfs_snapshot_close(view->volume);
    rig_close(rig);
}

uint64_t snapshot_digest_of(struct rig *rig, const char *name)
{
    struct rig view;
    open_view(&view, rig, name);
    uint64_t digest = rig_digest(&view);
    close_view(&view, rig);
    return digest;
}

static int take_place(void *place, const struct dfs_extent *extent)
{
    *(struct dfs_place *)place = extent->place;
    return 1;
}

struct stored snapshot_chunk_of(struct rig *rig, const char *name, const char *path, uint64_t chunk_no)
{
    struct rig view;
    struct dfs_place place = {0};
    open_view(&view, rig, name);
    struct dfs_inode inode = rig_stat(&view, path);
    assert_int_equal(dfs_extent_each(view.fs->store, &inode, chunk_no, chunk_no, take_place, &place), 1);
    close_view(&view, rig);
    return (struct stored){dfs_segment_path(place.segment, DFS_DATA), place.off};
}

void spoil_snapshot_chunk(struct rig *rig, const char *name, const char *path, uint64_t chunk_no)
{
    struct stored chunk = snapshot_chunk_of(rig, name, path, chunk_no);
    sim_flip(rig->sim, chunk.file.text, chunk.off, 3);
}

static int add_item(void *items, const struct dfs_map_item *item, bool replaced)
{
    (void)replaced;
    return dfs_array_push((struct dfs_array *)items, item);
}

struct dfs_array snapshot_pages_of(struct rig *rig, const char *name)
{
    struct rig view;
    struct dfs_array items = {0};
    open_view(&view, rig, name);
    assert_ok(dfs_map_walk(&view.fs->pages->view.map, &view.fs->pages->view.nodes, add_item, &items));
    close_view(&view, rig);
    return items;
}

bool is_named(enum dfs_problem_kind kind, const char *name)
{
    for (const struct finding *item = found.items; item < found.items + found.count; item++) {
        if (item->kind == kind && strstr(item->snapshots, name))
            return true;
    }
    return false;
}

void delete_damaged_snapshots(struct rig *rig)
{
    rig_open(rig);
    for (unsigned day = 0; day < DAYS; day++) {
        if (is_named(DFS_DAMAGED_SNAPSHOT, days[day]))
            rig_delete_snapshot(rig, days[day]);
    }
    rig_close(rig);
}
