#include "tests/format/rotation_sample.h"

#include <pthread.h>

#include "fs/rotate/job.h"
#include "tests/format/loading.h"

struct watch {
    struct rotor rotor;
    pthread_t copier;
    struct sim *killed;
};

/* The thread that copies syncs the folder as soon as it has replaced the record. */
static void clone_at_position(void *context, struct sim *sim, enum sim_call call, const char *path)
{
    (void)path;
    struct watch *watch = context;
    struct dfs_rotation_record record;
    if (call == SIM_SYNC_DIR && pthread_equal(pthread_self(), watch->copier) && !watch->killed &&
        dfs_rotation_record_load(&record, sim_storage(sim), &watch->rotor.new.identity) == 0 &&
        !dfs_position_is_before(record.next, ROTATION_SAMPLE_POSITION))
        watch->killed = sim_clone(sim);
}

struct sim *rotation_sample_make(void)
{
    struct rig old;
    struct watch watch = {.copier = pthread_self()};
    load_sample(&old, "snapshots", rig_cpu());
    rotor_init(&watch.rotor, &old, sim_new(), 4 * KIB);
    /* Each record costs a commit. The first snapshot has three inodes and 9,100 bytes, so this asks for none
     * until just after it. */
    watch.rotor.rotation.save_interval = 3 * DFS_INODE_WORK + 9100 + 1;
    sim_set_hook(watch.rotor.new.sim, clone_at_position, &watch);
    rotor_run(&watch.rotor);
    assert_non_null(watch.killed);
    rotor_free(&watch.rotor);
    rig_free(&old);
    return watch.killed;
}
