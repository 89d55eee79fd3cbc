#include "tools/key/rotate_target.h"

#include <openssl/crypto.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fs/remote/s3.h"
#include "tools/cli/nesting.h"
#include "tools/cli/new_folder.h"

static bool lies_inside(const char *path, const char *volume)
{
    if (!dfs_address_is_url(path) && !dfs_address_is_url(volume))
        return dfs_folder_lies_in(path, volume);
    struct dfs_s3_url inner, outer;
    if (dfs_s3_url_parse(&inner, path, NULL) || dfs_s3_url_parse(&outer, volume, NULL))
        return false;
    return dfs_path_lies_in(inner.text, outer.text);
}

static int check_apart(const struct dfs_rotate_request *request, struct dfs_error *error)
{
    if (lies_inside(request->new_path, request->old_path))
        return dfs_fail(error, -EINVAL,
                        "this is the old volume or lies inside it, and the old volume must not change; "
                        "choose a place outside it");
    return 0;
}

static int open_and_inspect(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                            struct dfs_error *error)
{
    const char *path = request->new_path;
    struct dfs_opening opening = {path, DFS_FOLDER_WRITE, dfs_rotate_request_settings(request, path),
                                  DFS_TO_CREATE};
    int err = dfs_cli_open(&target->volume, &opening, error);
    return err ? err : dfs_pending_inspect(&target->pending, target->volume.storage, error);
}

static int check_same_options(const struct dfs_rotate_request *request, const struct dfs_header *begun,
                              struct dfs_error *error)
{
    if ((request->cipher && request->cipher != begun->cipher) ||
        (request->chunk_size && request->chunk_size != begun->chunk_size))
        return dfs_fail(
            error, -EINVAL,
            "the interrupted rotation uses --cipher %s --chunk-size %uK; give those or leave them "
            "out, or else choose an empty folder",
            begun->cipher->name, begun->chunk_size >> 10);
    return 0;
}

int dfs_rotate_target_inspect(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                              struct dfs_error *error)
{
    const char *path = request->new_path;
    int err = check_apart(request, error);
    if (err)
        return err;
    if (!dfs_address_is_url(path) && access(path, F_OK) && errno == ENOENT)
        return dfs_new_folder_check_parent(path, error);
    if ((err = open_and_inspect(target, request, error)) || target->pending.state == DFS_PENDING_EMPTY)
        return err;
    return check_same_options(request, dfs_headers_best(&target->pending.headers), error);
}

/* Nothing tells which of the old keys has leaked, so none may open the new volume. */
static int refuse_old_key(const struct dfs_secret *secret, const struct dfs_header *old,
                          struct dfs_error *error)
{
    for (int i = 0; i < DFS_SLOTS; i++) {
        struct dfs_master_key master;
        int err = dfs_slot_open(&master, &old->slots[i], old->id, secret, error);
        OPENSSL_cleanse(&master, sizeof master);
        if (!err)
            return dfs_fail(error, -EEXIST,
                            "the new %s also opens the old volume (slot %d), so whoever has learnt it could "
                            "read the new volume too; choose another",
                            dfs_secret_kind_name(secret->kind), i);
        if (err != -EKEYREJECTED)
            return err;
    }
    return 0;
}

static int make_folder(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                       struct dfs_error *error)
{
    int err = dfs_new_folder_make(&target->made_folder, request->new_path, error);
    if (!err && !(err = open_and_inspect(target, request, error)) &&
        target->pending.state != DFS_PENDING_EMPTY)
        err = dfs_fail(error, -ENOTEMPTY, "another rotation has begun here meanwhile; choose another folder");
    return err;
}

static int make_keys(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                     const struct dfs_unlocked *old, const struct dfs_secret *secret, struct dfs_error *error)
{
    struct dfs_identity *identity = &target->volume.identity;
    mlock(identity, sizeof *identity);
    if (dfs_identity_generate(identity, request->cipher ? request->cipher : old->identity.cipher,
                              request->chunk_size ? request->chunk_size : old->identity.chunk_size))
        return dfs_fail(error, -EIO, "the random generator failed");
    dfs_header_init(&target->header, identity);
    struct dfs_kdf_request kdf = request->kdf;
    if (!kdf.memory_mib)
        kdf.memory_mib = dfs_cli_present_memory_mib(&old->headers);
    return dfs_cli_make_slot(&target->header.slots[0], identity, secret, &kdf, error);
}

static int begin(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                 const struct dfs_unlocked *old, const struct dfs_secret *secret, struct dfs_error *error)
{
    int err = refuse_old_key(secret, dfs_headers_best(&old->headers), error);
    if (!err && !target->volume.storage)
        err = make_folder(target, request, error);
    return err ? err : make_keys(target, request, old, secret, error);
}

static int resume(struct dfs_rotate_target *target, const struct dfs_secret *secret, struct dfs_error *error)
{
    mlock(&target->volume.identity, sizeof target->volume.identity);
    int err = dfs_pending_unlock(&target->volume.identity, &target->pending, secret, error);
    target->header = *dfs_headers_best(&target->pending.headers);
    return err;
}

/* Claiming a bucket takes up what an interrupted run had not uploaded, which may be all that it wrote. */
static int look_again(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                      const struct dfs_secret *secret, struct dfs_error *error)
{
    enum dfs_pending_state before = target->pending.state;
    int err = dfs_pending_inspect(&target->pending, target->volume.storage, error);
    if (err || target->pending.state == before)
        return err;
    err = check_same_options(request, dfs_headers_best(&target->pending.headers), error);
    return err ? err : resume(target, secret, error);
}

/* As with any other password, a terminal gets three tries. */
static int ask_and_resume(struct dfs_secret *secret, struct dfs_rotate_target *target,
                          const struct dfs_key_source *source, struct dfs_error *error)
{
    enum { TRIES = 3 };
    bool typed = dfs_key_source_is_terminal(source);
    if (typed)
        dfs_log(LOG_NOTICE,
                "resuming an interrupted rotation; now give the new password that you chose for it");
    for (unsigned tries = 1;; tries++) {
        int err = dfs_key_source_read(secret, source, error);
        if (!err)
            err = resume(target, secret, error);
        if (err != -EKEYREJECTED || !typed || tries == TRIES)
            return err;
        dfs_secret_free(secret);
        dfs_log(LOG_WARNING, "%s", error->text);
    }
}

int dfs_rotate_target_unlock(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                             const struct dfs_unlocked *old, struct dfs_error *error)
{
    struct dfs_secret secret;
    int err;
    if (target->pending.state != DFS_PENDING_EMPTY)
        err = ask_and_resume(&secret, target, &request->new_key, error);
    else if (!(err = dfs_key_source_read_new(&secret, &request->new_key, error)))
        err = begin(target, request, old, &secret, error);
    if (!err)
        err = dfs_cli_admit(&target->volume, error);
    if (!err && target->volume.bucket)
        err = look_again(target, request, &secret, error);
    dfs_secret_free(&secret);
    return err ? err : dfs_cli_probe(&target->volume, error);
}

int dfs_rotate_target_close(struct dfs_rotate_target *target, const struct dfs_rotate_request *request,
                            int err, struct dfs_error *error)
{
    err = dfs_cli_close(&target->volume, err, error);
    if (err && target->made_folder)
        rmdir(request->new_path);
    return err;
}
