/* Whatever befalls one copy of the header, or a change of keys, the volume still opens. */
#include "tests/header/rig.h"

enum { SEEDS = 12 };

static const char *const names[] = {"header", "header.bak"};

enum harm {
    FLIP,
    CUT,
    DELETE,
    FORGE_SERIAL,
    FORGE_ID,
    FORGE_SALT,
    FORGE_COST,
    FORGE_FORMAT,
    OLDER,
    FOREIGN,
    HARMS
};

/* Returns the state that the copy is then in. */
static enum dfs_copy_state do_harm(struct sim *sim, const char *name, enum harm harm, struct sim *older,
                                   struct sim *foreign)
{
    switch (harm) {
    case FLIP:
        sim_flip(sim, name, VERSION_OFF, 1);
        return DFS_COPY_DAMAGED;
    case CUT:
        sim_cut(sim, name, 0);
        return DFS_COPY_DAMAGED;
    case DELETE:
        sim_delete(sim, name);
        return DFS_COPY_MISSING;
    case FORGE_SERIAL:
        sim_copy_file(sim, older, name);
        rig_forge(sim, name, SERIAL_OFF, 1000);
        return DFS_COPY_FORGED;
    case FORGE_ID:
        rig_forge(sim, name, ID_OFF, 0);
        return DFS_COPY_FOREIGN;
    case FORGE_SALT:
        rig_forge(sim, name, SLOTS_OFF + 24, 0);
        return DFS_COPY_FORGED;
    case FORGE_COST:
        rig_forge(sim, name, SLOTS_OFF + 4, UINT32_MAX);
        return DFS_COPY_FORGED;
    case FORGE_FORMAT:
        rig_forge(sim, name, VERSION_OFF, 7);
        return DFS_COPY_UNSUPPORTED;
    case OLDER:
        sim_copy_file(sim, older, name);
        return DFS_COPY_STALE;
    default:
        sim_copy_file(sim, foreign, name);
        return DFS_COPY_FOREIGN;
    }
}

static size_t count_files(struct sim *sim)
{
    size_t count;
    free(sim_files(sim, &count));
    return count;
}

static void harm_to_one_copy_loses_nothing_and_heals(void **state)
{
    (void)state;
    struct rig rig, foreign;
    rig_new(&rig, "old");
    struct sim *older = sim_clone(rig.sim);
    assert_int_equal(rig_unlock(&rig, rig.sim, "old"), 0);
    assert_int_equal(rig_change(&rig, rig.sim, "new"), 0);
    /* The hardest stranger: the same password, and a higher serial. */
    rig_new(&foreign, "new");
    assert_int_equal(rig_unlock(&foreign, foreign.sim, "new"), 0);
    for (int i = 0; i < 3; i++)
        assert_int_equal(rig_change(&foreign, foreign.sim, "new"), 0);

    for (unsigned i = 0; i < 2 * HARMS; i++) {
        unsigned hit = i % 2;
        struct sim *sim = sim_clone(rig.sim);
        enum dfs_copy_state expected = do_harm(sim, names[hit], i / 2, older, foreign.sim);
        assert_int_equal(dfs_headers_read(&rig.headers, sim_storage(sim), NULL), 0);
        assert_false(dfs_headers_are_good(&rig.headers));
        assert_int_equal(rig_unlock(&rig, sim, "old"), -EKEYREJECTED);
        assert_int_equal(rig_unlock(&rig, sim, "new"), 0);
        assert_int_equal(rig.headers.copies[hit].state, expected);
        assert_int_equal(rig.headers.copies[!hit].state, DFS_COPY_GOOD);
        assert_int_equal(sim_count(sim, SIM_CHANGES), 0);

        assert_int_equal(dfs_headers_heal(&rig.headers, sim_storage(sim), NULL), 0);
        struct sim *after = sim_power_cut(sim, SIM_LOSE_ALL);
        assert_int_equal(rig_unlock(&rig, after, "new"), 0);
        assert_true(dfs_headers_are_good(&rig.headers));
        bool set_aside = expected == DFS_COPY_FOREIGN || expected == DFS_COPY_UNSUPPORTED;
        assert_int_equal(count_files(after), count_files(rig.sim) + set_aside);
        sim_free(after);
        sim_free(sim);
    }
    sim_free(older);
    sim_free(foreign.sim);
    sim_free(rig.sim);
}

static void harm_to_both_copies_is_not_called_a_wrong_password(void **state)
{
    (void)state;
    struct rig rig;
    rig_new(&rig, "pw");
    for (unsigned i = 0; i < 2; i++)
        rig_forge(rig.sim, names[i], CHUNK_SIZE_OFF, 4096);
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), -EBADMSG);
    assert_says(&rig.error, "tampered");
    for (unsigned i = 0; i < 2; i++)
        sim_flip(rig.sim, names[i], SLOTS_OFF + 30, 0);
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), -EBADMSG);
    assert_says(&rig.error, "checksum");
    for (unsigned i = 0; i < 2; i++)
        sim_delete(rig.sim, names[i]);
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), -ENOENT);
    assert_says(&rig.error, "not a dynafs volume");
    sim_replace(rig.sim, "head", "x", 1);
    sim_replace(rig.sim, "head.bak", "x", 1);
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), -ENOENT);
    assert_says(&rig.error, "restore either from a backup");
    sim_free(rig.sim);
}

/* The copy that cannot be read holds the newer password, as after a change that was cut off. */
static void a_copy_that_cannot_be_read_is_never_overwritten(void **state)
{
    (void)state;
    struct rig rig;
    rig_new(&rig, "old");
    struct sim *older = sim_clone(rig.sim);
    assert_int_equal(rig_unlock(&rig, rig.sim, "old"), 0);
    assert_int_equal(rig_change(&rig, rig.sim, "new"), 0);
    sim_copy_file(rig.sim, older, "header.bak");
    uint64_t changes = sim_count(rig.sim, SIM_CHANGES);

    sim_set_fault(rig.sim, (struct sim_fault){SIM_READ, .err = -EIO});
    assert_int_equal(rig_unlock(&rig, rig.sim, "new"), -EKEYREJECTED);
    assert_says(&rig.error, "cannot be read");
    sim_set_fault(rig.sim, (struct sim_fault){SIM_OPEN, .err = -ETIMEDOUT});
    assert_int_equal(rig_unlock(&rig, rig.sim, "old"), 0);
    assert_int_equal(rig.headers.copies[0].state, DFS_COPY_UNREADABLE);
    assert_int_equal(dfs_headers_heal(&rig.headers, sim_storage(rig.sim), NULL), -ETIMEDOUT);
    assert_int_equal(rig_change(&rig, rig.sim, "next"), -ETIMEDOUT);
    sim_set_fault(rig.sim, (struct sim_fault){SIM_OPEN, .err = -EIO, .lasting = true});
    assert_int_equal(rig_unlock(&rig, rig.sim, "new"), -EIO);
    assert_says(&rig.error, "try again");

    sim_set_fault(rig.sim, (struct sim_fault){0});
    assert_int_equal(sim_count(rig.sim, SIM_CHANGES), changes);
    assert_int_equal(rig_unlock(&rig, rig.sim, "new"), 0);
    sim_free(older);
    sim_free(rig.sim);
}

/* Writes `header` as a later version of dynafs might. */
static void put_authentic(struct rig *rig, struct dfs_header header)
{
    uint8_t bytes[DFS_HEADER_LEN];
    header.serial++;
    assert_int_equal(dfs_header_encode(bytes, &header, &rig->identity.master), 0);
    sim_replace(rig->sim, "header", bytes, sizeof bytes);
}

static void unknown_features_are_kept_or_obeyed(void **state)
{
    (void)state;
    struct rig rig;
    rig_new(&rig, "pw");
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), 0);
    struct dfs_header header = *dfs_headers_best(&rig.headers);
    header.compatible = 4;
    put_authentic(&rig, header);
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), 0);
    assert_int_equal(rig_change(&rig, rig.sim, "pw"), 0);
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), 0);
    header = *dfs_headers_best(&rig.headers);
    assert_int_equal(header.compatible, 4);

    header.read_only = 8;
    put_authentic(&rig, header);
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), 0);
    assert_int_equal(rig_change(&rig, rig.sim, "other"), -EROFS);
    assert_says(&rig.error, "read-only feature 3");

    header.incompatible = 1;
    put_authentic(&rig, header);
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), -ENOTSUP);
    assert_says(&rig.error, "incompatible feature 0");
    sim_free(rig.sim);
}

struct watch {
    struct rig rig;
    unsigned old_count, new_count;
};

/* Exactly one of the two passwords opens it, and the next change goes through. Frees `sim`. */
static void assert_old_or_new(struct watch *watch, struct sim *sim)
{
    struct rig *rig = &watch->rig;
    bool is_old = rig_unlock(rig, sim, "old") == 0, is_new = rig_unlock(rig, sim, "new") == 0;
    assert_int_equal(is_old + is_new, 1);
    watch->old_count += is_old;
    watch->new_count += is_new;
    assert_int_equal(rig_unlock(rig, sim, is_old ? "old" : "new"), 0);
    assert_int_equal(rig_change(rig, sim, "next"), 0);
    assert_int_equal(rig_unlock(rig, sim, "next"), 0);
    assert_true(dfs_headers_are_good(&rig->headers));
    sim_free(sim);
}

static void crash_here(void *watch, struct sim *sim, enum sim_call call, const char *path)
{
    (void)call, (void)path;
    assert_old_or_new(watch, sim_clone(sim));
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        assert_old_or_new(watch, sim_power_cut(sim, seed));
}

static void a_change_survives_a_cut_at_every_call(void **state)
{
    (void)state;
    for (int missing = -1; missing < DFS_HEADER_COPIES; missing++) {
        struct rig rig;
        rig_new(&rig, "old");
        if (missing >= 0)
            sim_delete(rig.sim, names[missing]);
        assert_int_equal(rig_unlock(&rig, rig.sim, "old"), 0);
        struct watch watch = {.rig = rig};
        sim_set_hook(rig.sim, crash_here, &watch);
        assert_int_equal(rig_change(&rig, rig.sim, "new"), 0);
        assert_true(watch.old_count && watch.new_count);

        struct sim *after = sim_power_cut(rig.sim, SIM_LOSE_ALL);
        assert_int_equal(rig_unlock(&rig, after, "new"), 0);
        assert_true(dfs_headers_are_good(&rig.headers));
        sim_free(after);
        sim_free(rig.sim);
    }
}

static void a_change_reports_an_error_at_any_call(void **state)
{
    (void)state;
    struct rig rig;
    rig_new(&rig, "old");
    struct watch watch = {.rig = rig};
    for (uint64_t round = 0, hits = 1; hits; round++) {
        struct sim *sim = sim_clone(rig.sim);
        assert_int_equal(rig_unlock(&rig, sim, "old"), 0);
        const struct sim_fault fault = {SIM_CHANGES, round / 2, round % 2 ? -ENOSPC : -EIO, round % 2};
        sim_set_fault(sim, fault);
        int err = rig_change(&rig, sim, "new");
        hits = sim_fault_hits(sim);
        assert_int_equal(err, hits ? fault.err : 0);
        assert_old_or_new(&watch, sim_power_cut(sim, round));
        assert_old_or_new(&watch, sim_clone(sim));
        sim_free(sim);
    }
    assert_true(watch.old_count && watch.new_count);
    sim_free(rig.sim);
}

static void creating_never_replaces_a_header(void **state)
{
    (void)state;
    struct rig rig, other;
    rig_new(&rig, "pw");
    rig_new(&other, "other");
    assert_int_equal(rig_unlock(&other, other.sim, "other"), 0);
    sim_delete(rig.sim, "header");
    assert_int_equal(dfs_headers_create(sim_storage(rig.sim), dfs_headers_best(&other.headers),
                                        &other.identity.master, NULL),
                     -EEXIST);
    assert_int_equal(rig_unlock(&rig, rig.sim, "pw"), 0);
    sim_free(other.sim);
    sim_free(rig.sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(harm_to_one_copy_loses_nothing_and_heals),
        cmocka_unit_test(harm_to_both_copies_is_not_called_a_wrong_password),
        cmocka_unit_test(a_copy_that_cannot_be_read_is_never_overwritten),
        cmocka_unit_test(unknown_features_are_kept_or_obeyed),
        cmocka_unit_test(a_change_survives_a_cut_at_every_call),
        cmocka_unit_test(a_change_reports_an_error_at_any_call),
        cmocka_unit_test(creating_never_replaces_a_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
