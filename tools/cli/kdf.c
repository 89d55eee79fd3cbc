#include "tools/cli/kdf.h"

#include <errno.h>
#include <string.h>

#include "tools/cli/cli.h"

int dfs_kdf_request_set(struct dfs_kdf_request *request, enum dfs_kdf_option option, const char *argument,
                        struct dfs_error *error)
{
    uint64_t value;
    if (option == DFS_OPT_KDF_MEMORY) {
        if (dfs_parse_number(&value, argument, 1, DFS_KDF_MAX_MIB))
            return dfs_fail(error, -EINVAL, "--kdf-memory takes a number of MiB from 1 to %d, not '%s'",
                            DFS_KDF_MAX_MIB, argument);
        request->memory_mib = value;
    } else {
        if (dfs_parse_number(&value, argument, 1, DFS_KDF_MAX_MS))
            return dfs_fail(error, -EINVAL,
                            "--kdf-time takes a number of milliseconds from 1 to %d, not '%s'",
                            DFS_KDF_MAX_MS, argument);
        request->time_ms = value;
    }
    return 0;
}

uint32_t dfs_cli_present_memory_mib(const struct dfs_headers *headers)
{
    for (int i = 0; i < DFS_SLOTS; i++) {
        const struct dfs_slot *slot = &dfs_headers_best(headers)->slots[(headers->slot + i) % DFS_SLOTS];
        if (slot->kind == DFS_SECRET_PASSWORD || slot->kind == DFS_SECRET_KEYFILE)
            return slot->cost.memory_mib;
    }
    return DFS_KDF_DEFAULT_MIB;
}

int dfs_cli_make_slot(struct dfs_slot *slot, const struct dfs_identity *identity,
                      const struct dfs_secret *secret, const struct dfs_kdf_request *request,
                      struct dfs_error *error)
{
    struct dfs_kdf_cost cost;
    int err = dfs_kdf_tune(&cost, request->memory_mib ? request->memory_mib : DFS_KDF_DEFAULT_MIB,
                           request->time_ms ? request->time_ms : DFS_KDF_DEFAULT_MS, error);
    return err ? err : dfs_slot_seal(slot, identity, secret, &cost, error);
}

int dfs_cli_make_recovery_slot(struct dfs_slot *slot, char text[static DFS_RECOVERY_TEXT_LEN],
                               const struct dfs_identity *identity, struct dfs_error *error)
{
    struct dfs_secret recovery;
    int err = dfs_recovery_generate(&recovery);
    if (err)
        return dfs_fail(error, err, "cannot generate a recovery key: %s", strerror(-err));
    dfs_recovery_format(text, &recovery);
    err = dfs_slot_seal(slot, identity, &recovery, &DFS_KDF_LEAST, error);
    dfs_secret_free(&recovery);
    return err;
}
