#include "fs/bucket/host.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <time.h>
#include <unistd.h>

#include "fs/pages/seal.h"

_Static_assert(DFS_HOST_BOX_LEN == DFS_HOST_LEN + DFS_BOX_OVERHEAD, "the host's name is in a box");

static int derive(struct dfs_key *key, const struct dfs_identity *identity)
{
    return dfs_derive(key, DFS_KEY_LEN, &identity->master, "dynafs host", identity->id, DFS_VOLUME_ID_LEN);
}

int dfs_host_seal(uint8_t box[DFS_HOST_BOX_LEN], const struct dfs_identity *identity)
{
    memset(box, 0, DFS_HOST_BOX_LEN);
    char name[DFS_HOST_LEN + 1] = "";
    if (!identity || gethostname(name, sizeof name))
        return 0;
    struct dfs_key key;
    int err = derive(&key, identity);
    if (!err)
        err = dfs_box_seal(box, (uint8_t *)name, DFS_HOST_LEN, &key, NULL, 0);
    OPENSSL_cleanse(&key, sizeof key);
    return err;
}

static bool open_name(char name[DFS_HOST_LEN + 1], const uint8_t *box, const struct dfs_identity *identity)
{
    struct dfs_key key;
    bool opened = identity && derive(&key, identity) == 0 &&
                  dfs_box_open((uint8_t *)name, DFS_HOST_LEN, box, &key, NULL, 0) == 0;
    OPENSSL_cleanse(&key, sizeof key);
    return opened;
}

void dfs_host_describe(struct dfs_error *text, const struct dfs_record_head *head,
                       const struct dfs_identity *identity)
{
    static const uint8_t keyless[DFS_HOST_BOX_LEN];
    char name[DFS_HOST_LEN + 1] = "", when[32] = "", generation[48] = "";
    bool named = open_name(name, head->host, identity);
    time_t seconds = (time_t)head->time;
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        strftime(when, sizeof when, "%Y-%m-%d %H:%M:%S UTC", &parts);
    if (head->generation)
        snprintf(generation, sizeof generation, ", generation %" PRIu64 ",", head->generation);
    const char *who = named                                              ? "the host "
                      : memcmp(head->host, keyless, sizeof keyless) == 0 ? "a dynafs-copy or dynafs-mkfs"
                                                                         : "another writer";
    dfs_error_set(text, "%s%s is writing to it, and the last commit%s was uploaded at %s", who, name,
                  generation, when);
}
