/* The attacks behind the findings. They know the ciphers' definitions, and no key. */
#include "tools/bench/findings.h"

#include "kernels/bytes.h"

enum {
    WORDS = DFS_FINDING_LEN / DFS_WORD_LEN,
    KNOWN_WORDS = (8 << 10) / DFS_WORD_LEN,
    ORSCA_LANES = WORDS / DFS_ORSCA_STEPS,
    SECTOR_LEN = 512,
};

static uint64_t keystream_at(const uint8_t *plain, const uint8_t *sealed, size_t index)
{
    return dfs_load64(plain + index * DFS_WORD_LEN) ^ dfs_load64(sealed + index * DFS_WORD_LEN);
}

/* Newton's method modulo 2^64: an odd number is its own inverse to 3 bits, and each step doubles them. */
static uint64_t inverse_of(uint64_t odd)
{
    uint64_t inverse = odd;
    for (int step = 0; step < 5; step++)
        inverse *= 2 - odd * inverse;
    return inverse;
}

static uint64_t undo_splitmix(uint64_t word)
{
    word = (word ^ word >> 31 ^ word >> 62) * inverse_of(DFS_SPLITMIX_SECOND);
    word = (word ^ word >> 27 ^ word >> 54) * inverse_of(DFS_SPLITMIX_FIRST);
    return (word ^ word >> 30 ^ word >> 60) - DFS_SPLITMIX_STEP;
}

/* Whether a keystream that was made from the known words alone decrypts all the others. */
static bool decrypts_the_rest(const uint64_t *guess, const uint8_t *plain, const uint8_t *sealed)
{
    for (size_t i = KNOWN_WORDS; i < WORDS; i++) {
        if (guess[i] != keystream_at(plain, sealed, i))
            return false;
    }
    return true;
}

static bool meaa_gives_its_table(const uint8_t *plain, const uint8_t *sealed)
{
    uint64_t table[DFS_SEEDS], guess[WORDS];
    for (size_t i = 0; i < KNOWN_WORDS; i++)
        table[i] = undo_splitmix(keystream_at(plain, sealed, i)) ^ i;
    for (size_t i = 0; i < WORDS; i++)
        guess[i] = dfs_splitmix(i ^ table[i % DFS_SEEDS]);
    return decrypts_the_rest(guess, plain, sealed);
}

static void swap_two_sectors(uint8_t *sealed, struct dfs_draw *draw)
{
    const size_t sectors = DFS_FINDING_LEN / SECTOR_LEN;
    size_t first = dfs_draw_word(draw) % sectors;
    size_t second = (first + 1 + dfs_draw_word(draw) % (sectors - 1)) % sectors;
    uint8_t held[SECTOR_LEN];
    memcpy(held, sealed + first * SECTOR_LEN, SECTOR_LEN);
    memcpy(sealed + first * SECTOR_LEN, sealed + second * SECTOR_LEN, SECTOR_LEN);
    memcpy(sealed + second * SECTOR_LEN, held, SECTOR_LEN);
}

static void xor_four_words(uint8_t *sealed, struct dfs_draw *draw)
{
    static const size_t words[] = {0, 1, 4, 5};
    uint64_t change = dfs_draw_word(draw) | 1;
    for (size_t i = 0; i < DFS_COUNT(words); i++) {
        uint8_t *word = sealed + words[i] * DFS_WORD_LEN;
        dfs_store64(word, dfs_load64(word) ^ change);
    }
}

/* Trying the 2^16 values of bytes 1 and 6 finds the later word exactly if the other six bytes agree. */
static bool maa_keeps_six_bytes(const uint8_t *plain, const uint8_t *sealed)
{
    const uint64_t unknown = UINT64_C(0xff) << 8 | UINT64_C(0xff) << 48;
    for (size_t i = DFS_MAA_PERIOD; i < WORDS; i++) {
        uint64_t known = undo_splitmix(keystream_at(plain, sealed, i - DFS_MAA_PERIOD));
        if ((known ^ undo_splitmix(keystream_at(plain, sealed, i))) & ~unknown)
            return false;
    }
    return true;
}

/* The known words miss an entry of a box about once in 600 keys. A permutation has one value left for it. */
static void complete_box(uint8_t *box, const bool *seen)
{
    uint8_t unused = 0; /* All 256 values XOR to zero. */
    for (size_t i = 0; i < DFS_BOX_LEN; i++)
        unused ^= seen[i] ? box[i] : 0;
    for (size_t i = 0; i < DFS_BOX_LEN; i++)
        box[i] = seen[i] ? box[i] : unused;
}

static bool orsca_gives_its_boxes(const uint8_t *plain, const uint8_t *sealed)
{
    uint64_t guess[WORDS];
    uint8_t boxes[DFS_BOXES_LEN] = {0};
    bool seen[DFS_BOXES_LEN] = {0};
    for (size_t i = 0; i < KNOWN_WORDS; i++)
        guess[i] = keystream_at(plain, sealed, i);
    for (size_t i = ORSCA_LANES; i < KNOWN_WORDS; i++) {
        uint64_t input = dfs_splitmix(guess[i - ORSCA_LANES]);
        for (unsigned byte = 0; byte < DFS_WORD_LEN; byte++) {
            size_t entry = byte % 2 * DFS_BOX_LEN + (input >> 8 * byte & 0xff);
            boxes[entry] = guess[i] >> 8 * byte;
            seen[entry] = true;
        }
    }
    complete_box(boxes, seen);
    complete_box(boxes + DFS_BOX_LEN, seen + DFS_BOX_LEN);
    for (size_t i = KNOWN_WORDS; i < WORDS; i++)
        guess[i] = dfs_orsca_round(guess[i - ORSCA_LANES], boxes);
    return decrypts_the_rest(guess, plain, sealed);
}

static bool plbc_keeps_seven_bytes(const uint8_t *plain, const uint8_t *sealed)
{
    const uint64_t unknown = UINT64_C(0xff) << 8;
    for (size_t i = DFS_SEEDS; i < WORDS; i += 2) {
        if ((keystream_at(plain, sealed, i - DFS_SEEDS) ^ keystream_at(plain, sealed, i)) & ~unknown)
            return false;
    }
    return true;
}

const struct dfs_finding dfs_findings[DFS_FINDINGS] = {
    {DFS_PAPER_MEAA, "8 KiB of known plaintext decrypt the rest",
     "SplitMix64 can be undone, which bares a table of 1024 words", .leaks = meaa_gives_its_table},
    {DFS_PAPER_MEAA, "two 512-byte sectors can trade places under one MAC",
     "the MAC sees a position only modulo 64 words", .forge = swap_two_sectors},
    {DFS_PAPER_MAA, "one value XORed into words 0, 1, 4 and 5 keeps the MAC",
     "it cancels within each group, and then between the two", .forge = xor_four_words},
    {DFS_PAPER_MAA, "a known word leaves 16 bits to guess 4 KiB later",
     "the round carries that step of the counter into two bytes only", .leaks = maa_keeps_six_bytes},
    {DFS_PAPER_ORSCA, "8 KiB of known plaintext decrypt the rest",
     "each keystream word is a lane's state, and two in a row expose the boxes",
     .leaks = orsca_gives_its_boxes},
    {DFS_PAPER_PLBC, "a known even word gives 7 of 8 bytes 8 KiB later",
     "an even word is a counter, substituted byte by byte", .leaks = plbc_keeps_seven_bytes},
};
