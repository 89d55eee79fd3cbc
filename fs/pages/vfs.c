#include "fs/pages/vfs.h"

#include <errno.h>
#include <pthread.h>

struct backing {
    struct dfs_pages *pages; /* Either this or the scratch is set. */
    struct dfs_scratch *scratch;
    struct dfs_vfs_errors *errors;
    struct dfs_vfs_watch *watch; /* Or NULL. */
};

struct file {
    sqlite3_file base;
    struct backing backing;
};

/* SQLite opens the file within sqlite3_open_v2(), and has no argument for passing it a pointer. */
static _Thread_local struct backing to_open;

static struct backing backing_of(sqlite3_file *file)
{
    return ((struct file *)file)->backing;
}

static uint32_t count_pages(struct backing in)
{
    return in.pages ? dfs_pages_count(in.pages) : dfs_scratch_count(in.scratch);
}

static int read_page(uint8_t page[DFS_PAGE_SIZE], struct backing in, uint32_t page_no)
{
    return in.pages ? dfs_pages_read(page, in.pages, page_no) : dfs_scratch_read(page, in.scratch, page_no);
}

static int file_read(sqlite3_file *file, void *out, int len, sqlite3_int64 off)
{
    struct backing in = backing_of(file);
    for (uint8_t *at = out; len > 0;) {
        if (off / DFS_PAGE_SIZE >= count_pages(in)) {
            memset(at, 0, len);
            return SQLITE_IOERR_SHORT_READ;
        }
        uint8_t page[DFS_PAGE_SIZE];
        size_t skip = off % DFS_PAGE_SIZE, count = dfs_min(len, DFS_PAGE_SIZE - skip);
        int err = read_page(count == DFS_PAGE_SIZE ? at : page, in, off / DFS_PAGE_SIZE);
        if (err) {
            in.errors->read = err;
            return SQLITE_IOERR_READ;
        }
        if (count < DFS_PAGE_SIZE)
            memcpy(at, page + skip, count);
        at += count;
        off += count;
        len -= count;
    }
    return SQLITE_OK;
}

static int write_page(struct backing in, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE])
{
    return in.pages ? dfs_pages_write(in.pages, page_no, page) : dfs_scratch_write(in.scratch, page_no, page);
}

static int file_write(sqlite3_file *file, const void *data, int len, sqlite3_int64 off)
{
    struct backing in = backing_of(file);
    int err =
        len != DFS_PAGE_SIZE || off % DFS_PAGE_SIZE ? -EINVAL : write_page(in, off / DFS_PAGE_SIZE, data);
    if (err)
        in.errors->write = err;
    else if (in.watch && dfs_array_push(&in.watch->pages, &(uint32_t){off / DFS_PAGE_SIZE}))
        in.watch->incomplete = true;
    return err ? SQLITE_IOERR_WRITE : SQLITE_OK;
}

static int file_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    struct backing in = backing_of(file);
    if (in.pages)
        dfs_pages_truncate(in.pages, size / DFS_PAGE_SIZE);
    else
        dfs_scratch_truncate(in.scratch, size / DFS_PAGE_SIZE);
    return SQLITE_OK;
}

static int file_size(sqlite3_file *file, sqlite3_int64 *size)
{
    *size = (sqlite3_int64)count_pages(backing_of(file)) * DFS_PAGE_SIZE;
    return SQLITE_OK;
}

static int file_close(sqlite3_file *file)
{
    (void)file;
    return SQLITE_OK;
}

/* Syncing and locking are the volume's work. */
static int file_ignore(sqlite3_file *file, int argument)
{
    (void)file, (void)argument;
    return SQLITE_OK;
}

static int file_check_lock(sqlite3_file *file, int *reserved)
{
    (void)file;
    *reserved = 0;
    return SQLITE_OK;
}

static int file_control(sqlite3_file *file, int op, void *argument)
{
    (void)file, (void)op, (void)argument;
    return SQLITE_NOTFOUND;
}

static int file_characteristics(sqlite3_file *file)
{
    (void)file;
    return SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static const sqlite3_io_methods file_methods = {
    .iVersion = 1,
    .xClose = file_close,
    .xRead = file_read,
    .xWrite = file_write,
    .xTruncate = file_truncate,
    .xSync = file_ignore,
    .xFileSize = file_size,
    .xLock = file_ignore,
    .xUnlock = file_ignore,
    .xCheckReservedLock = file_check_lock,
    .xFileControl = file_control,
    .xDeviceCharacteristics = file_characteristics,
};

static int vfs_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out_flags)
{
    (void)vfs, (void)name;
    bool allowed = (flags & SQLITE_OPEN_MAIN_DB) && (to_open.pages || to_open.scratch);
    *(struct file *)file = (struct file){{allowed ? &file_methods : NULL}, to_open};
    if (out_flags)
        *out_flags = flags;
    return allowed ? SQLITE_OK : SQLITE_CANTOPEN;
}

static int vfs_delete(sqlite3_vfs *vfs, const char *name, int sync_dir)
{
    (void)vfs, (void)name, (void)sync_dir;
    return SQLITE_OK;
}

static int vfs_access(sqlite3_vfs *vfs, const char *name, int flags, int *result)
{
    (void)vfs, (void)name, (void)flags;
    *result = 0;
    return SQLITE_OK;
}

static int vfs_full_path(sqlite3_vfs *vfs, const char *name, int capacity, char *out)
{
    (void)vfs;
    sqlite3_snprintf(capacity, out, "%s", name);
    return SQLITE_OK;
}

static void register_vfs(void)
{
    static sqlite3_vfs vfs;
    /* SQLite's memory statistics would take a global lock in every allocation. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    const sqlite3_vfs *standard = sqlite3_vfs_find(NULL);
    if (!standard)
        return;
    vfs = (sqlite3_vfs){
        .iVersion = 1,
        .szOsFile = sizeof(struct file),
        .mxPathname = 64,
        .zName = "dynafs",
        .xOpen = vfs_open,
        .xDelete = vfs_delete,
        .xAccess = vfs_access,
        .xFullPathname = vfs_full_path,
        .xRandomness = standard->xRandomness,
        .xSleep = standard->xSleep,
        .xCurrentTime = standard->xCurrentTime,
    };
    sqlite3_vfs_register(&vfs, 0);
}

static int connect_to(sqlite3 **db, struct backing backing, bool writable)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    int mode = writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    to_open = backing;
    int code = sqlite3_open_v2("store", db, mode | SQLITE_OPEN_NOMUTEX, "dynafs");
    to_open = (struct backing){0};
    return code;
}

int dfs_vfs_open(sqlite3 **db, struct dfs_vfs_errors *errors, struct dfs_pages *pages, bool writable)
{
    return connect_to(db, (struct backing){.pages = pages, .errors = errors}, writable);
}

int dfs_vfs_open_scratch(sqlite3 **db, struct dfs_vfs_errors *errors, struct dfs_scratch *scratch)
{
    return connect_to(db, (struct backing){.scratch = scratch, .errors = errors}, true);
}

void dfs_vfs_watch(sqlite3 *db, struct dfs_vfs_watch *watch)
{
    sqlite3_file *file = NULL;
    if (sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &file) == SQLITE_OK)
        ((struct file *)file)->backing.watch = watch;
}
