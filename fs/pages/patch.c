#include "fs/pages/patch.h"

/* Pages are compared a word at a time. A patch's head is one word too, so it never pays to join two. */
enum { HEAD_LEN = 8, WORD = 8, STRIDE = 128 };

/* The offset of the first word from `off` on that differs, or the page's size. */
static size_t skip_equal(const uint8_t *old, const uint8_t *new, size_t off)
{
    while (off < DFS_PAGE_SIZE) {
        if (off % STRIDE == 0 && memcmp(old + off, new + off, STRIDE) == 0)
            off += STRIDE;
        else if (memcmp(old + off, new + off, WORD) == 0)
            off += WORD;
        else
            break;
    }
    return off;
}

ssize_t dfs_patches_make(uint8_t *out, size_t capacity, uint32_t page_no, const uint8_t old[DFS_PAGE_SIZE],
                         const uint8_t new[DFS_PAGE_SIZE])
{
    size_t used = 0;
    for (size_t end = 0, off; (off = skip_equal(old, new, end)) < DFS_PAGE_SIZE;) {
        end = off + WORD;
        while (end < DFS_PAGE_SIZE && memcmp(old + end, new + end, WORD) != 0)
            end += WORD;
        size_t len = end - off;
        if (HEAD_LEN + len > capacity - used)
            return -1;
        dfs_store32(out + used, page_no);
        dfs_store32(out + used + 4, off | len << 16);
        memcpy(out + used + HEAD_LEN, new + off, len);
        used += HEAD_LEN + len;
    }
    return used;
}

bool dfs_patches_next(struct dfs_patch *patch, size_t *at, const uint8_t *patches, size_t len)
{
    if (len - *at < HEAD_LEN)
        return false;
    const uint8_t *head = patches + *at;
    uint32_t range = dfs_load32(head + 4);
    *patch = (struct dfs_patch){dfs_load32(head), range & 0xffff, range >> 16, head + HEAD_LEN};
    if (patch->off + patch->len > DFS_PAGE_SIZE || patch->len > len - *at - HEAD_LEN)
        return false;
    *at += HEAD_LEN + patch->len;
    return true;
}
