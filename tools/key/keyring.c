#include "tools/key/keyring.h"

#include <unistd.h>

#include "fs/base/mounts.h"
#include "fs/header/exchange.h"
#include "fs/log/readers.h"
#include "tools/cli/recognise.h"

enum { TURN_WAIT_MS = 10000, TURN_RETRY_MS = 5 };

static int take_report(void *report, const void *data, size_t len)
{
    if (len != sizeof(struct dfs_header_report))
        return -EPROTO;
    memcpy(report, data, len);
    return 0;
}

static int ask_daemon(bool *writable, struct dfs_keyring *keyring, struct dfs_error *error)
{
    struct dfs_header_report report = {0};
    int err = dfs_call_run(error, &keyring->target.call, DFS_COMMAND_HEADER, NULL, 0,
                           &(struct dfs_call_sink){take_report, NULL, &report});
    *writable = report.writable;
    return err ? err : dfs_header_report_read(&keyring->volume.headers, &report, error);
}

static int call_daemon(bool *writable, struct dfs_keyring *keyring, const char *path, struct dfs_error *error)
{
    int err = dfs_target_open(&keyring->target, path, error);
    return err || !keyring->target.mounted ? err : ask_daemon(writable, keyring, error);
}

/* Calls the daemon that writes to this folder, if there is one. A dead mount does not count. Nor does one
 * with another id, since a mount's source may by now be the path of another volume. */
static int call_writer_of_folder(struct dfs_keyring *keyring, const char *folder, struct dfs_error *error)
{
    char resolved[PATH_MAX], mountpoint[PATH_MAX];
    if (dfs_mounts_resolve(resolved, folder) || !dfs_mounts_locate_writer(mountpoint, resolved) ||
        dfs_mounts_check_alive(mountpoint, NULL))
        return 0;
    bool writable;
    uint8_t id[DFS_VOLUME_ID_LEN];
    int err = call_daemon(&writable, keyring, mountpoint, error);
    if (!err && dfs_folder_volume_id(id, folder) &&
        memcmp(id, dfs_keyring_header(keyring)->id, sizeof id) != 0)
        dfs_target_close(&keyring->target);
    return err;
}

/* Calls the daemon that is to be asked, if there is one, and otherwise sets `path` to the volume. A mount's
 * root can be another volume's folder, and then stands for that. */
static int find_daemon(char path[static PATH_MAX], struct dfs_keyring *keyring, bool to_change,
                       struct dfs_error *error)
{
    bool writable = true;
    if (!dfs_address_is_url(path) && (!dfs_is_mount_point(path) || dfs_is_volume_folder(path)))
        return to_change ? call_writer_of_folder(keyring, path, error) : 0;
    int err = call_daemon(&writable, keyring, path, error);
    if (err || writable || !to_change)
        return err;
    memcpy(path, keyring->target.volume, PATH_MAX);
    uint8_t shown[DFS_VOLUME_ID_LEN], id[DFS_VOLUME_ID_LEN];
    memcpy(shown, dfs_keyring_header(keyring)->id, sizeof shown);
    dfs_target_close(&keyring->target);
    if (dfs_address_is_url(path) || !dfs_folder_volume_id(id, path) || memcmp(id, shown, sizeof id) != 0)
        return dfs_fail(error, -EROFS, "the mount is read-only; give the volume's folder or URL instead");
    return 0;
}

/* A folder is opened as for a copy into it, which keeps writers out and lets readers stay. */
static int open_volume(struct dfs_keyring *keyring, const char *path, const struct dfs_key_request *request,
                       bool to_change, struct dfs_error *error)
{
    struct dfs_unlocked *volume = &keyring->volume;
    enum dfs_folder_access access = !to_change                 ? DFS_FOLDER_PEEK
                                    : dfs_address_is_url(path) ? DFS_FOLDER_WRITE
                                                               : DFS_FOLDER_RECEIVE;
    int err =
        dfs_cli_open(volume, &(struct dfs_opening){path, access, &request->bucket, DFS_TO_MANAGE}, error);
    return err || access != DFS_FOLDER_RECEIVE ? err
                                               : dfs_headers_read(&volume->headers, volume->storage, error);
}

int dfs_keyring_open(struct dfs_keyring *keyring, const struct dfs_key_request *request, bool to_change,
                     struct dfs_error *error)
{
    *keyring = (struct dfs_keyring){0};
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s", request->path) >= PATH_MAX)
        return dfs_fail(error, -ENAMETOOLONG, "the path is too long");
    struct dfs_unlocked *volume = &keyring->volume;
    int err = find_daemon(path, keyring, to_change, error);
    if (!err && keyring->target.mounted)
        memcpy(volume->address.text, path, sizeof path);
    else if (!err)
        err = open_volume(keyring, path, request, to_change, error);
    if (err || !to_change || (err = dfs_cli_ask_key(volume, &request->key, error)) ||
        (err = dfs_header_check_writable(dfs_keyring_header(keyring), error)))
        return err;
    return keyring->target.mounted ? 0 : dfs_cli_admit(volume, error);
}

static int lock_patiently(struct dfs_storage *storage, const char *path)
{
    int err;
    for (unsigned ms = 0; (err = dfs_readers_exclude_copies(storage, path)) == -EBUSY && ms < TURN_WAIT_MS;
         ms += TURN_RETRY_MS)
        usleep(TURN_RETRY_MS * 1000);
    return err;
}

/* Whoever else may write the header of this folder, a copy or another change, locks the same file. The lock
 * lasts until the keyring is closed. */
static int take_turn(struct dfs_keyring *keyring, struct dfs_error *error)
{
    struct dfs_storage *storage = keyring->volume.storage;
    char marker[DFS_MARKER_NAME_LEN];
    dfs_headers_marker_name(marker, dfs_keyring_header(keyring));
    int err = dfs_storage_ensure_file(storage, marker);
    if (!err)
        err = lock_patiently(storage, marker);
    if (err == -EBUSY)
        return dfs_fail(
            error, err,
            "a copy into this folder is under way, so nothing was changed; try again when it has ended");
    if (err)
        return dfs_fail(error, err,
                        "cannot lock %s, so nothing was changed: %s; check the folder's permissions", marker,
                        strerror(-err));
    return 0;
}

int dfs_keyring_store(struct dfs_keyring *keyring, int index, const struct dfs_slot *slot,
                      struct dfs_error *error)
{
    struct dfs_unlocked *volume = &keyring->volume;
    struct dfs_header_offer offer;
    int err = dfs_header_offer_make(&offer, &volume->headers, index, slot, &volume->identity.master, error);
    if (err || (volume->access == DFS_FOLDER_RECEIVE && (err = take_turn(keyring, error))))
        return err;
    struct dfs_error why;
    if (keyring->target.mounted)
        err = dfs_call_run(&why, &keyring->target.call, DFS_COMMAND_KEYS,
                           &(struct dfs_argument){&offer, sizeof offer}, 1, NULL);
    else if (!(err = dfs_header_offer_take(volume->storage, &offer, &volume->identity.master, &why)))
        err = dfs_cli_publish(volume, &why);
    if (!err)
        return 0;
    return dfs_fail(error, err, "%s; %s", why.text,
                    err == DFS_HEADER_CHANGED || err == -EKEYREJECTED
                        ? "this change was not made, so try again"
                        : "the change may or may not have been made, so keep both the old key and the new");
}

int dfs_keyring_reload(struct dfs_keyring *keyring, struct dfs_error *error)
{
    struct dfs_unlocked *volume = &keyring->volume;
    int index = volume->headers.slot;
    struct dfs_slot opened = dfs_keyring_header(keyring)->slots[index];
    bool writable;
    int err = keyring->target.mounted ? ask_daemon(&writable, keyring, error)
                                      : dfs_headers_read(&volume->headers, volume->storage, error);
    if (err || (err = dfs_headers_authenticate(&volume->headers, &volume->identity.master, error)))
        return err;
    if (!dfs_slot_equal(&opened, &dfs_keyring_header(keyring)->slots[index]))
        return dfs_fail(
            error, -EKEYREJECTED,
            "another command has just changed or removed the key that you gave, so this change was "
            "not made; try again with a current key");
    volume->headers.slot = index;
    return 0;
}

int dfs_keyring_close(struct dfs_keyring *keyring, int err, struct dfs_error *error)
{
    dfs_target_close(&keyring->target);
    return dfs_cli_close(&keyring->volume, err, error);
}
