#include "tests/check/harm.h"

#include "fs/pages/state.h"
#include "fs/store/extents.h"
#include "fs/store/sql.h"

int sample_setup(void **state)
{
    if (rig_setup(state))
        return -1;
    struct rig *rig = *state;
    uint64_t ino;
    rig_make(rig, "dir", S_IFDIR | 0755);
    rig_make(rig, "dir/sub", S_IFDIR | 0750);
    rig_put(rig, "dir/big", BIG_LEN, BIG_SEED);
    ino = rig_put(rig, "dir/sub/small", SMALL_LEN, SMALL_SEED);
    assert_ok(dfs_xattr_set(rig->fs, ino, "user.colour", "green", 5, 0));
    assert_ok(rig_link(rig, "dir/sub/small", "twin"));
    assert_ok(
        rig_try_make(&ino, rig, "link", &(struct dfs_new_inode){.mode = S_IFLNK | 0777, .target = "dir"}));
    rig_close(rig);
    return 0;
}

static void open_to_read(struct rig *rig)
{
    rig->options.read_only = true;
    rig_open(rig);
    rig->options.read_only = false;
}

uint64_t digest_of(struct rig *rig)
{
    open_to_read(rig);
    uint64_t digest = rig_digest(rig);
    rig_close(rig);
    return digest;
}

static int take_place(void *place, const struct dfs_extent *extent)
{
    *(struct dfs_place *)place = extent->place;
    return 1;
}

struct stored chunk_of(struct rig *rig, const char *path, uint64_t chunk_no)
{
    struct dfs_place place = {0};
    open_to_read(rig);
    struct dfs_inode inode = rig_stat(rig, path);
    assert_int_equal(dfs_extent_each(rig->fs->store, &inode, chunk_no, chunk_no, take_place, &place), 1);
    rig_close(rig);
    return (struct stored){dfs_segment_path(place.segment, DFS_DATA), place.off};
}

void spoil_chunk(struct rig *rig, const char *path, uint64_t chunk_no)
{
    struct stored chunk = chunk_of(rig, path, chunk_no);
    sim_flip(rig->sim, chunk.file.text, chunk.off, 3);
}

static int add_item(void *items, const struct dfs_map_item *item, bool replaced)
{
    return replaced ? 0 : dfs_array_push((struct dfs_array *)items, item);
}

struct dfs_array pages_of(struct rig *rig)
{
    struct dfs_array items = {0};
    open_to_read(rig);
    assert_ok(dfs_map_walk(&rig->fs->pages->view.map, &rig->fs->pages->view.nodes, add_item, &items));
    rig_close(rig);
    return items;
}

struct dfs_map_item page_of(struct rig *rig, const char *table)
{
    uint64_t number;
    open_to_read(rig);
    assert_ok(dfs_sql_numbers(&number, rig->fs->store,
                              "SELECT rootpage FROM sqlite_schema WHERE name = CAST(? AS TEXT)",
                              DFS_ARGS(DFS_NAME(table))));
    struct dfs_map_item item = {.page_no = number - 1};
    assert_ok(dfs_page_view_find(&item, &rig->fs->pages->view));
    rig_close(rig);
    return item;
}

struct dfs_path spoil_twin(struct sim *sim, const struct dfs_map_item *item, enum dfs_segment_kind twin)
{
    struct dfs_path path = dfs_segment_path(item->ref.addr.segment, twin);
    sim_zero(sim, path.text, (size_t)item->ref.addr.block * DFS_PAGE_SIZE, DFS_PAGE_SIZE);
    return path;
}

void lose_page(struct sim *sim, const struct dfs_map_item *item)
{
    spoil_twin(sim, item, DFS_TWIN_A);
    spoil_twin(sim, item, DFS_TWIN_B);
}

void run_sql(struct rig *rig, const char *statement)
{
    rig_open(rig);
    assert_ok(dfs_fs_enter(rig->fs, DFS_TO_TIDY));
    assert_ok(dfs_sql_run(rig->fs->store, "SELECT 1", DFS_NO_ARGS));
    assert_ok(sqlite3_exec(rig->fs->store->db, statement, NULL, NULL, NULL));
    assert_true(sqlite3_changes(rig->fs->store->db) > 0);
    assert_ok(dfs_fs_leave(rig->fs, 0));
    rig_close(rig);
}

void merge_files(struct sim *to, struct sim *from, const char *prefix)
{
    size_t count;
    struct sim_file *files = sim_files(from, &count);
    for (struct sim_file *file = files; file < files + count; file++) {
        if (strstr(file->path, prefix) == file->path)
            sim_copy_file(to, from, file->path);
    }
    free(files);
}

struct fork make_fork(struct rig *rig)
{
    struct fork fork;
    struct rig copy;
    rig_like(&copy, rig, sim_clone(rig->sim));
    sim_storage(copy.sim)->origin++;
    for (unsigned side = 0; side < 2; side++) {
        struct rig *own = side ? &copy : rig;
        rig_open(own);
        rig_put(own, side ? "there" : "here", SMALL_LEN, 10 + side);
        rig_sync(own);
        fork.lines[side] = rig_status(own).pages.mount;
        fork.digests[side] = rig_digest(own);
        rig_close(own);
    }
    merge_files(rig->sim, copy.sim, "");
    rig_free(&copy);
    return fork;
}

bool is_kept(struct sim *sim, struct sim *model, const char *path)
{
    char aside[SIM_PATH_LEN + 16];
    snprintf(aside, sizeof aside, "%s.aside-1", path);
    const char *name = sim_exists(sim, aside) ? aside : path;
    if (!sim_exists(sim, name))
        return false;
    size_t len, model_len;
    uint8_t *bytes = sim_read(sim, name, &len), *model_bytes = sim_read(model, path, &model_len);
    bool same = len == model_len && memcmp(bytes, model_bytes, len) == 0;
    free(bytes);
    free(model_bytes);
    return same;
}

uint8_t *bytes_less_losses(const char *path, size_t len, uint64_t seed)
{
    uint8_t *bytes = rig_bytes(len, seed);
    for (const struct finding *item = found.items; item < found.items + found.count; item++) {
        if (item->kind != DFS_LOST_BYTES || strcmp(item->path + 1, path) != 0)
            continue;
        assert_in_range(item->off + item->len, 1, len);
        memset(bytes + item->off, 0, item->len);
    }
    return bytes;
}

void assert_holds_all_but_losses(struct rig *rig, const char *path, size_t len, uint64_t seed)
{
    uint8_t *bytes = bytes_less_losses(path, len, seed);
    assert_contents(rig, rig_stat(rig, path).ino, bytes, len);
    free(bytes);
}
