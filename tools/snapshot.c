/* dynafs-snapshot: makes, lists, compares and deletes a volume's snapshots, and goes back to one. */
#include <errno.h>

#include "tools/cli/cli.h"
#include "tools/cli/suggest.h"
#include "tools/snapshot/actions.h"

static const char help[] =
    "Usage: dynafs-snapshot create [KEY] TARGET [NAME]\n"
    "       dynafs-snapshot list [KEY] TARGET\n"
    "       dynafs-snapshot delete [KEY] TARGET NAME\n"
    "       dynafs-snapshot prune [KEY] TARGET RULE... [--prefix TEXT] [--dry-run]\n"
    "       dynafs-snapshot diff [KEY] TARGET OLD [NEW]\n"
    "       dynafs-snapshot rollback [KEY] VOLUME NAME\n"
    "Manage the snapshots of a dynafs volume. TARGET is a mount point, which needs no KEY,\n"
    "a volume's folder, or s3://BUCKET/PATH. A mount shows them in .dynafs/snapshots/NAME.\n\n"
    "  create               make a snapshot; without NAME, name it after the time\n"
    "  list                 show each snapshot's time, and the space that deleting it frees\n"
    "  delete               delete a snapshot\n"
    "  prune                delete the snapshots that no RULE keeps\n"
    "  diff                 list the paths that differ between OLD and NEW, or the current files:\n"
    "                       + added, - removed, M changed, U only its metadata changed\n"
    "  rollback             snapshot the current files, then restore NAME; unmount first\n\n"
    "RULE is one of these. Periods without a snapshot do not count:\n"
    "  --keep-last N        keep the N newest\n"
    "  --keep-hourly N      keep the newest of each of the last N hours\n"
    "  --keep-daily N       the same for days\n"
    "  --keep-weekly N      the same for weeks\n"
    "  --keep-monthly N     the same for months\n\n" DFS_KEY_HELP "\n"
    "  --prefix TEXT        with prune, consider only names that begin with TEXT;\n"
    "                       with create, put TEXT before the time\n"
    "  --dry-run            only show what prune would do\n"
    "  --json               print JSON\n" DFS_BUCKET_HELP "  -h, --help           show this help\n"
    "  -V, --version        show the version\n\n"
    "Exit status: 0 success, 1 failure, 2 wrong usage, 12 wrong key.\n";

static const struct command {
    const char *name, *operands;
    int min_names, max_names;
    bool writes;
    dfs_action_fn *run;
} commands[] = {
    {"create", "a target and an optional name", 0, 1, true, dfs_action_create},
    {"list", "one target", 0, 0, false, dfs_action_list},
    {"delete", "a target and one name", 1, 1, true, dfs_action_delete},
    {"prune", "one target", 0, 0, true, dfs_action_prune},
    {"diff", "a target and one or two names", 1, 2, false, dfs_action_diff},
    {"rollback", "a volume and one name", 1, 1, true, dfs_action_rollback},
};

struct job {
    const struct command *command;
    const char *path;
    struct dfs_key_source key;
    struct dfs_bucket_settings bucket;
    bool has_rule;
    struct dfs_snapshot_request request;
};

enum { OPT_PREFIX = 256, OPT_DRY_RUN, OPT_JSON, OPT_KEEP };

static const struct option options[] = {
    DFS_KEY_OPTIONS,
    DFS_BUCKET_OPTIONS,
    {"keep-last", required_argument, NULL, OPT_KEEP + DFS_KEEP_LAST},
    {"keep-hourly", required_argument, NULL, OPT_KEEP + DFS_KEEP_HOURLY},
    {"keep-daily", required_argument, NULL, OPT_KEEP + DFS_KEEP_DAILY},
    {"keep-weekly", required_argument, NULL, OPT_KEEP + DFS_KEEP_WEEKLY},
    {"keep-monthly", required_argument, NULL, OPT_KEEP + DFS_KEEP_MONTHLY},
    {"prefix", required_argument, NULL, OPT_PREFIX},
    {"dry-run", no_argument, NULL, OPT_DRY_RUN},
    {"json", no_argument, NULL, OPT_JSON},
    DFS_LAST_OPTIONS,
};

static int take_option(void *context, int option, const char *argument, struct dfs_error *error)
{
    struct job *job = context;
    if (option == 'o')
        return dfs_bucket_settings_parse(&job->bucket, argument, error);
    if (option == OPT_PREFIX) {
        /* A script's unset variable must not widen a prune to every snapshot. */
        if (!*argument)
            return dfs_fail(error, -EINVAL, "--prefix takes text that is not empty");
        job->request.prefix = argument;
    } else if (option == OPT_DRY_RUN) {
        job->request.dry_run = true;
    } else if (option == OPT_JSON) {
        job->request.json = true;
    } else if (option < OPT_KEEP + DFS_KEEP_RULES) {
        job->has_rule = true;
        if (dfs_parse_number(&job->request.policy.counts[option - OPT_KEEP], argument, 0, UINT64_MAX))
            return dfs_fail(error, -EINVAL, "--keep-%s takes a number, not '%s'",
                            dfs_keep_rule_names[option - OPT_KEEP], argument);
    } else {
        return dfs_key_source_set(&job->key, option, argument, error);
    }
    return 0;
}

static int check_options(const struct job *job, struct dfs_error *error)
{
    const struct dfs_snapshot_request *request = &job->request;
    if (job->command->run == dfs_action_prune) {
        for (unsigned rule = 0; rule < DFS_KEEP_RULES; rule++) {
            if (request->policy.counts[rule])
                return 0;
        }
        return dfs_fail(
            error, -EINVAL,
            "prune would delete every snapshot; give a --keep option above 0, such as --keep-last 10");
    }
    if (job->has_rule || request->dry_run)
        return dfs_fail(error, -EINVAL, "only prune takes the --keep options and --dry-run");
    if (*request->prefix && (job->command->run != dfs_action_create || request->names[0]))
        return dfs_fail(error, -EINVAL, "only prune, and create without a name, take --prefix");
    return 0;
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < DFS_COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    }
    return NULL;
}

static bool is_command(const char *word)
{
    return find_command(word) != NULL;
}

static int take_operands(struct job *job, int count, char **words, struct dfs_error *error)
{
    static const char names[] = "create, list, delete, prune, diff or rollback";
    if (count == 0)
        return dfs_fail(error, -EINVAL, "give a command (%s) and a target", names);
    job->command = find_command(words[0]);
    if (!job->command)
        return dfs_fail(error, -EINVAL, "unknown command '%s': use %s", words[0], names);
    if (count < 2 + job->command->min_names || count > 2 + job->command->max_names)
        return dfs_fail(error, -EINVAL, "%s takes %s", words[0], job->command->operands);
    job->path = words[1];
    for (int i = 2; i < count; i++) {
        if (dfs_snapshot_check_name(job->request.names[i - 2] = words[i], error))
            return -EINVAL;
    }
    return check_options(job, error);
}

static int open_keeper(struct dfs_snapshot_keeper **keeper, const struct dfs_target *target,
                       const struct job *job, struct dfs_error *error)
{
    bool writes = job->command->writes && !job->request.dry_run;
    struct dfs_opening opening = {target->volume, writes ? DFS_FOLDER_WRITE : DFS_FOLDER_READ, &job->bucket,
                                  DFS_TO_MANAGE};
    if (!target->mounted)
        return dfs_keeper_open_unmounted(keeper, &opening, &job->key, error);
    if (job->command->run != dfs_action_rollback)
        return dfs_keeper_open_mounted(keeper, target, error);
    return dfs_fail(
        error, -EBUSY,
        "a rollback needs the volume unmounted; unmount %s with dynafs --unmount, and roll back %s, "
        "or copy what you need from .dynafs/snapshots in the mount",
        target->mountpoint, target->volume);
}

static int run(const struct job *job, struct dfs_error *error)
{
    struct dfs_target target;
    struct dfs_snapshot_keeper *keeper;
    int err = dfs_target_open(&target, job->path, error);
    if (!err && !(err = open_keeper(&keeper, &target, job, error))) {
        err = job->command->run(keeper, &job->request, error);
        err = keeper->ops->close(keeper, err, error);
    }
    dfs_target_close(&target);
    return err;
}

int main(int argc, char **argv)
{
    dfs_cli_harden();
    dfs_cli_hide_credentials(argv);
    struct job job = {.request.prefix = ""};
    struct dfs_error error;
    int status;
    if (!dfs_cli_take_options(&status, &(struct dfs_cli_syntax){help, options, take_option}, &job, argc,
                              argv))
        return dfs_cli_finish(status);
    if (dfs_suggest_command_first(&error, argv, is_command) ||
        (argc - optind > 2 && is_command(argv[optind]) && dfs_suggest_volume_at(&error, argv, optind + 1)))
        return dfs_suggest_usage(&error);
    if (take_operands(&job, argc - optind, argv + optind, &error))
        return dfs_cli_usage("%s", error.text);
    int err = run(&job, &error);
    return dfs_cli_finish(err ? dfs_cli_fail(job.path, err, &error) : DFS_EXIT_OK);
}
