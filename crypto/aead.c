/* Chooses whose AES-256-GCM runs, and gives each thread a state of that library. */
#include "crypto/aead.h"

#include "crypto/gcm.h"
#include "kernels/bytes.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

static const struct {
    const char *name;
    const struct dfs_gcm *(*load)(void);
} codes[DFS_AEAD_COUNT] = {
    [DFS_AEAD_OPENSSL] = {"openssl", dfs_gcm_openssl},
    [DFS_AEAD_IPSEC_AVX2] = {"ipsec-mb-avx2", dfs_gcm_ipsec_avx2},
    [DFS_AEAD_IPSEC_AVX512] = {"ipsec-mb-avx512", dfs_gcm_ipsec_avx512},
};

struct context {
    enum dfs_aead_code code;
    const struct dfs_gcm *gcm;
    void *state; /* NULL until the context is begun. */
};

static bool context_begin(struct context *context, enum dfs_aead_code code)
{
    context->code = code;
    context->gcm = codes[code].load();
    context->state = context->gcm->state_new();
    return context->state;
}

static void context_end(void *pointer)
{
    struct context *context = pointer;
    if (context->state)
        context->gcm->state_free(context->state);
    context->state = NULL;
}

const char *dfs_aead_name(enum dfs_aead_code code)
{
    return codes[code].name;
}

bool dfs_aead_available(enum dfs_aead_code code)
{
    return codes[code].load();
}

/* The race runs on messages as long as a chunk or a page. Each side's best lap counts, since the first laps
 * wake the vector units and any lap can be interrupted. */
enum { RACE_LEN = 4096, RACE_LAPS = 16, LAP_MESSAGES = 4 };

static uint64_t time_lap(const struct context *context)
{
    _Alignas(64) uint8_t message[RACE_LEN] = {0};
    uint8_t tag[DFS_TAG_LEN];
    const struct dfs_aead_params params = {.key = &(struct dfs_key){{0}}};
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (unsigned i = 0; i < LAP_MESSAGES; i++)
        if (context->gcm->seal(context->state, message, tag, message, sizeof message, &params))
            return UINT64_MAX;
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec) * 1000000000 + (end.tv_nsec - start.tv_nsec);
}

/* Which library is the faster depends on the versions of both as well as on the processor: OpenSSL has VAES
 * from 3.1 on. So we time them, rather than keep a table. */
static bool beats_openssl(enum dfs_aead_code code)
{
    struct context openssl = {0}, rival = {0};
    uint64_t openssl_ns = UINT64_MAX, rival_ns = UINT64_MAX;
    if (context_begin(&openssl, DFS_AEAD_OPENSSL) && context_begin(&rival, code)) {
        for (unsigned lap = 0; lap < RACE_LAPS; lap++) {
            openssl_ns = dfs_min(openssl_ns, time_lap(&openssl));
            rival_ns = dfs_min(rival_ns, time_lap(&rival));
        }
    }
    context_end(&openssl);
    context_end(&rival);
    return rival_ns < openssl_ns;
}

static enum dfs_aead_code best = DFS_AEAD_OPENSSL;
static _Atomic enum dfs_aead_code current = DFS_AEAD_COUNT; /* Until the first use, or until it is forced. */

static void find_best(void)
{
    enum dfs_aead_code widest =
        dfs_aead_available(DFS_AEAD_IPSEC_AVX512) ? DFS_AEAD_IPSEC_AVX512 : DFS_AEAD_IPSEC_AVX2;
    if (dfs_aead_available(widest) && beats_openssl(widest))
        best = widest;
}

enum dfs_aead_code dfs_aead_best(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_best);
    return best;
}

enum dfs_aead_code dfs_aead_current(void)
{
    enum dfs_aead_code code = current;
    if (code == DFS_AEAD_COUNT)
        atomic_compare_exchange_strong(&current, &code, dfs_aead_best());
    return current;
}

bool dfs_aead_force(enum dfs_aead_code code)
{
    if (!dfs_aead_available(code))
        return false;
    current = code;
    return true;
}

static _Thread_local struct context thread_context;
static pthread_key_t at_thread_exit;
static bool hooked;

void dfs_aead_forget(void)
{
    context_end(&thread_context);
}

/* A child does not inherit the memory that a state may lie in, so a thread gives its own up before it
 * forks. */
static void set_hooks(void)
{
    hooked = pthread_key_create(&at_thread_exit, context_end) == 0 &&
             pthread_atfork(dfs_aead_forget, NULL, NULL) == 0;
}

static bool renew_thread_context(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_hooks);
    dfs_aead_forget();
    return hooked && pthread_setspecific(at_thread_exit, &thread_context) == 0 &&
           context_begin(&thread_context, dfs_aead_current());
}

/* Returns the calling thread's context, or NULL if the message is too long or the library fails. */
static inline struct context *context_for(size_t len, const struct dfs_aead_params *params)
{
    if (len > INT_MAX || params->ad_len > INT_MAX)
        return NULL;
    bool ready = thread_context.state && thread_context.code == current;
    return ready || renew_thread_context() ? &thread_context : NULL;
}

int dfs_aead_seal(void *out, uint8_t tag[DFS_TAG_LEN], const void *in, size_t len,
                  const struct dfs_aead_params *params)
{
    struct context *context = context_for(len, params);
    return context ? context->gcm->seal(context->state, out, tag, in, len, params) : -EIO;
}

int dfs_aead_open(void *out, const void *in, size_t len, const uint8_t tag[DFS_TAG_LEN],
                  const struct dfs_aead_params *params)
{
    struct context *context = context_for(len, params);
    int err = context ? context->gcm->open(context->state, out, in, len, tag, params) : -EIO;
    if (err && len)
        explicit_bzero(out, len);
    return err;
}
