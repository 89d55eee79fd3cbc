/* Takes the place of dfs_engine_new() in the test builds of the commands, and gives them the emulator for a
 * GPU. The `auto` engine takes it for a fast one, and gives it bulk work. */
#include "crypto/seam.h"

#include <errno.h>

int __wrap_dfs_engine_new(struct dfs_engine **engine, char *why, size_t why_len,
                          const struct dfs_engine_options *options);

int __wrap_dfs_engine_new(struct dfs_engine **engine, char *why, size_t why_len,
                          const struct dfs_engine_options *options)
{
    struct dfs_device *device = dfs_emulator_new();
    return device ? dfs_engine_new_on(engine, why, why_len, options, device) : -ENOMEM;
}
