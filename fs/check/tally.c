#include "fs/check/tally.h"

#include <errno.h>
#include <stdlib.h>
#include <xxhash.h>

struct held {
    uint64_t key;
    struct dfs_problem problem;
    char *strings; /* Those of the problem lie here. */
    size_t oldest, newest;
};

static size_t size_of(const char *string)
{
    return string ? strlen(string) + 1 : 0;
}

static uint64_t key_of(const struct dfs_problem *problem)
{
    uint64_t numbers[] = {problem->kind, problem->off, problem->len};
    const char *strings[] = {problem->text, problem->file, problem->path};
    uint64_t hash = XXH3_64bits(numbers, sizeof numbers);
    for (size_t i = 0; i < DFS_COUNT(strings); i++)
        hash = XXH3_64bits_withSeed(strings[i], size_of(strings[i]), hash);
    return hash | 1;
}

static int copy_strings(struct held *held)
{
    const char **strings[] = {&held->problem.text, &held->problem.file, &held->problem.path};
    char *next = held->strings =
        malloc(1 + size_of(*strings[0]) + size_of(*strings[1]) + size_of(*strings[2]));
    for (size_t i = 0; next && i < DFS_COUNT(strings); i++) {
        size_t size = size_of(*strings[i]);
        if (size)
            *strings[i] = memcpy(next, *strings[i], size);
        next += size;
    }
    return next ? 0 : -ENOMEM;
}

static int note_position(struct dfs_tally *tally, size_t position)
{
    struct dfs_cell *cell =
        dfs_table_put(&tally->positions, ((struct held *)tally->held.items)[position].key);
    if (cell)
        cell->count = position;
    return cell ? 0 : -ENOMEM;
}

int dfs_tally_add(struct dfs_tally *tally, const struct dfs_problem *problem)
{
    struct held held = {key_of(problem), *problem, NULL, tally->at, tally->at};
    const struct dfs_cell *known = dfs_table_find(&tally->positions, held.key);
    if (known) {
        ((struct held *)tally->held.items)[known->count].oldest = tally->at;
        return 0;
    }
    if (copy_strings(&held) || dfs_array_push(&tally->held, &held)) {
        free(held.strings);
        return -ENOMEM;
    }
    return note_position(tally, tally->held.count - 1);
}

static void report(const struct dfs_tally *tally, struct held *held)
{
    held->problem.snapshots = tally->names + held->oldest;
    held->problem.snapshot_count = held->newest - held->oldest + 1;
    dfs_run_report(tally->run, held->problem, "%s", held->problem.text);
    free(held->strings);
}

int dfs_tally_settle(struct dfs_tally *tally)
{
    struct held *all = tally->held.items;
    size_t kept = 0;
    int err = 0;
    dfs_table_clear(&tally->positions, NULL);
    for (size_t i = 0; i < tally->held.count; i++) {
        if (all[i].oldest != tally->at) {
            report(tally, &all[i]);
            continue;
        }
        all[kept++] = all[i];
        err = err ? err : note_position(tally, kept - 1);
    }
    tally->held.count = kept;
    return err;
}

void dfs_tally_end(struct dfs_tally *tally)
{
    for (size_t i = 0; i < tally->held.count; i++)
        report(tally, (struct held *)tally->held.items + i);
    free(tally->held.items);
    dfs_table_clear(&tally->positions, NULL);
}
