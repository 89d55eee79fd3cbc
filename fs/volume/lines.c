#include "fs/volume/lines.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "fs/log/incoming.h"
#include "fs/store/writers.h"
#include "fs/volume/state.h"
#include "fs/volume/view.h"

struct dfs_line dfs_line_of(struct dfs_volume *volume)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    return (struct dfs_line){status.mount, {status.generation, status.contents_generation, status.stamp}};
}

struct dfs_line_text dfs_line_describe(const struct dfs_line *line)
{
    const struct dfs_stamp *stamp = &line->newest.stamp;
    time_t seconds = stamp->time;
    struct tm utc;
    char when[48] = "";
    if (seconds && gmtime_r(&seconds, &utc))
        strftime(when, sizeof when, ", written %Y-%m-%d %H:%M:%S UTC", &utc);
    struct dfs_line_text out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64 " (generation %" PRIu64 "%s%s%s)", line->id,
             line->newest.contents_generation, when, *stamp->host ? " on " : "", stamp->host);
    return out;
}

/* `incoming` counts only while the volume is at rest. Version 0.1.0 does not know that file and leaves it in
 * place when it writes. If it then crashes, the unknown segments are its own and not a copy's. */
int dfs_line_is_receiving(struct dfs_volume *volume)
{
    struct dfs_pages_status status;
    dfs_pages_status(&status, volume->fs.pages);
    return dfs_pages_are_at_rest(&status) ? dfs_incoming_exists(volume->storage) : 0;
}

/* Returns 1 if the file is there and at least that long, or else 0 or an error. */
static int reaches(struct dfs_volume *volume, struct dfs_segment_file file, uint64_t len)
{
    uint8_t byte;
    ssize_t got = dfs_handles_read(volume->handles, &byte, 1, file, len ? len - 1 : 0);
    return got >= 0 ? got || !len : dfs_is_loss((int)got) ? 0 : (int)got;
}

static int has_meta(struct dfs_volume *volume)
{
    struct dfs_array segments = {0};
    int err = dfs_pages_segments(&segments, volume->fs.pages), whole = err ? err : 1;
    for (size_t i = 0; whole > 0 && i < segments.count; i++) {
        const struct dfs_meta_segment *segment = dfs_roster_at(&segments, i);
        uint64_t len = (uint64_t)segment->blocks * DFS_PAGE_SIZE;
        if (!segment->live)
            continue;
        whole = reaches(volume, (struct dfs_segment_file){segment->id, DFS_TWIN_A}, len);
        if (!whole)
            whole = reaches(volume, (struct dfs_segment_file){segment->id, DFS_TWIN_B}, len);
    }
    free(segments.items);
    return whole;
}

/* The length of a segment that was not finished proves nothing, since notes may hold its bytes. */
static int has_data(struct dfs_volume *volume, struct dfs_store *store)
{
    struct dfs_array segments = {0};
    int err = dfs_usage_list(&segments, store), whole = err ? err : 1;
    for (size_t i = 0; whole > 0 && i < segments.count; i++) {
        const struct dfs_usage *usage = (struct dfs_usage *)segments.items + i;
        struct dfs_segment_file file = {usage->id, DFS_DATA};
        if (usage->live)
            whole = reaches(volume, file, usage->state == DFS_SEGMENT_FINISHED ? usage->size : 0);
    }
    free(segments.items);
    return whole;
}

int dfs_line_continues(struct dfs_store *store, const struct dfs_line *line, const struct dfs_line *older)
{
    if (line->id == older->id)
        return line->newest.generation > older->newest.generation;
    struct dfs_writer_record record;
    int err = dfs_writer_record_get(&record, store, older->id);
    if (err)
        return err == -ENOENT ? 0 : err;
    return record.state == DFS_WRITER_CLOSED || record.last_generation >= older->newest.generation;
}

/* Returns 1 if the view is complete, and continues `older` unless that is NULL. A store that is damaged does
 * neither. */
static int judge(struct dfs_volume *volume, const struct dfs_line *older)
{
    int answer = has_meta(volume);
    if (answer <= 0)
        return answer;
    struct dfs_line line = dfs_line_of(volume);
    struct dfs_store *store = NULL;
    answer = dfs_store_open(&store, volume->fs.pages, false, NULL);
    if (!answer)
        answer = older ? dfs_line_continues(store, &line, older) : 1;
    if (answer > 0)
        answer = has_data(volume, store);
    dfs_store_close(store);
    return answer < 0 && dfs_health_has(&volume->fs.health, DFS_DAMAGED) ? 0 : answer;
}

int dfs_line_is_complete(struct dfs_volume *volume)
{
    return judge(volume, NULL);
}

/* Returns 1 if it has put a view of that writer's line in place of the volume. */
static int try_line(struct dfs_volume **volume, uint64_t id)
{
    const struct dfs_fs *fs = &(*volume)->fs;
    struct dfs_volume *newer;
    int err = dfs_view_find(&newer, (*volume)->storage, fs->identity, fs->engine,
                            (struct dfs_pages_options){.line = id}, NULL);
    if (err)
        return err == -ENOLINK || err == -ENOTSUP ? 0 : err;
    struct dfs_line older = dfs_line_of(*volume);
    int answer = judge(newer, &older);
    dfs_volume_abandon(answer > 0 ? *volume : newer);
    if (answer > 0)
        *volume = newer;
    return answer;
}

/* Looks for a newer line that continues the one which the heads led to. Segment numbers only rise within a
 * line, so such a line has a segment with a higher number than all of ours. It must also be at least two
 * generations ahead, since a single further commit may be one that a crash cut short. */
int dfs_line_follow(struct dfs_volume **volume)
{
    struct dfs_array known = {0}, listing = {0};
    struct dfs_table tried = {0};
    uint64_t generation = dfs_line_of(*volume).newest.generation;
    int answer = dfs_pages_segments(&known, (*volume)->fs.pages);
    if (!answer)
        answer = dfs_segment_list_meta(&listing, (*volume)->storage);
    if (!answer)
        answer = dfs_line_is_receiving(*volume);
    const struct dfs_segment_file *files = listing.items;
    uint64_t last_seq = known.count ? dfs_roster_at(&known, known.count - 1)->id.seq : 0;
    for (size_t i = listing.count; !answer && i-- && files[i].id.seq > last_seq;) {
        struct dfs_segment_id id = files[i].id;
        if (!id.mount || dfs_table_find(&tried, id.mount) || (i && dfs_segment_same(id, files[i - 1].id)))
            continue;
        struct dfs_newest_root newest;
        answer = dfs_pages_newest_root(&newest, (*volume)->fs.pages, id);
        if (!answer && newest.generation > generation + 1)
            answer = dfs_table_put(&tried, id.mount) ? try_line(volume, id.mount) : -ENOMEM;
    }
    dfs_table_clear(&tried, NULL);
    free(known.items);
    free(listing.items);
    return answer < 0 ? answer : 0;
}
