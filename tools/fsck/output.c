#include "tools/fsck/output.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/check/online.h"

static json_t *number_json(uint64_t number, bool known)
{
    return known ? dfs_json_u64(number) : json_null();
}

static json_t *line_json(uint64_t line)
{
    return line ? json_sprintf("%016" PRIx64, line) : json_null();
}

/* The problems may be many, so the document is written in parts as they are found. */
static void write_part(struct dfs_output *output, const char *before, json_t *part, size_t flags,
                       const char *after)
{
    fputs(before, stdout);
    output->incomplete |= dfs_json_write(stdout, part, flags) != 0;
    fputs(after, stdout);
}

void dfs_output_begin(struct dfs_output *output)
{
    static const char *const modes[] = {"check", "repair", "no-key", "extract"};
    if (!output->json)
        return;
    json_t *head = DFS_JSON_OBJECT({"version", dfs_json_u64(1)}, {"mode", dfs_json_text(modes[output->mode])},
                                   {"volume", dfs_json_text(output->volume)});
    write_part(output, "{", head, JSON_EMBED, ", \"problems\": [");
}

void dfs_output_progress(void *context, const char *pass, uint64_t done, uint64_t total)
{
    struct dfs_output *output = context;
    /* The bar would wipe out a line of JSON that has not ended. */
    if (!output->json || !isatty(STDOUT_FILENO))
        dfs_progress_show(&output->bar, pass, done, total);
}

static const char snapshot_remedy[] = "restore the damaged stored files from a backup, or save what you need "
                                      "with --extract DIR --snapshot NAME, "
                                      "and delete each damaged snapshot with dynafs-snapshot delete";

static json_t *snapshots_json(struct dfs_output *output, const struct dfs_problem *problem)
{
    json_t *names = json_array();
    for (size_t i = 0; i < problem->snapshot_count; i++)
        output->incomplete |= json_array_append_new(names, dfs_json_text(problem->snapshots[i])) != 0;
    return names;
}

static void print_json_problem(struct dfs_output *output, const struct dfs_problem *problem)
{
    const struct dfs_problem_type *type = &dfs_problem_types[problem->kind];
    json_t *object = DFS_JSON_OBJECT(
        {"kind", dfs_json_text(type->name)}, {"severity", dfs_json_text(type->damage ? "damage" : "note")},
        {"file", dfs_json_text(problem->file)}, {"path", dfs_json_text(problem->path)},
        {"offset", number_json(problem->off, problem->len)},
        {"length", number_json(problem->len, problem->len)}, {"line", line_json(problem->line)},
        {"message", dfs_json_text(problem->text)}, {"repair", dfs_json_text(type->repair)},
        {"snapshots", snapshots_json(output, problem)},
        {"remedy", dfs_json_text(problem->kind == DFS_DAMAGED_SNAPSHOT ? snapshot_remedy : NULL)});
    write_part(output, output->problems ? ",\n  " : "\n  ", object, 0, "");
}

static void print_snapshots(const struct dfs_problem *problem)
{
    size_t count = problem->snapshot_count;
    if (count > 2)
        printf("the %zu snapshots from '", count);
    else
        printf("snapshot%s '", count > 1 ? "s" : "");
    dfs_text_print(stdout, problem->snapshots[0]);
    if (count > 1) {
        printf("' %s '", count > 2 ? "to" : "and");
        dfs_text_print(stdout, problem->snapshots[count - 1]);
    }
    printf("': ");
}

static void print_problem(const struct dfs_output *output, const struct dfs_problem *problem)
{
    const struct dfs_problem_type *type = &dfs_problem_types[problem->kind];
    printf("%s%s: ", type->damage ? "" : "note: ", type->name);
    if (problem->snapshot_count)
        print_snapshots(problem);
    if (problem->path || problem->file) {
        dfs_text_print(stdout, problem->path ? problem->path : problem->file);
        printf(": ");
    }
    if (problem->len)
        printf("bytes %" PRIu64 " to %" PRIu64 ": ", problem->off, problem->off + problem->len - 1);
    dfs_text_print(stdout, problem->text);
    if (problem->path && problem->file)
        printf(" (%s)", problem->file);
    if (output->mode == DFS_FSCK_REPAIR && output->mounted && type->repair &&
        !dfs_online_heals(problem->kind))
        printf("; to repair that, unmount the volume first");
    else if (output->mode == DFS_FSCK_REPAIR)
        printf("; repair: %s", type->repair ? type->repair : "leave it as it is");
    putchar('\n');
}

void dfs_output_problem(void *context, const struct dfs_problem *problem)
{
    struct dfs_output *output = context;
    dfs_progress_clear(&output->bar);
    if (output->json)
        print_json_problem(output, problem);
    else
        print_problem(output, problem);
    output->problems++;
}

int dfs_output_flush(void *context, struct dfs_error *error)
{
    const struct dfs_output *output = context;
    if (fflush(stdout) == 0 && !ferror(stdout) && !output->incomplete)
        return 0;
    return dfs_fail(error, -EIO,
                    "cannot write the list of problems, so nothing was changed; send the output elsewhere");
}

static bool lost_anything(const struct dfs_check_result *result)
{
    static const enum dfs_problem_kind losses[] = {DFS_LOST_COMMITS,    DFS_LOST_PAGES, DFS_LOST_FILE,
                                                   DFS_LOST_ATTRIBUTES, DFS_LOST_BYTES, DFS_UNREADABLE,
                                                   DFS_NOT_EXTRACTED,   DFS_BAD_STORE,  DFS_BAD_TREE};
    for (size_t i = 0; i < DFS_COUNT(losses); i++) {
        if (result->counts[losses[i]])
            return true;
    }
    return false;
}

static void print_soundness(const struct dfs_output *output, const struct dfs_check_result *result)
{
    uint64_t unfinished = result->counts[DFS_NOTE_UNFINISHED];
    if (output->mode != DFS_FSCK_NO_KEY)
        printf("clean\n");
    else if (result->counts[DFS_NOTE_NO_MANIFEST])
        printf("no damage found, but a missing segment would not be noticed; check again with the key\n");
    else if (!unfinished)
        printf("no damage found\n");
    else
        printf("no damage found, but %" PRIu64
               " unfinished file%s could not be verified; check again with the key\n",
               unfinished, unfinished == 1 ? "" : "s");
}

static void print_verdict_on_snapshots(const struct dfs_check_result *result)
{
    if (result->repaired)
        printf(", and %" PRIu64 " left after the repair%s", result->remaining,
               lost_anything(result) ? "; keep this list of what was lost" : "");
    printf("; only snapshots are %sdamaged, and a repair never changes a snapshot: %s\n",
           result->repaired ? "still " : "", snapshot_remedy);
}

static void print_verdict_on_mount(const struct dfs_output *output, const struct dfs_check_result *result)
{
    bool all_heal = true;
    for (enum dfs_problem_kind kind = 0; kind < DFS_PROBLEM_KINDS; kind++)
        all_heal &= !result->counts[kind] || !dfs_problem_types[kind].damage || dfs_online_heals(kind);
    if (!result->remaining)
        printf(" and repaired\n");
    else if (result->remaining == result->remaining_in_snapshots)
        print_verdict_on_snapshots(result);
    else if (all_heal && output->mode == DFS_FSCK_CHECK)
        printf("; no file is affected: run dynafs-fsck --repair on the mount\n");
    else
        printf(", and %" PRIu64 " left; unmount the volume, and then restore the damaged stored files from a "
               "backup, or run dynafs-fsck --repair on its folder or URL\n",
               result->remaining);
}

static void print_verdict(const struct dfs_output *output, const struct dfs_check_result *result)
{
    const char *plural = result->damage == 1 ? "" : "s";
    if (!result->damage) {
        print_soundness(output, result);
        return;
    }
    printf("%" PRIu64 " problem%s found", result->damage, plural);
    if (output->mounted)
        print_verdict_on_mount(output, result);
    else if (output->mode == DFS_FSCK_EXTRACT && !lost_anything(result))
        printf("; every file%s was copied\n", result->counts[DFS_FORK] ? " of this branch" : "");
    else if (output->mode == DFS_FSCK_EXTRACT)
        printf("; everything else was copied, and lost bytes are zeros in the copy\n");
    else if (output->mode == DFS_FSCK_NO_KEY)
        printf("; check again with the key to learn which files are affected\n");
    else if (result->remaining && result->remaining == result->remaining_in_snapshots)
        print_verdict_on_snapshots(result);
    else if (result->repaired && !result->remaining)
        printf(" and repaired%s\n", lost_anything(result) ? "; keep this list of what was lost" : "");
    else if (result->repaired)
        printf(", and %" PRIu64 " left after the repair; run dynafs-fsck again to list what is left\n",
               result->remaining);
    else if (result->counts[DFS_FORK])
        printf("; nothing was changed: choose a branch with --repair --keep ID\n");
    else if (result->counts[DFS_UNREADABLE])
        printf("; nothing was changed: the disk reports errors, so copy the volume to a healthy disk before "
               "any repair\n");
    else if (lost_anything(result))
        printf("; nothing was changed: restore the damaged stored files from a backup, or accept the loss "
               "with --repair\n");
    else if (result->remaining_in_snapshots)
        printf("; no current file is affected and nothing was changed: run dynafs-fsck --repair; for the "
               "snapshots, which it cannot repair, %s\n",
               snapshot_remedy);
    else
        printf("; no file is affected and nothing was changed: run dynafs-fsck --repair\n");
}

void dfs_output_end(struct dfs_output *output, const struct dfs_check_result *result, int status,
                    const struct dfs_error *failure)
{
    dfs_progress_clear(&output->bar);
    bool known = result->generation != 0;
    struct dfs_hash_text hash = dfs_text_hash(result->hash.bytes);
    if (output->json) {
        json_t *tail = DFS_JSON_OBJECT(
            {"generation", number_json(result->generation, known)},
            {"root_hash", dfs_json_text(known ? hash.text : NULL)}, {"line", line_json(result->line)},
            {"inodes", number_json(result->inodes, known)},
            {"verified_bytes", number_json(result->verified_bytes, known)},
            {"notes", dfs_json_u64(result->notes)}, {"damage", dfs_json_u64(result->damage)},
            {"remaining", dfs_json_u64(result->remaining)}, {"changed", json_boolean(result->repaired)},
            {"error", dfs_json_text(failure ? failure->text : NULL)}, {"status", json_integer(status)});
        write_part(output, output->problems ? "\n], " : "], ", tail, JSON_EMBED, "}\n");
        return;
    }
    if (failure)
        return;
    if (known)
        printf("generation %" PRIu64 ", branch %016" PRIx64 "\n"
               "root hash %s\n"
               "%" PRIu64 " inodes, %" PRIu64 " bytes verified\n",
               result->generation, result->line, hash.text, result->inodes, result->verified_bytes);
    else
        printf("Without the key, nothing was authenticated, so tampering would not be noticed.\n");
    dfs_text_print(stdout, output->volume);
    printf(": ");
    print_verdict(output, result);
}
