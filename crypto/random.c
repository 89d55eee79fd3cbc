/* Every seal draws a nonce, and the system call for it costs a fifth as much as sealing 4 KiB. Linux 6.11 has
 * getrandom in the vDSO, which glibc uses only from 2.41, so this calls it directly. Its state is safe where
 * a buffer of ours would not be: the kernel voids it on a fork and when a virtual machine is copied. */
#include "crypto/keys.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

/* Up to here, getrandom(2) never comes back short. */
enum { MAX_KERNEL_LEN = 256 };

typedef ssize_t vdso_getrandom(void *out, size_t len, unsigned flags, void *state, size_t state_len);

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t state_key;
static vdso_getrandom *vdso; /* NULL if the kernel has none. */

/* The kernel's struct vgetrandom_opaque_params, which says how to map a thread's state. */
static struct {
    uint32_t len, protection, flags, reserved[13];
} mapping;

static void state_free(void *state)
{
    munmap(state, mapping.len);
}

static void set_up(void)
{
    void *library = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        return;
    vdso_getrandom *found = (vdso_getrandom *)dlsym(library, "__vdso_getrandom");
    if (!found)
        found = (vdso_getrandom *)dlsym(library, "__kernel_getrandom");
    if (found && found(NULL, 0, 0, &mapping, SIZE_MAX) == 0 &&
        pthread_key_create(&state_key, state_free) == 0)
        vdso = found;
}

/* The calling thread's, or NULL if it must make the system call. */
static void *state_get(void)
{
    pthread_once(&once, set_up);
    if (!vdso)
        return NULL;
    void *state = pthread_getspecific(state_key);
    if (state)
        return state;
    state = mmap(NULL, mapping.len, (int)mapping.protection, (int)mapping.flags, -1, 0);
    if (state == MAP_FAILED)
        return NULL;
    if (pthread_setspecific(state_key, state)) {
        state_free(state);
        return NULL;
    }
    return state;
}

int dfs_random(void *out, size_t len)
{
    if (len > MAX_KERNEL_LEN)
        return len <= INT_MAX && RAND_bytes(out, (int)len) == 1 ? 0 : -EIO;
    void *state = state_get();
    if (state && vdso(out, len, 0, state, mapping.len) == (ssize_t)len)
        return 0;
    return TEMP_FAILURE_RETRY(getrandom(out, len, 0)) == (ssize_t)len ? 0 : -EIO;
}
