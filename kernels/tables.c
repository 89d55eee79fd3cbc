#include "kernels/tables.h"

#include "kernels/bytes.h"

#include <errno.h>
#include <stdlib.h>

enum { BOX_KEY_LEN = 16, SEED_KEY_LEN = 32, SLOTS_PER_SEED = 4 };

/* Entries are as wide as registers, which spares the swap its partial-register merges. */
struct rc4 {
    uint32_t state[DFS_BOX_LEN];
    uint32_t i, j; /* `i` is that of the next step. */
};

static inline uint32_t schedule_step(uint32_t *state, uint32_t i, uint32_t j, uint8_t key_byte)
{
    uint32_t held = state[i];
    j = (j + key_byte + held) & 0xff;
    state[i] = state[j];
    state[j] = held;
    return j;
}

/* RC4's key schedule for both boxes and the seed generator. One alone is a chain of dependent loads, so the
 * three run side by side. */
static void schedule(struct rc4 rc4[3], const uint8_t key[DFS_DYNAMIC_KEY_LEN])
{
    for (uint32_t i = 0; i < DFS_BOX_LEN; i++)
        rc4[0].state[i] = rc4[1].state[i] = rc4[2].state[i] = i;
    uint32_t j0 = 0, j1 = 0, j2 = 0;
    for (uint32_t i = 0; i < DFS_BOX_LEN; i++) {
        j0 = schedule_step(rc4[0].state, i, j0, key[i % BOX_KEY_LEN]);
        j1 = schedule_step(rc4[1].state, i, j1, key[BOX_KEY_LEN + i % BOX_KEY_LEN]);
        j2 = schedule_step(rc4[2].state, i, j2, key[2 * BOX_KEY_LEN + i % SEED_KEY_LEN]);
    }
    rc4[2].i = 1;
    rc4[2].j = 0;
}

/* Each step loads the next one's entry before its own swap, so that the load need not wait to learn where the
 * swap goes. */
static inline uint64_t next_word(struct rc4 *rc4)
{
    uint32_t *state = rc4->state;
    uint32_t i = rc4->i, j = rc4->j, first = state[i];
    uint64_t word = 0;
    DFS_UNROLL
    for (unsigned byte = 0; byte < DFS_WORD_LEN; byte++) {
        j = (j + first) & 0xff;
        uint32_t next = (i + 1) & 0xff, ahead = state[next], second = state[j];
        state[i] = second;
        state[j] = first;
        word |= (uint64_t)state[(first + second) & 0xff] << 8 * byte;
        if (__builtin_expect(next == j, 0))
            ahead = *(volatile uint32_t *)&state[next]; /* Volatile keeps this a branch, and off the chain. */
        first = ahead;
        i = next;
    }
    rc4->i = i;
    rc4->j = j;
    return word;
}

/* Draws `count` distinct words. A hash table of their positions, plus one, finds the repeats. */
static int draw_seeds(uint64_t *seeds, size_t count, struct rc4 *rc4)
{
    uint32_t few[SLOTS_PER_SEED * DFS_SEEDS];
    size_t slot_count = 1;
    while (slot_count < SLOTS_PER_SEED * count)
        slot_count *= 2;
    uint32_t *slots = count <= DFS_SEEDS ? few : malloc(slot_count * sizeof *slots);
    if (!slots)
        return -ENOMEM;
    memset(slots, 0, slot_count * sizeof *slots);

    for (size_t drawn = 0; drawn < count;) {
        uint64_t seed = next_word(rc4);
        size_t slot = seed & (slot_count - 1);
        while (slots[slot] && seeds[slots[slot] - 1] != seed)
            slot = (slot + 1) & (slot_count - 1);
        if (!slots[slot]) {
            seeds[drawn++] = seed;
            slots[slot] = drawn;
        }
    }
    explicit_bzero(slots, slot_count * sizeof *slots);
    if (slots != few)
        free(slots);
    return 0;
}

static uint64_t key_word(const uint8_t *boxes, uint64_t index)
{
    return dfs_load64(boxes + DFS_WORD_LEN * (index & 63));
}

/* MEAA's EncryptFun up to its SplitMix64, less the XOR with `index`. */
static uint64_t meaa_entry(const uint8_t *boxes, uint64_t seed, uint64_t index)
{
    uint64_t key = key_word(boxes, index), start = index ^ key;
    uint64_t low = dfs_rotl32((uint32_t)seed, boxes[start % DFS_BOXES_LEN]);
    uint64_t high = dfs_rotl32(seed >> 32, -boxes[(start >> 32) % DFS_BOXES_LEN]);
    return key ^ low ^ high << 32;
}

uint64_t dfs_tables_meaa_entry(const struct dfs_tables *tables, uint64_t index)
{
    uint64_t entry = tables->words[index % DFS_SEEDS], epoch = index >> DFS_EPOCH_SHIFT;
    if (!epoch)
        return entry;
    /* The epoch only picks how far the seed's high half turns: undo epoch 0's turn and make this one's. */
    uint32_t key = key_word(tables->boxes, index) >> 32;
    unsigned turn = tables->boxes[key % DFS_BOXES_LEN] - tables->boxes[(key ^ epoch) % DFS_BOXES_LEN];
    return (uint32_t)entry | (uint64_t)(key ^ dfs_rotl32(key ^ entry >> 32, turn)) << 32;
}

void dfs_tables_copy_words(uint64_t *words, const struct dfs_tables *tables, uint64_t index)
{
    uint64_t epoch_start = index >> DFS_EPOCH_SHIFT << DFS_EPOCH_SHIFT;
    if (tables->cipher != DFS_PAPER_MEAA || !epoch_start) {
        memcpy(words, tables->words, tables->count * sizeof *words);
        return;
    }
    for (size_t i = 0; i < tables->count; i++)
        words[i] = dfs_tables_meaa_entry(tables, epoch_start + i);
}

static uint64_t xorshift(uint64_t word)
{
    word ^= word << 13;
    word ^= word >> 7;
    return word ^ word << 17;
}

/* MAA picks its seeds with a byte of the boxes, so only the first 256 exist for it. */
static int fill_maa(struct dfs_tables *tables, struct rc4 *rc4)
{
    uint64_t seeds[DFS_BOX_LEN];
    int err = draw_seeds(seeds, DFS_COUNT(seeds), rc4);
    for (size_t i = 0; !err && i < DFS_COUNT(seeds); i++)
        seeds[i] = xorshift(seeds[i]);
    for (size_t i = 0, count = tables->count; !err && i < count; i++)
        tables->words[i] = key_word(tables->boxes, i) ^ seeds[tables->boxes[i]];
    explicit_bzero(seeds, sizeof seeds);
    return err;
}

static int fill_from_own_seeds(struct dfs_tables *tables, struct rc4 *rc4)
{
    uint64_t *words = tables->words;
    int err = draw_seeds(words, tables->count, rc4);
    for (size_t i = 0; !err && tables->cipher == DFS_PAPER_MEAA && i < tables->count; i++)
        words[i] = meaa_entry(tables->boxes, words[i], i);
    for (size_t i = 0; !err && tables->cipher == DFS_PAPER_PLBC && i < tables->count; i++)
        words[i] ^= key_word(tables->boxes, i - i % 2);
    return err;
}

int dfs_tables_fill(struct dfs_tables *tables, const uint8_t dynamic_key[DFS_DYNAMIC_KEY_LEN])
{
    struct rc4 rc4[3];
    schedule(rc4, dynamic_key);
    for (size_t i = 0; i < DFS_BOX_LEN; i++) {
        tables->boxes[i] = rc4[0].state[i];
        tables->boxes[DFS_BOX_LEN + i] = rc4[1].state[i];
    }
    int err =
        tables->cipher == DFS_PAPER_MAA ? fill_maa(tables, &rc4[2]) : fill_from_own_seeds(tables, &rc4[2]);
    explicit_bzero(rc4, sizeof rc4);
    return err;
}

size_t dfs_tables_count(enum dfs_paper_id cipher, uint64_t first_word, uint64_t len)
{
    uint64_t period = cipher == DFS_PAPER_MAA ? DFS_MAA_PERIOD : DFS_SEEDS;
    uint64_t reach = cipher == DFS_PAPER_ORSCA
                         ? dfs_orsca_lanes(len)
                         : dfs_min(dfs_min(first_word, period) + dfs_div_up(len, DFS_WORD_LEN), period);
    return dfs_div_up(dfs_max(reach, 1), DFS_STRIDE_WORDS) * DFS_STRIDE_WORDS;
}
