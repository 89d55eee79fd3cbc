#include "fs/header/copies.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <xxhash.h>

#include "kernels/bytes.h"

enum { NAME_LEN = 64 };

const char *const dfs_header_names[DFS_HEADER_COPIES] = {"header", "header.bak"};

const char *dfs_copy_state_name(enum dfs_copy_state state)
{
    static const char *const names[] = {
        [DFS_COPY_GOOD] = "good",
        [DFS_COPY_STALE] = "stale",
        [DFS_COPY_FOREIGN] = "foreign",
        [DFS_COPY_FORGED] = "forged",
        [DFS_COPY_UNSUPPORTED] = "unsupported",
        [DFS_COPY_DAMAGED] = "damaged",
        [DFS_COPY_UNREADABLE] = "unreadable",
        [DFS_COPY_MISSING] = "missing",
    };
    return names[state];
}

bool dfs_headers_are_good(const struct dfs_headers *headers)
{
    return headers->copies[0].state == DFS_COPY_GOOD && headers->copies[1].state == DFS_COPY_GOOD;
}

const struct dfs_header_copy *dfs_headers_unreadable(const struct dfs_headers *headers)
{
    for (unsigned i = 0; i < DFS_HEADER_COPIES; i++) {
        if (headers->copies[i].state == DFS_COPY_UNREADABLE)
            return &headers->copies[i];
    }
    return NULL;
}

static int refuse_unreadable(const struct dfs_header_copy *copy, struct dfs_error *error)
{
    const char *remedy =
        copy->err == -EACCES ? "run as the volume's owner"
        : copy->err == -ELOOP
            ? "it is a symbolic link, so replace it with the file itself"
            : "try again, and if the error persists, move the file away or restore it from a backup";
    return dfs_fail(error, copy->err, "%s %s; %s", copy->name, copy->why.text, remedy);
}

static bool is_candidate(const struct dfs_header_copy *copy)
{
    return copy->state == DFS_COPY_GOOD || copy->state == DFS_COPY_STALE;
}

void dfs_headers_marker_name(char name[static DFS_MARKER_NAME_LEN], const struct dfs_header *header)
{
    char id[DFS_ID_TEXT_LEN];
    dfs_id_format(id, header->id);
    snprintf(name, DFS_MARKER_NAME_LEN, "volume-%s", id);
}

/* Returns 1 or 0, or an error if the disk would not say. */
static int exists(struct dfs_storage *storage, const char *path, struct dfs_error *error)
{
    int err = dfs_storage_check_len(storage, path, 0);
    if (err && err != -ENOENT)
        return dfs_fail(error, err, "cannot look for %s: %s; check the disk, and try again", path,
                        strerror(-err));
    return !err;
}

static void read_copy(struct dfs_header_copy *copy, struct dfs_storage *storage)
{
    uint8_t *bytes = malloc(DFS_MAX_HEADER_LEN + 1);
    ssize_t len = bytes ? dfs_storage_read_file(storage, bytes, DFS_MAX_HEADER_LEN + 1, copy->name) : -ENOMEM;
    if (len == -ENOENT) {
        copy->state = DFS_COPY_MISSING;
        copy->err = dfs_fail(&copy->why, -ENOENT, "is missing");
    } else if (len < 0) {
        copy->state = dfs_is_loss(len) ? DFS_COPY_DAMAGED : DFS_COPY_UNREADABLE;
        copy->err = dfs_fail(&copy->why, len, "cannot be read: %s", strerror(-len));
    } else {
        memcpy(copy->bytes, bytes, dfs_min(len, DFS_HEADER_LEN));
        copy->err = dfs_header_parse(&copy->header, bytes, len, &copy->why);
        copy->state = copy->err == 0          ? DFS_COPY_GOOD
                      : copy->err == -ENOTSUP ? DFS_COPY_UNSUPPORTED
                      : copy->err == -EINVAL  ? DFS_COPY_FORGED
                                              : DFS_COPY_DAMAGED;
    }
    free(bytes);
}

/* Of two candidates the higher serial wins, and the first copy wins a tie. */
static void rank(struct dfs_headers *headers)
{
    struct dfs_header_copy *copies = headers->copies;
    bool both = is_candidate(&copies[0]) && is_candidate(&copies[1]);
    headers->best = both ? copies[1].header.serial > copies[0].header.serial : !is_candidate(&copies[0]);
    copies[headers->best].state = DFS_COPY_GOOD;
    if (both && memcmp(copies[0].bytes, copies[1].bytes, DFS_HEADER_LEN) != 0)
        copies[!headers->best].state = DFS_COPY_STALE;
}

static int refuse_unsupported(const struct dfs_header_copy *copy, struct dfs_error *error)
{
    return dfs_fail(error, -ENOTSUP, "the volume %s; use a newer dynafs", copy->why.text);
}

static int explain_unusable(const struct dfs_headers *headers, struct dfs_storage *storage,
                            struct dfs_error *error)
{
    const struct dfs_header_copy *copies = headers->copies;
    if (dfs_headers_unreadable(headers))
        return refuse_unreadable(dfs_headers_unreadable(headers), error);
    bool none = copies[0].state == DFS_COPY_MISSING && copies[1].state == DFS_COPY_MISSING;
    if (none && exists(storage, DFS_UNFINISHED_HEADER, NULL) > 0)
        return dfs_fail(error, -EINPROGRESS,
                        "dynafs-key rotate has not finished writing this volume; if it is no longer running, "
                        "run the same command again, and keep the old volume until it succeeds");
    if (none && exists(storage, "head", NULL) > 0 && exists(storage, "head.bak", NULL) > 0)
        return dfs_fail(error, -ENOENT,
                        "the volume has lost header and header.bak, which contain its keys; restore either "
                        "from a backup");
    if (none)
        return dfs_fail(error, -ENOENT,
                        "not a dynafs volume, as it has no header; give the folder that dynafs-mkfs made, "
                        "not the mount point");
    for (unsigned i = 0; i < DFS_HEADER_COPIES; i++) {
        if (copies[i].state == DFS_COPY_UNSUPPORTED)
            return refuse_unsupported(&copies[i], error);
    }
    int err = copies[copies[0].state == DFS_COPY_MISSING].err;
    return dfs_fail(error, err, "%s %s, and %s %s; restore either from a backup", copies[0].name,
                    copies[0].why.text, copies[1].name, copies[1].why.text);
}

int dfs_headers_read(struct dfs_headers *headers, struct dfs_storage *storage, struct dfs_error *error)
{
    *headers = (struct dfs_headers){.slot = -1};
    struct dfs_header_copy *copies = headers->copies;
    for (unsigned i = 0; i < DFS_HEADER_COPIES; i++) {
        copies[i].name = dfs_header_names[i];
        read_copy(&copies[i], storage);
    }
    if (copies[0].err && copies[1].err)
        return explain_unusable(headers, storage, error);

    if (!copies[0].err && !copies[1].err &&
        memcmp(copies[0].header.id, copies[1].header.id, DFS_VOLUME_ID_LEN) != 0) {
        for (unsigned i = 0; i < DFS_HEADER_COPIES; i++) {
            char marker[DFS_MARKER_NAME_LEN];
            dfs_headers_marker_name(marker, &copies[i].header);
            int marked = exists(storage, marker, error);
            if (marked < 0)
                return marked;
            if (!marked)
                copies[i].state = DFS_COPY_FOREIGN;
        }
        if (copies[0].state == copies[1].state) {
            copies[0].state = copies[1].state = DFS_COPY_FOREIGN;
            return dfs_fail(error, -EBADMSG,
                            "header and header.bak belong to different volumes; move the wrong one away");
        }
    }
    rank(headers);
    return 0;
}

static int index_of(const struct dfs_header *header, const struct dfs_slot *slot)
{
    for (int i = 0; i < DFS_SLOTS; i++) {
        if (dfs_slot_equal(&header->slots[i], slot))
            return i;
    }
    return -1;
}

int dfs_headers_authenticate(struct dfs_headers *headers, const struct dfs_master_key *master,
                             struct dfs_error *error)
{
    struct dfs_header_copy *copies = headers->copies;
    bool authentic[DFS_HEADER_COPIES];
    for (unsigned i = 0; i < DFS_HEADER_COPIES; i++) {
        int err = dfs_header_verify(copies[i].bytes, master);
        if (err && err != -EBADMSG)
            return dfs_fail(error, err, "OpenSSL failed to authenticate the header");
        authentic[i] = !err;
        if (err && is_candidate(&copies[i]))
            copies[i].state = DFS_COPY_FORGED;
    }
    if (!is_candidate(&copies[0]) && !is_candidate(&copies[1]))
        return dfs_fail(error, -EBADMSG,
                        "the key is right, but the header has been tampered with; restore header or "
                        "header.bak from a backup");
    rank(headers);
    const struct dfs_header_copy *other = &copies[!headers->best];
    if (other->state == DFS_COPY_UNSUPPORTED && authentic[!headers->best] &&
        other->header.serial > dfs_headers_best(headers)->serial)
        return refuse_unsupported(other, error);
    headers->authenticated = true;
    return 0;
}

/* Judges the copies again, now that `slot` has given up the master key. */
static int authenticate(struct dfs_headers *headers, const struct dfs_master_key *master,
                        const struct dfs_slot *slot, struct dfs_error *error)
{
    int err = dfs_headers_authenticate(headers, master, error);
    if (err)
        return err;
    /* A slot that only the losing copy has was removed, and must not come back. */
    headers->slot = index_of(dfs_headers_best(headers), slot);
    return headers->slot < 0 ? -EKEYREJECTED : 0;
}

/* Lists each distinct slot of the candidates once, since every try costs a second. Recovery slots cost
 * nothing, so they come first. */
static unsigned list_slots(const struct dfs_slot **slots, const struct dfs_headers *headers)
{
    const struct dfs_header *best = dfs_headers_best(headers);
    const struct dfs_header_copy *other = &headers->copies[!headers->best];
    unsigned count = 0;
    for (unsigned kind = DFS_SECRET_RECOVERY; kind != DFS_SECRET_NONE; kind--) {
        for (unsigned i = 0; i < DFS_SLOTS; i++) {
            if (best->slots[i].kind == kind)
                slots[count++] = &best->slots[i];
        }
        for (unsigned i = 0; i < DFS_SLOTS && is_candidate(other); i++) {
            if (other->header.slots[i].kind == kind && index_of(best, &other->header.slots[i]) < 0)
                slots[count++] = &other->header.slots[i];
        }
    }
    return count;
}

static bool has_recovery_form(const struct dfs_secret *password)
{
    struct dfs_secret recovery;
    bool parsed = dfs_recovery_parse(&recovery, password) == 0;
    dfs_secret_free(&recovery);
    return parsed;
}

static int reject(const struct dfs_headers *headers, const struct dfs_secret *secret, struct dfs_error *error)
{
    const struct dfs_header *header = dfs_headers_best(headers);
    const char *remedy = "try again, or give another of the volume's keys";
    bool password = secret->kind == DFS_SECRET_PASSWORD;
    if (dfs_headers_unreadable(headers))
        remedy = "one copy of the header cannot be read and may contain newer keys, so try again";
    else if (secret->kind == DFS_SECRET_KEYFILE && !dfs_header_count_slots(header, DFS_SECRET_KEYFILE))
        remedy = "the volume has no key file, so give a password, as with --passfile";
    else if (password && dfs_header_count_slots(header, DFS_SECRET_RECOVERY) && has_recovery_form(secret))
        remedy = "if it is a recovery key, check each character, and that it is this volume's newest";
    else if (password && !dfs_header_count_slots(header, DFS_SECRET_PASSWORD))
        remedy = "the volume has no password, so give its --keyfile or its recovery key";
    else if (password && (isblank(secret->bytes[0]) || isblank(secret->bytes[secret->len - 1])))
        remedy = "it begins or ends with a space, and spaces are part of a password";
    return dfs_fail(error, -EKEYREJECTED, "wrong %s; %s", dfs_secret_kind_name(secret->kind), remedy);
}

int dfs_headers_unlock(struct dfs_identity *identity, struct dfs_headers *headers,
                       const struct dfs_secret *secret, struct dfs_error *error)
{
    const struct dfs_slot *slots[DFS_HEADER_COPIES * DFS_SLOTS];
    unsigned count = list_slots(slots, headers);
    const uint8_t *id = dfs_headers_best(headers)->id;
    struct dfs_master_key master;
    bool short_of_memory = false;
    int err = -EKEYREJECTED;
    headers->slot = -1;
    for (unsigned i = 0; i < count && err == -EKEYREJECTED; i++) {
        err = dfs_slot_open(&master, slots[i], id, secret, error);
        if (!err) {
            err = authenticate(headers, &master, slots[i], error);
        } else if (err == -ENOMEM) {
            /* Another slot may need less memory and still open. If none does, we report the lack of memory,
             * since the key may be right. */
            short_of_memory = true;
            err = -EKEYREJECTED;
        }
    }
    const struct dfs_header *header = dfs_headers_best(headers);
    if (!err) {
        memcpy(identity->id, header->id, DFS_VOLUME_ID_LEN);
        identity->cipher = header->cipher;
        identity->chunk_size = header->chunk_size;
        identity->master = master;
    } else if (err == -EKEYREJECTED) {
        err = short_of_memory ? -ENOMEM : reject(headers, secret, error);
    }
    OPENSSL_cleanse(&master, sizeof master);
    return err;
}

static int write_failed(const char *name, int err, struct dfs_error *error)
{
    const char *remedy = err == -EACCES || err == -EPERM ? "check the permissions of the volume's folder"
                                                         : "check the disk and its free space";
    return dfs_fail(error, err, "cannot write %s: %s; %s", name, strerror(-err), remedy);
}

/* Makes `copy` the same as `model`, on storage and then in memory. */
static int rewrite(struct dfs_header_copy *copy, const struct dfs_header_copy *model,
                   struct dfs_storage *storage, struct dfs_error *error)
{
    int err = 0;
    if (copy->state == DFS_COPY_FOREIGN || copy->state == DFS_COPY_UNSUPPORTED) {
        char aside[NAME_LEN];
        snprintf(aside, sizeof aside, "%s.aside-%016" PRIx64, copy->name,
                 (uint64_t)XXH3_64bits(copy->bytes, DFS_HEADER_LEN));
        err = storage->ops->rename(storage, copy->name, aside);
    }
    if (!err)
        err = dfs_storage_replace_file(storage, copy->name, model->bytes, DFS_HEADER_LEN);
    if (err)
        return write_failed(copy->name, err, error);
    const char *name = copy->name;
    *copy = *model;
    copy->name = name;
    return 0;
}

int dfs_headers_heal(struct dfs_headers *headers, struct dfs_storage *storage, struct dfs_error *error)
{
    assert(headers->authenticated);
    if (dfs_headers_are_good(headers))
        return 0;
    if (dfs_headers_unreadable(headers))
        return refuse_unreadable(dfs_headers_unreadable(headers), error);
    return rewrite(&headers->copies[!headers->best], &headers->copies[headers->best], storage, error);
}

/* Parses what it encodes, so that a header which would be refused never replaces one that works. */
static int prepare(struct dfs_header_copy *copy, const struct dfs_header *header,
                   const struct dfs_master_key *master, struct dfs_error *error)
{
    *copy = (struct dfs_header_copy){.state = DFS_COPY_GOOD};
    int err = dfs_header_encode(copy->bytes, header, master);
    if (err)
        return dfs_fail(error, err, "OpenSSL failed to authenticate the header");
    err = dfs_header_parse(&copy->header, copy->bytes, DFS_HEADER_LEN, &copy->why);
    return err ? dfs_fail(error, err, "refusing to write a header that %s", copy->why.text) : 0;
}

int dfs_headers_replace(struct dfs_headers *headers, struct dfs_storage *storage,
                        const struct dfs_header *next, const struct dfs_master_key *master,
                        struct dfs_error *error)
{
    assert(headers->authenticated);
    if (dfs_headers_unreadable(headers))
        return refuse_unreadable(dfs_headers_unreadable(headers), error);
    struct dfs_header header = *next;
    header.serial = dfs_headers_best(headers)->serial + 1;
    struct dfs_header_copy model;
    int err = dfs_header_check_writable(dfs_headers_best(headers), error);
    if (!err)
        err = prepare(&model, &header, master, error);
    /* The worse copy is replaced first, so that a good one exists throughout. As soon as that is durable, its
     * higher serial makes it the one that counts. A crash then leaves the new header beside a stale copy. */
    if (!err)
        err = rewrite(&headers->copies[!headers->best], &model, storage, error);
    if (!err)
        err = rewrite(&headers->copies[headers->best], &model, storage, error);
    return err;
}

int dfs_headers_create(struct dfs_storage *storage, const struct dfs_header *header,
                       const struct dfs_master_key *master, struct dfs_error *error)
{
    for (unsigned i = 0; i < DFS_HEADER_COPIES; i++) {
        int found = exists(storage, dfs_header_names[i], error);
        if (found)
            return found < 0 ? found
                             : dfs_fail(error, -EEXIST,
                                        "the folder already contains a volume; choose an empty one");
    }
    struct dfs_header_copy model;
    int err = prepare(&model, header, master, error);
    if (err)
        return err;
    char marker[DFS_MARKER_NAME_LEN];
    dfs_headers_marker_name(marker, header);
    err = dfs_storage_replace_file(storage, marker, "", 0);
    for (unsigned i = 0; i < DFS_HEADER_COPIES && !err; i++)
        err = dfs_storage_replace_file(storage, dfs_header_names[i], model.bytes, DFS_HEADER_LEN);
    return err ? write_failed("the header", err, error) : 0;
}
