#include "fs/header/header.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <xxhash.h>

#include "crypto/engine.h"
#include "fs/base/text.h"
#include "kernels/bytes.h"

enum {
    MAGIC_LEN = 8,
    MAC_LEN = 32,
    CHECKSUM_LEN = 8,

    VERSION_OFF = MAGIC_LEN,
    COMPATIBLE_OFF = 12,
    READ_ONLY_OFF = 16,
    INCOMPATIBLE_OFF = 20,
    CIPHER_OFF = 24,
    CHUNK_SIZE_OFF = 28,
    ID_OFF = 32,
    SERIAL_OFF = ID_OFF + DFS_VOLUME_ID_LEN,
    RESERVED_OFF = SERIAL_OFF + 8,
    SLOTS_OFF = RESERVED_OFF + 8,
    MAC_OFF = SLOTS_OFF + DFS_SLOTS * DFS_SLOT_LEN,
    CHECKSUM_OFF = MAC_OFF + MAC_LEN,
};

_Static_assert(CHECKSUM_OFF + CHECKSUM_LEN == DFS_HEADER_LEN, "the fields fill the header");

/* A wrong key is tried on every slot, so the work that all the slots ask for together has a limit too. */
enum { MAX_TOTAL_WORK_MIB = 128 << 10 };

static const uint8_t magic[MAGIC_LEN] = {'d', 'y', 'n', 'a', 'f', 's', 0, 'H'};

int dfs_identity_generate(struct dfs_identity *identity, const struct dfs_cipher *cipher, uint32_t chunk_size)
{
    identity->cipher = cipher;
    identity->chunk_size = chunk_size;
    int err = dfs_random(identity->id, sizeof identity->id);
    return err ? err : dfs_random(&identity->master, sizeof identity->master);
}

void dfs_id_format(char text[static DFS_ID_TEXT_LEN], const uint8_t id[static DFS_VOLUME_ID_LEN])
{
    dfs_text_hex(text, id, DFS_VOLUME_ID_LEN);
}

void dfs_header_init(struct dfs_header *header, const struct dfs_identity *identity)
{
    *header =
        (struct dfs_header){.cipher = identity->cipher, .chunk_size = identity->chunk_size, .serial = 1};
    memcpy(header->id, identity->id, DFS_VOLUME_ID_LEN);
}

/* Checks the magic, the checksum and the version. Every format, future ones too, has these in the same
 * places, so that a flipped bit in the version is seen as damage and not as a newer format. */
static int check_frame(const uint8_t *in, size_t len, struct dfs_error *error)
{
    if (len < COMPATIBLE_OFF + CHECKSUM_LEN || len > DFS_MAX_HEADER_LEN || memcmp(in, magic, MAGIC_LEN) != 0)
        return dfs_fail(error, -EBADMSG, "is damaged, or is not a dynafs header");
    if (XXH3_64bits(in, len - CHECKSUM_LEN) != dfs_load64(in + len - CHECKSUM_LEN))
        return dfs_fail(error, -EBADMSG, "is damaged: it fails its checksum");
    uint32_t version = dfs_load32(in + VERSION_OFF);
    if (version > DFS_FORMAT_VERSION)
        return dfs_fail(error, -ENOTSUP, "has format %u, which is newer than format %d", version,
                        DFS_FORMAT_VERSION);
    if (version != DFS_FORMAT_VERSION || len != DFS_HEADER_LEN)
        return dfs_fail(error, -EINVAL, "has an impossible version or length");
    return 0;
}

static int parse_slots(struct dfs_header *header, const uint8_t *in, struct dfs_error *error)
{
    uint64_t work_mib = 0;
    for (unsigned i = 0; i < DFS_SLOTS; i++) {
        struct dfs_slot *slot = &header->slots[i];
        bool well_formed = dfs_slot_decode(slot, in + i * DFS_SLOT_LEN);
        if (slot->kind > DFS_SECRET_RECOVERY)
            return dfs_fail(error, -ENOTSUP, "has a key of unknown kind %u in slot %u", slot->kind, i);
        if (!well_formed)
            return dfs_fail(error, -EINVAL, "has reserved bytes set in slot %u", i);
        if (slot->kind != DFS_SECRET_NONE && !dfs_kdf_is_sane(&slot->cost))
            return dfs_fail(error, -EINVAL,
                            "asks for an unreasonable password hash in slot %u (%u MiB, %u passes, %u lanes)",
                            i, slot->cost.memory_mib, slot->cost.passes, slot->cost.lanes);
        work_mib += (uint64_t)slot->cost.memory_mib * slot->cost.passes;
    }
    if (work_mib > MAX_TOTAL_WORK_MIB)
        return dfs_fail(error, -EINVAL, "asks for an unreasonable hashing time in all its slots together");
    return work_mib ? 0 : dfs_fail(error, -EINVAL, "has no key slot");
}

int dfs_header_parse(struct dfs_header *header, const uint8_t *in, size_t len, struct dfs_error *error)
{
    *header = (struct dfs_header){0};
    int err = check_frame(in, len, error);
    if (err)
        return err;
    header->compatible = dfs_load32(in + COMPATIBLE_OFF);
    header->read_only = dfs_load32(in + READ_ONLY_OFF);
    header->incompatible = dfs_load32(in + INCOMPATIBLE_OFF);
    header->cipher = dfs_cipher_by_id(dfs_load32(in + CIPHER_OFF));
    header->chunk_size = dfs_load32(in + CHUNK_SIZE_OFF);
    memcpy(header->id, in + ID_OFF, DFS_VOLUME_ID_LEN);
    header->serial = dfs_load64(in + SERIAL_OFF);

    if (header->incompatible)
        return dfs_fail(error, -ENOTSUP, "has unknown incompatible feature %d (of the set 0x%x)",
                        __builtin_ctz(header->incompatible), header->incompatible);
    if (!header->cipher)
        return dfs_fail(error, -ENOTSUP, "has unknown cipher %u", dfs_load32(in + CIPHER_OFF));
    if (!dfs_chunk_size_is_valid(header->chunk_size))
        return dfs_fail(error, -EINVAL, "has an impossible chunk size of %u", header->chunk_size);
    if (dfs_load64(in + RESERVED_OFF))
        return dfs_fail(error, -EINVAL, "has reserved bytes set");
    return parse_slots(header, in + SLOTS_OFF, error);
}

static int compute_mac(uint8_t mac[static MAC_LEN], const uint8_t *bytes, const struct dfs_master_key *master)
{
    struct dfs_key key;
    int err = dfs_derive(&key, sizeof key, master, "dynafs header", bytes + ID_OFF, DFS_VOLUME_ID_LEN);
    if (!err && !HMAC(EVP_sha256(), key.bytes, sizeof key.bytes, bytes, MAC_OFF, mac, NULL))
        err = -EIO;
    OPENSSL_cleanse(&key, sizeof key);
    return err;
}

int dfs_header_encode(uint8_t out[static DFS_HEADER_LEN], const struct dfs_header *header,
                      const struct dfs_master_key *master)
{
    memset(out, 0, DFS_HEADER_LEN);
    memcpy(out, magic, MAGIC_LEN);
    dfs_store32(out + VERSION_OFF, DFS_FORMAT_VERSION);
    dfs_store32(out + COMPATIBLE_OFF, header->compatible);
    dfs_store32(out + READ_ONLY_OFF, header->read_only);
    dfs_store32(out + INCOMPATIBLE_OFF, header->incompatible);
    dfs_store32(out + CIPHER_OFF, header->cipher->id);
    dfs_store32(out + CHUNK_SIZE_OFF, header->chunk_size);
    memcpy(out + ID_OFF, header->id, DFS_VOLUME_ID_LEN);
    dfs_store64(out + SERIAL_OFF, header->serial);
    for (unsigned i = 0; i < DFS_SLOTS; i++)
        dfs_slot_encode(out + SLOTS_OFF + i * DFS_SLOT_LEN, &header->slots[i]);
    int err = compute_mac(out + MAC_OFF, out, master);
    dfs_store64(out + CHECKSUM_OFF, XXH3_64bits(out, CHECKSUM_OFF));
    return err;
}

int dfs_header_verify(const uint8_t in[static DFS_HEADER_LEN], const struct dfs_master_key *master)
{
    uint8_t mac[MAC_LEN];
    int err = compute_mac(mac, in, master);
    if (err)
        return err;
    return dfs_secrets_equal(mac, in + MAC_OFF, MAC_LEN) ? 0 : -EBADMSG;
}

int dfs_header_check_writable(const struct dfs_header *header, struct dfs_error *error)
{
    if (!header->read_only)
        return 0;
    return dfs_fail(error, -EROFS,
                    "the volume has unknown read-only feature %d (of the set 0x%x); mount it with -o ro, or "
                    "use a newer dynafs",
                    __builtin_ctz(header->read_only), header->read_only);
}

unsigned dfs_header_count_slots(const struct dfs_header *header, enum dfs_secret_kind kind)
{
    unsigned count = 0;
    for (unsigned i = 0; i < DFS_SLOTS; i++)
        count += header->slots[i].kind == kind;
    return count;
}

int dfs_header_find_slot(const struct dfs_header *header, enum dfs_secret_kind kind)
{
    for (int i = 0; i < DFS_SLOTS; i++) {
        if (header->slots[i].kind == kind)
            return i;
    }
    return -1;
}
