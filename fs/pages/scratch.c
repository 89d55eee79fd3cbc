#include "fs/pages/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>

#include "crypto/aead.h"

enum { DEFAULT_RESIDENT_PAGES = 16384 };

struct slot {
    uint8_t *held;   /* The page, if it is in memory. */
    uint64_t serial; /* Otherwise its nonce in the file, or 0 if it was never written. */
    uint8_t tag[DFS_TAG_LEN];
};

struct dfs_scratch {
    struct dfs_scratch_options options; /* Its folder becomes NULL once it has been tried. */
    struct dfs_array slots;
    int file;
    struct dfs_key key;
    uint64_t serial;
};

int dfs_scratch_new(struct dfs_scratch **out, const struct dfs_scratch_options *options)
{
    struct dfs_scratch *scratch = malloc(sizeof *scratch);
    if (!scratch)
        return -ENOMEM;
    *scratch = (struct dfs_scratch){.options = *options, .file = -1};
    if (!options->resident_pages)
        scratch->options.resident_pages = DEFAULT_RESIDENT_PAGES;
    int err = dfs_random(&scratch->key, sizeof scratch->key);
    if (err)
        dfs_scratch_free(scratch);
    else
        *out = scratch;
    return err;
}

void dfs_scratch_free(struct dfs_scratch *scratch)
{
    if (!scratch)
        return;
    dfs_scratch_truncate(scratch, 0);
    free(scratch->slots.items);
    if (scratch->file >= 0)
        close(scratch->file);
    OPENSSL_cleanse(&scratch->key, sizeof scratch->key);
    free(scratch);
}

uint32_t dfs_scratch_count(const struct dfs_scratch *scratch)
{
    return scratch->slots.count;
}

void dfs_scratch_truncate(struct dfs_scratch *scratch, uint32_t page_count)
{
    while (scratch->slots.count > page_count)
        free(((struct slot *)scratch->slots.items)[--scratch->slots.count].held);
}

static struct dfs_aead_params params_of(const struct dfs_scratch *scratch, const struct slot *slot)
{
    static const struct dfs_nonce zero;
    return (struct dfs_aead_params){.key = &scratch->key, .nonce = dfs_nonce_add(zero, slot->serial)};
}

static off_t offset_of(const struct dfs_scratch *scratch, uint32_t page_no)
{
    return (off_t)(page_no - scratch->options.resident_pages) * DFS_PAGE_SIZE;
}

int dfs_scratch_read(uint8_t page[DFS_PAGE_SIZE], const struct dfs_scratch *scratch, uint32_t page_no)
{
    static const uint8_t zeros[DFS_PAGE_SIZE];
    struct slot slot =
        page_no < scratch->slots.count ? ((struct slot *)scratch->slots.items)[page_no] : (struct slot){0};
    if (slot.held || !slot.serial) {
        memcpy(page, slot.held ? slot.held : zeros, DFS_PAGE_SIZE);
        return 0;
    }
    struct dfs_aead_params params = params_of(scratch, &slot);
    if (pread(scratch->file, page, DFS_PAGE_SIZE, offset_of(scratch, page_no)) != DFS_PAGE_SIZE)
        return -EIO;
    return dfs_aead_open(page, page, DFS_PAGE_SIZE, slot.tag, &params) ? -EIO : 0;
}

/* Not O_TMPFILE, which exFAT and network mounts lack. */
static int make_file(const char *folder)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/.dynafs-XXXXXX", folder) >= (int)sizeof path)
        return -1;
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

static bool spill(struct dfs_scratch *scratch, struct slot *slot, uint32_t page_no,
                  const uint8_t page[DFS_PAGE_SIZE])
{
    if (scratch->options.folder)
        scratch->file = make_file(scratch->options.folder);
    scratch->options.folder = NULL;
    uint8_t block[DFS_PAGE_SIZE];
    slot->serial = ++scratch->serial;
    struct dfs_aead_params params = params_of(scratch, slot);
    return scratch->file >= 0 && dfs_aead_seal(block, slot->tag, page, DFS_PAGE_SIZE, &params) == 0 &&
           pwrite(scratch->file, block, sizeof block, offset_of(scratch, page_no)) == sizeof block;
}

int dfs_scratch_write(struct dfs_scratch *scratch, uint32_t page_no, const uint8_t page[DFS_PAGE_SIZE])
{
    while (scratch->slots.count <= page_no) {
        if (dfs_array_push(&scratch->slots, &(struct slot){0}))
            return -ENOMEM;
    }
    struct slot *slot = (struct slot *)scratch->slots.items + page_no;
    if (!slot->held && page_no >= scratch->options.resident_pages && spill(scratch, slot, page_no, page))
        return 0;
    if (!slot->held && !(slot->held = malloc(DFS_PAGE_SIZE)))
        return -ENOMEM;
    memcpy(slot->held, page, DFS_PAGE_SIZE);
    return 0;
}
