#include "tools/bench/findings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* One message under one key, with either the bare cipher's tables or a volume's keys. */
struct victim {
    struct dfs_engine *engine;
    struct dfs_tables *tables;
    struct dfs_batch batch;
    uint8_t tags[DFS_MAX_TAGS_LEN];
    uint8_t plain[DFS_FINDING_LEN], sealed[DFS_FINDING_LEN], opened[DFS_FINDING_LEN];
};

static int seal_bare(struct victim *victim, enum dfs_paper_id cipher, struct dfs_draw *draw)
{
    struct dfs_paper_secret secret;
    struct dfs_paper_nonce nonce;
    dfs_draw_bytes(draw, &secret, sizeof secret);
    dfs_draw_bytes(draw, &nonce, sizeof nonce);
    struct dfs_span message = {victim->sealed, victim->plain, DFS_FINDING_LEN, 0, false};
    int err = dfs_paper_tables_new(&victim->tables, cipher, &secret, &nonce, DFS_FINDING_LEN);
    return err ? err : dfs_paper_run(NULL, victim->tags, victim->tables, &message);
}

/* The message is one chunk, so the inner cipher lays it out just as the bare one does. */
static int seal_enveloped(struct victim *victim, enum dfs_paper_id cipher, struct dfs_draw *draw)
{
    static const enum dfs_suite_id suites[DFS_PAPER_COUNT] = {
        [DFS_PAPER_MEAA] = DFS_SUITE_MEAA_GCM,
        [DFS_PAPER_MAA] = DFS_SUITE_MAA_GCM,
        [DFS_PAPER_ORSCA] = DFS_SUITE_ORSCA_GCM,
        [DFS_PAPER_PLBC] = DFS_SUITE_PLBC_GCM,
    };
    struct dfs_master_key master;
    struct dfs_file_nonce nonce;
    dfs_draw_bytes(draw, &master, sizeof master);
    dfs_draw_bytes(draw, &nonce, sizeof nonce);
    victim->batch = (struct dfs_batch){.out = victim->sealed,
                                       .in = victim->plain,
                                       .len = DFS_FINDING_LEN,
                                       .chunk_size = DFS_FINDING_LEN,
                                       .tags = victim->tags};
    struct dfs_cipher only = {.cpu_suite = suites[cipher], .gpu_suite = suites[cipher]};
    int err = dfs_file_keys_new(&victim->batch.keys, &master, &nonce);
    return err ? err : dfs_engine_seal(victim->engine, &victim->batch, &only);
}

/* What the rightful reader does. Returns -EBADMSG if a tag fails. */
static int open_message(struct victim *victim)
{
    if (victim->engine) {
        victim->batch.out = victim->opened;
        victim->batch.in = victim->sealed;
        return dfs_engine_open(victim->engine, &victim->batch);
    }
    uint8_t mac[DFS_MAC_LEN];
    struct dfs_span message = {victim->opened, victim->sealed, DFS_FINDING_LEN, 0, true};
    int err = dfs_paper_run(NULL, mac, victim->tables, &message);
    return !err && memcmp(mac, victim->tags, sizeof mac) != 0 ? -EBADMSG : err;
}

static int attack(bool *holds, const struct dfs_finding *finding, struct victim *victim,
                  struct dfs_draw *draw)
{
    /* A reader who rejected everything would make every forgery seem to fail. */
    int err = open_message(victim);
    if (err || memcmp(victim->opened, victim->plain, DFS_FINDING_LEN) != 0)
        return err ? err : -EBADMSG;
    if (finding->leaks) {
        *holds = finding->leaks(victim->plain, victim->sealed);
        return 0;
    }
    finding->forge(victim->sealed, draw);
    err = open_message(victim);
    *holds = !err && memcmp(victim->opened, victim->plain, DFS_FINDING_LEN) != 0;
    return err == -EBADMSG ? 0 : err;
}

int dfs_finding_try(bool *holds, const struct dfs_finding *finding, struct dfs_engine *engine,
                    struct dfs_draw *draw)
{
    struct victim *victim = calloc(1, sizeof *victim);
    if (!victim)
        return -ENOMEM;
    victim->engine = engine;
    dfs_draw_message(draw, victim->plain, DFS_FINDING_LEN);
    int err = (engine ? seal_enveloped : seal_bare)(victim, finding->cipher, draw);
    if (!err)
        err = attack(holds, finding, victim, draw);
    dfs_file_keys_free(victim->batch.keys);
    dfs_paper_tables_free(victim->tables);
    free(victim);
    return err;
}
