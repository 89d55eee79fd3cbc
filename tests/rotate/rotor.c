#include "tests/rotate/rotor.h"

void rotor_init(struct rotor *rotor, struct rig *old, struct sim *sim, uint32_t chunk_size)
{
    *rotor = (struct rotor){
        .old = old,
        .cipher = old->identity.cipher,
        .chunk_size = chunk_size,
        .rotation = {.engine = rig_cpu(), .check_engine = rig_cpu(), .sizes = old->options.sizes}};
    rig_like(&rotor->new, old, sim);
}

void rotor_free(struct rotor *rotor)
{
    rig_free(&rotor->new);
}

static int unlock(struct dfs_header *header, struct dfs_pending *pending, struct rotor *rotor)
{
    struct dfs_identity *identity = &rotor->new.identity;
    struct dfs_secret password;
    assert_ok(dfs_password_parse(&password, NEW_PASSWORD, strlen(NEW_PASSWORD), NULL));
    int err;
    if (pending->state == DFS_PENDING_EMPTY) {
        assert_ok(dfs_identity_generate(identity, rotor->cipher, rotor->chunk_size));
        dfs_header_init(header, identity);
        err = dfs_slot_seal(&header->slots[0], identity, &password, &DFS_KDF_LEAST, &rotor->error);
    } else {
        err = dfs_pending_unlock(identity, pending, &password, &rotor->error);
        *header = *dfs_headers_best(&pending->headers);
    }
    dfs_secret_free(&password);
    return err;
}

int rotor_try_run(struct rotor *rotor)
{
    struct dfs_storage *storage = sim_storage(rotor->new.sim);
    struct dfs_pending pending;
    struct dfs_header header;
    int err = dfs_pending_inspect(&pending, storage, &rotor->error);
    if (err || (err = unlock(&header, &pending, rotor)))
        return err;
    struct dfs_rotation rotation = rotor->rotation;
    rotation.old = (struct dfs_rotation_side){sim_storage(rotor->old->sim), &rotor->old->identity};
    rotation.new = (struct dfs_rotation_side){storage, &rotor->new.identity};
    rotation.new_header = &header;
    if (pending.state == DFS_PENDING_PUBLISHED)
        err = dfs_rotate_recall(&rotor->result, &rotation, &rotor->error);
    else if (!(err = dfs_rotate(&rotor->result, &rotation, &rotor->error)))
        err = dfs_pending_publish(storage, &header, &rotor->new.identity.master, &rotor->error);
    return err ? err : dfs_pending_end(storage, &rotor->new.identity.master, &rotor->error);
}

void rotor_run(struct rotor *rotor)
{
    if (rotor_try_run(rotor))
        fail_msg("%s", rotor->error.text);
}

void assert_rotated(struct rotor *rotor)
{
    struct dfs_headers headers;
    assert_ok(dfs_headers_read(&headers, sim_storage(rotor->new.sim), NULL));
    assert_true(dfs_headers_are_good(&headers));
    assert_memory_not_equal(dfs_headers_best(&headers)->id, rotor->old->identity.id, DFS_VOLUME_ID_LEN);
    assert_memory_not_equal(&rotor->new.identity.master, &rotor->old->identity.master, DFS_KEY_LEN);
    size_t count;
    struct sim_file *files = sim_files(rotor->new.sim, &count);
    for (size_t i = 0; i < count; i++)
        assert_true(!strstr(files[i].path, "rotation") && !strstr(files[i].path, ".new"));
    free(files);
    assert_clean(&rotor->new);

    struct rig old, new;
    rig_like(&old, rotor->old, rotor->old->sim);
    rig_like(&new, &rotor->new, rotor->new.sim);
    old.options.read_only = new.options.read_only = true;
    rig_open(&old);
    rig_open(&new);
    assert_same_volumes(old.volume, new.volume);
    rig_close(&old);
    rig_close(&new);
}
