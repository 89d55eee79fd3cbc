#include "tools/fsck/output.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "fs/base/clock.h"
#include "fs/base/text.h"

enum { BAR_WIDTH = 40 };

static void json_text(const char *key, const char *text)
{
    printf(", \"%s\": ", key);
    if (text)
        dfs_text_print_json(stdout, text);
    else
        printf("null");
}

static void json_number(const char *key, uint64_t number, bool known)
{
    if (known)
        printf(", \"%s\": %" PRIu64, key, number);
    else
        json_text(key, NULL);
}

static void json_line(uint64_t line)
{
    char text[17];
    snprintf(text, sizeof text, "%016" PRIx64, line);
    json_text("line", line ? text : NULL);
}

void dfs_output_begin(struct dfs_output *output)
{
    static const char *const modes[] = {"check", "repair", "no-key", "extract"};
    output->terminal = isatty(STDERR_FILENO);
    if (!output->json)
        return;
    printf("{\"version\": 1");
    json_text("mode", modes[output->mode]);
    json_text("volume", output->volume);
    printf(", \"problems\": [");
}

static void clear_bar(struct dfs_output *output)
{
    if (output->bar_shown)
        fprintf(stderr, "\r\033[K");
    output->bar_shown = false;
}

void dfs_output_progress(void *context, const char *pass, uint64_t done, uint64_t total)
{
    struct dfs_output *output = context;
    /* The bar would wipe out a line of JSON that has not ended. */
    if (!output->terminal || (output->json && isatty(STDOUT_FILENO)))
        return;
    uint64_t now = dfs_now_ns();
    if (pass == output->bar_pass && now - output->bar_ns < 100 * DFS_MS)
        return;
    output->bar_pass = pass;
    output->bar_ns = now;
    output->bar_shown = true;
    double share = done < total ? (double)done / (double)total : 1;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    fprintf(stderr, "\r%-9s [%-*s] %3.0f%%", pass, BAR_WIDTH, bar, 100 * share);
}

static void print_json_problem(const struct dfs_output *output, const struct dfs_problem *problem)
{
    const struct dfs_problem_type *type = &dfs_problem_types[problem->kind];
    printf("%s\n  {\"kind\": \"%s\"", output->problems ? "," : "", type->name);
    json_text("severity", type->damage ? "damage" : "note");
    json_text("file", problem->file);
    json_text("path", problem->path);
    json_number("offset", problem->off, problem->len);
    json_number("length", problem->len, problem->len);
    json_line(problem->line);
    json_text("message", problem->text);
    json_text("repair", type->repair);
    putchar('}');
}

static void print_problem(const struct dfs_output *output, const struct dfs_problem *problem)
{
    const struct dfs_problem_type *type = &dfs_problem_types[problem->kind];
    printf("%s%s: ", type->damage ? "" : "note: ", type->name);
    if (problem->path || problem->file) {
        dfs_text_print(stdout, problem->path ? problem->path : problem->file);
        printf(": ");
    }
    if (problem->len)
        printf("bytes %" PRIu64 " to %" PRIu64 ": ", problem->off, problem->off + problem->len - 1);
    dfs_text_print(stdout, problem->text);
    if (problem->path && problem->file)
        printf(" (%s)", problem->file);
    if (output->mode == DFS_FSCK_REPAIR)
        printf("; repair: %s", type->repair ? type->repair : "leave it as it is");
    putchar('\n');
}

void dfs_output_problem(void *context, const struct dfs_problem *problem)
{
    struct dfs_output *output = context;
    clear_bar(output);
    (output->json ? print_json_problem : print_problem)(output, problem);
    output->problems++;
}

int dfs_output_flush(void *context, struct dfs_error *error)
{
    (void)context;
    if (fflush(stdout) == 0 && !ferror(stdout))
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
        printf("no damage found, but a missing segment would go unseen; check with the key\n");
    else if (!unfinished)
        printf("no damage found\n");
    else
        printf("no damage found, but %" PRIu64
               " unfinished file%s could not be verified; check with the key\n",
               unfinished, unfinished == 1 ? "" : "s");
}

static void print_verdict(const struct dfs_output *output, const struct dfs_check_result *result)
{
    const char *plural = result->damage == 1 ? "" : "s";
    if (!result->damage) {
        print_soundness(output, result);
        return;
    }
    printf("%" PRIu64 " problem%s found", result->damage, plural);
    if (output->mode == DFS_FSCK_EXTRACT && !lost_anything(result))
        printf("; every file%s was copied\n", result->counts[DFS_FORK] ? " of this line" : "");
    else if (output->mode == DFS_FSCK_EXTRACT)
        printf("; all else was copied, and lost bytes are zeros in the copy\n");
    else if (output->mode == DFS_FSCK_NO_KEY)
        printf("; check with the key to learn what is affected\n");
    else if (result->repaired && !result->remaining)
        printf(" and repaired%s\n", lost_anything(result) ? "; keep this list of what was lost" : "");
    else if (result->repaired)
        printf(", and %" PRIu64 " left after the repair; run dynafs-fsck again to list what is left\n",
               result->remaining);
    else if (result->counts[DFS_FORK])
        printf("; nothing was changed: choose a line with --repair --keep ID\n");
    else if (result->counts[DFS_UNREADABLE])
        printf("; nothing was changed: the disk gives errors, so copy the volume to a sound one before any "
               "repair\n");
    else if (lost_anything(result))
        printf("; nothing was changed: restore the damaged stored files from a backup, or give up what is "
               "lost with --repair\n");
    else
        printf("; no file is affected and nothing was changed: run dynafs-fsck --repair\n");
}

void dfs_output_end(struct dfs_output *output, const struct dfs_check_result *result, int status,
                    const struct dfs_error *failure)
{
    clear_bar(output);
    bool known = result->generation != 0;
    struct dfs_hash_text hash = dfs_text_hash(result->hash.bytes);
    if (output->json) {
        printf("%s]", output->problems ? "\n" : "");
        json_number("generation", result->generation, known);
        json_text("root_hash", known ? hash.text : NULL);
        json_line(result->line);
        json_number("inodes", result->inodes, known);
        json_number("verified_bytes", result->verified_bytes, known);
        json_number("notes", result->notes, true);
        json_number("damage", result->damage, true);
        json_number("remaining", result->remaining, true);
        printf(", \"changed\": %s", result->repaired ? "true" : "false");
        json_text("error", failure ? failure->text : NULL);
        printf(", \"status\": %d}\n", status);
        return;
    }
    if (failure)
        return;
    if (known)
        printf("generation %" PRIu64 ", line %016" PRIx64 "\nroot hash %s\n%" PRIu64 " inodes, %" PRIu64
               " bytes verified\n",
               result->generation, result->line, hash.text, result->inodes, result->verified_bytes);
    else
        printf("Without the key, no tags were verified, so tampering goes unseen.\n");
    dfs_text_print(stdout, output->volume);
    printf(": ");
    print_verdict(output, result);
}
