#include "tools/bench/published.h"

#include <math.h>

#include "kernels/bytes.h"

#define MEAN(value)                                                                                          \
    {                                                                                                        \
        NAN, (value), NAN, NAN                                                                               \
    }

/* The figures are from MEAA's and ORSCA's Table 2, PLBC's Table 3, and the text around them. */
static const struct dfs_paper_figure figures[] = {
    {DFS_PAPER_MEAA, DFS_DIFFERENCE, {49.483643, 49.994884, 50.594482, 0.17627896}, NULL},
    {DFS_PAPER_MEAA, DFS_KEY_SENSITIVITY, {49.44214, 49.99309, 50.62256, 0.17250678}, NULL},
    {DFS_PAPER_MEAA, DFS_DYNAMIC_KEY_SENSITIVITY, MEAN(50),
     "The paper's text flips a bit of the dynamic key, and its figure a bit of the secret key. Only the "
     "second "
     "gives 50%: a bit of the dynamic key reaches one box or the seeds, and the rest stays as it was."},
    {DFS_PAPER_MEAA,
     DFS_ENTROPY,
     {7.9760695, 7.9812775, 7.9858017, 0.0016981743},
     "Random bytes of this length give 7.9820, as the control shows. The paper's mean fits a message about "
     "4% "
     "shorter than its other rows do. We do not know why."},
    {DFS_PAPER_MEAA, DFS_CORRELATION, {-0.03311749, 0.0004095363, 0.033906624, 0.009799017}, NULL},
    {DFS_PAPER_MEAA, DFS_MAC_KEY_SENSITIVITY, {40.625, 50.190624, 58.984375, 3.1805573}, NULL},
    {DFS_PAPER_MEAA, DFS_MAC_MESSAGE_SENSITIVITY, MEAN(50), NULL},
    {DFS_PAPER_MEAA, DFS_MAC_ENTROPY, {4.5, 4.8850837, 5.0, 0.085197344}, NULL},
    {DFS_PAPER_MEAA, DFS_MAC_DISTINCT, {25, 30.191, 32, 1.307}, NULL},

    {DFS_PAPER_MAA, DFS_ENTROPY_32, MEAN(5),
     "5 is the maximum, for 32 bytes that all differ. Random bytes repeat now and then, and give 4.88."},
    {DFS_PAPER_MAA, DFS_CORRELATION, MEAN(0), NULL},
    {DFS_PAPER_MAA, DFS_MAC_KEY_SENSITIVITY, MEAN(50), NULL},
    {DFS_PAPER_MAA, DFS_MAC_MESSAGE_SENSITIVITY, MEAN(NAN),
     "The paper does not test this. Apart from the flipped bit, all four words of the MAC change by the same "
     "value. So the spread is twice the control's, and hits come in threes and fours."},

    {DFS_PAPER_ORSCA,
     DFS_DIFFERENCE,
     {48.6419, 49.9029, 52.3468, 0.71019},
     "The spread depends on the length, and the paper's fits about 620 bytes."},
    {DFS_PAPER_ORSCA,
     DFS_KEY_SENSITIVITY,
     {49.4873, 50.179, 50.836, 0.4277},
     "The paper's spread fits about 1,700 bytes. Its extremes lie within 1.7 deviations of its mean, where "
     "1,000 "
     "keys would reach about 3, so the row seems to come from far fewer."},
    {DFS_PAPER_ORSCA, DFS_DYNAMIC_KEY_SENSITIVITY, MEAN(50),
     "A bit of the dynamic key may change only one box, and then half the bytes of each lane's first word "
     "stay."},
    {DFS_PAPER_ORSCA,
     DFS_ENTROPY,
     {7.91, 7.943, 7.9618, 0.00654},
     "Entropy grows with the length, and the paper's mean fits about 3,200 bytes."},
    {DFS_PAPER_ORSCA, DFS_ENTROPY_256, MEAN(7.175), NULL},
    {DFS_PAPER_ORSCA,
     DFS_CORRELATION,
     {-0.1051, 0.00499, 0.0966, 0.038},
     "The paper's spread fits about 690 bytes. No one length gives all four rows of its table."},

    {DFS_PAPER_PLBC, DFS_DYNAMIC_KEY_SENSITIVITY, MEAN(NAN),
     "The paper does not test this. A bit that changes only the second box leaves half the keystream as it "
     "was."},
    {DFS_PAPER_PLBC,
     DFS_ENTROPY_32,
     {NAN, 4.9712, NAN, 0.0362},
     "The paper gives 5 as the maximum, which means 32 bytes. Its mean is more even than random bytes are: "
     "they give 4.88, as the control and MEAA's paper show. We found no reading that yields 4.97."},
    {DFS_PAPER_PLBC, DFS_CORRELATION, MEAN(0.000696), NULL},
};

static const struct {
    const char *title, *remark;
} papers[DFS_STATS_CIPHERS] = {
    [DFS_PAPER_MEAA] = {"Simultaneous Encryption and Authentication of Messages over GPUs", NULL},
    [DFS_PAPER_MAA] = {"Parallel Message Authentication Algorithm Implemented Over Multicore CPU", NULL},
    [DFS_PAPER_ORSCA] = {"ORSCA-GPU: one round stream cipher algorithm for GPU implementation", NULL},
    [DFS_PAPER_PLBC] =
        {"Parallel lightweight Block Cipher algorithm for Multicore CPUs",
         "The paper also lists a mean histogram of 748.98 and a mean probability of 0.003942. "
         "Whatever the cipher, those means are the length over 256 and 1/256 = 0.003906, so the "
         "chi-square stands in for them."},
    [DFS_STATS_CONTROL] =
        {"AES-128 in counter mode with HMAC-SHA-256",
         "In any stream cipher, one bit of the message changes one bit of the ciphertext. The "
         "papers get 50% by changing the key with each message, which is key sensitivity."},
};

const double dfs_published_hits[DFS_STATS_HITS] = {87.6, 11.2, 1.2, 0, 0};

const struct dfs_paper_figure *dfs_published_find(size_t cipher, enum dfs_measure measure)
{
    for (size_t i = 0; i < DFS_COUNT(figures); i++) {
        if (figures[i].cipher == cipher && figures[i].measure == measure)
            return &figures[i];
    }
    return NULL;
}

const char *dfs_published_title(size_t cipher)
{
    return papers[cipher].title;
}

const char *dfs_published_remark(size_t cipher)
{
    return papers[cipher].remark;
}

bool dfs_published_agrees(const struct dfs_summary *paper, const struct dfs_summary *ours, unsigned keys)
{
    double deviation = isnan(paper->deviation) ? ours->deviation : paper->deviation;
    double mean_error =
        sqrt(ours->deviation * ours->deviation / keys + deviation * deviation / DFS_STATS_KEYS);
    /* A normal sample's deviation has half the variance of its mean. */
    return fabs(paper->mean - ours->mean) <= 4 * mean_error &&
           fabs(deviation - ours->deviation) <= 4 * mean_error / M_SQRT2;
}
