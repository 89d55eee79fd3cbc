/* AWS's Signature Version 4 for S3, and the forms of text that it and S3's replies use.
 *
 * libcurl can sign too, but its versions differ in how they treat a path, and some get a '+' in a query
 * wrong, so whether a volume's path worked would depend on the machine. It also keeps copies of the secret
 * key that cannot be wiped. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct dfs_aws_key {
    char id[256], secret[256];
    char token[16 << 10]; /* Empty unless the key is temporary. */
};

struct dfs_header_field {
    const char *name, *value;
};

struct dfs_signed_request {
    const char *method;
    const char *path, *query; /* Encoded, and the query sorted by name. */
    /* With names in lower case, and sorted by them. One whose value is NULL is left out. */
    const struct dfs_header_field *fields;
    size_t field_count;
    const char *payload_hash, *date; /* The values of x-amz-content-sha256 and x-amz-date. */
    const char *region;
};

struct dfs_authorization {
    char text[768];
};

/* Gives the value of the header Authorization. Returns 0 or -ENOMEM. */
int dfs_aws_sign(struct dfs_authorization *out, const struct dfs_signed_request *request,
                 const struct dfs_aws_key *key);

/* Writes `text` with %XX for all but the bytes that SigV4 leaves alone, and for '/' unless `is_path`. That
 * takes up to three times its length, and a terminator, whose address is returned. */
char *dfs_aws_encode(char *out, const char *text, bool is_path);

/* Reads a time such as 2024-05-06T07:08:09.123Z or 2024-05-06T09:08:09+02:00, as milliseconds since 1970. */
bool dfs_aws_parse_time(int64_t *ms, const char *text);
