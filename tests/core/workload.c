#include "tests/core/workload.h"

#include <linux/falloc.h>
#include <xxhash.h>

#include "fs/header/copies.h"

enum action {
    /* These commit. */
    OPEN,
    CLOSE,
    SYNC,
    TIDY,
    /* These commit, and then change the snapshots in a commit that may be another. */
    SNAPSHOT,
    DELETE_SNAPSHOT,
    ROLL_BACK, /* It opens the volume and closes it again. */

    KILL,
    REKEY,
    LOSE_COPIES,
    REPAIR,
    MAKE,
    WRITE,
    TRUNCATE,
    PUNCH,
    RENAME,
    LINK,
    UNLINK,
    HOLD,
    SET_XATTR,
};

static const char *const action_names[] = {
    "open",  "close",  "sync",        "tidy",   "snapshot", "delete snapshot", "roll back",
    "kill",  "rekey",  "lose copies", "repair", "make",     "write",           "truncate",
    "punch", "rename", "link",        "unlink", "hold",     "setxattr",
};

struct step {
    enum action action;
    const char *path;
    uint32_t len; /* Or a mode, or an effort. */
    uint32_t off;
    const char *other; /* A second path, an attribute's name or a symlink's target. */
};

#define FILE_MODE (S_IFREG | 0644)
#define STEP(...)                                                                                            \
    {                                                                                                        \
        .action = __VA_ARGS__                                                                                \
    }

#define SCATTERED "scattered"
#define PIECE(chunk) STEP(WRITE, SCATTERED, 4096, (chunk)*4096)

// clang-format off
static const struct step plain_steps[] = {
    STEP(OPEN), STEP(MAKE, "kept", S_IFDIR | 0755), STEP(MAKE, "kept/file", FILE_MODE),
    STEP(WRITE, "kept/file", 5000), STEP(MAKE, "d", S_IFDIR | 0700),
    STEP(MAKE, "d/log", FILE_MODE), STEP(SYNC),

    /* Small fsyncs, whose commits carry their data as notes; one has none of its own. */
    STEP(WRITE, "d/log", 700), STEP(SYNC), STEP(WRITE, "d/log", 900, 700), STEP(SYNC),
    STEP(MAKE, "d/link", S_IFLNK, 0, "log"), STEP(SYNC), STEP(WRITE, "d/log", 5000, 1600), STEP(SYNC),

    /* Data segments roll over. */
    STEP(MAKE, "d/a", FILE_MODE), STEP(WRITE, "d/a", 30000), STEP(MAKE, "d/b", FILE_MODE),
    STEP(WRITE, "d/b", 20000), STEP(WRITE, "d/a", 22000, 40000), STEP(SYNC),
    STEP(WRITE, "d/a", 24576, 4096), STEP(PUNCH, "d/b", 8192, 4096), STEP(LINK, "d/b", 0, 0, "b"),
    STEP(SYNC), STEP(TRUNCATE, "d/a", 45000), STEP(TIDY, NULL, DFS_TIDY_BUSY),

    /* A commit too large for a list of pages, and then the store's segment rolls over. */
    STEP(SET_XATTR, "b", 60000, 0, "user.1"), STEP(SET_XATTR, "b", 60000, 0, "user.2"),
    STEP(SET_XATTR, "b", 60000, 0, "user.3"), STEP(SET_XATTR, "b", 30000, 0, "user.4"), STEP(SYNC),
    STEP(UNLINK, "b"), STEP(UNLINK, "d/b"), STEP(SYNC),
    STEP(TIDY, NULL, DFS_TIDY_IDLE), STEP(TIDY, NULL, DFS_TIDY_IDLE), STEP(TIDY, NULL, DFS_TIDY_IDLE),

    /* Pieces enough for the tidying after the kill to join them. */
    STEP(CLOSE), STEP(OPEN),
    STEP(MAKE, SCATTERED, FILE_MODE), STEP(WRITE, SCATTERED, 15 * 4096 + 100),
    PIECE(1), PIECE(3), PIECE(5), PIECE(7), PIECE(9), PIECE(11), PIECE(13), PIECE(15),

    /* A kill with notes in force, an orphan and changes that were never committed. */
    STEP(MAKE, "draft", FILE_MODE), STEP(WRITE, "draft", 3000), STEP(SYNC),
    STEP(WRITE, "draft", 3000, 2000), STEP(HOLD, "d/log"), STEP(RENAME, "draft", 0, 0, "d/log"), STEP(SYNC),
    STEP(WRITE, "d/log", 100, 5000), STEP(SYNC), STEP(WRITE, "d/a", 40000), STEP(KILL),

    STEP(OPEN), STEP(WRITE, "d/a", 9000, 100), STEP(SYNC), STEP(WRITE, "d/a", 4096, 8192), STEP(SYNC),
    STEP(TIDY, NULL, DFS_TIDY_IDLE), STEP(TIDY, NULL, DFS_TIDY_IDLE), STEP(UNLINK, SCATTERED),
    STEP(SET_XATTR, "d", 20, 0, "user.small"), STEP(TRUNCATE, "d/a", 13000),
    STEP(TIDY, NULL, DFS_TIDY_URGENT), STEP(WRITE, "d/log", 6000, 3000), STEP(CLOSE),

    STEP(REKEY), STEP(LOSE_COPIES), STEP(REPAIR),

    STEP(OPEN), STEP(WRITE, "d/log", 10, 10), STEP(SYNC), STEP(WRITE, "d/log", 10, 20), STEP(SYNC),
    STEP(UNLINK, "d/a"), STEP(CLOSE),
};

static const struct step snapshot_steps[] = {
    STEP(OPEN), STEP(MAKE, "a", FILE_MODE), STEP(WRITE, "a", 60000), STEP(MAKE, "b", FILE_MODE),
    STEP(WRITE, "b", 700), STEP(SNAPSHOT, "first"),

    /* One that follows a note and has an orphan, and whose segments a kill leaves unfinished. */
    STEP(WRITE, "b", 900, 700), STEP(SYNC), STEP(WRITE, "a", 55000), STEP(HOLD, "b"), STEP(UNLINK, "b"),
    STEP(SNAPSHOT, "second"), STEP(WRITE, "a", 100), STEP(SYNC), STEP(KILL),

    STEP(OPEN), STEP(UNLINK, "a"), STEP(TIDY, NULL, DFS_TIDY_IDLE), STEP(CLOSE),
    STEP(LOSE_COPIES), STEP(REPAIR),
    STEP(ROLL_BACK, "first", 0, 0, "saved"),

    STEP(OPEN), STEP(WRITE, "a", 5000), STEP(DELETE_SNAPSHOT, "first"), STEP(DELETE_SNAPSHOT, "saved"),
    STEP(DELETE_SNAPSHOT, "second"), STEP(TIDY, NULL, DFS_TIDY_IDLE), STEP(CLOSE),
};
// clang-format on

enum { MAX_STEPS = 128 };

struct script {
    const struct step *steps;
    size_t count;
    /* Before each step, from a run that nothing interrupted, and the same under every cipher: the live tree
     * alone, and with the snapshots. */
    uint64_t live[MAX_STEPS + 1], trees[MAX_STEPS + 1];
};

static struct script scripts[] = {
    [WORKLOAD_PLAIN] = {.steps = plain_steps, .count = DFS_COUNT(plain_steps)},
    [WORKLOAD_SNAPSHOTS] = {.steps = snapshot_steps, .count = DFS_COUNT(snapshot_steps)},
};

static uint64_t share_of_snapshot(const char *name, uint64_t tree)
{
    return XXH3_64bits_withSeed(name, strlen(name), tree);
}

int workload_try_digest(uint64_t *digest, struct rig *rig)
{
    struct dfs_array snapshots = {0};
    int err = rig_try_digest(digest, rig);
    if (!err)
        err = dfs_snapshot_list(&snapshots, rig->volume);
    for (size_t i = 0; !err && i < snapshots.count; i++) {
        const char *name = ((struct dfs_snapshot *)snapshots.items)[i].name;
        uint64_t tree = 0;
        err = rig_try_snapshot_digest(&tree, rig, name);
        *digest += share_of_snapshot(name, tree);
    }
    free(snapshots.items);
    return err;
}

static void parse_password(struct dfs_secret *secret, unsigned key)
{
    const char *text = key ? "battery staple" : RIG_PASSWORD;
    assert_ok(dfs_password_parse(secret, text, strlen(text), NULL));
}

static int unlock(struct dfs_headers *headers, struct dfs_storage *storage, unsigned key)
{
    struct dfs_secret secret;
    struct dfs_identity identity;
    parse_password(&secret, key);
    int err = dfs_headers_read(headers, storage, NULL);
    if (!err)
        err = dfs_headers_unlock(&identity, headers, &secret, NULL);
    dfs_secret_free(&secret);
    return err;
}

static int change_password(struct workload *workload)
{
    struct rig *rig = &workload->rig;
    struct dfs_headers headers;
    int err = unlock(&headers, rig_storage(rig), workload->key);
    if (err)
        return err;
    struct dfs_header next = *dfs_headers_best(&headers);
    struct dfs_secret secret;
    parse_password(&secret, workload->key + 1);
    assert_ok(dfs_slot_seal(&next.slots[0], &rig->identity, &secret, &DFS_KDF_LEAST, NULL));
    dfs_secret_free(&secret);
    err = dfs_headers_replace(&headers, rig_storage(rig), &next, &rig->identity.master, NULL);
    workload->key += !err;
    return err;
}

static void lose_copies(struct sim *sim)
{
    size_t count;
    struct sim_file *files = sim_files(sim, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(files[i].path, "meta/", 5) == 0 && strstr(files[i].path, ".a"))
            sim_delete(sim, files[i].path);
    }
    free(files);
    sim_delete(sim, "head");
}

static int change_file(struct rig *rig, const struct step *step, uint64_t seed)
{
    struct dfs_inode inode;
    int err = rig_find(&inode, rig, step->path);
    if (err)
        return err;
    if (step->action == TRUNCATE)
        return dfs_file_truncate(rig->fs, inode.ino, step->len);
    if (step->action == PUNCH)
        return dfs_file_allocate(rig->fs, inode.ino, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, step->off,
                                 step->len);
    if (step->action == WRITE)
        return rig_write(rig, inode.ino, step->len, step->off, seed);
    uint8_t *value = rig_bytes(step->len, seed);
    err = dfs_xattr_set(rig->fs, inode.ino, step->other, value, step->len, 0);
    free(value);
    return err;
}

static int hold(struct rig *rig, const char *path)
{
    uint64_t parent;
    struct dfs_inode inode;
    int err = rig_parent(&parent, &path, rig, path);
    return err ? err : dfs_dir_lookup(&inode, rig->fs, parent, path);
}

static int roll_back(struct rig *rig, const struct step *step)
{
    int err = rig_try_open(rig);
    if (err)
        return err;
    err = dfs_snapshot_rollback(NULL, rig->volume, step->path, step->other, &rig->error);
    int close_err = rig_try_close(rig);
    return err ? err : close_err;
}

static int perform(struct workload *workload, const struct step *step)
{
    struct rig *rig = &workload->rig;
    uint64_t ino;
    switch (step->action) {
    case OPEN:
        rig->options.engine = workload->mounts++ % 2 ? rig_cpu() : rig_gpu();
        return rig_try_open(rig);
    case CLOSE:
        return rig_try_close(rig);
    case SYNC:
        return dfs_volume_sync(rig->volume);
    case TIDY:
        return dfs_upkeep_tidy(&rig->upkeep, step->len);
    case SNAPSHOT:
        return dfs_snapshot_create(NULL, rig->volume, step->path, &rig->error);
    case DELETE_SNAPSHOT:
        return dfs_snapshot_delete(rig->volume, step->path, &rig->error);
    case ROLL_BACK:
        return roll_back(rig, step);
    case KILL:
        rig_kill(rig);
        return 0;
    case REKEY:
        return change_password(workload);
    case LOSE_COPIES:
        lose_copies(rig->sim);
        return 0;
    case REPAIR:
        return rig_try_repair(rig);
    case MAKE:
        return rig_try_make(&ino, rig, step->path,
                            &(struct dfs_new_inode){.mode = step->len, .target = step->other});
    case RENAME:
        return rig_rename(rig, step->path, step->other, 0);
    case LINK:
        return rig_link(rig, step->path, step->other);
    case UNLINK:
        return rig_unlink(rig, step->path);
    case HOLD:
        return hold(rig, step->path);
    default:
        return change_file(rig, step, workload->next);
    }
}

static void begin(struct workload *workload, const struct script *script, const struct dfs_cipher *cipher)
{
    *workload = (struct workload){.script = script, .durable = script->trees[0]};
    rig_format(&workload->rig, cipher, DFS_MIN_CHUNK_SIZE);
    workload->rig.options.sizes = (struct dfs_sizes){48 * KIB, 256 * KIB, 2 * KIB};
}

static void learn_tree(struct script *script, struct workload *workload)
{
    struct rig closed, *rig = &workload->rig;
    if (!rig->volume) {
        rig_like(&closed, rig, sim_clone(rig->sim));
        rig = &closed;
        rig->options.read_only = true;
        rig_open(rig);
    }
    script->live[workload->next] = rig_digest(rig);
    assert_ok(workload_try_digest(&script->trees[workload->next], rig));
    if (rig == &closed)
        rig_free(rig);
}

static void learn_trees(struct script *script)
{
    assert_true(script->count <= MAX_STEPS);
    struct workload workload;
    struct rig *rig = &workload.rig;
    begin(&workload, script, dfs_cipher_by_id(DFS_CIPHER_GCM));
    learn_tree(script, &workload);
    workload.durable = script->trees[0];
    while (!workload_done(&workload)) {
        enum action action = script->steps[workload.next].action;
        if (action == UNLINK && strcmp(script->steps[workload.next].path, SCATTERED) == 0)
            assert_int_equal(rig_pieces(rig, rig_stat(rig, SCATTERED).ino), 1);
        if (workload_step(&workload))
            fail_msg("step %zu (%s) fails: %s", workload.next, action_names[action], rig->error.text);
        learn_tree(script, &workload);
        if (action <= ROLL_BACK)
            workload.durable = script->trees[workload.next];
        if (!rig->volume)
            assert_int_equal(script->trees[workload.next], workload.durable);
        if (action <= TIDY)
            assert_int_equal(script->trees[workload.next], script->trees[workload.next - 1]);
        else if (action <= ROLL_BACK || (action >= MAKE && action != HOLD))
            assert_int_not_equal(script->trees[workload.next], script->trees[workload.next - 1]);
    }
    workload_free(&workload);
}

void workload_new(struct workload *workload, enum workload_kind kind, const struct dfs_cipher *cipher)
{
    if (!scripts[kind].trees[0])
        learn_trees(&scripts[kind]);
    begin(workload, &scripts[kind], cipher);
}

void workload_copy(struct workload *copy, const struct workload *workload)
{
    assert_null(workload->rig.volume);
    *copy = *workload;
    copy->rig.sim = sim_clone(workload->rig.sim);
}

void workload_free(struct workload *workload)
{
    rig_free(&workload->rig);
}

bool workload_done(const struct workload *workload)
{
    return workload->next == workload->script->count;
}

static bool is_at(const struct workload *workload, enum action first, enum action last)
{
    return !workload_done(workload) && workload->script->steps[workload->next].action >= first &&
           workload->script->steps[workload->next].action <= last;
}

int workload_step(struct workload *workload)
{
    int err = perform(workload, &workload->script->steps[workload->next]);
    if (err < 0)
        return err;
    if (is_at(workload, OPEN, ROLL_BACK))
        workload->durable = workload->script->trees[workload->next + 1];
    workload->next++;
    return 0;
}

const char *workload_step_name(const struct workload *workload)
{
    return workload_done(workload) ? "end" : action_names[workload->script->steps[workload->next].action];
}

uint64_t workload_tree(const struct workload *workload)
{
    return workload->script->trees[workload->next];
}

bool workload_may_leave(const struct workload *workload, uint64_t digest)
{
    const struct script *script = workload->script;
    size_t at = workload->next;
    return digest == workload->durable || (is_at(workload, OPEN, ROLL_BACK) && digest == script->trees[at]) ||
           (is_at(workload, SNAPSHOT, ROLL_BACK) && digest == script->trees[at + 1]) ||
           (is_at(workload, ROLL_BACK, ROLL_BACK) &&
            digest == script->trees[at] + share_of_snapshot(script->steps[at].other, script->live[at]));
}

bool workload_unlocks(const struct workload *workload, struct sim *sim)
{
    struct dfs_headers headers;
    /* Argon2 is slow, and nothing else writes a header. */
    if (!is_at(workload, REKEY, REPAIR) && !workload_done(workload))
        return true;
    return unlock(&headers, sim_storage(sim), workload->key) == 0 ||
           (is_at(workload, REKEY, REKEY) && unlock(&headers, sim_storage(sim), workload->key + 1) == 0);
}

bool workload_is_damaged(const struct workload *workload)
{
    return is_at(workload, REPAIR, REPAIR);
}
