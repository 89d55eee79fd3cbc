#include "crypto/file_keys.h"

#include "kernels/bytes.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Other threads may still be using tables that larger ones have replaced, so those stay on a list. */
struct tables_node {
    struct tables_node *smaller;
    struct dfs_tables tables;
    uint64_t words[];
};

struct dfs_file_keys {
    struct dfs_key envelope;
    struct dfs_master_key secret; /* The rarer keys come from this, so that no file keeps the master key. */
    struct dfs_file_nonce nonce;
    struct tables_node *_Atomic tables[DFS_PAPER_COUNT];
};

/* The papers' N: the file nonce, then under a bare suite the rest, or else zeros. */
enum {
    N_NONCE_OFF = DFS_FILE_NONCE_LEN,
    N_CHUNK_OFF = N_NONCE_OFF + DFS_NONCE_LEN,
    N_LEN_OFF = N_CHUNK_OFF + 8,
    N_SUITE_OFF = N_LEN_OFF + 4,
};

int dfs_file_keys_new(struct dfs_file_keys **keys, const struct dfs_master_key *master,
                      const struct dfs_file_nonce *nonce)
{
    struct dfs_file_keys *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;
    made->nonce = *nonce;
    int err = dfs_derive(&made->envelope, DFS_KEY_LEN, master, "dynafs file envelope", nonce, sizeof *nonce);
    if (!err)
        err = dfs_derive(&made->secret, DFS_KEY_LEN, master, "dynafs file secret", nonce, sizeof *nonce);
    if (err) {
        dfs_file_keys_free(made);
        return err;
    }
    *keys = made;
    return 0;
}

static void node_free(struct tables_node *node)
{
    explicit_bzero(node, sizeof *node + node->tables.count * sizeof node->words[0]);
    free(node);
}

void dfs_file_keys_free(struct dfs_file_keys *keys)
{
    if (!keys)
        return;
    for (size_t cipher = 0; cipher < DFS_PAPER_COUNT; cipher++) {
        struct tables_node *node = keys->tables[cipher];
        while (node) {
            struct tables_node *smaller = node->smaller;
            node_free(node);
            node = smaller;
        }
    }
    explicit_bzero(keys, sizeof *keys);
    free(keys);
}

int dfs_file_envelope_key(struct dfs_key *key, const struct dfs_file_keys *keys,
                          const struct dfs_suite *suite)
{
    uint8_t id = suite->id;
    if (suite->envelope == DFS_ENVELOPE_SIV || suite->envelope == DFS_ENVELOPE_SIV_FK)
        return dfs_derive(key, sizeof *key, &keys->secret, "dynafs siv key", &id, sizeof id);
    *key = keys->envelope;
    return 0;
}

static int fill_tables(struct dfs_tables *tables, const struct dfs_file_keys *keys,
                       struct dfs_paper_nonce *nonce)
{
    struct dfs_paper_secret secret;
    memcpy(nonce->bytes, &keys->nonce, DFS_FILE_NONCE_LEN);
    int err = dfs_derive(&secret, sizeof secret, &keys->secret, "dynafs paper key", "", 0);
    if (!err)
        err = dfs_paper_fill_tables(tables, &secret, nonce);
    explicit_bzero(&secret, sizeof secret);
    return err;
}

static struct tables_node *node_new(const struct dfs_file_keys *keys, enum dfs_paper_id cipher, size_t count)
{
    struct tables_node *node = malloc(sizeof *node + count * sizeof node->words[0]);
    if (!node)
        return NULL;
    node->tables.cipher = cipher;
    node->tables.count = count;
    node->tables.words = node->words;
    struct dfs_paper_nonce nonce = {{0}};
    if (fill_tables(&node->tables, keys, &nonce)) {
        node_free(node);
        return NULL;
    }
    return node;
}

const struct dfs_tables *dfs_file_tables(struct dfs_file_keys *keys, enum dfs_paper_id cipher,
                                         uint64_t first_word, size_t len)
{
    size_t count = dfs_tables_count(cipher, first_word, len);
    struct tables_node *current = keys->tables[cipher];
    if (current && current->tables.count >= count)
        return &current->tables;

    /* Most files are small and written once, so the first tables just fit. A file that outgrows them gets
     * whole ones, or for ORSCA, which has no period, twice as many. */
    if (current)
        count = cipher == DFS_PAPER_ORSCA ? dfs_max(count, 2 * current->tables.count)
                                          : dfs_tables_count(cipher, DFS_SEEDS, 0);
    struct tables_node *made = node_new(keys, cipher, count);
    if (!made)
        return NULL;
    while (!current || current->tables.count < count) {
        made->smaller = current;
        if (atomic_compare_exchange_strong(&keys->tables[cipher], &current, made))
            return &made->tables;
    }
    node_free(made);
    return &current->tables;
}

int dfs_file_bare_tables(struct dfs_bare_tables *bare, const struct dfs_file_keys *keys,
                         const struct dfs_suite *suite, struct dfs_nonce nonce, uint64_t chunk_no, size_t len)
{
    struct dfs_paper_nonce both = {{0}};
    memcpy(both.bytes + N_NONCE_OFF, &nonce, sizeof nonce);
    dfs_store64(both.bytes + N_CHUNK_OFF, chunk_no);
    dfs_store32(both.bytes + N_LEN_OFF, len);
    both.bytes[N_SUITE_OFF] = suite->id;
    bare->tables.cipher = suite->paper;
    bare->tables.count = dfs_tables_count(suite->paper, 0, len);
    bare->tables.words = bare->words;
    return fill_tables(&bare->tables, keys, &both);
}
