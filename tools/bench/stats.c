#include "tools/bench/stats.h"

#include <errno.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "kernels/bytes.h"
#include "tools/bench/baseline.h"

struct key {
    struct dfs_paper_secret secret;
    struct dfs_paper_nonce nonce;
    bool dynamic; /* `secret` is the dynamic key itself, which skips the hash. */
};

static int encrypt_control(uint8_t *mac, const struct key *key, const struct dfs_span *message)
{
    uint8_t digest[SHA512_DIGEST_LENGTH];
    struct dfs_key aes_key;
    if (!SHA512((const uint8_t *)key, sizeof *key, digest))
        return -EIO;
    memcpy(&aes_key, digest, sizeof aes_key);
    struct dfs_baseline *aes = dfs_baseline_new(DFS_BASELINE_AES, &aes_key);
    struct dfs_baseline_chunk chunk = {.out = message->out, .in = message->in, .len = message->len};
    int err = aes ? dfs_baseline_run(aes, &chunk) : -ENOMEM;
    dfs_baseline_free(aes);
    if (!err && !HMAC(EVP_sha256(), digest + DFS_KEY_LEN, DFS_KEY_LEN, message->out, message->len, mac, NULL))
        return -EIO;
    return err;
}

static int encrypt_message(uint8_t *mac, size_t cipher, const struct key *key, const struct dfs_span *message)
{
    if (cipher == DFS_STATS_CONTROL)
        return encrypt_control(mac, key, message);
    struct dfs_tables *tables = NULL;
    int err = dfs_paper_tables_new(&tables, cipher, &key->secret, &key->nonce, message->len);
    if (!err && key->dynamic)
        err = dfs_tables_fill(tables, key->secret.bytes);
    if (!err)
        err = dfs_paper_run(NULL, mac, tables, message);
    dfs_paper_tables_free(tables);
    return err;
}

static struct key draw_key(struct dfs_draw *draw)
{
    struct key key = {0};
    dfs_draw_bytes(draw, &key.secret, sizeof key.secret);
    dfs_draw_bytes(draw, &key.nonce, sizeof key.nonce);
    return key;
}

enum { USUAL, OTHER_KEY, OTHER_MESSAGE, DYNAMIC, OTHER_DYNAMIC, VARIANTS };

/* One message under one key, and the same with one thing changed. */
struct experiment {
    uint8_t plain[DFS_STATS_LEN];
    uint8_t sealed[VARIANTS][DFS_STATS_LEN], macs[VARIANTS][DFS_MAC_LEN];
};

/* As in MEAA's paper, a change is the lowest bit of a random byte. */
static int run_experiment(struct experiment *run, size_t cipher, struct dfs_draw *draw)
{
    const struct key usual = draw_key(draw);
    dfs_draw_message(draw, run->plain, DFS_STATS_LEN);
    int err = 0;
    for (size_t variant = 0; !err && variant < VARIANTS; variant++) {
        struct key key = usual;
        uint8_t *bytes = memcpy(run->sealed[variant], run->plain, DFS_STATS_LEN);
        key.dynamic = variant == DYNAMIC || variant == OTHER_DYNAMIC;
        if (variant == OTHER_KEY || variant == OTHER_DYNAMIC)
            key.secret.bytes[dfs_draw_word(draw) % sizeof key.secret] ^= 1;
        if (variant == OTHER_MESSAGE)
            bytes[dfs_draw_word(draw) % DFS_STATS_LEN] ^= 1;
        struct dfs_span message = {bytes, bytes, DFS_STATS_LEN, 0, false};
        err = encrypt_message(run->macs[variant], cipher, &key, &message);
    }
    return err;
}

static void measure(double values[DFS_MEASURES], const struct experiment *run, struct dfs_draw *draw)
{
    const size_t len = DFS_STATS_LEN;
    const uint8_t *sealed = run->sealed[USUAL], *mac = run->macs[USUAL];
    values[DFS_DIFFERENCE] = dfs_bit_difference(run->plain, sealed, len);
    values[DFS_KEY_SENSITIVITY] = dfs_bit_difference(sealed, run->sealed[OTHER_KEY], len);
    values[DFS_DYNAMIC_KEY_SENSITIVITY] =
        dfs_bit_difference(run->sealed[DYNAMIC], run->sealed[OTHER_DYNAMIC], len);
    values[DFS_MESSAGE_SENSITIVITY] = dfs_bit_difference(sealed, run->sealed[OTHER_MESSAGE], len);
    values[DFS_ENTROPY] = dfs_entropy(sealed, len);
    values[DFS_ENTROPY_256] = dfs_entropy(sealed + dfs_draw_word(draw) % (len / 256) * 256, 256);
    values[DFS_ENTROPY_32] = dfs_entropy(sealed + dfs_draw_word(draw) % (len / 32) * 32, 32);
    values[DFS_CORRELATION] = dfs_correlation(run->plain, sealed, len);
    values[DFS_CHI_SQUARE] = dfs_chi_square(sealed, len);
    values[DFS_MAC_KEY_SENSITIVITY] = dfs_bit_difference(mac, run->macs[OTHER_KEY], DFS_MAC_LEN);
    values[DFS_MAC_MESSAGE_SENSITIVITY] = dfs_bit_difference(mac, run->macs[OTHER_MESSAGE], DFS_MAC_LEN);
    values[DFS_MAC_ENTROPY] = dfs_entropy(mac, DFS_MAC_LEN);
    values[DFS_MAC_DISTINCT] = dfs_distinct_bytes(mac, DFS_MAC_LEN);
    values[DFS_MAC_KEY_HITS] = dfs_equal_bytes(mac, run->macs[OTHER_KEY], DFS_MAC_LEN);
    values[DFS_MAC_MESSAGE_HITS] = dfs_equal_bytes(mac, run->macs[OTHER_MESSAGE], DFS_MAC_LEN);
}

static int fill_table(struct dfs_stats_cipher *table, size_t cipher, unsigned keys, struct dfs_draw *draw)
{
    bool control = cipher == DFS_STATS_CONTROL;
    table->name = control ? "control" : dfs_paper_name(cipher);
    table->measures = control || dfs_paper_has_mac(cipher) ? DFS_MEASURES : DFS_MAC_KEY_SENSITIVITY;
    for (size_t i = 0; i < DFS_MEASURES; i++) {
        table->values[i] = calloc(keys, sizeof(double));
        if (!table->values[i])
            return -ENOMEM;
    }
    for (unsigned key = 0; key < keys; key++) {
        struct experiment run;
        double values[DFS_MEASURES];
        int err = run_experiment(&run, cipher, draw);
        if (err)
            return err;
        measure(values, &run, draw);
        for (size_t i = 0; i < DFS_MEASURES; i++)
            table->values[i][key] = values[i];
    }
    return 0;
}

static void describe_image(struct dfs_stats_image *image, const uint8_t *bytes)
{
    dfs_count_bytes(image->counts, bytes, DFS_STATS_IMAGE_LEN);
    memcpy(image->excerpt, bytes, sizeof image->excerpt);
}

/* Each part of the run has a stream of its own, so choosing ciphers does not change their figures. */
static struct dfs_draw stream_for(const struct dfs_stats *stats, size_t part)
{
    return (struct dfs_draw){dfs_splitmix(dfs_splitmix(stats->seed) + part)};
}

static int fill_tables(struct dfs_stats *stats)
{
    uint8_t *plain = malloc(2 * DFS_STATS_IMAGE_LEN), mac[DFS_MAC_LEN];
    if (!plain)
        return -ENOMEM;
    struct dfs_span image = {plain + DFS_STATS_IMAGE_LEN, plain, DFS_STATS_IMAGE_LEN, 0, false};
    struct dfs_draw draw = stream_for(stats, DFS_STATS_CIPHERS);
    dfs_draw_message(&draw, plain, DFS_STATS_IMAGE_LEN);
    describe_image(&stats->plain, plain);
    int err = 0;
    for (size_t cipher = 0; !err && cipher < DFS_STATS_CIPHERS; cipher++) {
        if (cipher != DFS_STATS_CONTROL && !(stats->papers >> cipher & 1))
            continue;
        draw = stream_for(stats, cipher);
        struct key key = draw_key(&draw);
        err = encrypt_message(mac, cipher, &key, &image);
        if (err)
            break;
        describe_image(&stats->ciphers[cipher].image, image.out);
        err = fill_table(&stats->ciphers[cipher], cipher, stats->keys, &draw);
    }
    free(plain);
    return err;
}

static int try_finding(struct dfs_stats *stats, size_t index, struct dfs_engine *engine)
{
    struct dfs_draw draw = stream_for(stats, DFS_STATS_CIPHERS + 1 + index);
    for (unsigned key = 0; key < dfs_min(stats->keys, DFS_STATS_FINDING_KEYS); key++) {
        bool bare, enveloped;
        int err = dfs_finding_try(&bare, &dfs_findings[index], NULL, &draw);
        if (!err)
            err = dfs_finding_try(&enveloped, &dfs_findings[index], engine, &draw);
        if (err)
            return err;
        stats->findings[index].keys++;
        stats->findings[index].bare += bare;
        stats->findings[index].enveloped += enveloped;
    }
    return 0;
}

int dfs_stats_run(struct dfs_stats *stats, struct dfs_engine *engine)
{
    int err = fill_tables(stats);
    for (size_t i = 0; !err && i < DFS_FINDINGS; i++) {
        if (stats->papers >> dfs_findings[i].cipher & 1)
            err = try_finding(stats, i, engine);
    }
    return err;
}

void dfs_stats_free(struct dfs_stats *stats)
{
    for (size_t cipher = 0; cipher < DFS_STATS_CIPHERS; cipher++) {
        for (size_t i = 0; i < DFS_MEASURES; i++)
            free(stats->ciphers[cipher].values[i]);
    }
}

void dfs_stats_hits(double percent[DFS_STATS_HITS], const double *values, unsigned keys)
{
    unsigned counts[DFS_STATS_HITS] = {0};
    for (unsigned key = 0; key < keys; key++)
        counts[dfs_min(values[key], DFS_STATS_HITS - 1)]++;
    for (size_t hits = 0; hits < DFS_STATS_HITS; hits++)
        percent[hits] = 100.0 * counts[hits] / keys;
}
