/* Reads the two XML documents that S3 sends us: an error, and a page of a listing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "fs/base/array.h"

/* Each part is empty if the document lacks it, and cut short if it is long. */
struct dfs_s3_fault {
    char code[64], message[300], region[64];
};

/* Leaves `fault` empty unless `text` is a whole <Error>. */
void dfs_s3_fault_parse(struct dfs_s3_fault *fault, const char *text, size_t len);

struct dfs_s3_entry {
    char *key; /* Whole and decoded. */
    uint64_t size;
    int64_t modified_ms;
};

struct dfs_s3_page {
    struct dfs_array entries;
    bool truncated;
    char *next_token; /* Or NULL. */
};

/* Returns -EBADMSG unless `text` is a whole <ListBucketResult>, or -ENOMEM. Free the page either way. */
int dfs_s3_page_parse(struct dfs_s3_page *page, const char *text, size_t len);
void dfs_s3_page_free(struct dfs_s3_page *page);
