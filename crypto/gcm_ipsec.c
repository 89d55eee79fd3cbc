/* AES-256-GCM from Intel's libipsec-mb. Unlike OpenSSL 3.0, it encrypts four blocks with one instruction
 * where the processor has VAES. */
#include "crypto/gcm.h"

#ifdef DYNAFS_HAVE_IPSEC_MB

#include "crypto/memory.h"
#include "kernels/bytes.h"

#include <intel-ipsec-mb.h>

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

/* The library's functions for one set of instructions. They keep nothing between calls. */
struct functions {
    aes_gcm_pre_t schedule;
    aes_gcm_enc_dec_t encrypt, decrypt;
};

static struct functions avx2, avx512;

/* It has a page of its own, which stays out of core dumps, children and, where the limit allows, swap. */
struct state {
    struct gcm_key_data schedule;
    struct gcm_context_data message;
    const struct functions *functions;
    struct dfs_key key;
    uint8_t tag[DFS_TAG_LEN]; /* The right tag of a forged message is a secret too. */
    bool keyed;
};

static void *state_new(const struct functions *functions)
{
    struct state *state = dfs_memory_map(sizeof *state);
    if (!state)
        return NULL;
    mlock(state, sizeof *state);
    state->functions = functions;
    return state;
}

static void state_free(void *state)
{
    dfs_memory_unmap(state, sizeof(struct state));
}

/* Both directions end by computing the tag of the ciphertext. */
static void transform(struct state *state, aes_gcm_enc_dec_t direction, void *out, uint8_t tag[DFS_TAG_LEN],
                      const void *in, size_t len, const struct dfs_aead_params *params)
{
    if (!state->keyed || !dfs_secrets_equal(&state->key, params->key, DFS_KEY_LEN)) {
        state->key = *params->key;
        state->functions->schedule(state->key.bytes, &state->schedule);
        state->keyed = true;
    }
    direction(&state->schedule, &state->message, out, in, len, params->nonce.bytes, params->ad,
              params->ad_len, tag, DFS_TAG_LEN);
}

static int seal_message(void *pointer, void *out, uint8_t tag[DFS_TAG_LEN], const void *in, size_t len,
                        const struct dfs_aead_params *params)
{
    struct state *state = pointer;
    transform(state, state->functions->encrypt, out, tag, in, len, params);
    return 0;
}

static int open_message(void *pointer, void *out, const void *in, size_t len, const uint8_t tag[DFS_TAG_LEN],
                        const struct dfs_aead_params *params)
{
    struct state *state = pointer;
    /* The library returns without a word when it dislikes an argument, so start from a tag that is wrong. */
    dfs_store64(state->tag, ~dfs_load64(tag));
    transform(state, state->functions->decrypt, out, state->tag, in, len, params);
    return dfs_secrets_equal(state->tag, tag, DFS_TAG_LEN) ? 0 : -EBADMSG;
}

/* The library hands out its functions in a manager, after a self-test. A library that was built without
 * SAFE_DATA leaves keys in registers and on the stack, so we do without it. */
static void load(struct functions *functions, void (*init)(IMB_MGR *manager))
{
    IMB_MGR *manager = alloc_mb_mgr(0);
    if (!manager)
        return;
    init(manager);
    if (imb_get_errno(manager) == 0 && manager->features & IMB_FEATURE_SAFE_DATA)
        *functions = (struct functions){manager->gcm256_pre, manager->gcm256_enc, manager->gcm256_dec};
    free_mb_mgr(manager);
}

/* The library asks only the processor what it has. The compiler's test also asks whether the kernel saves
 * those registers. */
static void load_avx2(void)
{
    if (__builtin_cpu_supports("avx2") && (imb_get_feature_flags() & IMB_CPUFLAGS_AVX2) == IMB_CPUFLAGS_AVX2)
        load(&avx2, init_mb_mgr_avx2);
}

/* Without VAES, the library's AVX-512 code encrypts one block at a time, as its AVX2 code does. */
static void load_avx512(void)
{
    const uint64_t needed = IMB_CPUFLAGS_AVX512 | IMB_FEATURE_VAES | IMB_FEATURE_VPCLMULQDQ;
    if (__builtin_cpu_supports("avx512f") && (imb_get_feature_flags() & needed) == needed)
        load(&avx512, init_mb_mgr_avx512);
}

static void *state_new_avx2(void)
{
    return state_new(&avx2);
}

static void *state_new_avx512(void)
{
    return state_new(&avx512);
}

const struct dfs_gcm *dfs_gcm_ipsec_avx2(void)
{
    static const struct dfs_gcm gcm = {state_new_avx2, state_free, seal_message, open_message};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_avx2);
    return avx2.schedule ? &gcm : NULL;
}

const struct dfs_gcm *dfs_gcm_ipsec_avx512(void)
{
    static const struct dfs_gcm gcm = {state_new_avx512, state_free, seal_message, open_message};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_avx512);
    return avx512.schedule ? &gcm : NULL;
}

#else

const struct dfs_gcm *dfs_gcm_ipsec_avx2(void)
{
    return NULL;
}

const struct dfs_gcm *dfs_gcm_ipsec_avx512(void)
{
    return NULL;
}

#endif
