#include "fs/pages/sheaf.h"

#include <stdlib.h>

enum { FANOUT = DFS_PAGE_SIZE / DFS_PAIR_LEN };

/* Where a level of the tree lies in the sheaf's array. Above the top, it has no pages. */
struct level {
    size_t first, count;
};

static struct level level_above(struct level level)
{
    return (struct level){level.first + level.count, level.count > 1 ? dfs_div_up(level.count, FANOUT) : 0};
}

struct dfs_ref_pair dfs_sheaf_top(const struct dfs_sheaf *sheaf)
{
    return sheaf->count ? dfs_sheaf_at(sheaf, sheaf->pages.count - 1)->pair : (struct dfs_ref_pair){0};
}

void dfs_sheaf_clear(struct dfs_sheaf *sheaf)
{
    free(sheaf->pages.items);
    *sheaf = (struct dfs_sheaf){0};
}

static int allocate(struct dfs_sheaf *sheaf, size_t count)
{
    struct level level = {0, count};
    while (level.count)
        level = level_above(level);
    void *pages = count ? calloc(level.first, sizeof(struct dfs_sheaf_page)) : NULL;
    if (count && !pages)
        return -ENOMEM;
    *sheaf = (struct dfs_sheaf){count, {pages, level.first, level.first}};
    return 0;
}

/* Both blocks are read, even if the first is good. Otherwise nobody would notice that the second is lost, and
 * it would never be written again. */
static int read_page(struct dfs_sheaf_page *page, struct dfs_twins *twins)
{
    int doubt = 0;
    unsigned good = 0;
    for (unsigned i = 0; i < DFS_COUNT(page->pair.refs); i++) {
        uint8_t bytes[DFS_PAGE_SIZE];
        const struct dfs_ref *ref = &page->pair.refs[i];
        int err = dfs_ref_is_set(ref) ? dfs_twins_read_page(bytes, twins, ref) : -EBADMSG;
        if (!err)
            memcpy(page->bytes, bytes, sizeof bytes);
        good += !err;
        doubt = err && !dfs_is_loss(err) ? err : doubt;
    }
    page->found = good == 2 ? DFS_BOTH_BLOCKS : good ? DFS_ONE_BLOCK : DFS_NO_BLOCK;
    return good ? 0 : doubt;
}

static int read_level(struct dfs_sheaf *sheaf, struct dfs_twins *twins, struct level level)
{
    struct level above = level_above(level);
    int err = above.count ? read_level(sheaf, twins, above) : 0;
    for (size_t i = 0; !err && i < level.count; i++) {
        struct dfs_sheaf_page *page = dfs_sheaf_at(sheaf, level.first + i);
        if (above.count)
            page->pair = dfs_pair_decode(dfs_sheaf_at(sheaf, above.first + i / FANOUT)->bytes +
                                         i % FANOUT * DFS_PAIR_LEN);
        err = read_page(page, twins);
    }
    return err;
}

int dfs_sheaf_read(struct dfs_sheaf *sheaf, struct dfs_twins *twins, const struct dfs_ref_pair *top,
                   size_t count)
{
    int err = allocate(sheaf, count);
    if (err || !count)
        return err;
    dfs_sheaf_at(sheaf, sheaf->pages.count - 1)->pair = *top;
    return read_level(sheaf, twins, (struct level){0, count});
}

static bool can_share(const struct dfs_sheaf_page *page, const struct dfs_sheaf_page *old,
                      const struct dfs_sheaf_sink *sink)
{
    return old && old->found == DFS_BOTH_BLOCKS && memcmp(old->bytes, page->bytes, DFS_PAGE_SIZE) == 0 &&
           !sink->must_leave(sink->context, old->pair.refs[0].addr.segment) &&
           !sink->must_leave(sink->context, old->pair.refs[1].addr.segment);
}

static int write_page(struct dfs_sheaf_page *page, const struct dfs_sheaf_page *old,
                      const struct dfs_sheaf_sink *sink)
{
    if (can_share(page, old, sink)) {
        page->pair = old->pair;
        return 0;
    }
    int err = sink->write(sink->context, &page->pair.refs[0], page->bytes);
    return err ? err : sink->write(sink->context, &page->pair.refs[1], page->bytes);
}

int dfs_sheaf_write(struct dfs_sheaf *sheaf, const struct dfs_sheaf *old, const uint8_t *pages, size_t count,
                    const struct dfs_sheaf_sink *sink)
{
    int err = allocate(sheaf, count);
    for (size_t i = 0; !err && i < count; i++)
        memcpy(dfs_sheaf_at(sheaf, i)->bytes, pages + i * DFS_PAGE_SIZE, DFS_PAGE_SIZE);
    struct level level = {0, count}, former = {0, old->count};
    for (; !err && level.count; level = level_above(level), former = level_above(former)) {
        struct level above = level_above(level);
        for (size_t i = 0; !err && i < level.count; i++) {
            struct dfs_sheaf_page *page = dfs_sheaf_at(sheaf, level.first + i);
            err = write_page(page, i < former.count ? dfs_sheaf_at(old, former.first + i) : NULL, sink);
            if (above.count)
                dfs_pair_encode(dfs_sheaf_at(sheaf, above.first + i / FANOUT)->bytes +
                                    i % FANOUT * DFS_PAIR_LEN,
                                &page->pair);
        }
    }
    return err;
}
