#include "fs/remote/sign.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <string.h>

#include "fs/base/text.h"

enum { HASH_LEN = 32, DAY_LEN = 8, MAX_NAMES_LEN = 200 };

/* Hashes each of the texts, up to a NULL. */
static bool absorb(EVP_MD_CTX *hash, const char *const *texts)
{
    for (; *texts; texts++)
        if (!EVP_DigestUpdate(hash, *texts, strlen(*texts)))
            return false;
    return true;
}

#define ABSORB(hash, ...) absorb(hash, (const char *const[]){__VA_ARGS__, NULL})

/* Hashes what AWS calls the canonical request, and lists the names of the headers in it. */
static bool hash_request(uint8_t out[static HASH_LEN], char names[static MAX_NAMES_LEN],
                         const struct dfs_signed_request *request)
{
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool ok = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL) &&
              ABSORB(hash, request->method, "\n", request->path, "\n", request->query, "\n");
    int len = 0;
    for (size_t i = 0; ok && i < request->field_count; i++) {
        const struct dfs_header_field *field = &request->fields[i];
        if (!field->value)
            continue;
        len += snprintf(names + len, MAX_NAMES_LEN - len, "%s%s", len ? ";" : "", field->name);
        ok = len < MAX_NAMES_LEN && ABSORB(hash, field->name, ":", field->value, "\n");
    }
    ok = ok && ABSORB(hash, "\n", names, "\n", request->payload_hash) && EVP_DigestFinal_ex(hash, out, NULL);
    EVP_MD_CTX_free(hash);
    return ok;
}

/* The secret keys an HMAC of the first text, whose result keys that of the next, and so on. */
static bool chain(uint8_t out[static HASH_LEN], const struct dfs_aws_key *key, const char *const *texts)
{
    char link[sizeof "AWS4" + sizeof key->secret];
    int len = snprintf(link, sizeof link, "AWS4%s", key->secret);
    bool ok = true;
    for (; ok && *texts; texts++) {
        ok = HMAC(EVP_sha256(), link, len, (const uint8_t *)*texts, strlen(*texts), out, NULL);
        memcpy(link, out, HASH_LEN);
        len = HASH_LEN;
    }
    OPENSSL_cleanse(link, sizeof link);
    if (!ok)
        OPENSSL_cleanse(out, HASH_LEN);
    return ok;
}

int dfs_aws_sign(struct dfs_authorization *out, const struct dfs_signed_request *request,
                 const struct dfs_aws_key *key)
{
    uint8_t hash[HASH_LEN], signature[HASH_LEN];
    char names[MAX_NAMES_LEN] = "", day[DAY_LEN + 1] = "", scope[128], statement[256];
    if (!hash_request(hash, names, request))
        return -ENOMEM;
    memcpy(day, request->date, DAY_LEN);
    snprintf(scope, sizeof scope, "%s/%s/s3/aws4_request", day, request->region);
    snprintf(statement, sizeof statement, "AWS4-HMAC-SHA256\n%s\n%s\n%s", request->date, scope,
             dfs_text_hash(hash).text);
    const char *const texts[] = {day, request->region, "s3", "aws4_request", statement, NULL};
    if (!chain(signature, key, texts))
        return -ENOMEM;
    snprintf(out->text, sizeof out->text, "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
             key->id, scope, names, dfs_text_hash(signature).text);
    return 0;
}

char *dfs_aws_encode(char *out, const char *text, bool is_path)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.~";
    for (; *text; text++) {
        if (strchr(plain, *text) || (is_path && *text == '/'))
            *out++ = *text;
        else
            out += sprintf(out, "%%%02X", (unsigned char)*text);
    }
    *out = '\0';
    return out;
}

bool dfs_aws_parse_time(int64_t *ms, const char *text)
{
    struct tm fields = {0}, zone = {0};
    text = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
    if (!text)
        return false;
    int fraction_ms = 0;
    if (*text == '.')
        for (int weight = 100; isdigit((unsigned char)*++text); weight /= 10)
            fraction_ms += weight * (*text - '0');
    if (*text)
        text = strptime(text, "%z", &zone);
    if (!text || *text)
        return false;
    *ms = ((int64_t)timegm(&fields) - zone.tm_gmtoff) * 1000 + fraction_ms;
    return true;
}
