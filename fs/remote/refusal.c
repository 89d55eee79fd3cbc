#include "fs/remote/refusal.h"

#include <stdlib.h>

enum cause { OTHER, PASSING, NO_KEY, NO_BUCKET, WRONG_KEY, EXPIRED, DENIED, CLOCK, REGION, TAKEN, UNABLE };

static const struct {
    const char *code;
    enum cause cause;
} codes[] = {
    {"NoSuchKey", NO_KEY},
    {"NoSuchBucket", NO_BUCKET},
    {"InvalidBucketName", NO_BUCKET},
    {"InvalidAccessKeyId", WRONG_KEY},
    {"SignatureDoesNotMatch", WRONG_KEY},
    {"InvalidToken", WRONG_KEY},
    {"InvalidTokenId", WRONG_KEY},
    {"ExpiredToken", EXPIRED},
    {"TokenRefreshRequired", EXPIRED},
    {"RequestTimeTooSkewed", CLOCK},
    {"PermanentRedirect", REGION},
    {"IllegalLocationConstraintException", REGION},
    {"InvalidRegion", REGION},
    {"NotImplemented", UNABLE},
    {"RequestTimeout", PASSING},
    {"IncompleteBody", PASSING},
    {"BadDigest", PASSING},
    {"SlowDown", PASSING},
    {"InternalError", PASSING},
};

static const char *right_region(const struct dfs_s3_refusal *refusal)
{
    const char *region = refusal->reply->region[0] ? refusal->reply->region : refusal->fault->region;
    return *region && strcmp(region, refusal->region) != 0 ? region : NULL;
}

static enum cause find_cause(const struct dfs_s3_refusal *refusal)
{
    long status = refusal->reply->status;
    if (status / 100 == 2)
        return PASSING;
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++)
        if (strcmp(refusal->fault->code, codes[i].code) == 0)
            return codes[i].cause == NO_KEY && status != 404 ? PASSING : codes[i].cause;
    if (status / 100 == 3 ||
        (right_region(refusal) && strcmp(refusal->fault->code, "AuthorizationHeaderMalformed") == 0))
        return REGION;
    if (status == 401 || status == 403)
        return DENIED;
    if (status == 412)
        return TAKEN;
    if (status == 501)
        return UNABLE;
    /* A 404 that names nothing may come from a gateway whose store is away. */
    if (status == 404 || status == 408 || status == 409 || status == 429 || status >= 499)
        return PASSING;
    return OTHER;
}

/* A store may quote the request, in part or whole. */
static bool quotes_a_secret(const char *text, const struct dfs_aws_key *key)
{
    enum { PIECE_LEN = 8 };
    for (const char *piece = text; strlen(piece) >= PIECE_LEN; piece++)
        if (memmem(key->token, strlen(key->token), piece, PIECE_LEN) ||
            memmem(key->secret, strlen(key->secret), piece, PIECE_LEN))
            return true;
    return false;
}

/* Such as "403 AccessDenied: Access Denied." */
static void quote(char *out, size_t capacity, const struct dfs_s3_refusal *refusal)
{
    const struct dfs_s3_fault *fault = refusal->fault;
    const char *message = quotes_a_secret(fault->message, &refusal->credentials->key) ? "" : fault->message;
    snprintf(out, capacity, "%ld%s%s%s%s", refusal->reply->status, fault->code[0] ? " " : "", fault->code,
             *message ? ": " : "", message);
    for (; *out; out++)
        if ((unsigned char)*out < ' ')
            *out = ' ';
}

static int explain_clock(const struct dfs_s3_refusal *refusal, struct dfs_error *error)
{
    long long ahead_s = time(NULL) - refusal->reply->date_s;
    char amount[64] = "too far from";
    if (refusal->reply->date_s >= 0 && llabs(ahead_s) >= 120)
        snprintf(amount, sizeof amount, "%lld minutes %s", (llabs(ahead_s) + 30) / 60,
                 ahead_s > 0 ? "ahead of" : "behind");
    return dfs_fail(error, -EACCES,
                    "this machine's clock is %s that of %s; set the clock, for example with 'timedatectl "
                    "set-ntp true'",
                    amount, refusal->address->host);
}

static int explain_region(const struct dfs_s3_refusal *refusal, const char *said, struct dfs_error *error)
{
    const char *region = right_region(refusal);
    if (region)
        return dfs_fail(error, -EACCES, "the bucket '%s' is in the region %s, not %s; set AWS_REGION=%s",
                        refusal->address->bucket, region, refusal->region, region);
    return dfs_fail(error, -EACCES,
                    "%s says that the bucket '%s' is elsewhere (%s), and redirects are not followed; correct "
                    "AWS_REGION or AWS_ENDPOINT_URL",
                    refusal->address->host, refusal->address->bucket, said);
}

int dfs_s3_refusal_judge(bool *key_may_help, const struct dfs_s3_refusal *refusal, struct dfs_error *error)
{
    static const char *const permissions[] = {
        [DFS_S3_GET] = "s3:GetObject and s3:ListBucket",
        [DFS_S3_LIST] = "s3:ListBucket",
        [DFS_S3_PUT] = "s3:PutObject",
        [DFS_S3_CREATE] = "s3:PutObject",
        [DFS_S3_DELETE] = "s3:DeleteObject",
    };
    const char *host = refusal->address->host, *bucket = refusal->address->bucket;
    const char *origin = refusal->credentials->origin;
    enum dfs_s3_action action = refusal->action;
    enum cause cause = find_cause(refusal);
    char said[400];
    quote(said, sizeof said, refusal);
    *key_may_help = cause == WRONG_KEY || cause == EXPIRED || cause == DENIED;

    if (cause == NO_KEY && (action == DFS_S3_GET || action == DFS_S3_DELETE))
        return dfs_fail(error, -ENOENT, "the bucket '%s' has no such object", bucket);
    if (cause == TAKEN && action == DFS_S3_CREATE)
        return dfs_fail(error, -EEXIST, "the bucket '%s' already has that object", bucket);
    if (cause == UNABLE && action == DFS_S3_CREATE)
        return dfs_fail(error, -ENOTSUP,
                        "%s does not support conditional writes (%s), which dynafs needs to keep out a "
                        "second writer; use an object store that honours If-None-Match",
                        host, said);
    switch (cause) {
    case NO_BUCKET:
        return dfs_fail(error, -EACCES,
                        "%s has no bucket '%s'; create it, or correct its name or AWS_ENDPOINT_URL", host,
                        bucket);
    case WRONG_KEY:
        return dfs_fail(error, -EACCES,
                        "%s does not accept the credentials from %s (%s); check the key's id, its secret and "
                        "any session token",
                        host, origin, refusal->fault->code);
    case EXPIRED:
        return dfs_fail(
            error, -EACCES, "the credentials from %s have expired; %s", origin,
            refusal->credentials->source == DFS_AWS_VARIABLES
                ? "run the command again with new ones, or with a profile, whose credentials can be renewed"
                : "renew them, and they will be read again");
    case DENIED:
        return dfs_fail(error, -EACCES,
                        "%s denies access to the bucket '%s' (%s); use credentials other than those from %s, "
                        "or grant them %s",
                        host, bucket, said, origin, permissions[action]);
    case CLOCK:
        return explain_clock(refusal, error);
    case REGION:
        return explain_region(refusal, said, error);
    case PASSING:
    case NO_KEY:
        return dfs_fail(error, -EAGAIN, "%s failed a request (%s); if that persists, check the server%s",
                        host, said, refusal->reply->status == 404 ? " and AWS_ENDPOINT_URL" : "");
    default:
        return dfs_fail(error, -EACCES,
                        "%s refuses a request (%s); check that AWS_ENDPOINT_URL names the server's S3 port, "
                        "and the settings of the bucket '%s'",
                        host, said, bucket);
    }
}
