/* No lock is held while the user types or a password is hashed. If another command changes the keys in that
 * time, the slot is chosen again in the new header, and the change is refused only if the two collide. */
#include "tools/key/slots.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include "fs/header/exchange.h"
#include "tools/cli/listing.h"
#include "tools/key/keyring.h"

struct edit {
    const struct dfs_key_request *request;
    struct dfs_keyring keyring;
    int index;                /* The slot that is to change. */
    struct dfs_slot slot;     /* What it is to hold. */
    struct dfs_secret secret; /* The password or key file that opens that, if it is one. */
};

struct steps {
    /* Sets `index`, or refuses. It runs again whenever the header has changed. */
    int (*choose)(struct edit *edit, struct dfs_error *error);
    /* Sets `slot`, once. Without it the slot is emptied. */
    int (*prepare)(struct edit *edit, struct dfs_error *error);
    void (*announce)(const struct edit *edit, enum dfs_secret_kind before);
};

static const struct dfs_header *header_of(const struct edit *edit)
{
    return dfs_keyring_header(&edit->keyring);
}

static int choose_free(struct edit *edit, struct dfs_error *error)
{
    edit->index = dfs_header_find_slot(header_of(edit), DFS_SECRET_NONE);
    if (edit->index < 0)
        return dfs_fail(error, -ENOSPC, "all %d key slots are in use; remove one first", DFS_SLOTS);
    return 0;
}

static int choose_given(struct edit *edit, struct dfs_error *error)
{
    edit->index = edit->request->slot >= 0 ? edit->request->slot : edit->keyring.volume.headers.slot;
    if (header_of(edit)->slots[edit->index].kind == DFS_SECRET_NONE)
        return dfs_fail(error, -ENOENT, "slot %d is empty; 'dynafs-key list' shows those in use",
                        edit->index);
    return 0;
}

static int choose_of_kind(struct edit *edit, enum dfs_secret_kind kind, struct dfs_error *error)
{
    edit->index = dfs_header_find_slot(header_of(edit), kind);
    return edit->index < 0 ? choose_free(edit, error) : 0;
}

/* Someone who gives the recovery key has lost another key, and wants to keep this one. */
static int choose_to_change(struct edit *edit, struct dfs_error *error)
{
    const struct dfs_key_request *request = edit->request;
    int err = choose_given(edit, error);
    if (err || request->slot >= 0 || header_of(edit)->slots[edit->index].kind != DFS_SECRET_RECOVERY)
        return err;
    enum dfs_secret_kind kind =
        request->new_key.option == DFS_OPT_KEYFILE ? DFS_SECRET_KEYFILE : DFS_SECRET_PASSWORD;
    if (dfs_header_count_slots(header_of(edit), kind) > 1)
        return dfs_fail(error, -EINVAL, "more than one slot contains a %s; say which to replace with --slot",
                        dfs_secret_kind_name(kind));
    return choose_of_kind(edit, kind, error);
}

static int choose_to_remove(struct edit *edit, struct dfs_error *error)
{
    int err = choose_given(edit, error);
    if (!err && dfs_header_count_slots(header_of(edit), DFS_SECRET_NONE) == DFS_SLOTS - 1)
        return dfs_fail(
            error, -EPERM,
            "this is the last key, and nothing would open the volume without it; add another first");
    return err;
}

static int choose_recovery(struct edit *edit, struct dfs_error *error)
{
    return choose_of_kind(edit, DFS_SECRET_RECOVERY, error);
}

static int prepare_new_key(struct edit *edit, struct dfs_error *error)
{
    struct dfs_kdf_request kdf = edit->request->kdf;
    if (!kdf.memory_mib)
        kdf.memory_mib = dfs_cli_present_memory_mib(&edit->keyring.volume.headers);
    int err = dfs_key_source_read_new(&edit->secret, &edit->request->new_key, error);
    return err ? err
               : dfs_cli_make_slot(&edit->slot, &edit->keyring.volume.identity, &edit->secret, &kdf, error);
}

/* It is shown before it is stored, since the key that it replaces may be the only one. */
static int prepare_recovery(struct edit *edit, struct dfs_error *error)
{
    char text[DFS_RECOVERY_TEXT_LEN];
    int err = dfs_cli_make_recovery_slot(&edit->slot, text, &edit->keyring.volume.identity, error);
    if (!err && dprintf(STDOUT_FILENO, "%s\n", text) != DFS_RECOVERY_TEXT_LEN)
        err = dfs_fail(error, -EIO, "cannot print the recovery key, so nothing was changed: %s",
                       strerror(errno));
    OPENSSL_cleanse(text, sizeof text);
    return err;
}

static void announce_new_key(const struct edit *edit, enum dfs_secret_kind before)
{
    (void)before;
    printf("Slot %d now has the new %s.\n", edit->index, dfs_secret_kind_name(edit->slot.kind));
}

static void announce_removal(const struct edit *edit, enum dfs_secret_kind before)
{
    printf("Removed the %s in slot %d.\n", dfs_secret_kind_name(before), edit->index);
}

static void announce_recovery(const struct edit *edit, enum dfs_secret_kind before)
{
    (void)before;
    dfs_log(LOG_NOTICE, "slot %d now has this recovery key; keep it safe, as it cannot be shown again",
            edit->index);
}

/* A key in two slots would go on working after it was changed or removed. */
static int check_unique(const struct edit *edit, struct dfs_error *error)
{
    const struct dfs_header *header = header_of(edit);
    for (int i = 0; edit->secret.bytes && i < DFS_SLOTS; i++) {
        struct dfs_master_key master;
        bool opens = i != edit->index &&
                     dfs_slot_open(&master, &header->slots[i], header->id, &edit->secret, NULL) == 0;
        OPENSSL_cleanse(&master, sizeof master);
        if (opens)
            return dfs_fail(error, -EEXIST, "the new key already opens slot %d; choose another", i);
    }
    return 0;
}

/* A key that another command has just stored must not be lost to one that never saw it. */
static int choose_again(struct edit *edit, const struct steps *steps, struct dfs_error *error)
{
    struct dfs_header seen = *header_of(edit);
    int err = dfs_keyring_reload(&edit->keyring, error);
    if (err || (err = steps->choose(edit, error)))
        return err;
    const struct dfs_slot *slot = &header_of(edit)->slots[edit->index];
    if (slot->kind == DFS_SECRET_NONE || dfs_slot_equal(slot, &seen.slots[edit->index]))
        return 0;
    return dfs_fail(error, -EBUSY,
                    "another command has just put a %s in slot %d, so this change was not made; look at "
                    "'dynafs-key list', and try again",
                    dfs_secret_kind_name(slot->kind), edit->index);
}

/* Stores the slot, and chooses it again whenever the header has changed meanwhile. The loop needs no limit,
 * since each further round means that another command has succeeded. */
static int store(struct edit *edit, const struct steps *steps, struct dfs_error *error)
{
    int err;
    while (!(err = check_unique(edit, error)) &&
           (err = dfs_keyring_store(&edit->keyring, edit->index, &edit->slot, error)) == DFS_HEADER_CHANGED &&
           !(err = choose_again(edit, steps, error)))
        continue;
    return err;
}

static int run(const struct dfs_key_request *request, const struct steps *steps, struct dfs_error *error)
{
    struct edit edit = {.request = request};
    int err = dfs_keyring_open(&edit.keyring, request, true, error);
    if (!err)
        err = steps->choose(&edit, error);
    if (!err && steps->prepare)
        err = steps->prepare(&edit, error);
    if (!err)
        err = store(&edit, steps, error);
    if (!err) {
        enum dfs_secret_kind before = header_of(&edit)->slots[edit.index].kind;
        steps->announce(&edit, before);
        if (before != DFS_SECRET_NONE)
            dfs_log(LOG_WARNING, "the old key still opens any backup of the header, and with that backup, "
                                 "this volume; if that key has leaked, run dynafs-key rotate");
    }
    dfs_secret_free(&edit.secret);
    return dfs_keyring_close(&edit.keyring, err, error);
}

int dfs_keys_add(const struct dfs_key_request *request, struct dfs_error *error)
{
    return run(request, &(struct steps){choose_free, prepare_new_key, announce_new_key}, error);
}

int dfs_keys_change(const struct dfs_key_request *request, struct dfs_error *error)
{
    return run(request, &(struct steps){choose_to_change, prepare_new_key, announce_new_key}, error);
}

int dfs_keys_remove(const struct dfs_key_request *request, struct dfs_error *error)
{
    return run(request, &(struct steps){choose_to_remove, NULL, announce_removal}, error);
}

int dfs_keys_recovery(const struct dfs_key_request *request, struct dfs_error *error)
{
    return run(request, &(struct steps){choose_recovery, prepare_recovery, announce_recovery}, error);
}

int dfs_keys_list(const struct dfs_key_request *request, struct dfs_error *error)
{
    struct dfs_keyring keyring;
    int err = dfs_keyring_open(&keyring, request, false, error);
    if (!err && !request->json)
        dfs_listing_print(stdout, &keyring.volume.headers);
    else if (!err && dfs_listing_print_json(stdout, &keyring.volume.headers))
        err = dfs_fail(error, -ENOMEM, "out of memory");
    return dfs_keyring_close(&keyring, err, error);
}
