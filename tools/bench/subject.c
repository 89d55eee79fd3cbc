#include "tools/bench/subject.h"

#include <string.h>

#include "crypto/paper.h"
#include "tools/bench/baseline.h"

bool dfs_subject_at(struct dfs_subject *subject, size_t index)
{
    _Static_assert((int)DFS_BASELINE_GCM == DFS_SUBJECT_REFERENCE, "the reference comes first");
    if (index < DFS_BASELINE_COUNT) {
        *subject = (struct dfs_subject){DFS_SUBJECT_BASELINE, index, dfs_baseline_name(index), false};
        return true;
    }
    index -= DFS_BASELINE_COUNT;
    if (index < DFS_PAPER_COUNT) {
        *subject =
            (struct dfs_subject){DFS_SUBJECT_ALONE, index, dfs_paper_name(index), index != DFS_PAPER_MAA};
        return true;
    }
    const struct dfs_suite *suite = dfs_suite_by_id(index - DFS_PAPER_COUNT + 1);
    if (suite)
        *subject = (struct dfs_subject){DFS_SUBJECT_SUITE, suite->id, suite->name, suite->on_gpu};
    return suite;
}

const char *dfs_subject_kind_name(enum dfs_subject_kind kind)
{
    static const char *const names[] = {"baseline", "suite", "alone"};
    return names[kind];
}

uint32_t dfs_subjects_named(const char *name)
{
    const struct dfs_cipher *cipher = dfs_cipher_by_name(name);
    struct dfs_subject subject;
    uint32_t set = 0;
    for (size_t i = 0; dfs_subject_at(&subject, i); i++) {
        bool of_cipher = cipher && subject.kind == DFS_SUBJECT_SUITE &&
                         (subject.id == cipher->cpu_suite || subject.id == cipher->gpu_suite);
        if (of_cipher || strcmp(name, subject.name) == 0 ||
            strcmp(name, dfs_subject_kind_name(subject.kind)) == 0)
            set |= UINT32_C(1) << i;
    }
    return set;
}
