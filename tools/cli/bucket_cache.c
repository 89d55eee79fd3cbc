#include "tools/cli/bucket_cache.h"

#include <dirent.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/base/mounts.h"
#include "kernels/bytes.h"
#include "tools/cli/home.h"

#define BINDING_FILE "dynafs-cache"
#define IN_USE_FILE "in-use"

/* The wait is for a daemon that is finishing. */
enum { LOCK_WAIT_MS = 3000, MAX_READERS = 1024 };

struct inner_path {
    char text[PATH_MAX + 32];
};

static struct inner_path inside(const char *folder, const char *name)
{
    struct inner_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static int cannot_use(const struct dfs_cache_folder *cache, int err, struct dfs_error *error)
{
    return dfs_fail(error, -EIO,
                    "cannot use %s as the cache: %s; correct that, or name another with -o cache=DIR",
                    cache->path, strerror(-err));
}

static int load_binding(struct dfs_binding *binding, const char *folder)
{
    json_t *file;
    int err = dfs_home_load(&file, inside(folder, BINDING_FILE).text);
    if (err)
        return err;
    const json_t *writing = json_object_get(file, "writing");
    bool whole = dfs_home_get_text(binding->machine, sizeof binding->machine, file, "machine") &&
                 dfs_home_get_text(binding->url, sizeof binding->url, file, "url") &&
                 dfs_home_get_text(binding->endpoint, sizeof binding->endpoint, file, "endpoint") &&
                 dfs_home_get_text(binding->volume, sizeof binding->volume, file, "volume") &&
                 json_is_boolean(writing);
    binding->writing = json_is_true(writing);
    json_decref(file);
    return whole ? 0 : -EBADMSG;
}

static int store_binding(const struct dfs_cache_folder *cache, struct dfs_error *error)
{
    const struct dfs_binding *binding = &cache->binding;
    int err = dfs_home_store(inside(cache->path, BINDING_FILE).text,
                             DFS_JSON_OBJECT({"machine", dfs_json_text(binding->machine)},
                                             {"url", dfs_json_text(binding->url)},
                                             {"endpoint", dfs_json_text(binding->endpoint)},
                                             {"volume", dfs_json_text(binding->volume)},
                                             {"writing", json_boolean(binding->writing)}));
    return err ? cannot_use(cache, err, error) : 0;
}

static int explain_binding(const char *folder, int err, struct dfs_error *error)
{
    if (err != -EBADMSG)
        return dfs_fail(error, -EIO, "cannot read %s: %s; check the disk and the permissions",
                        inside(folder, BINDING_FILE).text, strerror(-err));
    return dfs_fail(error, -EIO,
                    "%s is damaged, so dynafs cannot tell which volume that cache belongs to; move the "
                    "folder away, which discards any changes that were not uploaded from it",
                    inside(folder, BINDING_FILE).text);
}

static bool has(const char *folder, const char *name)
{
    struct stat st;
    return lstat(inside(folder, name).text, &st) == 0;
}

int dfs_cache_folder_identify(struct dfs_binding *binding, const char *path, struct dfs_error *error)
{
    if (!has(path, BINDING_FILE) || has(path, "header") || has(path, "header.bak"))
        return 0;
    int err = load_binding(binding, path);
    return err ? explain_binding(path, err, error) : 1;
}

/* May a folder that is to become a cache hold this name? A command that was killed while it made the cache
 * may have left its lock file, or the draft of its binding. */
static bool is_harmless(const char *name)
{
    static const char *const names[] = {IN_USE_FILE, (BINDING_FILE ".new"), ".", "..", "lost+found"};
    for (size_t i = 0; i < DFS_COUNT(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

/* Another command may be making the cache at this moment, so the binding is looked for last. */
static int check_contents(const struct dfs_cache_folder *cache, struct dfs_error *error)
{
    DIR *dir = opendir(cache->path);
    if (!dir)
        return cannot_use(cache, -errno, error);
    const struct dirent *entry;
    while ((entry = readdir(dir)) && is_harmless(entry->d_name))
        continue;
    int err = 0;
    if (entry && !has(cache->path, BINDING_FILE))
        err = dfs_fail(error, -ENOTEMPTY,
                       "%s is neither empty nor a cache (it contains '%s'); name an empty or new folder with "
                       "-o cache=DIR",
                       cache->path, entry->d_name);
    closedir(dir);
    return err;
}

/* Nothing in a folder is touched before it is known to be this user's, and a cache or empty. */
static int lock_folder(struct dfs_cache_folder *cache, const char *path, unsigned wait_ms,
                       struct dfs_error *error)
{
    struct stat st;
    int err = dfs_home_make_folder(path);
    if (err || !realpath(path, cache->path) || stat(cache->path, &st)) {
        err = err ? err : -errno;
        snprintf(cache->path, sizeof cache->path, "%s", path);
        return cannot_use(cache, err, error);
    }
    if (st.st_uid != geteuid())
        return dfs_fail(error, -EPERM,
                        "the cache %s belongs to another user; run this as that user, or name a folder of "
                        "your own with -o cache=DIR",
                        cache->path);
    if ((err = check_contents(cache, error)))
        return err;
    if ((st.st_mode & 077) && chmod(cache->path, 0700))
        return cannot_use(cache, -errno, error);
    int fd = dfs_home_lock(inside(cache->path, IN_USE_FILE).text, wait_ms);
    if (fd == -EBUSY)
        return dfs_fail(error, fd,
                        "the cache %s is in use by a mount, by a daemon that is still uploading, or by "
                        "another command; wait for that to end%s",
                        cache->path, cache->chosen ? ", or to read meanwhile, use another cache" : "");
    if (fd < 0)
        return cannot_use(cache, fd, error);
    cache->lock_fd = fd;
    return 0;
}

static int check_url(const struct dfs_cache_folder *cache, const struct dfs_site *site,
                     struct dfs_error *error)
{
    const struct dfs_binding *binding = &cache->binding;
    if (strcmp(binding->url, site->url.text) != 0)
        return dfs_fail(error, -EXDEV, "%s is the cache of %s; name another folder with -o cache=DIR",
                        cache->path, binding->url);
    if (strcmp(binding->endpoint, site->endpoint) != 0)
        return dfs_fail(error, -EXDEV,
                        "%s is the cache of %s at %s, not at %s; correct AWS_ENDPOINT_URL or AWS_PROFILE, or "
                        "use another cache",
                        cache->path, binding->url, dfs_endpoint_name(binding->endpoint),
                        dfs_endpoint_name(site->endpoint));
    return 0;
}

static void bind_to_site(struct dfs_cache_folder *cache, const struct dfs_site *site)
{
    cache->binding = (struct dfs_binding){0};
    memcpy(cache->binding.machine, site->machine, sizeof site->machine);
    memcpy(cache->binding.url, site->url.text, sizeof site->url.text);
    memcpy(cache->binding.endpoint, site->endpoint, sizeof site->endpoint);
}

static int take_folder(struct dfs_cache_folder *cache, const struct dfs_site *site, const char *path,
                       bool writes, struct dfs_error *error)
{
    int err = lock_folder(cache, path, LOCK_WAIT_MS, error);
    if (err)
        return err;
    if ((err = load_binding(&cache->binding, cache->path)) == -ENOENT) {
        bind_to_site(cache, site);
        return store_binding(cache, error);
    }
    if (err)
        return explain_binding(cache->path, err, error);
    if (strcmp(cache->binding.machine, site->machine) != 0)
        return dfs_fail(error, -EXDEV,
                        "%s is another machine's cache; give each machine a folder of its own with -o "
                        "cache=DIR",
                        cache->path);
    if ((err = check_url(cache, site, error)) || writes || !cache->binding.writing)
        return err;
    return dfs_fail(
        error, -EEXIST,
        "the cache %s may contain changes that its writer did not upload; mount the volume for writing to "
        "upload them, give that folder as the volume to read them, or use another cache",
        cache->path);
}

/* A command's cache serves any URL, so that what a killed one has left is cleared by the next. */
static int take_free_slot(struct dfs_cache_folder *cache, const struct dfs_site *site, bool for_mount,
                          struct dfs_error *error)
{
    for (unsigned slot = 1; slot <= MAX_READERS; slot++) {
        char name[sizeof site->name + 16], path[PATH_MAX];
        snprintf(name, sizeof name, "%s.%u", for_mount ? site->name : site->machine, slot);
        int err = dfs_home_path(path, DFS_HOME_CACHE, for_mount ? "readers" : "commands", name, error);
        if (!err && (err = lock_folder(cache, path, 0, error)) == -EBUSY)
            continue;
        if (err)
            return err;
        bool bound = load_binding(&cache->binding, cache->path) == 0;
        if (bound && cache->binding.writing) {
            dfs_cache_folder_close(cache);
            continue;
        }
        if (bound && for_mount && check_url(cache, site, NULL) == 0)
            return 0;
        bind_to_site(cache, site);
        return dfs_cache_folder_empty(cache, error);
    }
    return dfs_fail(error, -EBUSY,
                    "%d readers are already running on this machine; end one, or give -o cache=DIR",
                    MAX_READERS);
}

static void name_mount(const struct dfs_site *site, struct dfs_error *error)
{
    char mountpoint[PATH_MAX];
    if (dfs_mounts_locate_writer(mountpoint, dfs_site_address(site).text) &&
        dfs_mounts_check_alive(mountpoint, NULL) == 0)
        dfs_error_set(error, "the volume is already mounted on %s; use it there, or unmount it first",
                      mountpoint);
}

int dfs_cache_folder_take(struct dfs_cache_folder *cache, const struct dfs_site *site,
                          const struct dfs_opening *opening, struct dfs_error *error)
{
    const char *chosen = opening->settings ? opening->settings->cache : "";
    *cache = (struct dfs_cache_folder){.lock_fd = -1, .chosen = *chosen};
    bool writes = dfs_opening_writes(opening);
    if (!writes && !*chosen)
        return take_free_slot(cache, site, opening->purpose == DFS_TO_MOUNT, error);
    char path[PATH_MAX];
    int err = *chosen ? 0 : dfs_home_path(path, DFS_HOME_STATE, "writers", site->name, error);
    if (!err)
        err = take_folder(cache, site, *chosen ? chosen : path, writes, error);
    if (err == -EBUSY && writes)
        name_mount(site, error);
    return err;
}

int dfs_cache_folder_take_as_volume(struct dfs_cache_folder *cache, const struct dfs_site *site,
                                    const char *path, struct dfs_error *error)
{
    *cache = (struct dfs_cache_folder){.lock_fd = -1, .chosen = true};
    int err = lock_folder(cache, path, LOCK_WAIT_MS, error);
    if (err)
        return err;
    err = load_binding(&cache->binding, cache->path);
    return err ? explain_binding(cache->path, err, error) : check_url(cache, site, error);
}

int dfs_cache_folder_bind(struct dfs_cache_folder *cache, const char *volume, struct dfs_error *error)
{
    struct dfs_binding *binding = &cache->binding;
    if (strcmp(binding->volume, volume) == 0)
        return 0;
    if (!*binding->volume) {
        snprintf(binding->volume, sizeof binding->volume, "%s", volume);
        return store_binding(cache, error);
    }
    if (binding->writing)
        return dfs_fail(error, -EXDEV,
                        "the cache %s may contain changes that were not uploaded, but their volume is no "
                        "longer in the bucket; put the volume back, or remove that folder to discard them",
                        cache->path);
    if (cache->chosen)
        return dfs_fail(error, -EXDEV,
                        "the cache %s belongs to a volume that is no longer in the bucket; remove that "
                        "folder, or name another with -o cache=DIR",
                        cache->path);
    return 1;
}

int dfs_cache_folder_set_writing(struct dfs_cache_folder *cache, bool writing, struct dfs_error *error)
{
    if (cache->binding.writing == writing)
        return 0;
    cache->binding.writing = writing;
    return store_binding(cache, error);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
    (void)st, (void)type, (void)walk;
    return remove(path);
}

/* The journal, `state`, is removed last. Spools without it would be taken for unpublished changes whose names
 * have been lost. */
int dfs_cache_folder_empty(struct dfs_cache_folder *cache, struct dfs_error *error)
{
    static const char *const names[] = {"files", "kept", "ballast", "state"};
    for (size_t i = 0; i < DFS_COUNT(names); i++) {
        if (has(cache->path, names[i]) &&
            nftw(inside(cache->path, names[i]).text, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT))
            return cannot_use(cache, -errno, error);
    }
    *cache->binding.volume = '\0';
    return store_binding(cache, error);
}

void dfs_cache_folder_close(struct dfs_cache_folder *cache)
{
    if (cache->lock_fd >= 0)
        close(cache->lock_fd);
    cache->lock_fd = -1;
}
