#include "fs/header/slot.h"

#include <argon2.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <time.h>
#include <unistd.h>

#include "crypto/aead.h"
#include "fs/base/clock.h"
#include "kernels/bytes.h"

enum {
    KIND_OFF = 0,
    MEMORY_OFF = 4,
    PASSES_OFF = 8,
    LANES_OFF = 12,
    CREATED_OFF = 16,
    SALT_OFF = 24,
    NONCE_OFF = SALT_OFF + DFS_SALT_LEN,
    WRAPPED_OFF = NONCE_OFF + DFS_NONCE_LEN,
    TAG_OFF = WRAPPED_OFF + DFS_KEY_LEN,
    AD_LEN = DFS_VOLUME_ID_LEN + NONCE_OFF,
};

enum {
    LANES = 4, /* As RFC 9106 recommends. */
    MAX_LANES = 16,
    MAX_PASSES = 2048,       /* Each pass starts threads, so it takes time even over little memory. */
    MAX_WORK_MIB = 32 << 10, /* Memory times passes: about half a minute of one core. */
};

static uint32_t max_passes(uint32_t memory_mib)
{
    return dfs_min(MAX_PASSES, MAX_WORK_MIB / memory_mib);
}

bool dfs_kdf_is_sane(const struct dfs_kdf_cost *cost)
{
    return cost->memory_mib >= 1 && cost->memory_mib <= DFS_KDF_MAX_MIB && cost->lanes >= 1 &&
           cost->lanes <= MAX_LANES && cost->passes >= 1 && cost->passes <= max_passes(cost->memory_mib);
}

static int stretch(struct dfs_key *key, const void *secret, size_t len, const struct dfs_slot *slot,
                   struct dfs_error *error)
{
    const struct dfs_kdf_cost *cost = &slot->cost;
    if (!dfs_kdf_is_sane(cost))
        return dfs_fail(error, -EINVAL, "the cost of the password hash is out of range");
    /* The kernel may grant more memory than the machine has, and kill a process when it is used. So we refuse
     * such a cost ourselves. */
    uint64_t machine_mib = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) >> 20;
    int status = cost->memory_mib >= machine_mib
                     ? ARGON2_MEMORY_ALLOCATION_ERROR
                     : argon2id_hash_raw(cost->passes, cost->memory_mib << 10, cost->lanes, secret, len,
                                         slot->salt, sizeof slot->salt, key->bytes, sizeof key->bytes);
    if (status == ARGON2_MEMORY_ALLOCATION_ERROR)
        return dfs_fail(error, -ENOMEM,
                        "the password hash cannot get its %u MiB of memory; free some, or use a key made "
                        "with a lower --kdf-memory",
                        cost->memory_mib);
    if (status != ARGON2_OK)
        return dfs_fail(error, -EIO, "the password hash failed: %s", argon2_error_message(status));
    return 0;
}

/* The first pass is slower than the rest, because it also takes the page faults. So trials grow until one
 * lasts a third of the target, and only that one is scaled up. */
int dfs_kdf_tune(struct dfs_kdf_cost *cost, uint32_t memory_mib, uint32_t target_ms, struct dfs_error *error)
{
    const uint64_t target_ns = target_ms * DFS_MS;
    struct dfs_slot trial = {.cost = {memory_mib, 1, LANES}};
    for (;;) {
        struct dfs_key key;
        uint64_t start_ns = dfs_now_ns();
        int err = stretch(&key, "", 0, &trial, error);
        if (err)
            return err;
        uint64_t took_ns = dfs_max(dfs_now_ns() - start_ns, 1);
        uint64_t estimate = dfs_max((trial.cost.passes * target_ns + took_ns / 2) / took_ns, 1);
        uint32_t most = max_passes(memory_mib);
        if (took_ns >= target_ns / 3 || trial.cost.passes == most) {
            *cost = (struct dfs_kdf_cost){memory_mib, dfs_min(estimate, most), LANES};
            return 0;
        }
        trial.cost.passes = dfs_min(dfs_max(estimate / 2, 2 * trial.cost.passes), most);
    }
}

void dfs_slot_encode(uint8_t out[static DFS_SLOT_LEN], const struct dfs_slot *slot)
{
    memset(out, 0, DFS_SLOT_LEN);
    if (slot->kind == DFS_SECRET_NONE)
        return;
    dfs_store32(out + KIND_OFF, slot->kind);
    dfs_store32(out + MEMORY_OFF, slot->cost.memory_mib);
    dfs_store32(out + PASSES_OFF, slot->cost.passes);
    dfs_store32(out + LANES_OFF, slot->cost.lanes);
    dfs_store64(out + CREATED_OFF, slot->created);
    memcpy(out + SALT_OFF, slot->salt, DFS_SALT_LEN);
    memcpy(out + NONCE_OFF, slot->nonce.bytes, DFS_NONCE_LEN);
    memcpy(out + WRAPPED_OFF, slot->wrapped, DFS_KEY_LEN);
    memcpy(out + TAG_OFF, slot->tag, DFS_TAG_LEN);
}

static bool encodes_as(const struct dfs_slot *slot, const uint8_t bytes[static DFS_SLOT_LEN])
{
    uint8_t encoded[DFS_SLOT_LEN];
    dfs_slot_encode(encoded, slot);
    return memcmp(encoded, bytes, DFS_SLOT_LEN) == 0;
}

bool dfs_slot_decode(struct dfs_slot *slot, const uint8_t in[static DFS_SLOT_LEN])
{
    slot->kind = dfs_load32(in + KIND_OFF);
    slot->cost.memory_mib = dfs_load32(in + MEMORY_OFF);
    slot->cost.passes = dfs_load32(in + PASSES_OFF);
    slot->cost.lanes = dfs_load32(in + LANES_OFF);
    slot->created = dfs_load64(in + CREATED_OFF);
    memcpy(slot->salt, in + SALT_OFF, DFS_SALT_LEN);
    memcpy(slot->nonce.bytes, in + NONCE_OFF, DFS_NONCE_LEN);
    memcpy(slot->wrapped, in + WRAPPED_OFF, DFS_KEY_LEN);
    memcpy(slot->tag, in + TAG_OFF, DFS_TAG_LEN);
    return encodes_as(slot, in);
}

bool dfs_slot_equal(const struct dfs_slot *a, const struct dfs_slot *b)
{
    uint8_t encoded[DFS_SLOT_LEN];
    dfs_slot_encode(encoded, a);
    return encodes_as(b, encoded);
}

static void associated_data(uint8_t ad[static AD_LEN], const struct dfs_slot *slot, const uint8_t *id)
{
    uint8_t encoded[DFS_SLOT_LEN];
    dfs_slot_encode(encoded, slot);
    memcpy(ad, id, DFS_VOLUME_ID_LEN);
    memcpy(ad + DFS_VOLUME_ID_LEN, encoded, NONCE_OFF);
}

int dfs_slot_seal(struct dfs_slot *slot, const struct dfs_identity *identity, const struct dfs_secret *secret,
                  const struct dfs_kdf_cost *cost, struct dfs_error *error)
{
    struct dfs_slot made = {.kind = secret->kind, .cost = *cost, .created = time(NULL)};
    if (dfs_random(made.salt, sizeof made.salt) || dfs_random(&made.nonce, sizeof made.nonce))
        return dfs_fail(error, -EIO, "the random generator failed");
    uint8_t ad[AD_LEN];
    associated_data(ad, &made, identity->id);

    struct dfs_key wrapping;
    const struct dfs_aead_params params = {&wrapping, made.nonce, ad, sizeof ad};
    int err = stretch(&wrapping, secret->bytes, secret->len, &made, error);
    if (!err && dfs_aead_seal(made.wrapped, made.tag, identity->master.bytes, DFS_KEY_LEN, &params))
        err = dfs_fail(error, -EIO, "OpenSSL failed to wrap the master key");
    if (!err)
        *slot = made;
    OPENSSL_cleanse(&wrapping, sizeof wrapping);
    return err;
}

static int unwrap(struct dfs_master_key *master, const struct dfs_slot *slot, const uint8_t *id,
                  const struct dfs_secret *secret, struct dfs_error *error)
{
    uint8_t ad[AD_LEN];
    associated_data(ad, slot, id);
    struct dfs_key wrapping;
    const struct dfs_aead_params params = {&wrapping, slot->nonce, ad, sizeof ad};
    int err = stretch(&wrapping, secret->bytes, secret->len, slot, error);
    if (!err) {
        err = dfs_aead_open(master->bytes, slot->wrapped, DFS_KEY_LEN, slot->tag, &params);
        if (err == -EBADMSG)
            err = -EKEYREJECTED;
        else if (err)
            dfs_error_set(error, "OpenSSL failed to unwrap the master key");
    }
    OPENSSL_cleanse(&wrapping, sizeof wrapping);
    return err;
}

int dfs_slot_open(struct dfs_master_key *master, const struct dfs_slot *slot,
                  const uint8_t id[static DFS_VOLUME_ID_LEN], const struct dfs_secret *secret,
                  struct dfs_error *error)
{
    if (slot->kind == secret->kind) {
        const struct dfs_secret other = {.bytes = secret->other_form, .len = secret->other_len};
        int err = unwrap(master, slot, id, secret, error);
        return err == -EKEYREJECTED && other.bytes ? unwrap(master, slot, id, &other, error) : err;
    }
    if (slot->kind != DFS_SECRET_RECOVERY || secret->kind != DFS_SECRET_PASSWORD)
        return -EKEYREJECTED;
    struct dfs_secret recovery;
    int err = dfs_recovery_parse(&recovery, secret);
    if (err)
        return err == -EINVAL ? -EKEYREJECTED : dfs_fail(error, err, "out of memory");
    err = unwrap(master, slot, id, &recovery, error);
    dfs_secret_free(&recovery);
    return err;
}
