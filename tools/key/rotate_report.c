#include "tools/key/rotate_report.h"

#include <inttypes.h>
#include <unistd.h>

#include "fs/base/address.h"
#include "fs/base/json.h"
#include "tools/cli/listing.h"
#include "tools/cli/suggest.h"

/* With --json, standard output holds nothing else. If it goes to a file or a pipe, someone may still be
 * watching standard error. */
static int recovery_fd(const struct dfs_rotate_request *request)
{
    return request->json || !isatty(STDOUT_FILENO) ? STDERR_FILENO : STDOUT_FILENO;
}

bool dfs_rotate_report_has_terminal(const struct dfs_rotate_request *request)
{
    return isatty(recovery_fd(request));
}

static int cannot_print(struct dfs_error *error)
{
    return dfs_fail(error, -EIO, "cannot print the outcome: %s; run the same command again", strerror(errno));
}

/* It goes past the buffer of the stream, which is never wiped. */
int dfs_rotate_report_recovery(struct dfs_rotate_report *report, const char *recovery,
                               struct dfs_error *error)
{
    int fd = recovery_fd(report->request);
    report->recovery_shown =
        dprintf(fd,
                "This recovery key opens the new volume wherever a password is asked for. Write it down\n"
                "and keep it safe: it is shown only once.%s\n",
                report->result.resumed ? " It replaces any that an interrupted run showed." : "") > 0 &&
        dprintf(fd, "    %s\n\n", recovery) > 0;
    return report->recovery_shown ? 0 : cannot_print(error);
}

static bool has_recovery_key(const struct dfs_rotate_report *report)
{
    return dfs_header_count_slots(report->new, DFS_SECRET_RECOVERY) != 0;
}

static void print_new_volume(const struct dfs_rotate_report *report)
{
    char id[DFS_ID_TEXT_LEN];
    dfs_id_format(id, report->new->id);
    printf("Wrote and verified the new volume.\n");
    printf("Id:          %s\n", id);
    printf("Cipher:      %s (%s)\n", report->new->cipher->name, report->new->cipher->protection);
    printf("Chunk size:  %u KiB\n", report->new->chunk_size >> 10);
    printf("Inodes:      %" PRIu64 "\n", report->result.inodes);
    printf("Snapshots:   %" PRIu64 "\n", report->result.snapshots);
    printf("Generation:  %" PRIu64 "\n", report->result.generation);
    if (!report->recovery_shown) {
        puts(has_recovery_key(report)
                 ? "\nThe interrupted run showed its recovery key. If you have lost that, "
                   "make another:"
                 : "\nIt has no recovery key, since one is shown only at a terminal. To "
                   "make one:");
        dfs_suggest_print_command("dynafs-key recovery", &report->request->new_key, report->request->new_path,
                                  "");
    }
    printf("\nTo mount it on an empty folder:\n");
    dfs_suggest_print_command("dynafs", &report->request->new_key, report->request->new_path, " MOUNTPOINT");
}

static void print_text(const struct dfs_rotate_report *report)
{
    print_new_volume(report);
    printf("\nThese keys were dropped. They open the old volume, but not the new one:\n");
    dfs_listing_print_slots(stdout, report->old);
    char marker[DFS_MARKER_NAME_LEN];
    dfs_headers_marker_name(marker, report->old);
    printf("\nThe old volume is unchanged, and any key that it ever had can still read it. Once you have\n"
           "mounted the new volume and backed it up to a new place, destroy:\n  - the old volume, ");
    dfs_suggest_print_path(report->request->old_path);
    if (dfs_address_is_url(report->request->old_path))
        printf(", with any older versions of its objects, and its cache on each machine");
    printf("\n"
           "  - every copy of it, such as those of dynafs-copy and rsync; such a folder has a file named\n"
           "    %s\n"
           "  - its earlier versions in backups, in snapshots of its disk, and in a sync service's history\n"
           "  - any saved copy of its files header and header.bak\n"
           "Whoever already has a copy and one of those keys can still read everything in that copy.\n",
           marker);
}

static json_t *describe(const struct dfs_rotate_report *report)
{
    const struct dfs_rotation_result *result = &report->result;
    char id[DFS_ID_TEXT_LEN], old_id[DFS_ID_TEXT_LEN], marker[DFS_MARKER_NAME_LEN];
    dfs_id_format(id, report->new->id);
    dfs_id_format(old_id, report->old->id);
    dfs_headers_marker_name(marker, report->old);
    json_t *destroy = DFS_JSON_OBJECT({"volume", dfs_json_text(report->request->old_path)},
                                      {"id", dfs_json_text(old_id)}, {"marker", dfs_json_text(marker)});
    return DFS_JSON_OBJECT(
        {"volume", dfs_json_text(report->request->new_path)}, {"id", dfs_json_text(id)},
        {"cipher", dfs_json_text(report->new->cipher->name)},
        {"chunk_size", dfs_json_u64(report->new->chunk_size)},
        {"generation", dfs_json_u64(result->generation)}, {"inodes", dfs_json_u64(result->inodes)},
        {"snapshots", dfs_json_u64(result->snapshots)}, {"resumed", json_boolean(result->resumed)},
        {"copied_bytes", dfs_json_u64(result->copied_bytes)},
        {"has_recovery_key", json_boolean(has_recovery_key(report))},
        {"dropped_slots", dfs_listing_slots_json(report->old)}, {"destroy", destroy});
}

int dfs_rotate_report_print(const struct dfs_rotate_report *report, struct dfs_error *error)
{
    if (report->new->cipher->weak)
        dfs_log(LOG_WARNING, "under %s, file contents are neither secret nor authentic",
                report->new->cipher->name);
    /* A script may discard the report, and its user may be counting on a recovery key. */
    if (!has_recovery_key(report) && dfs_header_count_slots(report->old, DFS_SECRET_RECOVERY))
        dfs_log(LOG_WARNING, "the old recovery key does not open the new volume, and there is no terminal to "
                             "show a new one on; make one with dynafs-key recovery");
    if (!report->request->json)
        print_text(report);
    else if (dfs_json_print(stdout, describe(report)))
        return dfs_fail(error, -ENOMEM, "out of memory");
    return fflush(stdout) || ferror(stdout) ? cannot_print(error) : 0;
}
