#include "fs/check/check.h"
#include "tests/core/rig.h"

static struct dfs_check_options options_of(const struct rig *rig)
{
    assert_null(rig->volume);
    return (struct dfs_check_options){.engine = rig_cpu(), .sizes = rig->options.sizes};
}

bool rig_checks_clean(struct rig *rig)
{
    struct dfs_check_result result;
    struct dfs_check_options options = options_of(rig);
    if (dfs_check(&result, rig_storage(rig), &rig->identity, &options, &rig->error))
        return false;
    rig->error = result.first;
    return !result.damage;
}

int rig_try_repair(struct rig *rig)
{
    struct dfs_check_result result;
    struct dfs_check_options options = options_of(rig);
    int err = dfs_check_repair(&result, rig_storage(rig), &rig->identity, &options, &rig->error);
    if (err || !result.remaining)
        return err;
    rig->error = result.first;
    return -EUCLEAN;
}

void assert_clean(struct rig *rig)
{
    if (!rig_checks_clean(rig))
        fail_msg("the volume does not check clean: %s", rig->error.text);
}
