#include "crypto/suite.h"

#include "crypto/keys.h"
#include "kernels/bytes.h"
#include "kernels/stream.h"

static const struct dfs_suite suites[DFS_SUITE_COUNT] = {
    {"aes-256-gcm", DFS_SUITE_GCM, DFS_ENVELOPE_GCM, .on_gpu = true},
    {"meaa+gcm", DFS_SUITE_MEAA_GCM, DFS_ENVELOPE_GCM, DFS_PAPER_MEAA, .layered = true, .on_gpu = true},
    {"maa+gcm", DFS_SUITE_MAA_GCM, DFS_ENVELOPE_GCM, DFS_PAPER_MAA, .layered = true},
    {"meaa-bare", DFS_SUITE_MEAA_BARE, DFS_ENVELOPE_NONE, DFS_PAPER_MEAA, .layered = true, .on_gpu = true},
    {"maa-bare", DFS_SUITE_MAA_BARE, DFS_ENVELOPE_NONE, DFS_PAPER_MAA, .layered = true},
    {"orsca+gcm", DFS_SUITE_ORSCA_GCM, DFS_ENVELOPE_GCM, DFS_PAPER_ORSCA, .layered = true, .on_gpu = true},
    {"plbc+gcm", DFS_SUITE_PLBC_GCM, DFS_ENVELOPE_GCM, DFS_PAPER_PLBC, .layered = true, .on_gpu = true},
    {"aes-256-gcm-siv", DFS_SUITE_GCM_SIV, .envelope = DFS_ENVELOPE_SIV},
    {"aes-gcm-siv-fk", DFS_SUITE_GCM_SIV_FK, .envelope = DFS_ENVELOPE_SIV_FK},
};

static const struct dfs_cipher ciphers[] = {
    {DFS_CIPHER_MEAA, "meaa", DFS_SUITE_MAA_GCM, DFS_SUITE_MEAA_GCM, false,
     "the AES-256-GCM envelope around MEAA or MAA"},
    {DFS_CIPHER_GCM, "aes-256-gcm", DFS_SUITE_GCM, DFS_SUITE_GCM, false,
     "AES-256-GCM alone: as safe, and faster"},
    {DFS_CIPHER_ORSCA, "orsca", DFS_SUITE_ORSCA_GCM, DFS_SUITE_ORSCA_GCM, false,
     "the AES-256-GCM envelope around ORSCA"},
    {DFS_CIPHER_PLBC, "plbc", DFS_SUITE_PLBC_GCM, DFS_SUITE_PLBC_GCM, false,
     "the AES-256-GCM envelope around PLBC"},
    {DFS_CIPHER_GCM_SIV, "aes-256-gcm-siv", DFS_SUITE_GCM_SIV, 0, false, "AES-256-GCM-SIV (RFC 8452)"},
    {DFS_CIPHER_MEAA_BARE, "meaa-bare", DFS_SUITE_MAA_BARE, DFS_SUITE_MEAA_BARE, true,
     "nothing: MEAA and MAA leak plaintext and accept forgeries"},
    {DFS_CIPHER_GCM_SIV_FK, "aes-gcm-siv-fk", DFS_SUITE_GCM_SIV_FK, 0, true,
     "an unanalysed variant of AES-GCM-SIV whose keys overlap"},
};

const struct dfs_cipher *dfs_cipher_at(size_t index)
{
    return index < DFS_COUNT(ciphers) ? &ciphers[index] : NULL;
}

const struct dfs_cipher *dfs_cipher_by_id(unsigned id)
{
    for (size_t i = 0; i < DFS_COUNT(ciphers); i++)
        if (ciphers[i].id == id)
            return &ciphers[i];
    return NULL;
}

const struct dfs_cipher *dfs_cipher_by_name(const char *name)
{
    for (size_t i = 0; i < DFS_COUNT(ciphers); i++)
        if (strcmp(ciphers[i].name, name) == 0)
            return &ciphers[i];
    return NULL;
}

const struct dfs_suite *dfs_suite_by_id(unsigned id)
{
    return id >= 1 && id <= DFS_COUNT(suites) ? &suites[id - 1] : NULL;
}

size_t dfs_suite_tags_len(unsigned suite)
{
    const struct dfs_suite *row = dfs_suite_by_id(suite);
    if (!row)
        return 0;
    return (row->envelope != DFS_ENVELOPE_NONE ? DFS_TAG_LEN : 0) +
           (row->layered && dfs_paper_has_mac(row->paper) ? DFS_MAC_LEN : 0);
}
