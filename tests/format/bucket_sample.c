#include "tests/format/bucket_sample.h"

#include "tests/format/listing.h"

enum { SEGMENTS = 70 };

/* Each file gets a data segment of its own, which makes enough rows for an index. One is deleted afterwards,
 * so that the records have to say that a path of the index is gone. */
static void fill_index(struct machine *first)
{
    struct rig *rig = &first->rig;
    rig->options.sizes.data_segment = 1;
    machine_mount(first);
    for (unsigned i = 0; i < SEGMENTS; i++) {
        char name[16];
        snprintf(name, sizeof name, "file-%02u", i);
        rig_put(rig, name, 20 + i, i);
        rig_drain(rig);
    }
    machine_fsync(first);
    assert_ok(rig_unlink(rig, "file-13"));
    rig_close(rig);
    assert_ok(dfs_bucket_publish(first->bucket));
    machine_kill(first);
}

/* Small fsyncs leave their bytes in records, as pieces of segments that are still open. */
static char *sync_and_crash(struct machine *second)
{
    static const size_t lens[] = {20000, 100, 3000, 1};
    struct rig *rig = &second->rig;
    machine_mount(second);
    uint64_t ino = rig_make(rig, "journal", S_IFREG | 0644), size = 0;
    for (size_t i = 0; i < DFS_COUNT(lens); size += lens[i++]) {
        assert_ok(rig_write(rig, ino, lens[i], size, 100 + i));
        machine_fsync(second);
    }
    char *listing = listing_of(rig);
    rig_put(rig, "never-synced", 100, 110);
    machine_kill(second);
    return listing;
}

/* A takeover between the two writers leaves a fence, and deletes old objects, which keeps the sample small.
 */
struct cloud *bucket_sample_make(char **listing, const struct rig *start)
{
    struct machine first, second;
    struct cloud *cloud = cloud_new();
    upload_volume(cloud, start);
    machine_new(&first, cloud, start);
    fill_index(&first);
    outlast_grace(cloud);
    machine_new(&second, cloud, start);
    *listing = sync_and_crash(&second);
    machine_free(&first);
    machine_free(&second);
    return cloud;
}
