#include "fs/pages/append.h"

#include <assert.h>

void dfs_meta_appender_destroy(struct dfs_meta_appender *appender)
{
    dfs_segment_writer_free(appender->open);
    dfs_segment_writer_free(appender->unsafe);
}

static void close_segment(struct dfs_meta_appender *appender, bool finished)
{
    struct dfs_page_view *view = appender->view;
    dfs_segment_writer_free(appender->open);
    appender->open = NULL;
    pthread_mutex_lock(&view->lock);
    struct dfs_meta_segment *segment = dfs_roster_find(&view->roster, appender->next.segment);
    segment->open = false;
    segment->finished = finished;
    pthread_mutex_unlock(&view->lock);
}

/* The roster has the segment before its files exist, so that whatever a failure leaves is listed. */
int dfs_meta_appender_begin(struct dfs_meta_appender *appender)
{
    struct dfs_page_view *view = appender->view;
    appender->next.segment.seq++;
    appender->next.block = 0;
    pthread_mutex_lock(&view->lock);
    struct dfs_meta_segment *segment = dfs_roster_add(&view->roster, appender->next.segment);
    if (segment)
        segment->open = true;
    pthread_mutex_unlock(&view->lock);
    if (!segment)
        return -ENOMEM;
    int err =
        dfs_segment_writer_new(&appender->open, view->twins.handles, appender->next.segment, DFS_META_LOG);
    if (err)
        close_segment(appender, false);
    return err;
}

/* The heads will later name a commit beyond this segment, which promises that all before it is durable in
 * both twins. So if the segment has commits, both twins are synced now. If that fails, the segment becomes
 * the unsafe one, whose live blocks the next commit writes again. A twin whose sync has failed before cannot
 * pass here, since the segment writer repeats that error. */
void dfs_meta_appender_abandon(struct dfs_meta_appender *appender)
{
    bool has_commit = dfs_segment_same(appender->view->tip.addr.segment, appender->next.segment);
    if (has_commit && (dfs_segment_writer_sync(appender->open, DFS_TWIN_A) ||
                       dfs_segment_writer_sync(appender->open, DFS_TWIN_B))) {
        assert(!appender->unsafe);
        appender->unsafe = appender->open;
        appender->unsafe_id = appender->next.segment;
        appender->open = NULL;
    }
    close_segment(appender, false);
}

int dfs_meta_appender_sync(struct dfs_meta_appender *appender, enum dfs_segment_kind twin)
{
    int err = dfs_segment_writer_sync(appender->open, twin);
    if (err)
        dfs_meta_appender_abandon(appender);
    return err;
}

int dfs_meta_appender_finish(struct dfs_meta_appender *appender)
{
    int err = dfs_segment_writer_finish(appender->open);
    for (enum dfs_segment_kind twin = DFS_TWIN_A; !err && twin <= DFS_TWIN_B; twin++)
        err = dfs_segment_writer_sync(appender->open, twin);
    if (err)
        dfs_meta_appender_abandon(appender);
    else
        close_segment(appender, true);
    return err;
}

void dfs_meta_appender_made_safe(struct dfs_meta_appender *appender)
{
    dfs_segment_writer_free(appender->unsafe);
    appender->unsafe = NULL;
}

bool dfs_meta_appender_is_unwanted(struct dfs_meta_appender *appender)
{
    struct dfs_page_view *view = appender->view;
    pthread_mutex_lock(&view->lock);
    bool unwanted = appender->open &&
                    dfs_meta_segment_is_unwanted(dfs_roster_find(&view->roster, appender->next.segment));
    pthread_mutex_unlock(&view->lock);
    return unwanted;
}
