#include "tools/mount/arguments.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/address.h"
#include "tools/cli/cli.h"
#include "tools/mount/advice.h"

/* clang-format off */
#define EXAMPLE \
    "Example:\n" \
    "  dynafs-mkfs ~/.vault      # make an encrypted volume, once\n" \
    "  mkdir ~/vault\n" \
    "  dynafs ~/.vault ~/vault   # mount it, and use its files in ~/vault\n" \
    "  dynafs --unmount ~/vault\n\n" \
    "The other commands, each with its own --help and man page:\n" \
    "  dynafs-mkfs      make a volume\n" \
    "  dynafs-key       add, change and remove passwords and keys\n" \
    "  dynafs-snapshot  make, compare and restore snapshots\n" \
    "  dynafs-copy      back up, restore or move a volume\n" \
    "  dynafs-fsck      check and repair a volume, or rescue its files\n" \
    "  dynafs-bench     measure the ciphers\n"
/* clang-format on */

static const char introduction[] =
    "Usage: dynafs VOLUME MOUNTPOINT\n"
    "Mount an encrypted volume. 'dynafs --help' lists the options.\n\n" EXAMPLE;

static const char help[] =
    "Usage: dynafs [KEY] [-f] [--engine auto|gpu|cpu] [--idle TIME] VOLUME MOUNTPOINT [-o OPTIONS]\n"
    "       dynafs --unmount [--force] MOUNTPOINT\n"
    "       dynafs --unmount --force --all\n"
    "       dynafs --status [--json | --prometheus] MOUNTPOINT\n"
    "       dynafs --compact [--json] MOUNTPOINT\n"
    "Mount, unmount or compact a dynafs volume, or show its status.\n"
    "VOLUME is a folder or s3://BUCKET/PATH.\n\n" DFS_KEY_HELP "\n"
    "  -f, --foreground     stay in the foreground, and log to standard error\n"
    "  --engine ENGINE      auto (default): use the GPU for the work that it is faster at\n"
    "                       gpu: require it and use it wherever possible; cpu: never use it\n"
    "  --idle TIME          unmount when nothing was open or in use for TIME (90s, 10m, 1h)\n"
    "  -o OPTIONS           ro, allow_other, allow_root, suid, dev, noexec, sync, dirsync, degraded,\n"
    "                       follow, nonempty, nosymfollow, uid=N, gid=N, min_generation=N, line=ID,\n"
    "                       allow_suid, allow_dev, passfile=, keyfile=, extpass=, engine=, idle=\n"
    "                       for s3://BUCKET/PATH also: cache=DIR, cache_size=SIZE, fsync=local,\n"
    "                       grace=TIME, outage=TIME, takeover, accept_older\n"
    "  -u, --unmount        commit, unmount, and wait until the daemon has finished\n"
    "  --force              with --unmount, end the mount although files are open, and keep it\n"
    "                       locked against writing until the next mount or --unmount\n"
    "  --all                with --force, lock every mount of yours, or as root every user's\n"
    "  --status             show the health, errors, space, last commit and check, cipher and engine\n"
    "  --compact            remove all deleted data, so that it cannot be recovered\n"
    "  --json               print the result of --status or --compact as JSON\n"
    "  --prometheus         print the status as Prometheus metrics, without file names\n"
    "  -h, --help           show this help\n"
    "  -V, --version        show the version\n\n"
    "--unmount, --status and --compact also take the volume, or any path inside the mount.\n\n" EXAMPLE "\n"
    "Exit status: 0 success, 1 failure, 2 wrong usage, 12 wrong key.\n";

enum { OPT_ENGINE = 256, OPT_IDLE, OPT_STATUS, OPT_COMPACT, OPT_JSON, OPT_PROMETHEUS, OPT_FORCE, OPT_ALL };

static const struct option long_options[] = {
    DFS_KEY_OPTIONS,
    {"foreground", no_argument, NULL, 'f'},
    {"engine", required_argument, NULL, OPT_ENGINE},
    {"idle", required_argument, NULL, OPT_IDLE},
    {"unmount", no_argument, NULL, 'u'},
    {"force", no_argument, NULL, OPT_FORCE},
    {"all", no_argument, NULL, OPT_ALL},
    {"status", no_argument, NULL, OPT_STATUS},
    {"compact", no_argument, NULL, OPT_COMPACT},
    {"json", no_argument, NULL, OPT_JSON},
    {"prometheus", no_argument, NULL, OPT_PROMETHEUS},
    DFS_LAST_OPTIONS,
};

static int set_engine(struct dfs_arguments *arguments, const char *name)
{
    return dfs_engine_mode_parse(&arguments->engine, name)
               ? dfs_cli_usage("the engine must be auto, gpu or cpu, not '%s'", name)
               : 0;
}

static int set_idle(struct dfs_arguments *arguments, const char *time)
{
    if (dfs_parse_duration(&arguments->options.idle_ms, time))
        return dfs_cli_usage("the idle time must be a duration such as 90s, 10m or 1h, not '%s'", time);
    return 0;
}

static int set_id(struct dfs_shown_id *id, const char *name, const char *number)
{
    uint64_t value;
    if (dfs_parse_number(&value, number, 0, UINT32_MAX - 1))
        return dfs_cli_usage("%s must be a number, as id(1) prints it, not '%s'", name, number);
    *id = (struct dfs_shown_id){true, value};
    return 0;
}

static int set_key_from_option(bool *taken, struct dfs_arguments *arguments, const char *option)
{
    struct dfs_error error = {"out of memory"};
    char *copy = strdup(option);
    int result = copy ? dfs_key_source_set_mount_option(&arguments->key, copy, &error) : -ENOMEM;
    *taken = result > 0;
    if (*taken)
        arguments->key_option = copy;
    else
        free(copy);
    return result < 0 ? dfs_cli_usage("%s", error.text) : 0;
}

static int take_mount_option(void *context, const char *option)
{
    struct dfs_arguments *arguments = context;
    const char *value;
    if ((value = dfs_option_value(option, "engine=")))
        return set_engine(arguments, value);
    if ((value = dfs_option_value(option, "idle=")))
        return set_idle(arguments, value);
    if ((value = dfs_option_value(option, "uid=")))
        return set_id(&arguments->options.uid, "uid", value);
    if ((value = dfs_option_value(option, "gid=")))
        return set_id(&arguments->options.gid, "gid", value);
    if ((value = dfs_option_value(option, "min_generation=")))
        return dfs_parse_number(&arguments->options.min_generation, value, 0, UINT64_MAX)
                   ? dfs_cli_usage("min_generation must be a whole number, not '%s'", value)
                   : 0;
    if ((value = dfs_option_value(option, "line=")))
        return dfs_parse_line_id(&arguments->options.line, value)
                   ? dfs_cli_usage("line takes the 16 hex digits of a branch's id, not '%s'", value)
                   : 0;
    int labelled = dfs_mount_context(&arguments->options, option);
    if (labelled)
        return labelled < 0
                   ? dfs_cli_usage("'%s' gives no SELinux label; write one as user:role:type:level", option)
                   : 0;
    struct dfs_error error;
    int applied = dfs_bucket_settings_apply(&arguments->bucket, option, &error);
    if (applied)
        return applied < 0 ? dfs_cli_usage("%s", error.text) : 0;
    bool taken;
    int status = set_key_from_option(&taken, arguments, option);
    if (status || taken || dfs_mount_flag(&arguments->options, option))
        return status;
    if (strcmp(option, "remount") == 0)
        return dfs_cli_usage("a mount's options cannot be changed; unmount it and mount it again");
    /* The value stays unsaid: it may be a password. */
    int name_len = strcspn(option, "=");
    if (!*arguments->unknown_option)
        snprintf(arguments->unknown_option, sizeof arguments->unknown_option, "%.*s%s", name_len, option,
                 option[name_len] ? "=" : "");
    return 0;
}

static int take_mounting_option(struct dfs_arguments *arguments, int option, char **argv)
{
    struct dfs_error error;
    switch (option) {
    case DFS_OPT_PASSFILE:
    case DFS_OPT_KEYFILE:
    case DFS_OPT_EXTPASS:
        return dfs_key_source_set(&arguments->key, option, optarg, &error) ? dfs_cli_usage("%s", error.text)
                                                                           : 0;
    case 'f':
        arguments->foreground = true;
        return 0;
    case 'o':
        return dfs_mount_options_each(optarg, take_mount_option, arguments) ? DFS_EXIT_USAGE : 0;
    case OPT_ENGINE:
        return set_engine(arguments, optarg);
    case OPT_IDLE:
        return set_idle(arguments, optarg);
    case 's': /* From here on, what mount(8) passes to a helper. */
        arguments->sloppy = true;
        return 0;
    case 'N':
        arguments->namespace = optarg;
        return 0;
    case 'n':
    case 'v':
    case 't':
        return 0;
    default:
        return dfs_cli_bad_option(option, argv);
    }
}

static int take_operands(struct dfs_arguments *arguments, bool any_for_mounting, int count, char **operands)
{
    bool mounting = arguments->action == DFS_ACTION_MOUNT;
    if (*arguments->unknown_option && !arguments->sloppy)
        return dfs_cli_usage("unknown mount option '%s'", arguments->unknown_option);
    if (arguments->form == DFS_FORM_JSON && (mounting || arguments->action == DFS_ACTION_UNMOUNT))
        return dfs_cli_usage("--json goes with --status or --compact");
    if (arguments->form == DFS_FORM_PROMETHEUS && arguments->action != DFS_ACTION_STATUS)
        return dfs_cli_usage("--prometheus goes with --status");
    if (arguments->force && arguments->action != DFS_ACTION_UNMOUNT)
        return dfs_cli_usage("--force goes with --unmount");
    if (arguments->all)
        return arguments->force && !any_for_mounting && !count
                   ? 0
                   : dfs_cli_usage("--all goes with --unmount --force, in place of a mount point");
    if (!mounting && (any_for_mounting || count != 1))
        return dfs_cli_usage("--unmount, --status and --compact take one mount point and nothing else");
    if (mounting && count != 2)
        return dfs_cli_usage("give a volume and a mount point");
    if (arguments->bucket.given && !dfs_address_is_url(operands[0]))
        return dfs_cli_usage(DFS_NOT_A_BUCKET);
    if (arguments->bucket.takeover && arguments->options.read_only)
        return dfs_cli_usage(
            "takeover replaces the bucket's writer, so it cannot go with ro; give one of them");
    if (arguments->options.allow_other && arguments->options.allow_root)
        return dfs_cli_usage("give allow_other or allow_root, not both");
    if (arguments->options.line && !arguments->options.read_only)
        return dfs_cli_usage(
            "line=ID needs ro; to write to that branch, choose it with dynafs-fsck --repair --keep ID");
    if (arguments->options.follow && !arguments->options.read_only)
        return dfs_cli_usage("follow needs ro, since a copy cannot update a volume that is mounted for "
                             "writing; use -o ro,follow");
    if (arguments->options.follow && arguments->options.line)
        return dfs_cli_usage("give follow or line=ID, not both");
    arguments->volume = mounting ? operands[0] : NULL;
    arguments->mountpoint = operands[count - 1];
    return 0;
}

int dfs_arguments_parse(struct dfs_arguments *arguments, int argc, char **argv)
{
    *arguments = (struct dfs_arguments){.action = DFS_ACTION_MOUNT, .engine = DFS_ENGINE_AUTO};
    bool helper = dfs_option_value(program_invocation_short_name, "mount.") != NULL, any_for_mounting = false;
    if (argc < 2 && !helper) {
        fputs(introduction, stderr);
        return DFS_EXIT_USAGE;
    }
    if (!helper && dfs_advise_on_first_word(argv))
        return DFS_EXIT_USAGE;
    for (int option; (option = getopt_long(argc, argv, helper ? ":fo:snvt:N:hV" : ":fo:uhV", long_options,
                                           NULL)) != -1;) {
        int status = 0;
        /* To a helper, -f means "fake". */
        if (option == 'h' || option == 'V' || (option == 'f' && helper)) {
            if (option == 'h')
                fputs(help, stdout);
            else if (option == 'V')
                dfs_cli_print_version();
            arguments->action = DFS_ACTION_NONE;
            return 0;
        }
        if (option == 'u' || option == OPT_STATUS || option == OPT_COMPACT) {
            if (arguments->action != DFS_ACTION_MOUNT)
                status = dfs_cli_usage("give only one of --unmount, --status and --compact");
            arguments->action = option == 'u'          ? DFS_ACTION_UNMOUNT
                                : option == OPT_STATUS ? DFS_ACTION_STATUS
                                                       : DFS_ACTION_COMPACT;
        } else if (option == OPT_JSON || option == OPT_PROMETHEUS) {
            enum dfs_form form = option == OPT_JSON ? DFS_FORM_JSON : DFS_FORM_PROMETHEUS;
            if (arguments->form != DFS_FORM_TEXT && arguments->form != form)
                status = dfs_cli_usage("give --json or --prometheus, not both");
            arguments->form = form;
        } else if (option == OPT_FORCE) {
            arguments->force = true;
        } else if (option == OPT_ALL) {
            arguments->all = true;
        } else {
            any_for_mounting = true;
            status = take_mounting_option(arguments, option, argv);
        }
        if (status)
            return status;
    }
    /* The words that mount(8) passes are not those that its user typed. */
    if (!helper && arguments->action == DFS_ACTION_MOUNT && !*arguments->unknown_option &&
        dfs_advise_on_operands(argc, argv))
        return DFS_EXIT_USAGE;
    return take_operands(arguments, any_for_mounting, argc - optind, argv + optind);
}
