#include "tests/replica/copier.h"

#include "fs/check/check.h"
#include "fs/volume/hold.h"

struct copier copier;

int copier_setup(void **state)
{
    copier = (struct copier){.threads = 1};
    return rig_setup(state);
}

static int exclude_copies(struct dfs_storage *storage, const char *path)
{
    return dfs_storage_check_len(storage, path, 0);
}

static int list_readers(struct dfs_array *generations, struct dfs_storage *storage)
{
    (void)storage;
    return copier.mark_count
               ? dfs_array_append(generations, copier.marks, copier.mark_count, sizeof *copier.marks)
               : 0;
}

enum dfs_copy_outcome try_copy(struct rig *source, struct sim *dest)
{
    struct dfs_storage *storage = sim_storage(source->sim);
    struct dfs_edition edition = {0};
    struct dfs_hold *hold = NULL;
    copier.result = (struct dfs_copy_result){0};
    int err = dfs_headers_read(&edition.headers, storage, &copier.error);
    if (!err && !source->volume)
        err = dfs_edition_read_commit(&edition, storage);
    else if (!err && !(err = dfs_hold_take(&hold, source->volume)) && hold->head.count)
        err = dfs_edition_take_commit(&edition, hold->head.items, hold->head.count);
    if (!err)
        err = dfs_copy(
            &copier.result, &(struct dfs_copy_source){"source", storage, &edition, copier.source_damaged},
            &(struct dfs_copy_dest){"dest", sim_storage(dest), exclude_copies, list_readers, NULL, NULL},
            &(struct dfs_copy_options){.verify = copier.verify, .threads = copier.threads}, &copier.error);
    enum dfs_copy_outcome outcome = copier.result.outcome;
    assert_int_equal(!err, outcome == DFS_OUTCOME_COPIED || outcome == DFS_OUTCOME_UNCHANGED);
    dfs_hold_release(hold, source->volume);
    dfs_edition_free(&edition);
    return outcome;
}

void assert_outcome(struct rig *source, struct sim *dest, enum dfs_copy_outcome outcome)
{
    copier.error = (struct dfs_error){""};
    if (try_copy(source, dest) != outcome)
        fail_msg("outcome %d instead of %d: %s", copier.result.outcome, outcome, copier.error.text);
}

void assert_untouched(struct rig *source, struct sim *dest, enum dfs_copy_outcome outcome)
{
    uint64_t changes = sim_count(dest, SIM_CHANGES & ~SIM_SYNC_DIR);
    assert_outcome(source, dest, outcome);
    assert_int_equal(sim_count(dest, SIM_CHANGES & ~SIM_SYNC_DIR), changes);
}

struct sim *first_copy(struct rig *source)
{
    struct sim *dest = sim_new();
    assert_outcome(source, dest, DFS_OUTCOME_COPIED);
    return dest;
}

uint64_t sound_digest(const struct rig *model, struct sim *sim)
{
    struct rig rig;
    rig_like(&rig, model, sim);
    rig.threads = false;
    rig.options.read_only = true;
    assert_clean(&rig);
    struct dfs_headers headers;
    struct dfs_check_result result;
    assert_ok(dfs_headers_read(&headers, sim_storage(sim), NULL));
    assert_ok(dfs_check_without_key(&result, sim_storage(sim), &(struct dfs_check_options){0}, &rig.error));
    if (result.damage)
        fail_msg("the check without the key says: %s", result.first.text);
    rig_logged("");
    rig_open(&rig);
    uint64_t digest = rig_digest(&rig);
    rig_close(&rig);
    assert_false(rig_logged("diverge"));
    return digest;
}

struct sim_file stored_file(struct sim *sim, const char *prefix, struct sim *absent_from, size_t index)
{
    size_t count;
    struct sim_file *files = sim_files(sim, &count), found = {0};
    for (size_t i = 0; i < count; i++) {
        if (strncmp(files[i].path, prefix, strlen(prefix)) == 0 &&
            !(absent_from && sim_exists(absent_from, files[i].path)) && index-- == 0)
            found = files[i];
    }
    free(files);
    assert_true(*found.path);
    return found;
}

void churn(struct rig *rig, uint64_t seed)
{
    if (rig_exists(rig, "a"))
        assert_ok(rig_unlink(rig, "a"));
    rig_put(rig, "a", 300 * KIB, seed);
    rig_settle(rig, DFS_TIDY_IDLE);
}

void change_keys(const struct rig *model, struct sim *sim, uint64_t seed)
{
    struct dfs_headers headers;
    assert_ok(dfs_headers_read(&headers, sim_storage(sim), NULL));
    struct dfs_header next = *dfs_headers_best(&headers);
    struct dfs_secret secret;
    char password[32];
    assert_ok(dfs_password_parse(&secret, password,
                                 snprintf(password, sizeof password, "key %u", (unsigned)seed), NULL));
    assert_ok(dfs_slot_seal(&next.slots[0], &model->identity, &secret, &DFS_KDF_LEAST, NULL));
    dfs_secret_free(&secret);
    assert_ok(dfs_headers_authenticate(&headers, &model->identity.master, NULL));
    assert_ok(dfs_headers_replace(&headers, sim_storage(sim), &next, &model->identity.master, NULL));
}

uint64_t header_serial(struct sim *sim)
{
    struct dfs_headers headers;
    return dfs_headers_read(&headers, sim_storage(sim), NULL) ? 0 : dfs_headers_best(&headers)->serial;
}
